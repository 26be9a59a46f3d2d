"""One page over HTTP, within limits. Each request blocks, so it runs on a thread."""

from __future__ import annotations

import asyncio
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from urllib.parse import urlsplit

import httpx2
from msgspec import Struct

from permissions.domains import host_of
from tools.base import ToolError
from tools.concurrency import in_thread
from tools.http import TooManyRedirects, client_options, follow_redirects, proxy_for, redirect_of
from tools.text import Json
from tools.web import addresses

MAX_BYTES = 10 * 2**20
MAX_SECONDS = 60
MAX_REDIRECTS = 10
CONNECT_SECONDS = 10
HEADERS = {
    "User-Agent": "Reins (a coding agent, fetching one page for its user)",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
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
        self._deadline = time.monotonic() + MAX_SECONDS

    async def get(self, url: str) -> Response:
        try:
            async with asyncio.timeout(MAX_SECONDS):
                return await follow_redirects(url, lambda hop: in_thread(self._within_host, hop), MAX_REDIRECTS)
        except TimeoutError:
            raise _too_slow() from None
        except TooManyRedirects as error:
            raise ToolError(f"Gave up on {url}: {error}.") from None
        finally:
            self._deadline = 0  # A thread that is still reading stops at its next piece.

    def _within_host(self, url: str) -> tuple[Response, str]:
        """A redirect that leaves the host is not followed, since the rules have not judged that one."""
        try:
            response = self._hop(*checked(url))
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
            raise ToolError(f"Could not fetch {url}: {error}") from None
        return response, response.location if host_of(response.location) == host_of(url) else ""

    def _hop(self, url: httpx2.URL, host: str) -> Response:
        secure = url.copy_with(scheme="https")
        try:
            found = addresses.resolve(host, url.port or 443, allow_private=self._is_named(host))
        except socket.gaierror:
            if not proxy_for(str(secure), self._env):  # Behind a proxy, often only the proxy can look names up.
                raise
            found = []
        if all(map(addresses.is_public, found)):  # A private host that a rule names rarely has a certificate.
            url = secure
        options = client_options(str(url), self._env, anonymous=not self._is_named(host))
        with httpx2.Client(**options) as client, closing(self._request(client, url, found, options)) as answer:
            location = redirect_of(str(url), answer.status_code, answer.headers)
            body = b"" if location else self._read(answer)
        kind = answer.headers.get("content-type", "")
        return Response(str(url), answer.status_code, answer.reason_phrase, kind, body, location)

    def _request(self, client: httpx2.Client, url: httpx2.URL, found: list[str], options: Json) -> httpx2.Response:
        """Connects to an address that was judged, and never looks the name up again."""

        def send(target: httpx2.URL) -> httpx2.Response:
            request = client.build_request(
                "GET",
                target,
                headers=HEADERS | {"Host": url.netloc.decode()},
                timeout=httpx2.Timeout(self._time_left(), connect=CONNECT_SECONDS),
                extensions={} if options["proxy"] else {"sni_hostname": url.raw_host.decode()},
            )
            return client.send(request, stream=True)

        if options["proxy"]:
            return send(url)
        for address in found[:-1]:
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return send(url.copy_with(host=address))
        return send(url.copy_with(host=found[-1]))

    def _read(self, answer: httpx2.Response) -> bytes:
        body = bytearray()
        for piece in answer.iter_bytes():
            self._time_left()
            body += piece
            if len(body) > MAX_BYTES:
                raise ToolError(f"The page is larger than the limit of {MAX_BYTES // 2**20} MB.")
        return bytes(body)

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise _too_slow()
        return left


def _too_slow() -> ToolError:
    return ToolError(f"The page did not arrive within the limit of {MAX_SECONDS} seconds.")


def checked(written: str) -> tuple[httpx2.URL, str]:
    """A URL and its host, spelled as the rules saw it."""
    written = written.strip()
    host, url = host_of(written), httpx2.URL()
    with suppress(httpx2.InvalidURL, ValueError):
        given = urlsplit(written if "://" in written else f"https://{written}")
        if host and given.username is not None:
            raise ToolError("A URL with a user name or password in it is not fetched.")
        url = httpx2.URL(given._replace(netloc="host", fragment="").geturl()).copy_with(host=host, port=given.port)
    if not host or url.scheme not in ("http", "https"):
        raise ToolError(f"{written!r} is not a valid http or https URL.")
    return url, host
