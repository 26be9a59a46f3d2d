"""The default transport: plain HTTP, without the SDK's long import."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from urllib.parse import quote

from agent.errors import UserError
from agent.model.connection import Connection, Response, TunnelRefused, host_of, login_of, split_url
from agent.model.sse import EventParser
from agent.model.transport import CONNECT_SECONDS, ApiError
from tools.base import Json
from tools.http import proxy_for, tls_context

HANG_UP_SECONDS = 1
IDLE_SECONDS = 60
"""A router may forget an older connection without a word, and a request on it would wait out the whole stall time."""
TRICKLE_SECONDS = 0.03
"""A long reply is read in batches, since waking for every word costs more than showing it."""
ERROR_BYTES = 65_536


class DirectTransport:
    def __init__(self, url: str, env: Mapping[str, str], stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._idle: list[tuple[Connection, float]] = []
        """Each with the time of its last use, by the clock that runs on while a laptop sleeps."""
        try:
            self._url = split_url(f"{url}/v1/messages")
            self._proxy = split_url(proxy) if (proxy := proxy_for(url, env)) else None
            is_secure = any(hop and hop.scheme == "https" for hop in (self._url, self._proxy))
            self._tls = tls_context(env) if is_secure else None
            self._headers = {"host": host_of(self._url), "accept-encoding": "identity"}
            self._headers |= login_of(self._url, "authorization")
        except (ValueError, OSError) as error:
            raise UserError(f"cannot connect to {url}: {error}") from None
        self._target = quote(self._url.path, safe="/%:@")
        if self._proxy and self._url.scheme == "http":
            self._target = f"http://{host_of(self._url)}{self._target}"
            self._headers |= login_of(self._proxy, "proxy-authorization")

    async def stream(self, body: bytes, headers: Mapping[str, str]) -> AsyncGenerator[Json, None]:
        fields = {**self._headers, **headers, "content-length": str(len(body))}
        connection, reusable = None, False
        try:
            connection, response = await self._post(fields, body)
            if response.status != 200 or "html" in response.headers.get("content-type", ""):
                raise await self._refusal(connection, response)
            parser, patience, began = EventParser(), self._stall_seconds, time.monotonic()
            while piece := await connection.read(response, patience):
                kind = None
                for event in parser.feed(piece):
                    kind = event.get("type")
                    yield event
                if kind == "message_stop":
                    patience = HANG_UP_SECONDS  # Reading on frees the connection, but is not worth a long wait.
                elif kind == "content_block_delta" and len(piece) < 4096 and time.monotonic() - began > 0.25:
                    await connection.rest(TRICKLE_SECONDS)
            reusable = response.complete and response.keeps_alive and fields.get("connection") != "close"
        except TimeoutError:
            raise ApiError("the server went silent") from None
        except TunnelRefused as error:
            raise ApiError.final(str(error)) from None
        except OSError as error:
            raise ApiError.from_connection(error) from None
        except ValueError as error:
            raise ApiError.final(f"the request cannot be sent: {error}") from None
        finally:
            if connection and reusable:
                self._idle.append((connection, time.time()))
            elif connection:
                connection.close()

    async def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    async def _post(self, fields: Mapping[str, str], body: bytes) -> tuple[Connection, Response]:
        if kept := self._kept_connection():
            with suppress(ConnectionError):  # The server closed it as the request went out, which is no failure.
                return kept, await self._send(kept, fields, body)
        async with asyncio.timeout(CONNECT_SECONDS):
            fresh = await Connection.open(self._url, self._tls, self._proxy)
        return fresh, await self._send(fresh, fields, body)

    def _kept_connection(self) -> Connection | None:
        while self._idle:
            connection, last_used = self._idle.pop()
            if connection.is_open and time.time() - last_used < IDLE_SECONDS:
                return connection
            connection.close()
        return None

    async def _send(self, connection: Connection, fields: Mapping[str, str], body: bytes) -> Response:
        try:
            return await connection.send(f"POST {self._target}", fields, body, self._stall_seconds)
        except BaseException:
            connection.close()
            raise

    async def _refusal(self, connection: Connection, response: Response) -> ApiError:
        data = b""
        with suppress(OSError):  # The status says enough, if the rest never comes.
            while len(data) < ERROR_BYTES and (piece := await connection.read(response, CONNECT_SECONDS)):
                data += piece
        body = data.decode(errors="replace")
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
        return ApiError.from_body(body, response.status, response.headers)
