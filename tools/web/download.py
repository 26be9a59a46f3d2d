"""One page over HTTP, within limits. Everything here blocks, so it runs on a thread."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable, Mapping
from urllib.parse import urljoin

import urllib3
from msgspec import Struct
from urllib3.exceptions import ConnectTimeoutError, HTTPError, LocationParseError
from urllib3.util import Url, parse_url

from permissions.domains import host_of
from tools.base import ToolError
from tools.http import pool_for, proxy_for
from tools.web import addresses

MAX_BYTES = 10 * 2**20
MAX_SECONDS = 60
MAX_REDIRECTS = 10
CONNECT_SECONDS = 10
HEADERS = {
    "User-Agent": "Reins (a coding agent, fetching one page for its user)",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    **urllib3.make_headers(accept_encoding=True),
}


class Response(Struct):
    url: str
    status: int
    reason: str
    content_type: str
    body: bytes
    location: str = ""
    """Where a redirect leads."""


class Download:
    def __init__(self, env: Mapping[str, str], is_named: Callable[[str], bool]) -> None:
        self._env = env
        self._is_named = is_named
        """Whether an allow rule names this very host."""
        self.deadline = time.monotonic() + MAX_SECONDS

    def abandon(self) -> None:
        self.deadline = 0

    def get(self, url: str) -> Response:
        """Follow redirects within the host. One that leaves it is returned, since the rules have not judged that."""
        for _ in range(MAX_REDIRECTS + 1):
            try:
                response = self._hop(*checked(url))
            except (HTTPError, OSError, ValueError) as error:
                raise ToolError(f"Could not fetch {url}: {error}") from None
            if not response.location or host_of(response.location) != host_of(url):
                return response
            url = response.location
        raise ToolError(f"Gave up at {url}: the limit is {MAX_REDIRECTS} redirects.")

    def _hop(self, url: Url, host: str) -> Response:
        secure = url._replace(scheme="https", port=None if (url.scheme, url.port) == ("http", 80) else url.port)
        try:
            found = addresses.resolve(host, url.port or 443, allow_private=self._is_named(host))
        except socket.gaierror:
            if not proxy_for(secure.url, self._env):  # Behind a proxy, often only the proxy can look names up.
                raise
            found = []
        if all(map(addresses.is_public, found)):  # A private host that a rule names rarely has a certificate.
            url = secure
        with pool_for(url.url, self._env) as pools:
            answer = self._request(pools, url, host, found)
            try:
                location = answer.get_redirect_location()
                body = b"" if location else self._read(answer)
            finally:
                answer.close()
        kind = answer.headers.get("content-type", "")
        # Header bytes come as Latin-1, and browsers read a Location as UTF-8.
        target = urljoin(url.url, location.encode("latin-1").decode(errors="replace")) if location else ""
        return Response(url.url, answer.status, answer.reason or "", kind, body, target)

    def _request(self, pools: urllib3.PoolManager, url: Url, host: str, found: list[str]) -> urllib3.BaseHTTPResponse:
        def send(opener: urllib3.PoolManager | urllib3.HTTPConnectionPool, target: str) -> urllib3.BaseHTTPResponse:
            timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=self._time_left())
            headers = HEADERS | {"Host": url.netloc or host}
            return opener.urlopen(
                "GET", target, headers=headers, timeout=timeout, redirect=False, preload_content=False
            )

        def send_to(address: str) -> urllib3.BaseHTTPResponse:
            identity = {"server_hostname": host} if url.scheme == "https" else None
            return send(pools.connection_from_host(address, url.port, url.scheme, identity), url.request_uri)

        if isinstance(pools, urllib3.ProxyManager):
            return send(pools, url.url)
        for address in found[:-1]:
            try:
                return send_to(address)
            except ConnectTimeoutError:  # Also a refused connection.
                continue
        return send_to(found[-1])

    def _read(self, answer: urllib3.BaseHTTPResponse) -> bytes:
        body = bytearray()
        while self._time_left() and (piece := answer.read1(65536, decode_content=True)):
            body += piece
            if len(body) > MAX_BYTES:
                raise ToolError(f"The page is larger than the limit of {MAX_BYTES // 2**20} MB.")
        return bytes(body)

    def _time_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise too_slow()
        return left


def too_slow() -> ToolError:
    return ToolError(f"The page did not arrive within the limit of {MAX_SECONDS} seconds.")


def checked(written: str) -> tuple[Url, str]:
    """A URL and its host, spelled as the rules saw it."""
    written = written.strip()
    host = host_of(written)
    try:
        url = parse_url(written if "://" in written else f"https://{written}")
    except LocationParseError:
        url = Url()
    if not host or url.scheme not in ("http", "https"):
        raise ToolError(f"{written!r} is not a valid http or https URL.")
    if url.auth:
        raise ToolError("A URL with a user name or password in it is not fetched.")
    return url._replace(host=f"[{host}]" if ":" in host else host, fragment=None), host
