"""Servers at a URL: streamable HTTP, SSE and WebSocket."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import httpx2
import msgspec
from mcp.client._transport import TransportStreams
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from tools.base import ToolError
from tools.http import proxy_for, tls_context
from tools.mcp.child import MESSAGE_LIMIT, TOO_LONG
from tools.mcp.oauth import authorization
from tools.mcp.server import CLOSED, Server
from tools.mcp.streams import streams_over
from tools.shell import process

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

HELPER_SECONDS = 10
TIMEOUT = httpx2.Timeout(30, read=None)  # A stream may be silent for hours. Each call has a time limit of its own.


class Remote:
    def __init__(self, server: Server, on_lost: Callable[[str], None] = lambda reason: None) -> None:
        self.server = server
        self.url = server.spec.url.strip()
        self.refusal = 0
        """The status of the latest POST, if it was an error."""
        self._on_lost = on_lost
        self._tls: ssl.SSLContext | None = None

    async def prepare(self) -> None:
        schemes = ("ws", "wss") if self.server.spec.type == "ws" else ("http", "https")
        if urlsplit(self.url).scheme not in schemes:
            raise ToolError(f"its url must start with {schemes[0]}:// or {schemes[1]}://")
        self._tls = await asyncio.to_thread(tls_context, self.server.env)

    def client(self, **options: Any) -> httpx2.AsyncClient:
        assert self._tls
        proxy = proxy_for(self.url, self.server.env)
        way = httpx2.Proxy(proxy, ssl_context=self._tls) if proxy and proxy.startswith("https:") else proxy
        return httpx2.AsyncClient(verify=self._tls, proxy=way, trust_env=False, timeout=TIMEOUT, **options)

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[TransportStreams]:
        await self.prepare()
        headers = await self._headers()
        async with AsyncExitStack() as stack:
            if self.server.spec.type == "ws":
                transport = streams_over(await self._socket(headers, stack))
            else:
                has_login = any(name.lower() == "authorization" for name in headers) or urlsplit(self.url).username
                auth = None if has_login else await authorization(self)
                http = self.client(headers=headers, auth=auth, event_hooks={"response": [self._watch]})
                if self.server.spec.type == "sse":
                    transport = sse_client(
                        self.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MESSAGE_LIMIT
                    )
                else:
                    await stack.enter_async_context(http)
                    transport = streamable_http_client(self.url, http_client=http, max_sse_event_size=MESSAGE_LIMIT)
            yield await stack.enter_async_context(transport)

    async def _headers(self) -> dict[str, str]:
        headers = self.server.spec.headers
        if helper := self.server.spec.headers_helper:
            helped = await self._run_helper(helper)
            headers = {name: text for name, text in headers.items() if name.lower() not in map(str.lower, helped)}
            headers |= helped
        for name, text in headers.items():
            if not (text.strip().isprintable() and text.isascii()):  # The library's message would quote the value.
                raise ToolError(f"the header {name} has a character that a header cannot hold")
        return {name: text.strip() for name, text in headers.items()}

    async def _run_helper(self, command: str) -> dict[str, str]:
        server = self.server
        env = server.env | {"CLAUDE_CODE_MCP_SERVER_NAME": server.name, "CLAUDE_CODE_MCP_SERVER_URL": self.url}
        done = await process.run(["/bin/sh", "-c", command], cwd=server.workspace.root, env=env, timeout=HELPER_SECONDS)
        if done.status != 0:
            ending = f"took over {HELPER_SECONDS} s" if done.status is None else f"exited with status {done.status}"
            raise ToolError(f"its headersHelper {ending}. {done.stderr[-500:].decode(errors='replace')}".strip())
        try:
            return msgspec.json.decode(done.stdout.decode("utf-8-sig", "replace"), type=dict[str, str])
        except msgspec.DecodeError:
            raise ToolError("its headersHelper did not print a JSON object of strings") from None

    async def _socket(self, headers: dict[str, str], stack: AsyncExitStack) -> _Socket:
        from websockets import Subprotocol
        from websockets.asyncio.client import connect

        proxy = proxy_for(self.url, self.server.env)
        secure_proxy: dict[str, Any] = {"proxy_ssl": self._tls} if proxy and proxy.startswith("https:") else {}
        connecting = connect(
            self.url,
            subprotocols=[Subprotocol("mcp")],
            additional_headers=headers,
            max_size=MESSAGE_LIMIT,
            proxy=proxy,
            ssl=self._tls if urlsplit(self.url).scheme == "wss" else None,
            **secure_proxy,
        )
        return _Socket(await stack.enter_async_context(connecting))

    async def _watch(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.refusal = response.status_code if response.is_error else 0
        if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            response.stream = _Watched(response.stream, MESSAGE_LIMIT, lambda: None)
        elif self.server.spec.type == "sse":  # The package tells nobody when this stream ends.
            response.stream = _Watched(response.stream, None, lambda: self._on_lost(CLOSED))


class _Watched(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, limit: int | None, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._limit = limit
        self._on_end = on_end

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        try:
            async for chunk in self._stream:
                if self._limit and (size := size + len(chunk)) > self._limit:
                    raise ToolError(TOO_LONG)
                yield chunk
        except httpx2.TransportError:
            self._on_end()
            raise
        self._on_end()

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Socket:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket

    async def send(self, message: bytes) -> None:
        await self._socket.send(message, text=True)

    async def receive(self) -> bytes:
        return await self._socket.recv(decode=False)
