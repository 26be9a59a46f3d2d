"""Hooks, from the settings, plugins, skills and agent files. The runner is loaded only once a hook matches."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from agent.core import hooks
from agent.core.feature import Around, Confirm, Hooks, Role
from agent.core.hooks import DeclaredHooks, HookEvent, HookOrigin, HookOutcome
from agent.features.hooks.hook import Handler, Hook
from agent.features.hooks.table import HookTable
from tools.base import Result
from tools.text import Json

if TYPE_CHECKING:
    from agent.core.session import Session
    from agent.definitions.plugin import Plugin
    from agent.features.hooks.display import DisplayFilter
    from agent.features.hooks.hook import Callback
    from agent.features.hooks.runner import HookRunner
    from agent.features.hooks.watcher import Watcher

IDLE_SECONDS = 60
WATCHED = ("CwdChanged", "FileChanged", "ConfigChange", "PreModelSwitch", "PostModelSwitch")


class AgentHooks(Hooks):
    def __init__(self, table: HookTable, session: Session, common: Json) -> None:
        self.table = table
        self.session = session
        self.common = common
        """Fields of every handler's input."""
        self._own: list[Hook] = []
        """Those of a subagent's file, which hold for it alone."""
        self._watcher: Watcher | None = None
        """There is one only once a hook needs it."""

    async def fire(self, event: HookEvent) -> HookOutcome:
        if isinstance(event, hooks.UserPromptSubmit):
            self.common["prompt_id"] = event.prompt_id
        elif self._watcher and isinstance(event, hooks.PreToolUse):
            await self._watcher.look()
        found = self._matching(event)
        return await self._runner.fire(found, event) if found else HookOutcome()

    def announce(self, event: HookEvent) -> None:
        if found := self._matching(event):
            self._runner.own(self._runner.announce(found, event))

    def handles(self, event: HookEvent) -> bool:
        return bool(self._matching(event))

    def declare(self, declared: DeclaredHooks) -> None:
        self.table.extend(self.table.parse(declared))

    async def close(self) -> None:
        """End the handlers that still run in the background."""
        if "_runner" in vars(self):
            await self._runner.close()

    def _matching(self, event: HookEvent) -> list[Hook]:
        found = self.table.matching(event.kind, event.subject)
        return found + self.table.select(self._own, event.kind, event.subject) if self._own else found

    @cached_property
    def _runner(self) -> HookRunner:
        from agent.features.hooks.runner import HookRunner

        return HookRunner(self.table, self.session, self.common)


class SubagentHooks(AgentHooks):
    """For a subagent, Stop means SubagentStop."""

    async def fire(self, event: HookEvent) -> HookOutcome:
        if isinstance(event, hooks.Stop):
            event = hooks.SubagentStop(self.common["agent_type"], **event.fields)
        return await super().fire(event)

    def take_role(self, role: Role) -> None:
        for declared in role.hooks:
            for hook in self.table.parse(declared):
                if hook.event == "PreToolUse" or not declared.guards_only:
                    self._own.append(replace(hook, event="SubagentStop", matcher="") if hook.event == "Stop" else hook)


class SessionHooks(AgentHooks):
    """The main agent's hooks, which also mark the session's start, its idling and its end."""

    def __init__(
        self,
        session: Session,
        table: HookTable,
        plugins: Sequence[Plugin],
        source: str,
        *,
        setup: str | None = None,
        reload_skills: Callable[[], None] = lambda: None,
    ) -> None:
        """`source` is for SessionStart: startup, resume, fork or clear. `setup` is the trigger of Setup, if any."""
        super().__init__(table, session, {"session_id": session.file.id, "transcript_path": str(session.file.path)})
        self._source = source
        self._setup = setup
        self._reload_skills = reload_skills
        self._starting: asyncio.Task[HookOutcome] | None = None
        self._started = False
        self._idling: asyncio.Task[None] | None = None
        self._plugins = plugins
        self._declare_plugins()

    async def follow_plugins(self) -> None:
        self.table.retire(*self.table.of_scope("plugin"))
        self._declare_plugins()

    def for_subagent(self, child: Session, agent_id: str, agent_type: str) -> SubagentHooks:
        made = SubagentHooks(self.table, child, self.common | {"agent_id": agent_id, "agent_type": agent_type})
        made._watcher = self._watcher
        return made

    def take_role(self, role: Role) -> None:
        self.common["agent_type"] = role.name
        for declared in role.hooks:
            self.declare(declared)

    def add(
        self,
        event: str,
        matcher: str | None,
        handler: Callback,
        *,
        timeout: float | None = None,
        on_failure: Literal["continue", "block"] = "continue",
    ) -> None:
        """Attach a Python function. Raises UserError for an unknown event or a bad matcher."""
        settings = Handler("callback", timeout=timeout, on_failure=on_failure)
        self.table.extend([Hook(event, matcher or "", settings, HookOrigin("callback", "the host program"), handler)])

    def begin(self) -> None:
        """Begin the Setup and SessionStart hooks now, and the watching. Otherwise the first turn does."""
        if self._started or self._starting:
            return
        if self._watch() or self._setup or self.table.matching("SessionStart", self._source):
            self._starting = self._runner.own(self._start())

    def around_model_choice(self, name: str | None, source: str, confirm: Confirm | None) -> Around:
        if watcher := self._watch():
            return watcher.switches.choosing(name, source, confirm)
        return super().around_model_choice(name, source, confirm)

    def unreviewed_skills(self) -> set[Path]:
        """The files whose change still waits for a ConfigChange hook."""
        return self._watcher.unreviewed_skills() if self._watcher else set()

    def filter_display(self) -> DisplayFilter | None:
        return self._runner.new_display() if self.table.matching("MessageDisplay", "") else None

    async def before_turn(self) -> None:
        self._stop_idling()
        self.begin()
        if self._starting:
            await self._runner.take_start(self._starting)
        self._started, self._starting = True, None
        if watcher := self._watch():
            await watcher.look()

    def before_request(self) -> None:
        if self._watcher:
            self._watcher.switches.notice()

    def on_reply(self, reply: Json) -> None:
        if self._watcher:
            self._watcher.switches.note_reply()

    async def after_call(self, result: Result) -> str:
        if watcher := self._watch():
            await watcher.look()
        return ""

    async def after_turn(self) -> None:
        if self.session.host.can_ask and self.table.matching("Notification", "idle_prompt"):
            self._idling = self._runner.own(self._idle())

    async def close(self) -> None:
        self._stop_idling()
        try:
            if self._watcher:
                await self._watcher.close()
            await self.fire(hooks.SessionEnd(self.session.end_reason))
        finally:
            await super().close()

    def _declare_plugins(self) -> None:
        for plugin in self._plugins:
            for declared in plugin.hooks():
                self.declare(declared)

    def _watch(self) -> Watcher | None:
        if not self._watcher and (self.table.config.pinned or not self.table.events.isdisjoint(WATCHED)):
            self._watcher = self._runner.new_watcher()
        return self._watcher

    async def _start(self) -> HookOutcome:
        prepared = await self.fire(hooks.Setup(self._setup)) if self._setup else HookOutcome()
        outcome = await self.fire(hooks.SessionStart(self._source, self.session.model.info.id))
        outcome.context = prepared.context + outcome.context
        if outcome.extra.get("reloadSkills") is True or self._setup:
            self._reload_skills()
        if self._watcher:
            self._watcher.take_paths(outcome)
            await self._watcher.look()
        return outcome

    async def _idle(self) -> None:
        await asyncio.sleep(IDLE_SECONDS)
        await self.fire(hooks.Notification("idle_prompt", "Reins is waiting for your input"))

    def _stop_idling(self) -> None:
        if self._idling:
            self._idling.cancel()
