"""Deciding whether a call may run: hooks first, then the rules, then the user. It fails closed."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import TYPE_CHECKING, Any, Generic

from msgspec import Struct

from agent.core.events import Notice
from agent.core.hooks import HookOutcome
from agent.core.host import Answer, Approval, Host
from agent.core.seams import Seams
from agent.errors import UserError
from tools.base import Access, Input, Json, Tool
from tools.threads import in_thread
from tools.workspace import Workspace

if TYPE_CHECKING:
    from agent.settings.load import Config
    from permissions import Verdict

LONG_COMMAND = 4000
"""Past this many characters, the analysis could hold up an interrupt."""


class Denied(Exception):
    """The message goes to the model."""


class Attempt(Struct, Generic[Input]):
    """A call on its way through the gate, where hooks and the user may change it or add to it."""

    id: str
    tool: Tool[Input]
    raw: Json
    args: Input
    notes: list[str] = []
    stop: str | None = None
    """Why the turn ends after this call, if it does."""
    interrupted: bool = False

    @property
    def hook_fields(self) -> Json:
        return {"tool_name": self.tool.name, "tool_input": self.raw, "tool_use_id": self.id}

    def replace_input(self, raw: Json | None) -> None:
        if raw is not None:
            self.raw, self.args = raw, self.tool.parse(raw)

    def heed(self, outcome: HookOutcome) -> None:
        self.notes += outcome.context
        self.stop = self.stop or outcome.stop


class Gate(Struct):
    config: Config
    workspace: Workspace
    host: Host
    seams: Seams
    one_question: asyncio.Lock
    """Shared with subagents, so that the user faces one approval at a time."""

    async def admit(self, attempt: Attempt[Any]) -> None:
        """Return if the call may run as `attempt` now has it. Otherwise raise Denied."""
        outcome = await self.seams.hooks.fire("PreToolUse", attempt.tool.name, **attempt.hook_fields)
        self._obey(attempt, outcome)
        access, verdict = await self._judge(attempt, outcome)
        if not _settles(verdict, attempt, outcome) and not await self._a_hook_allows(attempt, access, outcome):
            await self._ask(attempt, outcome)

    async def _judge(self, attempt: Attempt[Any], outcome: HookOutcome) -> tuple[Access, Verdict]:
        access = await attempt.tool.access(attempt.args)
        try:
            self.config.refresh()
        except UserError as error:
            raise Denied(f"No call can run while the settings are broken. {error}") from None
        decide = partial(
            self.workspace.policy.decide,
            attempt.tool.name,
            access.input,
            cwd=self.workspace.cwd,
            shell=access.shell,
            hook=outcome.permission,
            harmless=access.harmless,
            must_ask=access.must_ask,
            sandboxed=access.sandboxed,
        )
        is_long = len(str(access.input.get("command", ""))) > LONG_COMMAND
        verdict = await in_thread(decide) if is_long else decide()
        if verdict.decision == "deny":
            await self._tell_hooks_of_denial(attempt, verdict.reason)
            raise Denied(f"Permission denied: {verdict.reason}")
        return access, verdict

    async def _tell_hooks_of_denial(self, attempt: Attempt[Any], reason: str) -> None:
        if self.workspace.policy.mode == "auto":
            said = await self.seams.hooks.fire(
                "PermissionDenied", attempt.tool.name, **attempt.hook_fields, reason=reason
            )
            if said.extra.get("retry") is True:
                attempt.notes.append("A hook says that you may try this call again.")

    def _obey(self, attempt: Attempt[Any], outcome: HookOutcome) -> None:
        attempt.heed(outcome)
        if outcome.blocked is not None or outcome.stop is not None:
            raise Denied(f"A hook blocked this call: {outcome.blocked or outcome.stop}")
        attempt.replace_input(outcome.input)

    async def _a_hook_allows(self, attempt: Attempt[Any], access: Access, earlier: HookOutcome) -> bool:
        fields = attempt.hook_fields | {"permission_suggestions": self._always(attempt, access)}
        outcome = await self.seams.hooks.fire("PermissionRequest", attempt.tool.name, **fields)
        self._obey(attempt, outcome)
        if outcome.permission != "allow" or earlier.permission == "ask":
            return False
        self._apply(outcome.updates)
        _, verdict = await self._judge(attempt, outcome)
        return _settles(verdict, attempt, outcome)

    async def _ask(self, attempt: Attempt[Any], outcome: HookOutcome) -> None:
        async with self.one_question:
            access, verdict = await self._judge(attempt, outcome)  # An earlier answer may have settled this one.
            if _settles(verdict, attempt, outcome):
                return
            if not self.host.can_ask:
                raise Denied(f"Permission denied: this call needs approval, and nobody can give it. {verdict.reason}")
            tool = attempt.tool
            preview = await tool.preview(attempt.args)
            always = self._always(attempt, access)
            notice = {"message": f"Reins needs your permission to use {tool.name}", "title": "Reins"}
            await self.seams.hooks.fire(
                "Notification", "permission_prompt", notification_type="permission_prompt", **notice
            )
            answer = await self.host.approve(
                Approval(attempt.id, tool.name, attempt.raw, tool.label(attempt.args), verdict, preview, always)
            )
            self._follow(attempt, answer)
        await self._judge(attempt, outcome)  # No answer overrides a deny rule, whatever it made of the input.

    def _follow(self, attempt: Attempt[Any], answer: Answer) -> None:
        attempt.interrupted = answer.interrupt
        if not answer.allow:
            raise Denied(f"The user declined this call. {answer.comment}".strip())
        attempt.replace_input(answer.input)
        self._apply(answer.updates)
        if answer.comment:
            attempt.notes.append(f"The user approved the {attempt.tool.name} call, and added: {answer.comment}")

    def _always(self, attempt: Attempt[Any], access: Access) -> list[Json]:
        from agent.settings.updates import always_updates

        if attempt.tool.needs_answer or access.must_ask:
            return []
        return always_updates(self.config, attempt.tool.name, access.input, cwd=self.workspace.cwd, shell=access.shell)

    def _apply(self, updates: list[Json]) -> None:
        from agent.settings.updates import apply_updates

        try:
            notes = apply_updates(self.config, updates)
        except UserError as error:
            notes = [str(error)]
        for note in notes:
            self.host.show(Notice(note, "warning"))


def _settles(verdict: Verdict, attempt: Attempt[Any], outcome: HookOutcome) -> bool:
    """Whether nobody need be asked. A call that is a question counts as answered once a hook has filled it in."""
    answered = outcome.permission == "allow" and outcome.input is not None
    return verdict.decision == "allow" and (answered or not attempt.tool.needs_answer)
