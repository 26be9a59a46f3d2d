"""The default transport: plain HTTP on a worker thread, without the SDK's long import."""

from __future__ import annotations

import asyncio
import json
import threading
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import suppress

import urllib3

from agent.errors import UserError
from agent.model.sse import parse_events
from agent.model.transport import CONNECT_SECONDS, ApiError
from tools.base import Json
from tools.http import pool_for

HANG_UP_SECONDS = 1


class DirectTransport:
    def __init__(self, url: str, env: Mapping[str, str], stall_seconds: float) -> None:
        self._url = f"{url}/v1/messages"
        timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=stall_seconds)
        try:
            self._pool = pool_for(url, env, timeout=timeout, maxsize=32)
        except (ValueError, OSError) as error:
            raise UserError(f"cannot connect to {url}: {error}") from None

    async def stream(self, body: bytes, headers: Mapping[str, str]) -> AsyncGenerator[Json, None]:
        loop = asyncio.get_running_loop()
        arrivals: asyncio.Queue[Json | ApiError | None] = asyncio.Queue()
        exchange = _Exchange(lambda item: loop.call_soon_threadsafe(arrivals.put_nowait, item))
        threading.Thread(target=exchange.run, args=(lambda: self._post(body, headers),), daemon=True).start()
        try:
            while (item := await arrivals.get()) is not None:
                if isinstance(item, ApiError):
                    raise item
                if item.get("type") == "message_stop":
                    # Reading on to the end frees the connection for the next request, but is not worth a long wait.
                    loop.call_later(HANG_UP_SECONDS, arrivals.put_nowait, None)
                yield item
        finally:
            exchange.hang_up()

    async def close(self) -> None:
        self._pool.clear()

    def _post(self, body: bytes, headers: Mapping[str, str]) -> urllib3.BaseHTTPResponse:
        return self._pool.urlopen("POST", self._url, body=body, headers=headers, redirect=False, preload_content=False)


class _Exchange:
    """One request, on its own thread."""

    def __init__(self, deliver: Callable[[Json | ApiError | None], object]) -> None:
        self._deliver = deliver
        self._response: urllib3.BaseHTTPResponse | None = None
        self._wanted = True

    def run(self, post: Callable[[], urllib3.BaseHTTPResponse]) -> None:
        ending = None
        try:
            with post() as self._response:
                self._read(self._response)
        except ApiError as error:
            ending = error
        except Exception as error:
            ending = _connection_error(error)
        with suppress(RuntimeError):  # The event loop has closed.
            self._deliver(ending)

    def hang_up(self) -> None:
        self._wanted = False
        if self._response and self._response.connection:
            with suppress(RuntimeError, ValueError, OSError):  # It ended by itself just now.
                self._response.shutdown()

    def _read(self, response: urllib3.BaseHTTPResponse) -> None:
        if response.status != 200 or "html" in response.headers.get("content-type", ""):
            body = response.read(65536).decode(errors="replace")
            with suppress(ValueError):
                body = json.loads(body)
            raise ApiError.from_body(body, response.status, response.headers)
        for event in parse_events(iter(lambda: (self._wanted and response.read1(65536)) or b"", b"")):
            self._deliver(event)


def _connection_error(error: Exception) -> ApiError:
    if isinstance(error, urllib3.exceptions.ReadTimeoutError):
        return ApiError("the server went silent")
    if isinstance(error, urllib3.exceptions.LocationValueError):
        return ApiError.final(str(error))
    return ApiError.from_connection(error.__cause__ or error)
