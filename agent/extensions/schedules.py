"""How scheduled prompts enter a session: the project's durable jobs, /loop, and delivery between turns."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from agent.core.events import Notice
from agent.core.seams import Prompt
from agent.core.session import Session
from agent.errors import UserError
from agent.settings.files import read_json, update_json
from agent.settings.load import Config
from tools.base import Json, ToolError
from tools.schedule import cron
from tools.schedule.jobs import LIFETIME, MOST_JOBS, Job, Schedule

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_INTERVAL = r"([0-9]{1,7}(?:\.[0-9]{1,3})?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)"
SELF_PACED = """\
This is one round of a loop that you pace yourself. When the round is done, decide whether another is needed. If so, \
call ScheduleWakeup with a delay that fits how fast things are changing, and with exactly this prompt:
{again}
If the work is finished, or cannot go on without the user, say so and schedule nothing."""
Milliseconds = Annotated[float, Meta(ge=0, le=10**13)]


class Stored(Struct, rename="camel", omit_defaults=True):
    """A job in scheduled_tasks.json."""

    id: str
    cron: str
    prompt: str
    created_at: Milliseconds
    recurring: bool = False
    last_fired_at: Milliseconds = 0


class ProjectJobs:
    """The file is a way for a repository to prompt the model, so it is not even read without trust."""

    def __init__(self, path: Path, config: Config, warn: Callable[[str], None]) -> None:
        self._path, self._config = path, config
        self._warn = cache(warn)
        self._is_stuck = False

    def read(self) -> list[Job]:
        if self._is_stuck or not self._config.trusted:
            return []
        try:
            entries = self._entries(read_json(self._path))
        except UserError as error:
            self._warn(f"No durable job runs: {error}")
            return []
        if len(entries) > MOST_JOBS:
            self._warn(f"{self._path}: only the first {MOST_JOBS} jobs count.")
        return [job for entry in entries[:MOST_JOBS] if (job := self._job(entry))]

    def add(self, job: Job) -> None:
        if not self._config.trusted:
            raise ToolError("Durable jobs need a trusted project (see --trust). Leave out durable.")
        verdict = self._config.policy.decide("Write", {"file_path": str(self._path)}, hook="allow")
        if verdict.decision == "deny" or any(part.rule and part.rule.is_limit for part in verdict.parts):
            raise ToolError(f"A durable job cannot be saved: {verdict.reason}. Leave out durable.")
        stored = Stored(job.id, job.cron, job.prompt, int(job.created * 1000), job.recurring)
        self._update(lambda entries: entries.append(msgspec.to_builtins(stored)))

    def strike(self, job: Job, fired: float | None) -> bool:
        struck = False

        def change(entries: list[Json]) -> None:
            nonlocal struck
            if struck := bool(found := [entry for entry in entries if self._job(entry) == job]):
                if fired is None:
                    entries.remove(found[0])
                else:
                    found[0]["lastFiredAt"] = int(fired * 1000)

        self._is_stuck = True  # A run that cannot be noted would come again every second.
        self._update(change)
        return struck

    def _update(self, change: Callable[[list[Json]], object]) -> None:
        try:
            update_json(self._path, lambda data: change(self._entries(data)))
        except UserError as error:
            raise ToolError(str(error)) from None
        self._is_stuck = False

    def _entries(self, data: Json) -> list[Json]:
        if not isinstance(entries := data.setdefault("tasks", []), list):
            raise UserError(f"{self._path}: tasks must be a list.")
        return entries

    def _job(self, entry: Json) -> Job | None:
        try:
            stored = msgspec.convert(entry, Stored)
            expression = cron.checked(stored.cron)
        except (ValueError, ToolError) as error:
            self._warn(f"{self._path}: skipped a job: {error}")
            return None
        return Job(
            id=stored.id,
            prompt=stored.prompt,
            cron=expression,
            recurring=stored.recurring,
            durable=True,
            created=stored.created_at / 1000,
            fired=stored.last_fired_at / 1000,
        )


def open_schedule(session: Session, config: Config, durable_file: Path) -> Schedule:
    inbox = session.inbox

    def warn(text: str) -> None:
        session.host.show(Notice(text, "warning"))

    def deliver(job: Job) -> None:
        """Only what the user typed may run a `/command`: a skill can grant rules that the model has to ask for."""
        if not job.durable and job.prompt in session.file.recall("loop"):
            inbox.submit(Prompt(job.prompt))
        else:
            inbox.submit(Prompt(f"Scheduled job {job.id}: {job.prompt}", verbatim=True))

    durable = ProjectJobs(durable_file, config, warn)
    schedule = Schedule(session.file, durable, is_idle=lambda: not (inbox.busy or inbox), deliver=deliver, tell=warn)
    session.workspace.cleanup.callback(schedule.stop)
    return schedule


async def loop(session: Session, schedule: Schedule, arguments: str) -> str:
    """`/loop [interval] prompt`. The first round is this turn."""
    if arguments.strip().lower() == "stop":
        loops = [job for job in schedule.jobs if not job.cron]
        for job in loops:
            schedule.remove(job)
        return f"The user has ended every loop ({len(loops)} in all). Confirm that in a line, and schedule nothing."
    seconds, task = split_interval(arguments)
    if not task or task.split()[0] == "/loop":
        raise UserError("Say what to repeat: /loop 5m check the deploy. Without an interval, the model sets the pace.")
    if (needed := "CronCreate" if seconds else "ScheduleWakeup") not in session.toolbox.names():
        raise UserError(f"/loop needs the {needed} tool, which this session does not have.")
    name, *rest = task.split(maxsplit=1)
    command = session.seams.commands.get(name[1:]) if name.startswith("/") else None
    work = await command.expand("".join(rest)) if command else task
    again = task if seconds else f"/loop {task}"
    if again not in session.file.recall("loop"):
        session.file.remember("loop", again)
    if not seconds:
        return f"{SELF_PACED.format(again=again)}\n\nThe round:\n{work}"
    try:
        schedule.add(job := Job(prompt=again, seconds=seconds, recurring=True))
    except ToolError as error:
        raise UserError(str(error)) from None
    session.host.show(Notice(f"{job.in_words}, while this session is open, for up to 7 days. /loop stop ends it."))
    return f"This is already scheduled to repeat, as job {job.id}; CronDelete ends it. Do the first round now:\n{work}"


def split_interval(text: str) -> tuple[int, str]:
    """`5m check` and `check every 5 minutes` both give 300 and `check`. Without an interval, 0."""
    text = text.strip()
    leading = re.match(rf"(?i)(?:every )?{_INTERVAL}(?:\s+|$)", text)
    if not (found := leading or re.search(rf"(?i)\severy {_INTERVAL}\.?$", text)):
        return 0, text
    seconds = round(float(found[1]) * _UNITS[found[2][0].lower()])
    if seconds >= LIFETIME:
        raise UserError("A loop ends after 7 days, so its interval must be shorter. For longer ones, use /schedule.")
    return max(seconds, 60), (text[: found.start()] + text[found.end() :]).strip()
