"""Servers at a URL: streamable HTTP, SSE and WebSocket."""

from __future__ import annotations

import asyncio
import os
import re
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
import msgspec
from mcp.client._transport import TransportStreams
from mcp.client.oauth import (
    Challenge,
    FileOAuthStore,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from websockets import Subprotocol
from websockets.asyncio.client import ClientConnection, connect

from agent.features.mcp.spec import CLOSED, ServerSetup
from agent.features.mcp.streams import streams_over
from tools.base import ToolError
from tools.browser import open_browser
from tools.http import client_options, proxy_for, tls_context
from tools.shell import process
from tools.shell.stdio_server import MESSAGE_LIMIT, TOO_LONG

HELPER_SECONDS = 10
TIMEOUT = httpx2.Timeout(30, read=None)  # A stream may be silent for hours. Each call has a time limit of its own.


async def authorization(server: ServerSetup, url: str, client_factory: Callable[..., httpx2.AsyncClient]) -> UserAuth:
    """It sends stored tokens and never opens a browser: without them, a request raises AuthorizationRequiredError."""
    entry, state = server.entry, server.workspace.policy.state
    # Where nothing can be saved, a server that needs no login must still work.
    store = FileOAuthStore(state, encryption_key=None) if state and os.access(state, os.W_OK) else InMemoryOAuthStore()
    wanted = entry.spec.oauth
    fixed = bool(wanted.callback_port or wanted.client_id)

    def configured(client: RegisteredClient | None) -> UserAuth:
        settings = ServerSettings(
            client=client,
            issuer=re.sub(r"/\.well-known/[^/]+", "", wanted.auth_server_metadata_url) or None,
            scopes=wanted.scopes.split() if isinstance(wanted.scopes, str) else wanted.scopes,
            # A client that was registered by hand has this very address on record.
            redirect_uri=f"http://localhost:{wanted.callback_port}/callback" if fixed else None,
            allow_fixed_redirect_uri=fixed,
        )
        app = OAuthApp("Reins", store=store, server_settings={url: settings}, http_client_factory=client_factory)
        return app.auth(url, user_id="local")

    if not wanted.client_id:
        return configured(None)
    issuer = (await configured(None).discover()).authorization_server.issuer
    secret = entry.client_secret or None
    return configured(RegisteredClient(issuer=issuer, client_id=wanted.client_id, client_secret=secret))


class Remote:
    def __init__(self, server: ServerSetup, on_lost: Callable[[str], None] = lambda reason: None) -> None:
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
        self._tls = await asyncio.to_thread(tls_context, self.server.workspace.connection_env | self.server.env)

    def client(self, **options: Any) -> httpx2.AsyncClient:
        options |= client_options(self.url, self.server.env, self._tls)
        return httpx2.AsyncClient(timeout=TIMEOUT, **options)

    async def log_in(self, challenge: Challenge | None, show_url: Callable[[str], object]) -> None:
        async def open_url(url: str) -> None:
            show_url(url)
            open_browser(url, self.server.workspace.env)

        with self._login_errors():
            await self.prepare()
            await authorize_in_browser(await self._authorization(), challenge, open_url=open_url)

    async def log_out(self) -> None:
        with self._login_errors():
            await self.prepare()
            await (await self._authorization()).delete_tokens()

    async def _authorization(self) -> UserAuth:
        return await authorization(self.server, self.url, self.client)

    @contextmanager
    def _login_errors(self) -> Iterator[None]:
        try:
            yield
        except (OAuthError, OSError, ValueError) as error:
            raise ToolError(f"The login to {self.server.name} failed: {error}") from None

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[TransportStreams]:
        await self.prepare()
        headers = await self._headers()
        async with AsyncExitStack() as stack:
            if self.server.spec.type == "ws":
                transport = streams_over(await self._socket(headers, stack))
            else:
                has_login = any(name.lower() == "authorization" for name in headers) or urlsplit(self.url).username
                auth = None if has_login else await self._authorization()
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
