"""RemoteTrigger: routines, which here run on the user's own machine."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from agent.core.session import Session
from agent.features.schedules import cron
from agent.features.schedules.routines import crontab
from agent.features.schedules.routines.owner import RoutineOwner
from agent.features.schedules.routines.store import Home, Routine, Run, encode, homes, least
from agent.options import Options
from agent.text import money
from tools.background import new_task_id
from tools.base import Call, Result, ToolError
from tools.display import Display, Item, Listing, Text
from tools.shell import process
from tools.text import Json, single_spaced
from tools.tool import Tool
from tools.variables import find_program
from tools.workspace import Workspace

RUN_SECONDS = 3600
RUNS_LISTED = 20


class Body(Struct, forbid_unknown_fields=True, omit_defaults=True):
    name: Annotated[str, Meta(max_length=200)] | None = None
    prompt: Annotated[str, Meta(max_length=20_000)] | None = None
    cron: Annotated[str | None, Meta(description='Five fields, local time. "" for none')] = msgspec.field(
        default=None, name="cron_expression"
    )
    enabled: bool | None = None
    max_budget_usd: Annotated[float, Meta(gt=0, description="For all its runs together")] | None = None


class Request(Struct, omit_defaults=True):
    action: Literal["list", "get", "create", "update", "run", "delete", "list_runs", "get_run_log"]
    trigger_id: str = ""
    body: Annotated[Body, Meta(description="For create and update")] = msgspec.field(default_factory=Body)
    session_id: Annotated[str, Meta(description="For get_run_log. The latest run by default")] = ""


class RemoteTrigger(Tool[Request]):
    name = "RemoteTrigger"
    description = (
        "Manage routines: saved prompts that run as `reins -p` does, in this folder on this machine. Nothing runs in "
        "a cloud. One with a cron_expression gets a line in the user's crontab, and runs with Reins closed. `run` runs "
        "one now and waits for its answer. A routine has at most this session's permissions and budget, and whatever "
        "would need approval is denied. The user is asked before every change and every run."
    )
    input = Request

    def __init__(self, workspace: Workspace, root: Path, session: Session, options: Options) -> None:
        super().__init__(workspace)
        self._root, self._owner = root, RoutineOwner(session, options)

    def label(self, args: Request) -> str:
        return f"{args.action} {args.body.name or args.trigger_id}".strip()

    async def preview(self, args: Request) -> Display | None:
        match args.action:
            case "create" | "update":
                return Text(_describe(self._changed(args)))
            case "run":
                return Text(_describe(self._as_run_from_here(self._home(args))))
            case "delete":
                with suppress(ToolError):  # A damaged one can be deleted too.
                    return Text(_describe(self._home(args).load()))
        return None

    async def run(self, args: Request, call: Call) -> Result:
        match args.action:
            case "list":
                return _listing(homes(self._root).values())
            case "get":
                routine = self._home(args).load()
                return _result(_describe(routine), _public(routine))
            case "create" | "update":
                return await self._save(self._changed(args))
            case "run":
                return await self._run_now(self._home(args))
            case "delete":
                return await self._delete(self._home(args))
        return _history(self._home(args).runs(), args)

    def _home(self, args: Request) -> Home:
        if args.trigger_id not in (found := homes(self._root)):
            raise ToolError(f"trigger_id must name a routine. The routines are: {', '.join(found) or 'none'}.")
        return found[args.trigger_id]

    def _changed(self, args: Request) -> Routine:
        is_new = args.action == "create"
        old = self._owner.blank_routine(new_task_id()) if is_new else self._home(args).load()
        given = {name: value for name, value in asdict(args.body).items() if value is not None}
        powers = old.powers.within(self._owner.powers())
        powers.budget = least(powers.budget, given.pop("max_budget_usd", None))
        routine = replace(old, **given, powers=powers)
        if not routine.prompt.strip():
            raise ToolError("A routine needs body.prompt.")
        routine.name = single_spaced(routine.name or routine.prompt[:60])
        routine.cron = routine.cron and cron.checked(routine.cron)
        return routine

    async def _save(self, routine: Routine) -> Result:
        home = Home(self._root / routine.id)
        old = home.load() if home.folder.exists() else None
        line = crontab.entry(routine.cron, home.command) if routine.is_scheduled else None
        home.save(routine)
        try:
            if line or (old and old.is_scheduled):
                await crontab.Crontab(self.workspace.env, self._root).set(routine.id, line)
        except BaseException:
            if old:
                home.save(old)
            else:
                shutil.rmtree(home.folder)
            raise
        warning = self._owner.warning() if line else ""
        saved = f"Saved the routine {routine.id}. {_timing(routine)}."
        shown = Listing([Item(saved, detail=warning)], is_answer=True)
        return replace(_result(f"{saved}\n{warning}".strip(), _public(routine)), display=shown)

    async def _delete(self, home: Home) -> Result:
        if find_program("crontab", self.workspace.env):
            await crontab.Crontab(self.workspace.env, self._root).set(home.folder.name, None)
        shutil.rmtree(home.folder)
        return _result(f"Deleted the routine {home.folder.name}.", {"id": home.folder.name})

    def _as_run_from_here(self, home: Home) -> Routine:
        routine = home.load()
        powers = replace(routine.powers, budget=home.budget_left()).within(self._owner.powers())
        return replace(routine, powers=powers)

    async def _run_now(self, home: Home) -> Result:
        powers, run = self._as_run_from_here(home).powers, Run.begin()
        home.save_run(run)
        try:
            done = await process.run(
                [*home.command, run.id], env=self._owner.env, stdin=encode(powers), timeout=RUN_SECONDS
            )
        finally:
            self._owner.charge((run := home.run(run.id)).dollars)
        if done.status is None:
            raise ToolError("The run was stopped at the limit of one hour.")
        if run.status != "completed":
            complaint = "" if run.result else done.stderr.decode(errors="replace")[-2000:]
            raise ToolError(f"{_log(run)}\n{complaint}".strip())
        return _result(_log(run), msgspec.to_builtins(run))


def _listing(found: Iterable[Home]) -> Result:
    lines, details = [], []
    for home in found:
        try:
            routine = home.load()
        except ToolError as error:
            lines.append(str(error))
        else:
            lines.append(f"{routine.id} {routine.name}: {_timing(routine)}, in {routine.powers.cwd}")
            details.append(_public(routine))
    return _result("\n".join(lines) or "There are no routines.", details)


def _history(runs: Iterator[Run], args: Request) -> Result:
    if args.action == "list_runs":
        latest = list(islice(runs, RUNS_LISTED))
        return _result("\n".join(map(_headline, latest)) or "It has not run yet.", msgspec.to_builtins(latest))
    if not (run := next((run for run in runs if args.session_id in ("", run.session_id)), None)):
        raise ToolError("There is no such run. Use list_runs.")
    return _result(_log(run), msgspec.to_builtins(run))


def _result(summary: str, details: Any) -> Result:
    return Result(summary, {"status": 200, "json": encode(details).decode(), "summary": summary})


def _public(routine: Routine) -> Json:
    powers = routine.powers
    about = {"id": routine.id, "name": routine.name, "prompt": routine.prompt, "cron_expression": routine.cron}
    return about | {"enabled": routine.enabled, "cwd": powers.cwd, "mode": powers.mode, "max_budget_usd": powers.budget}


def _timing(routine: Routine) -> str:
    return (cron.in_words(routine.cron) if routine.cron else "Only on request") + (
        " (paused)" if not routine.enabled else ""
    )


def _describe(routine: Routine) -> str:
    powers = routine.powers
    grants = [rule.text for rule in powers.rules if not rule.is_restriction]
    more = f" and {len(grants) - 8} more" if len(grants) > 8 else ""
    return (
        f"{routine.name}\nWhen: {_timing(routine)}\nWhere: {powers.cwd}\nModel: {routine.model}\n"
        f"Mode: {powers.mode}\nAllow rules: {', '.join(grants[:8]) or 'none'}{more}\n"
        f"Budget: {'no limit' if powers.budget is None else f'{money(powers.budget, None)} in all'}\n\n{routine.prompt}"
    )


def _headline(run: Run) -> str:
    return f"{run.started} {run.status}, {money(run.dollars)}, session {run.session_id or 'none'}"


def _log(run: Run) -> str:
    denied = [f"Denied: {call['tool_name']} {encode(call['tool_input']).decode()[:300]}" for call in run.denied]
    return "\n".join([_headline(run), *denied, run.result]).strip()
