"""The way from a session to its provider. No HTTP library is loaded before the first request."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent.model.endpoint import Endpoint
from agent.model.transport import ApiError, Request
from tools.base import Json

if TYPE_CHECKING:
    from agent.model.direct import DirectTransport
    from agent.model.key_helper import KeyHelper
    from agent.model.sdk import SdkTransport


class _Addressed(Struct):
    model: str


class Route:
    def __init__(self, endpoint: Endpoint, env: Mapping[str, str], stall_seconds: float) -> None:
        self.endpoint = endpoint
        self.env = env
        self.stall_seconds = stall_seconds
        self.through_sdk = bool(endpoint.platform.switch)
        self.key_helper: KeyHelper | None = None
        self._transports: dict[str, DirectTransport | SdkTransport] = {}
        """On a cloud there is one for each model, since each may have a region of its own."""

    async def stream(self, request: Request) -> AsyncGenerator[Json, None]:
        model = msgspec.json.decode(request.body, type=_Addressed).model if self.endpoint.platform.switch else ""
        transport = self._transports.get(model) or self._transports.setdefault(model, await self._open(model))
        async with self.attempt(request.betas) as headers, aclosing(transport.stream(request.body, headers)) as events:
            async for event in events:
                yield event

    @asynccontextmanager
    async def attempt(self, betas: Sequence[str]) -> AsyncIterator[dict[str, str]]:
        """Gives the headers for one request. If that is refused, the error learns what might be done about it."""
        headers = self.endpoint.headers
        if self.key_helper:
            headers = await self.key_helper.login() | headers
        if betas:
            headers = headers | {"anthropic-beta": ",".join(filter(None, [headers.get("anthropic-beta"), *betas]))}
        try:
            yield headers
        except ApiError as error:
            error.advice = self.endpoint.advice(error.status)
            if error.status == 401 and self.key_helper and await self.key_helper.renew(headers):
                error.headers |= {"x-should-retry": "true", "retry-after": "0"}
            raise
        if self.key_helper:
            self.key_helper.accepted()

    async def close(self) -> None:
        while self._transports:
            await self._transports.popitem()[1].close()

    async def _open(self, model: str) -> DirectTransport | SdkTransport:
        if self.through_sdk:
            from tools.threads import in_thread

            return await in_thread(self._open_sdk, model)  # Its import takes long enough to hold up Esc.
        from agent.model.direct import DirectTransport

        return DirectTransport(self.endpoint.url, self.env, self.stall_seconds)

    def _open_sdk(self, model: str) -> SdkTransport:
        from agent.model.regions import destination
        from agent.model.sdk import SdkTransport

        platform, region = destination(self.endpoint.platform, model, self.env)
        return SdkTransport(replace(self.endpoint, platform=platform), {**self.env, **region}, self.stall_seconds)
