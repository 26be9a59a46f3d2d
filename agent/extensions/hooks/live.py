"""The hooks of one agent. This is all that is loaded until a hook matches."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextlib import nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace

from agent.core.hooks import HookOutcome, Hooks
from agent.extensions.hooks.table import HookTable
from tools.base import Json

if TYPE_CHECKING:
    from agent.core.session import Session
    from agent.extensions.hooks.firing import Firing
    from agent.extensions.hooks.hook import Callback, Hook

IDLE_SECONDS = 60


class AgentHooks(Hooks):
    def __init__(self, table: HookTable, session: Session, common: Json, own: Iterable[Hook] = ()) -> None:
        self.table = table
        self.session = session
        self.common = common
        """Fields of every handler's input."""
        self._own = list(own)

    async def fire(self, event: str, subject: str = "", /, **fields: Any) -> HookOutcome:
        if "prompt_id" in fields:
            self.common["prompt_id"] = fields["prompt_id"]
        if event == "SubagentStop":
            subject = subject or self.common.get("agent_type", "")
        hooks = self.table.matching(event, subject)
        if self._own:
            hooks = hooks + self.table.select(self._own, event, subject)
        if not hooks:
            return HookOutcome()
        async with self.session.seams.around_stop_hooks() if event in ("Stop", "SubagentStop") else nullcontext():
            return await self._firing.fire(hooks, event, subject, fields)

    def for_subagent(self, session: Session, agent_id: str, agent_type: str, own: Iterable[Hook] = ()) -> AgentHooks:
        """For `session.seams.hooks`. `own` come from the agent's file, where Stop means SubagentStop."""
        own = [replace(hook, event="SubagentStop", matcher="") if hook.event == "Stop" else hook for hook in own]
        hooks = AgentHooks(self.table, session, self.common | {"agent_id": agent_id, "agent_type": agent_type}, own)
        session.workspace.cleanup.push_async_callback(hooks.close)
        return hooks

    async def close(self) -> None:
        """End the handlers that still run in the background."""
        if "_firing" in vars(self):
            await self._firing.close()

    @cached_property
    def _firing(self) -> Firing:
        from agent.extensions.hooks.firing import Firing

        return Firing(self.table, self.session, self.common)


class SessionHooks(AgentHooks):
    """The main agent's hooks, which also mark the session's start, its idling and its end."""

    def __init__(self, table: HookTable, session: Session, source: str) -> None:
        super().__init__(table, session, {"session_id": session.file.id, "transcript_path": str(session.file.path)})
        self._source = source
        self._starting: asyncio.Task[HookOutcome] | None = None
        self._started = False
        self._idling: asyncio.Task[None] | None = None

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
        from agent.extensions.hooks.hook import Handler, Hook, Origin

        settings = Handler("callback", timeout=timeout, on_failure=on_failure)
        self.table.extend([Hook(event, matcher or "", settings, Origin("callback", "the host program"), handler)])

    def listing(self) -> str:
        """Plain text for /hooks."""
        from agent.extensions.hooks.listing import describe

        return describe(self.table)

    def start(self) -> None:
        """Begin the SessionStart hooks now. Otherwise the first turn does."""
        source = self._source
        if not (self._started or self._starting) and self.table.matching("SessionStart", source):
            starting = self.fire("SessionStart", source, source=source, model=self.session.model.info.id)
            self._starting = self._firing.own(starting)

    async def before_turn(self) -> None:
        self._stop_idling()
        self.start()
        if self._starting:
            await self._firing.take_start(self._starting)
        self._started, self._starting = True, None

    async def after_turn(self) -> None:
        if self.session.host.can_ask and self.table.matching("Notification", "idle_prompt"):
            self._idling = self._firing.own(self._idle())

    async def end(self, reason: str) -> None:
        self._stop_idling()
        try:
            await self.fire("SessionEnd", reason, reason=reason)
        finally:
            await self.close()

    async def _idle(self) -> None:
        await asyncio.sleep(IDLE_SECONDS)
        message = "Reins is waiting for your input"
        await self.fire("Notification", "idle_prompt", notification_type="idle_prompt", message=message, title="Reins")

    def _stop_idling(self) -> None:
        if self._idling:
            self._idling.cancel()
