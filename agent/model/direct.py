"""The default transport: plain HTTP, without the SDK's long import."""

from __future__ import annotations

import asyncio
import json
import time
import zlib
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from urllib.parse import quote, urlsplit

from agent import UserError
from agent.model.body import BodyReader
from agent.model.connection import Connection, Response, TunnelRefused, host_of, split_url
from agent.model.transport import CONNECT_SECONDS, TOO_MANY_REDIRECTS, ApiError, checked_redirect
from tools.http import (
    TooManyRedirects,
    follow_redirects,
    login_of,
    proxy_for,
    redirect_of,
    renew_client_certificate,
    tls_context,
)
from tools.text import Json

IDLE_SECONDS = 60
"""A router may forget an older connection without a word, and a request on it would wait out the whole stall time."""
PREPARING_SECONDS = 1
"""A request waits this long for a connection that is already being opened. A slower one has probably got stuck."""
TRICKLE_SECONDS = 0.03
"""A long reply is read in batches, since waking for every word costs more than showing it."""
ERROR_BYTES = 65_536


class DirectTransport:
    def __init__(
        self,
        url: str,
        env: Mapping[str, str],
        stall_seconds: float,
        path: str = "/v1/messages",
        reader: type[BodyReader] = BodyReader,
    ) -> None:
        self._reader = reader
        self._env = env
        self._stall_seconds = stall_seconds
        self._idle: list[tuple[Connection, float]] = []
        """Each with the time of its last use, by the clock that runs on while a laptop sleeps."""
        self._preparing = asyncio.Lock()
        try:
            self._url = split_url(url + path)
            self._proxy = split_url(proxy) if (proxy := proxy_for(url, env)) else None
            is_secure = any(hop and hop.scheme == "https" for hop in (self._url, self._proxy))
            self._tls = tls_context(env) if is_secure else None
            self._headers = {"host": host_of(self._url), "accept-encoding": "identity"}
            self._headers |= login_of(self._url, "authorization")
        except (ValueError, OSError) as error:
            raise UserError(f"cannot connect to {url}: {error}") from None
        self._origin = ""
        """What a request's path comes after: nothing, unless a proxy is to forward the request."""
        if self._proxy and self._url.scheme == "http":
            self._origin = f"http://{host_of(self._url)}"
            self._headers |= login_of(self._proxy, "proxy-authorization")

    async def stream(self, body: bytes, headers: Mapping[str, str]) -> AsyncGenerator[Json, None]:
        fields = {**self._headers, **headers, "content-length": str(len(body))}
        connection, reusable = None, False
        try:
            connection, response = await self._post_and_follow(fields, body)
            if response.status // 100 != 2:
                raise await self._refusal(connection, response)
            reader, began = self._reader(self._stall_seconds), time.monotonic()
            while piece := await connection.read(response, reader.timeout):
                kind = None
                for event in reader.feed(piece):
                    kind = event["type"]
                    yield event
                if kind == "content_block_delta" and len(piece) < 4096 and time.monotonic() - began > 0.25:
                    await connection.rest(TRICKLE_SECONDS)
            if response.is_cut_off:
                raise ConnectionResetError("the server hung up in the middle of the reply")
            for event in reader.finish():
                yield event
            reusable = response.complete and response.keeps_alive and fields.get("connection") != "close"
        except TimeoutError:
            raise ApiError("the server went silent") from None
        except TooManyRedirects:
            raise ApiError.final(TOO_MANY_REDIRECTS) from None
        except TunnelRefused as error:
            raise ApiError.final(str(error)) from None
        except OSError as error:
            raise ApiError.from_connection(error) from None
        except zlib.error as error:
            raise ApiError.garbled(f"the reply cannot be decompressed: {error}") from None
        except ValueError as error:
            raise ApiError.final(f"the request cannot be sent: {error}") from None
        finally:
            if connection and reusable:
                self._idle.append((connection, time.time()))
            elif connection:
                connection.close()

    async def prepare(self) -> None:
        """Have a connection ready for the next request."""
        if not (self._preparing.locked() or self._has_kept_connection()):
            async with self._preparing:
                self._idle.append((await self._connect(), time.time()))

    async def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    async def _post_and_follow(self, fields: Mapping[str, str], body: bytes) -> tuple[Connection, Response]:
        async def post(url: str) -> tuple[tuple[Connection, Response], str]:
            parts = urlsplit(url)
            target = quote(f"{parts.path or '/'}?{parts.query}".removesuffix("?"), safe="/%:@?=&+,;")
            connection, response = await self._post(f"POST {self._origin}{target}", fields, body)
            if redirect_of(url, response.status, response.headers):
                connection.close()
            return (connection, response), checked_redirect(url, response.status, response.headers)

        return await follow_redirects(self._url.geturl(), post)

    async def _post(self, line: str, fields: Mapping[str, str], body: bytes) -> tuple[Connection, Response]:
        if self._preparing.locked():
            with suppress(TimeoutError):
                async with asyncio.timeout(PREPARING_SECONDS), self._preparing:
                    pass
        if self._has_kept_connection():
            kept, _ = self._idle.pop()
            with suppress(ConnectionError):  # The server closed it as the request went out, which is no failure.
                return kept, await self._send(kept, line, fields, body)
        fresh = await self._connect()
        return fresh, await self._send(fresh, line, fields, body)

    async def _connect(self) -> Connection:
        if self._tls:
            renew_client_certificate(self._tls, self._env)
        async with asyncio.timeout(CONNECT_SECONDS):
            return await Connection.open(self._url, self._tls, self._proxy)

    def _has_kept_connection(self) -> bool:
        """If so, it is the last of the idle ones."""
        while self._idle:
            connection, last_used = self._idle[-1]
            if connection.is_open and time.time() - last_used < IDLE_SECONDS:
                return True
            self._idle.pop()[0].close()
        return False

    async def _send(self, connection: Connection, line: str, fields: Mapping[str, str], body: bytes) -> Response:
        try:
            return await connection.send(line, fields, body, self._stall_seconds)
        except BaseException:
            connection.close()
            raise

    async def _refusal(self, connection: Connection, response: Response) -> ApiError:
        data = b""
        with suppress(OSError, zlib.error):  # The status says enough, if the rest never comes.
            while len(data) < ERROR_BYTES and (piece := await connection.read(response, CONNECT_SECONDS)):
                data += piece
        body = data.decode("utf-8-sig", "replace")
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
        return ApiError.from_body(body, response.status, response.headers)
