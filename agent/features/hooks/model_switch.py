"""The hooks before and after a change of model."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agent import UserError
from agent.core.feature import Confirm
from agent.core.hooks import HookEvent
from agent.core.session import Session
from agent.model.catalogue import ModelInfo
from agent.model.usage import LIFETIMES, writing_cost


class PreModelSwitch(HookEvent):
    from_model: str
    to_model: str
    requested_model: str | None
    source: str
    context_tokens: int
    prompt_cache_warm: bool
    cache_ttl: str
    estimated_cache_write_usd: float
    pricing: str

    @property
    def subject(self) -> str:
        return self.to_model


class PostModelSwitch(PreModelSwitch):
    pass


class ModelSwitches:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._replied_at = 0.0
        self._current = session.model.info
        self._unreported: list[PostModelSwitch] = []

    @asynccontextmanager
    async def choosing(self, name: str | None, source: str, confirm: Confirm | None) -> AsyncIterator[None]:
        """The block applies the user's choice. A switch outside it is automatic, such as a fallback."""
        name = None if name == "default" else name
        self.notice()
        await self._permit(name, source, confirm)
        self.notice()
        yield
        self.notice(name, source)

    async def _permit(self, name: str | None, source: str, confirm: Confirm | None) -> None:
        """Raises UserError unless the hooks, and the user if they ask for that, agree."""
        session = self._session
        wanted = session.model.sibling(name or "default").info.in_mode(session.workspace.policy.mode)
        if wanted.id == self._current.id:
            return
        outcome = await session.hooks.fire(self._switch_to(wanted, name, source))
        if refusal := outcome.blocked or outcome.stop:
            raise UserError(f"A hook blocked the switch to {wanted.id}: {refusal}")
        if outcome.permission == "ask" and not confirm:
            raise UserError(f"A hook wants the switch to {wanted.id} confirmed, which takes the REPL.")
        if outcome.permission == "ask" and confirm and not await confirm(f"Switch to {wanted.id}?"):
            raise UserError(f"The model is still {self._current.id}.")

    def note_reply(self) -> None:
        self._replied_at = time.time()

    def notice(self, name: str | None = None, source: str = "auto") -> None:
        """See whether the model has changed. A fallback may be over by the time that hooks can run."""
        if (now := self._session.model.info).id != self._current.id:
            self._unreported.append(PostModelSwitch(**self._switch_to(now, name, source).fields))
            self._current = now

    async def report(self) -> None:
        self.notice()
        while self._unreported:
            for text in (await self._session.hooks.fire(self._unreported.pop(0))).context:
                self._session.context.note(text)

    def _switch_to(self, wanted: ModelInfo, name: str | None, source: str) -> PreModelSwitch:
        history, lifetime = self._session.history, self._session.model.tuning.cache_lifetime
        tokens = history.tokens if history.has_replies else 0
        return PreModelSwitch(
            from_model=self._current.id,
            to_model=wanted.id,
            requested_model=name,
            source=source,
            context_tokens=tokens,
            prompt_cache_warm=time.time() - self._replied_at < LIFETIMES[lifetime],
            cache_ttl=lifetime,
            estimated_cache_write_usd=writing_cost(wanted, tokens, lifetime),
            pricing="catalog" if wanted.price else "default",
        )
