"""One HTTP/1.1 connection on the event loop.

An HTTP client library would add a fifth to every start, and a thread to every request. The parsing is llhttp's.
"""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast
from urllib.parse import SplitResult, urlsplit

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from tools.http import login_of, port_of

if TYPE_CHECKING:
    import ssl

GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class TunnelRefused(OSError):
    """The proxy will not carry this connection, however often it is asked."""


class Inflater:
    """For gateways that compress although they were asked not to. Some start a new gzip member for every event."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(GZIP_OR_ZLIB)

    def feed(self, data: bytes) -> bytes:
        pieces = []
        while data:
            if self._member.eof:
                self._member = zlib.decompressobj(GZIP_OR_ZLIB)
            pieces.append(self._member.decompress(data))
            data = self._member.unused_data
        return b"".join(pieces)


class Response:
    """Filled in by the parser, through the `on_` methods."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.body: list[bytes] = []
        self.complete = False
        self.keeps_alive = False
        self._parser = HttpResponseParser(self)
        self._inflater: Inflater | None = None

    @property
    def is_cut_off(self) -> bool:
        """Once the connection has ended. A body with neither a length nor chunks always ends that way."""
        return not self.complete and not self.headers.keys().isdisjoint(("content-length", "transfer-encoding"))

    def take_body(self) -> bytes:
        piece = b"".join(self.body)
        self.body.clear()
        return self._inflater.feed(piece) if self._inflater else piece

    def feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            raise ConnectionError(f"the answer is not valid HTTP: {error}") from None

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # Lower ones only announce the real answer.
            self.status, self.keeps_alive = status, self._parser.should_keep_alive()
            if self.headers.get("content-encoding", "").strip().lower() in ("gzip", "x-gzip", "deflate"):
                self._inflater = Inflater()

    def on_body(self, data: bytes) -> None:
        self.body.append(data)

    def on_message_complete(self) -> None:
        self.complete = bool(self.status)


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def open(cls, url: SplitResult, tls: ssl.SSLContext | None, proxy: SplitResult | None) -> Connection:
        """Through a proxy, an https connection is a tunnel. Plain http is for the proxy to forward."""
        first = proxy or url
        first_tls = tls if first.scheme == "https" else None
        opened = await asyncio.open_connection(first.hostname, port_of(first), ssl=first_tls, happy_eyeballs_delay=0.25)
        connection = cls(*opened)
        if proxy and tls and url.scheme == "https":
            try:
                await connection._tunnel(url, tls, proxy)
            except BaseException:
                connection.close()
                raise
        return connection

    @property
    def is_open(self) -> bool:
        return not (self._reader.at_eof() or self._writer.is_closing())

    async def send(self, line: str, headers: Mapping[str, str], body: bytes, timeout: float | None) -> Response:
        """Gives the response as soon as its headers are in."""
        fields = [f"{name}: {value}" for name, value in headers.items()]
        if any("\r" in field or "\n" in field for field in fields):
            raise ValueError("a header holds a line break")
        self._writer.write("\r\n".join([f"{line} HTTP/1.1", *fields, "", ""]).encode("latin-1") + body)
        response = Response()
        while not response.status:
            if not await self._receive(response, timeout):
                raise ConnectionResetError("the server hung up without an answer")
        return response

    async def read(self, response: Response, timeout: float) -> bytes:
        """The next piece of the body, or nothing at its end."""
        while not ((piece := response.take_body()) or response.complete) and await self._receive(response, timeout):
            pass
        return piece

    async def rest(self, seconds: float) -> None:
        """Let what arrives gather in the kernel."""
        transport = cast("asyncio.Transport", self._writer.transport)
        transport.pause_reading()
        try:
            await asyncio.sleep(seconds)
        finally:
            transport.resume_reading()

    def close(self) -> None:
        self._writer.transport.abort()

    async def _receive(self, response: Response, timeout: float | None) -> bool:
        async with asyncio.timeout(timeout):
            data = await self._reader.read(1 << 16)
        response.feed(data)
        return bool(data)

    async def _tunnel(self, url: SplitResult, tls: ssl.SSLContext, proxy: SplitResult) -> None:
        target = host_of(url) if url.port else f"{host_of(url)}:{port_of(url)}"
        headers = {"host": target} | login_of(proxy, "proxy-authorization")
        response = await self.send(f"CONNECT {target}", headers, b"", None)
        if response.status in (401, 403, 407):
            raise TunnelRefused(f"the proxy answered {response.status}. Check HTTPS_PROXY, its login and NO_PROXY")
        if response.status // 100 != 2:
            raise ConnectionError(f"the proxy answered {response.status}")
        await self._writer.start_tls(tls, server_hostname=url.hostname)


def split_url(url: str) -> SplitResult:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or not port_of(parts):
        raise ValueError("only an http or https URL with a host will do")
    return parts


def host_of(url: SplitResult) -> str:
    host = url.netloc.rpartition("@")[2]
    return host if host.isascii() else host.encode("idna").decode()
