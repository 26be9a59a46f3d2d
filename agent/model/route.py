"""The way from a session to its provider. No HTTP library is loaded before the first request."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING

from agent.model.endpoint import Endpoint
from agent.model.transport import ApiError, Request
from tools.base import Json

if TYPE_CHECKING:
    from agent.model.direct import DirectTransport
    from agent.model.key_helper import KeyHelper
    from agent.model.sdk import SdkTransport


class Route:
    def __init__(self, endpoint: Endpoint, env: Mapping[str, str], stall_seconds: float) -> None:
        self.endpoint = endpoint
        self.env = env
        self.stall_seconds = stall_seconds
        self.through_sdk = bool(endpoint.platform.switch)
        self.key_helper: KeyHelper | None = None
        self._transport: DirectTransport | SdkTransport | None = None

    async def stream(self, request: Request) -> AsyncGenerator[Json, None]:
        transport = self._transport or await self._open()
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
        transport, self._transport = self._transport, None
        if transport:
            await transport.close()

    async def _open(self) -> DirectTransport | SdkTransport:
        if self.through_sdk:
            from tools.threads import in_thread

            opened = await in_thread(self._open_sdk)  # Its import takes long enough to hold up Esc.
            self._transport = self._transport or opened
        else:
            from agent.model.direct import DirectTransport

            self._transport = DirectTransport(self.endpoint.url, self.env, self.stall_seconds)
        return self._transport

    def _open_sdk(self) -> SdkTransport:
        from agent.model.sdk import SdkTransport

        return SdkTransport(self.endpoint, self.env, self.stall_seconds)
