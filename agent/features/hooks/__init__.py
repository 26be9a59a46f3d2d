"""Hooks, from the settings, plugins, skills and agent files. The runner is loaded only once a hook matches."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from agent.core import hooks
from agent.core.feature import Hooks, Role
from agent.core.hooks import DeclaredHooks, HookEvent, HookOrigin, HookOutcome
from agent.features.hooks.hook import Handler, Hook
from agent.features.hooks.table import HookTable
from tools.text import Json

if TYPE_CHECKING:
    from agent.core.session import Session
    from agent.definitions.plugin import Plugin
    from agent.features.hooks.hook import Callback
    from agent.features.hooks.runner import HookRunner

IDLE_SECONDS = 60


class AgentHooks(Hooks):
    def __init__(self, table: HookTable, session: Session, common: Json) -> None:
        self.table = table
        self.session = session
        self.common = common
        """Fields of every handler's input."""
        self._own: list[Hook] = []
        """Those of a subagent's file, which hold for it alone."""

    async def fire(self, event: HookEvent) -> HookOutcome:
        if isinstance(event, hooks.UserPromptSubmit):
            self.common["prompt_id"] = event.prompt_id
        found = self._matching(event)
        return await self._runner.fire(found, event) if found else HookOutcome()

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

    def __init__(self, session: Session, table: HookTable, plugins: Iterable[Plugin], source: str) -> None:
        """`source` is for SessionStart: startup, resume, fork or clear."""
        super().__init__(table, session, {"session_id": session.file.id, "transcript_path": str(session.file.path)})
        self._source = source
        self._starting: asyncio.Task[HookOutcome] | None = None
        self._started = False
        self._idling: asyncio.Task[None] | None = None
        for declared in (declared for plugin in plugins for declared in plugin.hooks()):
            self.declare(declared)

    def for_subagent(self, child: Session, agent_id: str, agent_type: str) -> SubagentHooks:
        return SubagentHooks(self.table, child, self.common | {"agent_id": agent_id, "agent_type": agent_type})

    def take_role(self, role: Role) -> None:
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
        """Begin the SessionStart hooks now. Otherwise the first turn does."""
        source = self._source
        if not (self._started or self._starting) and self.table.matching("SessionStart", source):
            starting = self.fire(hooks.SessionStart(source, self.session.model.info.id))
            self._starting = self._runner.own(starting)

    async def before_turn(self) -> None:
        self._stop_idling()
        self.begin()
        if self._starting:
            await self._runner.take_start(self._starting)
        self._started, self._starting = True, None

    async def after_turn(self) -> None:
        if self.session.host.can_ask and self.table.matching("Notification", "idle_prompt"):
            self._idling = self._runner.own(self._idle())

    async def close(self) -> None:
        self._stop_idling()
        try:
            await self.fire(hooks.SessionEnd(self.session.end_reason))
        finally:
            await super().close()

    async def _idle(self) -> None:
        await asyncio.sleep(IDLE_SECONDS)
        await self.fire(hooks.Notification("idle_prompt", "Reins is waiting for your input"))

    def _stop_idling(self) -> None:
        if self._idling:
            self._idling.cancel()
