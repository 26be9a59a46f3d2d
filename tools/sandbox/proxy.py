"""The only way out of the sandbox's network: an HTTP proxy that connects to allowed hosts and no others."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import httptools
from msgspec import Struct

from permissions.domains import host_of
from tools.base import ToolError
from tools.concurrency import in_thread
from tools.http import login_of, port_of, proxy_for, tls_context
from tools.sandbox.hosts import LOOPBACK, Hosts, how_to_allow
from tools.sandbox.namespace import Namespace
from tools.web import addresses

CONNECT_SECONDS = 15
HOP_HEADERS = ("connection:", "host:", "proxy-authorization:", "proxy-connection:")
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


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
    def __init__(self, namespace: Namespace, hosts: Callable[[], Hosts], env: Mapping[str, str]) -> None:
        self._namespace, self._hosts, self._env = namespace, hosts, env
        self.watchers: list[Callable[[str], None]] = []
        """Each is told of every connection that is blocked."""
        self._clients: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        listener = await self._namespace.new_socket()
        listener.bind(("127.0.0.1", 0))
        self._port = listener.getsockname()[1]
        self._server = await asyncio.start_server(self._accept, sock=listener)

    async def close(self) -> None:
        self._server.close()
        for client in self._clients:
            client.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)

    def variables(self) -> dict[str, str]:
        """What tells programs to use the proxy. They skip it for loopback, unless the real one is allowed too."""
        values = dict.fromkeys(PROXY_VARIABLES, f"http://127.0.0.1:{self._port}")
        values["no_proxy"] = "" if self._hosts().names_loopback else ",".join(LOOPBACK)
        return values | {name.upper(): value for name, value in values.items()} | {"NODE_USE_ENV_PROXY": "1"}

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = asyncio.create_task(self._serve(reader, writer))
        self._clients.add(client)
        client.add_done_callback(self._clients.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with ExitStack() as connections:
            connections.enter_context(closing(writer))
            try:
                request = _parse(await reader.readuntil(b"\r\n\r\n"))
                far_reader, far_writer = await asyncio.wait_for(self._open(request, writer), CONNECT_SECONDS)
            except Blocked as why:
                message = f"The sandbox blocked a connection to {request.authority}: {why}."
                for tell in self.watchers:
                    tell(message)
                return _refuse(writer, "403 Forbidden", message)
            except (ValueError, EOFError, httptools.HttpParserError, asyncio.LimitOverrunError):
                return _refuse(writer, "400 Bad Request", "This proxy takes CONNECT, and requests for http:// URLs.")
            except (OSError, ToolError) as error:
                return _refuse(writer, "502 Bad Gateway", f"The sandbox's proxy could not connect: {error!r}")
            connections.enter_context(closing(far_writer))
            sending = asyncio.create_task(_copy(reader, far_writer))
            connections.callback(sending.cancel)
            await _copy(far_reader, writer)
            return None

    async def _open(self, request: Request, client: asyncio.StreamWriter) -> Streams:
        streams = await self._inside(request)
        if streams is None:
            upstream = proxy_for(request.url, self._env)
            found = await self._judge(request, has_upstream=bool(upstream))
            if upstream:
                return await _through(upstream, request, self._env)
            streams = await _connect(found, request.port)
        if request.method == "CONNECT":
            client.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            streams[1].write(request.head(request.path))
        return streams

    async def _inside(self, request: Request) -> Streams | None:
        """A server that runs in the sandbox comes before one on the machine's own loopback."""
        if request.host not in LOOPBACK:
            return None
        inside = await self._namespace.new_socket()
        try:
            await asyncio.get_running_loop().sock_connect(inside, ("127.0.0.1", request.port))
        except ConnectionRefusedError:
            with suppress(OSError):  # The next attempt only clears the failed one.
                inside.connect(("127.0.0.1", 0))
            self._namespace.give_back(inside)
            return None
        return await asyncio.open_connection(sock=inside)

    async def _judge(self, request: Request, has_upstream: bool) -> list[str]:
        """The addresses to connect to. The name is judged before it is looked up, as a lookup can carry data out."""
        hosts, host, port = self._hosts(), request.host, request.port
        if why := hosts.refusal(host, port):
            raise Blocked(why)
        try:
            return await in_thread(addresses.resolve, host, port, allow_private=hosts.names(host, port))
        except addresses.PrivateAddress as error:
            raise Blocked(f"{error.problem}; {how_to_allow(host)}") from None
        except socket.gaierror:
            if has_upstream:
                return []
            raise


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


async def _connect(found: list[str], port: int) -> Streams:
    for address in found[:-1]:
        with suppress(OSError):
            return await asyncio.wait_for(asyncio.open_connection(address, port), CONNECT_SECONDS / 3)
    return await asyncio.open_connection(found[-1], port)


async def _through(upstream: str, request: Request, env: Mapping[str, str]) -> Streams:
    """Pass the request to the user's own proxy, whose answer then goes straight to the command."""
    proxy = urlsplit(upstream)
    tls = tls_context(env) if proxy.scheme == "https" else None
    reader, writer = await asyncio.open_connection(proxy.hostname, port_of(proxy), ssl=tls)
    extra = [f"{name}: {value}" for name, value in login_of(proxy, "Proxy-Authorization").items()]
    writer.write(request.head(request.authority if request.method == "CONNECT" else request.url, *extra))
    return reader, writer


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof():
            writer.write_eof()
    except OSError:
        writer.close()


def _refuse(writer: asyncio.StreamWriter, status: str, message: str) -> None:
    body = f"{message}\n".encode()
    writer.write(f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body)
