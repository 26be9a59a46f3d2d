"""Getting one whole message from a model, however many attempts that takes."""

from __future__ import annotations

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from agent import UserError
from agent.model.assembly import Assembly, text_of
from agent.model.catalogue import ModelInfo, describe
from agent.model.endpoint import ANTHROPIC, LOCAL, Platform
from agent.model.names import SMALL, NotAvailable
from agent.model.request import RESUMPTION_BETA, Conversation, Tuning, build_request, warming_request, without_refused
from agent.model.route import Route
from agent.model.transport import ApiError, Request, Retrying, Transport, delay_before_retry
from agent.model.usage import Ledger, Usage, cost
from tools.text import Json

if TYPE_CHECKING:
    from agent.model.others.providers import Providers

Watcher = Callable[[Json | Retrying], None]
MOST_RESUMPTIONS = 5
RETRIES_BEFORE_FALLBACK = 2
LEAST_OUTPUT_TOKENS = 4000
"""With less room than this for a reply, or than an eighth of a small window, the conversation has to shrink."""

Value = TypeVar("Value")


class _Asked(Struct):
    max_tokens: int


class Provider(Struct):
    """What every model of a session shares."""

    transport: Transport
    look_up: Callable[[str], ModelInfo]
    ledger: Ledger
    max_retries: int = 10
    key_source: str = "none"
    platform: Platform = ANTHROPIC
    zero_retention: bool = False
    output_limits: dict[str, tuple[int, int]] = {}
    """By model: the bytes of a request that left too little room for a reply, and the `max_tokens` asked instead."""
    as_served: dict[str, ModelInfo] = {}
    """Models without the options that the server has refused."""
    never_warmed: set[str] = set()
    """Models for which the server has refused a request without output, or has answered it with some."""
    others: Providers | None = None
    """With a `providers` setting. `key_source` and `platform` are then those of Claude's models alone."""

    def offers(self, name: str) -> bool:
        try:
            info = self.look_up(name)
        except NotAvailable:
            return False
        return not self.others or self.others.reaches(info)

    async def use_key(self, login: dict[str, str], source: str) -> None:
        """Send these headers to Claude's endpoint from now on. With none, it gets no key at all."""
        route = self.others.usual if self.others else self.transport
        assert isinstance(route, Route)
        headers = route.endpoint.headers
        kept = {name: value for name, value in headers.items() if name not in ("x-api-key", "authorization")}
        route.endpoint.headers = headers | login if login else kept
        route.endpoint.key_source = self.key_source = source
        await route.close()  # The SDK's client holds on to the headers that it was made with.

    def check(self, info: ModelInfo) -> None:
        """Raises UserError if there is no way to a model, or if the budget could not count its cost."""
        for one in info.phases or [info]:
            if self.others:
                self.others.endpoint_of(one)
            self.check_price(one)

    def check_price(self, info: ModelInfo) -> None:
        """An ARN gets its price from its first reply, so it may send one. Any budget can be overrun by one reply."""
        if not self.ledger.budget or info.price or self.platform is LOCAL:
            return
        spent = self.ledger.by_model.get(info.id)
        if not info.id.startswith("arn:") or (spent and not spent.model.price):
            raise UserError(f"--max-budget-usd cannot be kept, because the price of {info.id} is not known")


class Model(Struct):
    provider: Provider
    info: ModelInfo
    tuning: Tuning

    @property
    def platform(self) -> Platform:
        others = self.provider.others
        return others.endpoint_of(self.info).platform if others and self.info.provider else self.provider.platform

    @property
    def key_source(self) -> str:
        others = self.provider.others
        return others.endpoint_of(self.info).key_source if others and self.info.provider else self.provider.key_source

    def sibling(self, name: str) -> Model:
        """Another model of the session, with the same tuning. Raises UserError if it cannot be used."""
        self.provider.check(info := self.provider.look_up(name))
        return replace(self, info=info)

    def sibling_or_self(self, name: str) -> Model:
        """For a wish that is not the user's own, such as a skill's. It gives way to `availableModels`.

        Nor does a word such as `haiku` send to Claude what the user has chosen another provider for.
        """
        if not self.provider.offers(name) or (self.info.provider and not self.provider.look_up(name).provider):
            return self
        return self.sibling(name)

    def for_side_request(self, name: str) -> Model:
        """Such a request is better answered by this model than not at all."""
        with suppress(UserError):
            return self.sibling_or_self(name)
        return self

    async def ask(self, system: str, text: str) -> str:
        """A question on the side, outside any conversation."""
        return text_of((await self.send(Conversation.single(system, text)))["content"])

    async def send(
        self, conversation: Conversation, watch: Watcher = lambda event: None, *, has_fallback: bool = False
    ) -> Json:
        """Nothing acts on a message before it is complete, so another attempt never runs a call twice."""
        self.provider.check_price(self.info)
        reply = await self._send_what_is_taken(conversation, watch, has_fallback)
        for _ in range(MOST_RESUMPTIONS):
            if not (token := _resumption_token(reply)):
                break
            rest = await self._send_what_is_taken(_resumed(conversation, reply, token), watch, has_fallback)
            usage = rest["usage"] | asdict(Usage().add(reply["usage"]).add(rest["usage"]))
            reply = (
                reply | {"stop_details": None} | rest | {"content": reply["content"] + rest["content"], "usage": usage}
            )
        self.info = self._behind_profile(reply)
        return reply

    async def warm(self, conversation: Conversation) -> tuple[Usage, float] | None:
        """Renew the cache of a conversation that was sent. Gives tokens and dollars, or None if that cannot be."""
        provider = self.provider
        request = warming_request(provider.as_served.get(self.info.id, self.info), self.tuning, conversation)
        if not request or self.info.id in provider.never_warmed:
            return None
        try:
            reply = await self.impatient()._send_with_retries(request, lambda event: None, has_fallback=False)
        except ApiError as error:
            if error.status in (400, 422):
                provider.never_warmed.add(self.info.id)
            raise
        if reply["content"]:
            provider.never_warmed.add(self.info.id)
        dollars = cost(self.info, reply["usage"])
        provider.ledger.warmings += 1
        provider.ledger.warming_dollars += dollars
        return Usage().add(reply["usage"]), dollars

    def impatient(self) -> Model:
        """For a request that the work can do without."""
        retries = min(self.provider.max_retries, RETRIES_BEFORE_FALLBACK)
        return replace(self, provider=replace(self.provider, max_retries=retries))

    def _behind_profile(self, reply: Json) -> ModelInfo:
        """The ARN of an application profile does not say which model it stands for, but each reply does."""
        if self.info.id.startswith("arn:") and not self.info.name and (known := describe(str(reply.get("model")))).name:
            with suppress(UserError):
                known = self.provider.look_up(known.id)  # With the limits that the user has set.
            return replace(self.info, name=known.name, price=known.price, context_window=known.context_window)
        return self.info

    async def _send_what_is_taken(self, conversation: Conversation, watch: Watcher, has_fallback: bool) -> Json:
        """A gateway may refuse an option that the model is known for. The rest of the run goes without it."""
        attempt = 0
        while True:
            attempt += 1
            info = self.provider.as_served.get(self.info.id, self.info)
            try:
                return await replace(self, info=info)._send_what_fits(conversation, watch, has_fallback)
            except ApiError as error:
                lowered = without_refused(info, error)
                if build_request(lowered, self.tuning, conversation) == build_request(info, self.tuning, conversation):
                    raise
                self.provider.as_served[info.id] = lowered
                watch(Retrying(attempt, attempt, 0, error.status, f"{error} (going on without what was refused)"))

    async def _send_what_fits(self, conversation: Conversation, watch: Watcher, has_fallback: bool) -> Json:
        """Many servers refuse a request whose input and `max_tokens` together pass the window. Ask those for less."""
        request = build_request(self.info, self.tuning, conversation)
        size, limit = self.provider.output_limits.get(self.info.id, (0, 0))
        if limit and len(request.body) >= size:
            request = build_request(self.info, replace(self.tuning, max_output=limit), conversation)
        while True:
            try:
                return await self._send_with_retries(request, watch, has_fallback)
            except ApiError as error:
                if not (limit := _smaller_output(request, error, self.info.context_window)):
                    raise
            request = build_request(self.info, replace(self.tuning, max_output=limit), conversation)
            self.provider.output_limits[self.info.id] = (len(request.body), limit)

    async def _send_with_retries(self, request: Request, watch: Watcher, has_fallback: bool) -> Json:
        attempt, failures = 0, Counter[int | None]()
        while True:
            attempt += 1
            try:
                return await self._attempt(request, watch)
            except ApiError as error:
                delay = delay_before_retry(error, attempt)
                moves_on = has_fallback and error.is_unavailable and attempt > RETRIES_BEFORE_FALLBACK
                failures[error.most_retries] += 1
                is_hopeless = error.most_retries is not None and failures[error.most_retries] > error.most_retries
                if delay is None or attempt > self.provider.max_retries or moves_on or is_hopeless:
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
                if self.tuning.cache_lifetime == "1h":  # Some gateways leave out how long the writes are kept.
                    written = assembly.usage.get("cache_creation_input_tokens")
                    assembly.usage.setdefault("cache_creation", {"ephemeral_1h_input_tokens": written or 0})
                self.provider.ledger.record(self._behind_profile(assembly.heading), assembly.usage)
        if not assembly.complete:
            raise ApiError.garbled("the stream ended before the message did", most_retries=2)
        return {"model": self.info.id} | assembly.message()


def _smaller_output(request: Request, error: ApiError, window: int) -> int:
    """Servers word the sum in many ways, but each that counts the output quotes the number that it was asked for."""
    if not error.is_overflow:
        return 0
    asked = msgspec.json.decode(request.body, type=_Asked).max_tokens
    counts_output = re.search(rf"\b({asked}|{asked:,})\b", str(error))
    return asked // 2 if counts_output and asked // 2 >= min(LEAST_OUTPUT_TOKENS, window // 8) else 0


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


async def on_small_model(main: Model, ask: Callable[[Model], Awaitable[Value]]) -> Value:
    """Gateways and clouds refuse a model that they lack with almost any status. The main one is known to work."""
    small = main.for_side_request(SMALL)
    if small.info.id == main.info.id:
        return await ask(main)
    try:
        return await ask(small.impatient())
    except (ApiError, UserError):  # The second is for a server tool that the small model's provider lacks.
        return await ask(main)
