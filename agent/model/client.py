"""Getting one whole message from a model, however many attempts that takes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from msgspec import Struct
from msgspec.structs import asdict, replace

from agent.model.assembly import Assembly, text_of
from agent.model.catalogue import ModelInfo
from agent.model.platforms import ANTHROPIC, Platform
from agent.model.request import RESUMPTION_BETA, Conversation, Tuning, build_request
from agent.model.retries import Retrying, delay_before_retry
from agent.model.transport import ApiError, Request, Transport
from agent.model.usage import Ledger, Usage
from tools.base import Json

Watcher = Callable[[Json | Retrying], None]
MOST_RESUMPTIONS = 5
RETRIES_BEFORE_FALLBACK = 2


class Provider(Struct):
    """What every model of a session shares."""

    transport: Transport
    look_up: Callable[[str], ModelInfo]
    ledger: Ledger
    max_retries: int = 10
    key_source: str = "none"
    platform: Platform = ANTHROPIC
    zero_retention: bool = False


class Model(Struct):
    provider: Provider
    info: ModelInfo
    tuning: Tuning

    def sibling(self, name: str) -> Model:
        """Another model at the same provider, with the same tuning."""
        return replace(self, info=self.provider.look_up(name))

    async def ask(self, system: str, text: str) -> str:
        """A question on the side, outside any conversation."""
        return text_of((await self.send(Conversation.single(system, text)))["content"])

    async def send(
        self, conversation: Conversation, watch: Watcher = lambda event: None, *, has_fallback: bool = False
    ) -> Json:
        """Nothing acts on a message before it is complete, so another attempt never runs a call twice."""
        reply = await self._send_with_retries(conversation, watch, has_fallback)
        for _ in range(MOST_RESUMPTIONS):
            if not (token := _resumption_token(reply)):
                break
            rest = await self._send_with_retries(_resumed(conversation, reply, token), watch, has_fallback)
            usage = rest["usage"] | asdict(Usage().add(reply["usage"]).add(rest["usage"]))
            reply = (
                reply | {"stop_details": None} | rest | {"content": reply["content"] + rest["content"], "usage": usage}
            )
        return reply

    async def _send_with_retries(self, conversation: Conversation, watch: Watcher, has_fallback: bool) -> Json:
        request = build_request(self.info, self.tuning, conversation)
        attempt = 0
        while True:
            attempt += 1
            try:
                return await self._attempt(request, watch)
            except ApiError as error:
                delay = delay_before_retry(error, attempt)
                moves_on = has_fallback and error.is_unavailable and attempt > RETRIES_BEFORE_FALLBACK
                if delay is None or attempt > self.provider.max_retries or moves_on:
                    raise
                watch(Retrying(attempt, self.provider.max_retries, delay, error.status, str(error)))
            await asyncio.sleep(delay)

    async def _attempt(self, request: Request, watch: Watcher) -> Json:
        assembly = Assembly()
        try:
            async with aclosing(self.provider.transport.stream(request)) as events:
                async for event in events:
                    assembly.feed(event)
                    watch(event)
        except ApiError:
            if not assembly.complete:
                raise
        finally:
            if assembly.usage:  # An attempt that broke off is billed too.
                self.provider.ledger.record(self.info, assembly.usage)
        if not assembly.complete:
            raise ApiError("the stream ended before the message did")
        return {"model": self.info.id} | assembly.message()


def _resumption_token(reply: Json) -> str | None:
    """The server gives one when it ran out of time in the middle of a reply."""
    if reply.get("stop_reason") != "server_timeout":
        return None
    token: str | None = ((reply.get("stop_details") or {}).get("resumption") or {}).get("token")
    return token


def _resumed(conversation: Conversation, reply: Json, token: str) -> Conversation:
    fields = conversation.fields | {"resumption": {"type": "enabled", "token": token}}
    return replace(
        conversation.continued(reply["content"]), fields=fields, betas=[*conversation.betas, RESUMPTION_BETA]
    )
