"""The `providers` setting, and the choice of a way for each request."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import aclosing, suppress
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from agent import UserError
from agent.model.catalogue import ModelInfo, Price, describe
from agent.model.connection import split_url
from agent.model.endpoint import (
    ANTHROPIC,
    COMMON_HEADERS,
    Endpoint,
    Format,
    NoCredentials,
    checked_key,
    is_behind_gateway,
    provider_platform,
)
from agent.model.others.reasoning import TakingReasoning
from agent.model.others.routes import ChatRoute, EitherFormat, MessagesRoute
from agent.model.others.written_calls import TakingWrittenCalls
from agent.model.route import Route
from agent.model.transport import ApiError, Request, Transport
from tools.text import Json
from tools.variables import SECRET_VARIABLES

ASSUMED_WINDOW = 128_000
CHAT_EFFORTS = ("low", "medium", "high")

Dollars = Annotated[float, Meta(ge=0)]
Tokens = Annotated[int, Meta(ge=2)]


class Prices(Struct, rename="camel", forbid_unknown_fields=True):
    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None


class Terms(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    context_window: Tokens | None = None
    max_output: Tokens | None = None
    prices: Prices | None = None


class Entry(Terms, rename="camel", forbid_unknown_fields=True):
    """Its own terms hold for each model that does not state them."""

    url: str
    format: Literal["openai", "anthropic"] = "openai"
    key_variable: str = ""
    models: dict[str, Terms] | list[str] = []
    body: Json = {}
    text_calls: bool = False


class Providers:
    """The transport of a session that has several. A request names its provider, so no key can go astray."""

    def __init__(
        self,
        entries: Mapping[str, Entry],
        held_back: Collection[str],
        keys: Mapping[str, str],
        usual: Route,
    ) -> None:
        for name, entry in entries.items():
            _check(name, entry)
        self._entries = entries
        self._held_back = held_back
        self._keys = keys
        self.usual = usual
        """The way to Claude. It may lack a key until one of those models is chosen."""
        self._routes = {"": usual}
        self._ways: dict[str, Transport] = {}
        """Each route with its filters, which learn from its replies."""
        self._last_used: Route | None = None

    @property
    def listed(self) -> list[str]:
        return [f"{name}/{model}" for name, entry in self._entries.items() for model in entry.models]

    def reaches(self, info: ModelInfo) -> bool:
        with suppress(UserError):
            self.endpoint_of(info)
            return True
        return False

    def described(self, info: ModelInfo) -> ModelInfo:
        """With what its provider's entry says, if its id names one."""
        if info.phases:
            working, planning = map(self.described, info.phases)
            return replace(working, phases=(working, planning))
        name, _, model = info.id.partition("/")
        if not (model and (entry := self._entries.get(name))):
            return info
        info = replace(describe(model), id=info.id, provider=name)
        own = entry.models.get(model, entry) if isinstance(entry.models, dict) else entry
        window = own.context_window or entry.context_window or (info.context_window if info.name else ASSUMED_WINDOW)
        info = replace(info, context_window=window, max_output=min(info.max_output, window // 2))
        if most := own.max_output or entry.max_output:
            info = replace(info, max_output=most, output_is_known=True)
        if prices := own.prices or entry.prices:
            cache_read = prices.input if prices.cache_read is None else prices.cache_read
            info = replace(info, price=Price(prices.input, prices.output, cache_read))
        if entry.format == "openai":
            info = replace(info, thinking=None, caches=False, efforts=CHAT_EFFORTS)
        return replace(info, takes_task_budget=False)

    def endpoint_of(self, info: ModelInfo) -> Endpoint:
        """Raises UserError if there is no way to the model. What was meant for a provider never goes to Claude."""
        if info.provider:
            return self.route(info.provider).endpoint
        name, slash, _ = info.id.partition("/")
        endpoint = self.usual.endpoint
        if name in self._entries:
            raise UserError(f"name one of the provider's models, as in {name}/MODEL")
        if name in self._held_back:
            raise UserError(f"the provider {name} is in the settings of a project that is not trusted. Give --trust")
        if endpoint.platform is ANTHROPIC:
            if slash and not is_behind_gateway(ANTHROPIC, self.usual.env):  # A gateway's ids may have a slash.
                raise UserError(
                    f"there is no provider {name}. Your settings have: {', '.join(self._entries) or 'none'}"
                )
            if endpoint.key_source == "none":
                raise NoCredentials
        return endpoint

    async def stream(self, request: Request) -> AsyncGenerator[Json, None]:
        route = self._last_used = self.route(name := request.provider)
        if not (way := self._ways.get(name)):
            way = self._ways[name] = _filtered(route, self._entries[name]) if name else route
        try:
            async with aclosing(way.stream(request)) as events:
                async for event in events:
                    yield event
        except ApiError as error:
            if name:
                error.args = (str(error).replace(ANTHROPIC.url_variable, route.endpoint.platform.url_variable),)
            raise

    async def prepare(self) -> None:
        if self._last_used:
            await self._last_used.prepare()

    async def close(self) -> None:
        for route in list(self._routes.values()):
            await route.close()

    def route(self, name: str) -> Route:
        if name not in self._routes:
            self._routes[name] = self._open(name, self._entries[name])
        return self._routes[name]

    def _open(self, name: str, entry: Entry) -> Route:
        is_chat, login = entry.format == "openai", {}
        if variable := entry.key_variable:
            if variable not in self._keys:
                raise UserError(f"the provider {name} takes its key from {variable}, which is not set")
            key = checked_key(self._keys[variable], variable)
            login = {"authorization": f"Bearer {key}"} | ({} if is_chat else {"x-api-key": key})
        url = entry.url if is_chat else entry.url.rstrip("/").removesuffix("/messages").removesuffix("/v1")
        endpoint = Endpoint(url, COMMON_HEADERS | login, variable or "none", provider_platform(name))
        if is_chat:
            return ChatRoute(_for_chat(endpoint), self.usual.env, self.usual.stall_seconds, entry.body)
        return MessagesRoute(endpoint, self.usual.env, self.usual.stall_seconds, entry.body)


def local_transport(messages: Route, spoken: Format | None) -> Transport:
    endpoint = _for_chat(replace(messages.endpoint, url=f"{messages.endpoint.url}/v1"))
    chat = ChatRoute(endpoint, messages.env, messages.stall_seconds, {})
    route: Transport = {"anthropic": messages, "openai": chat}[spoken] if spoken else EitherFormat(messages, chat)
    return TakingWrittenCalls(TakingReasoning(route))


def _filtered(route: Route, entry: Entry) -> Transport:
    if entry.text_calls:
        return TakingWrittenCalls(TakingReasoning(route))
    return TakingReasoning(route) if entry.format == "openai" else route


def _for_chat(endpoint: Endpoint) -> Endpoint:
    return replace(
        endpoint, headers={name: value for name, value in endpoint.headers.items() if "anthropic" not in name}
    )


def _check(name: str, entry: Entry) -> None:
    if not re.fullmatch(r"(?!claude-)[\w.-]+", name):
        raise UserError(f"a provider's name has only letters, digits and `._-`, and no `claude-` in front: {name!r}")
    try:
        split_url(entry.url)
    except ValueError as error:
        raise UserError(f"providers.{name}.url cannot be used: {error}") from None
    if entry.key_variable in SECRET_VARIABLES:
        raise UserError(f"providers.{name}.keyVariable cannot be {entry.key_variable}, which holds a login to Claude")
    if entry.key_variable and not re.fullmatch(r"[A-Za-z_]\w*", entry.key_variable):
        raise UserError(f"providers.{name}.keyVariable must be the name of a variable, and not the key itself")
    if taken := sorted(entry.body.keys() & {"model", "messages", "stream", "tools"}):
        raise UserError(f"providers.{name}.body cannot set `{taken[0]}`")
