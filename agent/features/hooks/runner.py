"""Running the hooks that match an event, side by side, and acting on what they say."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Coroutine
from functools import cache
from typing import Any, TypeVar

from agent.core.events import HookRan, Notice
from agent.core.hooks import HookEvent, HookOutcome
from agent.core.inbox import Prompt
from agent.core.session import Session
from agent.features.hooks.display import DisplayFilter
from agent.features.hooks.env_files import EnvFiles
from agent.features.hooks.handlers import Handlers
from agent.features.hooks.hook import EVENTS, Hook
from agent.features.hooks.replies import Opinion, Reply, combine, opinion_of
from agent.features.hooks.table import HookTable
from agent.features.hooks.watcher import Watcher
from agent.model.request import effort_in_force
from agent.text import new_uuid, shorten
from permissions import Policy, parse_rule
from tools.text import Json, replace_surrogates
from tools.workspace import Workspace

T = TypeVar("T")

PATH_FIELDS = {"Read": "file_path", "Edit": "file_path", "Write": "file_path", "NotebookEdit": "notebook_path"}
LONGEST_TEXT = 10_000
PREVIEW_CHARACTERS = 2000
PARTING_SECONDS = 1.5
"""How long background handlers may go on once the session is over."""


class Conditions:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._policy_of = cache(self._new_policy)
        self._known: frozenset[str] = frozenset()
        """Every condition on commands so far."""
        self._cleared: object = None
        """The latest call that met none of those. It comes by again after it has run."""

    async def met(self, hooks: list[Hook], fields: Json) -> list[Hook]:
        """Those of one event's hooks that have no `if`, or one that the call meets."""
        rules, met = {hook.handler.condition for hook in hooks} - {""}, {""}
        if rules and EVENTS[hooks[0].event].about_tool:
            tool, given, workspace = fields["tool_name"], fields["tool_input"], self._workspace
            on_commands = {rule for rule in rules if tool == "Bash" and rule.startswith("Bash(")}
            met |= await self._met_by_command(on_commands, given) if on_commands else set()
            met |= {r for r in rules - on_commands if workspace.policy.fires(r, tool, given, cwd=workspace.cwd)}
        return [hook for hook in hooks if hook.handler.condition in met]

    async def _met_by_command(self, rules: set[str], given: Json) -> set[str]:
        """Most commands meet none, which one look can show for all. The permission check reuses its parse."""
        if not rules <= self._known:
            self._known, self._cleared = self._known | rules, None
        if given is self._cleared:
            return set()
        shell = await self._workspace.shell.profile()

        def meets(some: frozenset[str]) -> bool:
            verdict = self._policy_of(some).decide("Bash", given, cwd=self._workspace.cwd, shell=shell)
            return any(part.rule for part in verdict.parts)

        if meets(self._known):
            return {rule for rule in rules if meets(frozenset([rule]))}
        self._cleared = given
        return set()

    def _new_policy(self, rules: frozenset[str]) -> Policy:
        real, limits = self._workspace.policy, [parse_rule(rule, "ask") for rule in rules]
        return Policy(limits, root=real.root, home=real.home, project=real.project, mode="bypassPermissions")


class HookRunner:
    def __init__(self, table: HookTable, session: Session, common: Json) -> None:
        self._table = table
        self._session = session
        self._common = common
        self._conditions = Conditions(session.workspace)
        self._env_files = EnvFiles(session.workspace)
        self._handlers = Handlers(table, session, self._env_files)
        self._tasks: set[asyncio.Task[Any]] = set()

    async def fire(self, hooks: list[Hook], fired: HookEvent) -> HookOutcome:
        event, subject, fields = fired.kind, fired.subject, fired.fields
        if not (hooks := self._distinct(await self._conditions.met(hooks, fields))):
            return HookOutcome()
        name, given = f"{event}:{subject}" if subject else event, self._input(event, fields)
        running = []
        async with asyncio.TaskGroup() as tasks:
            for hook in hooks:
                # Nothing depends on a notification's result, so the question that it announces does not wait for it.
                if hook.handler.in_background or hook.handler.async_rewake or event == "Notification":
                    self.own(self._run_behind(hook, name, given))
                else:
                    running.append(tasks.create_task(self._run(hook, name, given)))
        outcome = combine([task.result() for task in running])
        if isinstance(title := outcome.extra.get("sessionTitle"), str) and title.strip():
            self._session.file.rename(title)
        return outcome

    def new_watcher(self) -> Watcher:
        return Watcher(self._table, self._session, self._env_files)

    def new_display(self) -> DisplayFilter:
        return DisplayFilter(self._session, self._common.get("prompt_id") or new_uuid())

    async def announce(self, hooks: list[Hook], event: HookEvent) -> None:
        outcome = await self.fire(hooks, event)
        for text in outcome.context if event.kind == "DirectoryAdded" else ():
            self._session.context.note(text)

    def own(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def take_start(self, starting: asyncio.Task[HookOutcome]) -> None:
        """Give the conversation what SessionStart hooks said. They outlive an interrupt, for the next turn."""
        outcome, context = await asyncio.shield(starting), self._session.context
        for text in outcome.context:
            context.note(text)
        if isinstance(message := outcome.extra.get("initialUserMessage"), str) and message.strip():
            context.add_prompt(Prompt(message), [])

    async def close(self) -> None:
        try:
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=PARTING_SECONDS)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    @staticmethod
    def _distinct(hooks: list[Hook]) -> list[Hook]:
        works = [hook.work for hook in hooks]
        return [hook for index, hook in enumerate(hooks) if works[index] not in works[:index]]

    def _input(self, event: str, fields: Json) -> Json:
        session, workspace = self._session, self._session.workspace
        given = self._common | {
            "cwd": str(workspace.cwd),
            "permission_mode": workspace.policy.mode,
            "hook_event_name": event,
        }
        if EVENTS[event].about_tool or event in ("Stop", "SubagentStop"):
            info = session.model.info
            given |= {"model": info.id, "context_window": {"context_window_size": info.context_window}}
        if level := effort_in_force(session.model.info, session.model.tuning):
            given["effort"] = {"level": level}
        if event in ("SessionStart", "UserPromptSubmit") and session.file.title:
            given["session_title"] = session.file.title
        if event == "StopFailure":
            given["last_assistant_message"] = fields["error_details"]
        if event in ("Stop", "SubagentStop"):
            given["session_crons"] = session.features.scheduled_prompts()
            given["background_tasks"] = [
                {"id": task.id, "type": task.kind, "status": task.status, "description": task.description}
                for task in workspace.tasks.running
            ]
        if event == "SubagentStop":
            given["agent_transcript_path"] = str(session.file.path)
        if (key := PATH_FIELDS.get(fields.get("tool_name", ""))) and isinstance(fields["tool_input"].get(key), str):
            # A guard that looks for a folder's name in the path relies on its being whole.
            path = workspace.path(fields["tool_input"][key])
            whole = os.path.realpath(path) if ".." in path.parts else str(path)
            return given | fields | {"tool_input": fields["tool_input"] | {key: whole}}
        return given | fields

    async def _run(self, hook: Hook, name: str, given: Json) -> Opinion:
        return self._apply(hook, name, await self._reply(hook, name, given))

    async def _run_behind(self, hook: Hook, name: str, given: Json) -> None:
        """What it would decide has happened by now. It can still tell the model something."""
        reply = await self._reply(hook, name, given)
        if hook.handler.async_rewake and reply.status == 2:
            said = self._fitted(reply.stderr.strip() or reply.stdout.strip())
            self._session.inbox.tell(f"A {name} hook that ran in the background reports: {said}")
        else:
            for text in self._apply(hook, name, reply).context:
                self._session.context.note(text)

    async def _reply(self, hook: Hook, name: str, given: Json) -> Reply:
        host, run_id = self._session.host, new_uuid()
        host.show(HookRan(run_id, hook.event, name, hook.handler.status_message))
        reply = Reply(failure="it was cancelled", cancelled=True)
        try:
            reply = await self._handlers.run(hook, given)
        finally:
            report = reply.report(LONGEST_TEXT)
            host.show(HookRan(run_id, hook.event, name, hook.handler.status_message, report, reply.terminal_sequence))
        if hook.handler.once and reply.status == 0:
            self._table.retire(hook)
        return reply

    def _apply(self, hook: Hook, name: str, reply: Reply) -> Opinion:
        opinion, show = opinion_of(hook, reply), self._session.host.show
        if opinion.problem:
            show(Notice(self._fitted(f"The {name} hook {hook.handler.action[:200]}: {opinion.problem}"), "warning"))
        if opinion.message:
            show(Notice(self._fitted(opinion.message)))
        opinion.context = [self._fitted(text) for text in opinion.context]
        opinion.blocked = opinion.blocked and self._fitted(opinion.blocked)
        opinion.stop = opinion.stop and self._fitted(opinion.stop)
        return opinion

    def _fitted(self, text: str) -> str:
        if len(text) <= LONGEST_TEXT:
            return text
        try:
            path = self._session.workspace.output_file(f"hook-{new_uuid()}.txt")
            path.write_bytes(replace_surrogates(text).encode())
        except OSError as error:
            return f"{shorten(text, LONGEST_TEXT)}\n\nThe whole text could not be saved: {error}"
        return f"{shorten(text, PREVIEW_CHARACTERS)}\n\nThe whole text is in {path}"
