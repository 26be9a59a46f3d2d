"""The only way out of the sandbox's network: an HTTP proxy that connects to allowed hosts and no others."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from ipaddress import ip_address
from types import SimpleNamespace
from urllib.parse import urlsplit

import httptools
from msgspec import Struct

from permissions.domains import LOOPBACK, host_of
from tools.base import ToolError
from tools.concurrency import in_thread
from tools.http import login_of, port_of, proxy_for, tls_context
from tools.sandbox.hosts import Hosts, how_to_allow
from tools.sandbox.questions import HostQuestions
from tools.sandbox.streams import Connections, Streams, relay
from tools.web import addresses

CONNECT_SECONDS = 15
HOP_HEADERS = ("connection:", "host:", "proxy-authorization:", "proxy-connection:")
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


class Blocked(Exception):
    """The message says what would allow the connection."""


class Request(Struct):
    method: str
    host: str
    port: int
    path: str
    headers: list[str]

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{'https' if self.method == 'CONNECT' else 'http'}://{self.authority}{self.path}"

    def head(self, target: str, *extra: str) -> bytes:
        """The request as it goes on. It names the host that was judged, and is the last on its connection."""
        kept = [line for line in self.headers if not line.lower().startswith(HOP_HEADERS)]
        if self.method != "CONNECT":
            kept.append("Connection: close")
        lines = [f"{self.method} {target} HTTP/1.1", f"Host: {self.authority.removesuffix(':80')}", *kept, *extra]
        return "\r\n".join([*lines, "", ""]).encode("latin-1")


class Proxy:
    def __init__(
        self,
        hosts: Callable[[], Hosts],
        questions: HostQuestions,
        connect_inside: Callable[[int], Awaitable[Streams | None]],
        on_blocked: Callable[[str], None],
        env: Mapping[str, str],
    ) -> None:
        self._hosts, self._questions, self._connect_inside = hosts, questions, connect_inside
        self._on_blocked, self._env = on_blocked, env
        self._connections = Connections(self._serve)

    async def start(self, listener: socket.socket) -> None:
        self._port = listener.getsockname()[1]
        self._server = await asyncio.start_server(self._connections.accept, sock=listener)

    async def close(self) -> None:
        self._server.close()
        await self._connections.close()

    def variables(self, has_own_loopback: bool) -> dict[str, str]:
        """What tells programs to use the proxy. They skip it for their own loopback, unless the real one is allowed."""
        values = dict.fromkeys(PROXY_VARIABLES, f"http://127.0.0.1:{self._port}")
        values["no_proxy"] = ",".join(LOOPBACK) if has_own_loopback and not self._hosts().names_loopback else ""
        return values | {name.upper(): value for name, value in values.items()} | {"NODE_USE_ENV_PROXY": "1"}

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            request = _parse(await reader.readuntil(b"\r\n\r\n"))
            far = await self._open(request, (reader, writer))
        except Blocked as why:
            message = f"The sandbox blocked a connection to {request.authority}: {why}."
            self._on_blocked(message)
            _refuse(writer, "403 Forbidden", message)
        except (ValueError, EOFError, httptools.HttpParserError, asyncio.LimitOverrunError):
            _refuse(writer, "400 Bad Request", "This proxy takes CONNECT, and requests for http:// URLs.")
        except (OSError, ToolError) as error:
            _refuse(writer, "502 Bad Gateway", f"The sandbox's proxy could not connect: {error!r}")
        else:
            await relay((reader, writer), far, is_one_request=request.method != "CONNECT")

    async def _open(self, request: Request, client: Streams) -> Streams:
        # A server that runs in the sandbox comes before one on the machine's own loopback.
        streams = await self._connect_inside(request.port) if request.host in LOOPBACK else None
        if streams is None:
            was_asked = await self._admit(request, client)
            async with asyncio.timeout(CONNECT_SECONDS):
                upstream = proxy_for(request.url, self._env)
                found = await self._resolve(request, was_asked, has_upstream=bool(upstream))
                if upstream:
                    return await _through(upstream, request, self._env)
                streams = await asyncio.open_connection(sock=await addresses.dial(found, request.port))
        if request.method == "CONNECT":
            client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            streams[1].write(request.head(request.path))
        return streams

    async def _admit(self, request: Request, client: Streams) -> bool:
        """Raises Blocked, or says whether it took the user's word. It comes first, as a lookup can carry data out."""
        hosts, host, port = self._hosts(), request.host, request.port
        if not (why := hosts.refusal(host, port)):
            return False
        if not hosts.may_ask(host, port):
            raise Blocked(why)

        def has_left() -> bool:
            return client[0].at_eof() or client[1].is_closing()

        answer = await self._questions.allows(host, port, hosts.may_save(host, port), has_left)
        if answer is None:
            if not self._hosts().refusal(host, port):  # The answer to another question has covered it.
                return False
            raise Blocked(f"it needs approval, and nobody could give it; {why}")
        if not answer:
            raise Blocked("the user declined it")
        return True

    async def _resolve(self, request: Request, was_asked: bool, has_upstream: bool) -> list[str]:
        host, port = request.host, request.port
        is_named = self._hosts().names(host, port)
        try:
            found = await in_thread(addresses.resolve, host, port, allow_private=is_named or was_asked)
            # Who says yes to a name may mean a company's own registry, but not a cloud's metadata service.
            for address in found:
                if not is_named and address != host and ip_address(address).is_link_local:
                    raise addresses.PrivateAddress(host, address)
        except addresses.PrivateAddress as error:
            raise Blocked(f"{error.problem}; {how_to_allow(host)}") from None
        except socket.gaierror:
            if has_upstream:
                return []
            raise
        return found


def _parse(head: bytes) -> Request:
    targets: list[bytes] = []
    headers: list[str] = []

    def on_header(name: bytes, value: bytes) -> None:
        headers.append(b": ".join([name, value]).decode("latin-1"))

    parser = httptools.HttpRequestParser(SimpleNamespace(on_url=targets.append, on_header=on_header))
    with suppress(httptools.HttpParserUpgrade):  # It says so for CONNECT, after the whole head.
        parser.feed_data(head)
    method, target = parser.get_method().decode(), b"".join(targets).decode("latin-1")
    url = urlsplit(f"https://{target}" if method == "CONNECT" else target)
    host = host_of(url.geturl())
    if not host or (method != "CONNECT" and url.scheme != "http"):
        raise ValueError(target)
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    return Request(method, host, port_of(url), path, headers)


async def _through(upstream: str, request: Request, env: Mapping[str, str]) -> Streams:
    """Pass the request to the user's own proxy, whose answer then goes straight to the command."""
    proxy = urlsplit(upstream)
    tls = tls_context(env) if proxy.scheme == "https" else None
    reader, writer = await asyncio.open_connection(proxy.hostname, port_of(proxy), ssl=tls)
    extra = [f"{name}: {value}" for name, value in login_of(proxy, "Proxy-Authorization").items()]
    writer.write(request.head(request.authority if request.method == "CONNECT" else request.url, *extra))
    return reader, writer


def _refuse(writer: asyncio.StreamWriter, status: str, message: str) -> None:
    body = f"{message}\n".encode()
    writer.write(f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body)
