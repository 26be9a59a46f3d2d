"""Deciding whether a call may run: hooks first, then the rules, then the user. It fails closed."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import TYPE_CHECKING, Any, Generic

from msgspec import Struct

from agent import UserError
from agent.core import hooks
from agent.core.events import Notice
from agent.core.feature import Features
from agent.core.hooks import HookOutcome
from agent.core.host import Answer, Approval, Host
from agent.settings.updates import always_updates, apply_updates
from tools.base import Access
from tools.concurrency import in_thread
from tools.sandbox.reach import sandbox_reaches
from tools.text import Json
from tools.tool import Input, Tool
from tools.workspace import Workspace

if TYPE_CHECKING:
    from agent.settings.load import Config
    from permissions import Verdict

DECLINED = "The user declined this call."
"""Stored sessions hold these words, and `reins permissions replay` looks for them."""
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
    def call(self) -> tuple[str, Json, str]:
        """The first fields of every hook event about it."""
        return self.tool.name, self.raw, self.id

    def replace_input(self, raw: Json | None) -> None:
        if raw is not None:
            self.raw, self.args = raw, self.tool.parse(raw)

    def apply(self, outcome: HookOutcome) -> None:
        self.notes += outcome.context
        self.stop = self.stop or outcome.stop


class Gate(Struct):
    config: Config
    workspace: Workspace
    host: Host
    features: Features
    one_question: asyncio.Lock
    """Shared with subagents, so that the user faces one approval at a time."""

    async def admit(self, attempt: Attempt[Any]) -> None:
        """Return if the call may run as `attempt` now has it. Otherwise raise Denied."""
        outcome = await self.features.hooks.fire(hooks.PreToolUse(*attempt.call))
        self._obey(attempt, outcome)
        access, verdict = await self._judge(attempt, outcome)
        if not _settles(verdict, attempt, outcome) and not await self._a_hook_allows(attempt, access, outcome):
            await self._ask(attempt, outcome)

    async def is_free(self, attempt: Attempt[Any]) -> bool:
        """Whether `admit` would now let the call through with no hook and no question. Nobody hears of this."""
        if self.features.hooks.handles(hooks.PreToolUse(*attempt.call)):
            return False
        _, verdict = await self._decide(attempt, outcome := HookOutcome())
        return _settles(verdict, attempt, outcome)

    async def _judge(self, attempt: Attempt[Any], outcome: HookOutcome) -> tuple[Access, Verdict]:
        access, verdict = await self._decide(attempt, outcome)
        if verdict.decision == "deny":
            await self._tell_hooks_of_denial(attempt, verdict.reason)
            raise Denied(f"Permission denied: {verdict.reason}")
        return access, verdict

    async def _decide(self, attempt: Attempt[Any], outcome: HookOutcome) -> tuple[Access, Verdict]:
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
            harmless=access.needs_no_approval,
            must_ask=access.must_ask,
            sandboxed=access.sandboxed,
        )
        is_long = len(str(access.input.get("command", ""))) > LONG_COMMAND
        verdict = await in_thread(decide) if is_long else decide()
        if verdict.decision != "allow" and await sandbox_reaches(self.workspace, attempt.tool.name, access.input):
            verdict = decide(harmless=True)
        return access, verdict

    async def _tell_hooks_of_denial(self, attempt: Attempt[Any], reason: str) -> None:
        if self.workspace.policy.mode == "auto":
            said = await self.features.hooks.fire(hooks.PermissionDenied(*attempt.call, reason))
            if said.extra.get("retry") is True:
                attempt.notes.append("A hook says that you may try this call again.")

    def _obey(self, attempt: Attempt[Any], outcome: HookOutcome) -> None:
        attempt.apply(outcome)
        if outcome.blocked is not None or outcome.stop is not None:
            raise Denied(f"A hook blocked this call: {outcome.blocked or outcome.stop}")
        attempt.replace_input(outcome.input)

    async def _a_hook_allows(self, attempt: Attempt[Any], access: Access, earlier: HookOutcome) -> bool:
        outcome = await self.features.hooks.fire(hooks.PermissionRequest(*attempt.call, self._always(attempt, access)))
        self._obey(attempt, outcome)
        if outcome.permission != "allow" or earlier.permission == "ask":
            return False
        self.apply(outcome.updates)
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
            notice = hooks.Notification("permission_prompt", f"Reins needs your permission to use {tool.name}")
            await self.features.hooks.fire(notice)
            answer = await self.host.approve(
                Approval(attempt.id, tool.name, attempt.raw, tool.label(attempt.args), verdict, preview, always)
            )
            self._follow(attempt, answer)
        access, _ = await self._judge(attempt, outcome)  # No answer overrides a deny rule, whatever its input.
        access.on_approval()

    def _follow(self, attempt: Attempt[Any], answer: Answer) -> None:
        attempt.interrupted = answer.interrupt
        if not answer.allow:
            raise Denied(f"{DECLINED} {answer.comment}".strip())
        attempt.replace_input(answer.input)
        self.apply(answer.updates)
        if answer.comment:
            attempt.notes.append(f"The user approved the {attempt.tool.name} call, and added: {answer.comment}")

    def _always(self, attempt: Attempt[Any], access: Access) -> list[Json]:
        if attempt.tool.needs_answer or access.must_ask:
            return []
        return always_updates(self.config, attempt.tool.name, access.input, cwd=self.workspace.cwd, shell=access.shell)

    def apply(self, updates: list[Json]) -> None:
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
