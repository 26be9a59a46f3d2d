"""The way from a session to its provider. No HTTP library is loaded before the first request."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent import UserError
from agent.model.cloud_login import CloudLogin
from agent.model.direct import DirectTransport
from agent.model.endpoint import Endpoint, checked_key
from agent.model.names import destination
from agent.model.transport import ApiError, Request
from tools.concurrency import in_thread
from tools.shell.process import run
from tools.text import Json
from tools.variables import number

if TYPE_CHECKING:
    from agent.model.sdk import SdkTransport

TIMEOUT_SECONDS = 120
"""Long enough to unlock a vault or to log in through a browser."""
LIFETIME_MILLISECONDS = 300_000


class KeyHelper:
    def __init__(self, command: str, cwd: Path, env: Mapping[str, str]) -> None:
        self._command = command
        self._cwd = cwd
        self._env = env
        self._lifetime = number(env, "CLAUDE_CODE_API_KEY_HELPER_TTL_MS", LIFETIME_MILLISECONDS, least=0) / 1000
        self._key = ""
        self._expires = 0.0
        self._last_renewal = ""
        self._one_run = asyncio.Lock()

    async def login(self) -> dict[str, str]:
        """Gateways differ in which of the two headers they read."""
        async with self._one_run:
            if time.monotonic() >= self._expires:
                self._key = await self._run()
                self._expires = time.monotonic() + self._lifetime
        return {"x-api-key": self._key, "authorization": f"Bearer {self._key}"}

    async def renew(self, refused: Mapping[str, str]) -> bool:
        """After a 401: whether there is another key to try. One that is refused when brand new ends the attempts."""
        key = refused["x-api-key"]
        if key == self._last_renewal:
            self._expires = 0
            return False
        if key == self._key:
            self._expires = 0
        self._last_renewal = (await self.login())["x-api-key"]
        return self._last_renewal != key

    def accepted(self) -> None:
        """The key has worked, so a later 401 means that it has expired since."""
        self._last_renewal = ""

    async def _run(self) -> str:
        done = await run(["/bin/sh", "-c", self._command], cwd=self._cwd, env=self._env, timeout=TIMEOUT_SECONDS)
        if done.status is None:
            raise UserError(f"apiKeyHelper gave no key within {TIMEOUT_SECONDS} s")
        if done.status:
            complaint = done.stderr.decode(errors="replace").strip()[-500:]
            raise UserError(f"apiKeyHelper failed with exit code {done.status}. {complaint}".strip())
        return checked_key(done.stdout.decode("utf-8-sig", "replace"), "the output of apiKeyHelper")


class _Addressed(Struct):
    model: str


class Route:
    def __init__(self, endpoint: Endpoint, env: Mapping[str, str], stall_seconds: float) -> None:
        self.endpoint = endpoint
        self.env = env
        self.stall_seconds = stall_seconds
        self.through_sdk = bool(endpoint.platform.switch)
        self.key_helper: KeyHelper | None = None
        self.cloud_login: CloudLogin | None = None
        self._transports: dict[tuple[str, int], DirectTransport | SdkTransport] = {}
        """On a cloud there is one for each login and model, since each model may have a region of its own."""

    async def stream(self, request: Request) -> AsyncGenerator[Json, None]:
        model = msgspec.json.decode(request.body, type=_Addressed).model if self.endpoint.platform.switch else ""
        async with self.attempt(request.betas) as headers:
            transport = await self.transport_for(model)
            async with aclosing(transport.stream(request.body, headers)) as events:
                async for event in events:
                    yield event

    async def transport_for(self, model: str) -> DirectTransport | SdkTransport:
        """Raises UserError if the settings cannot work. Nothing is sent yet."""
        key = (model, self.cloud_login.version if self.cloud_login else 0)
        return self._transports.get(key) or self._transports.setdefault(key, await self._open(model))

    @asynccontextmanager
    async def attempt(self, betas: Sequence[str]) -> AsyncIterator[dict[str, str]]:
        """Gives the headers for one request. If that is refused, the error learns what might be done about it."""
        headers = self.endpoint.headers
        if self.key_helper:
            headers = await self.key_helper.login() | headers
        if login := self.cloud_login:
            await login.prepare()
        version = login.version if login else 0
        if betas:
            headers = headers | {"anthropic-beta": ",".join(filter(None, [headers.get("anthropic-beta"), *betas]))}
        try:
            yield headers
        except ApiError as error:
            error.advice = self.endpoint.advice(error.status)
            has_new_key = error.status == 401 and self.key_helper and await self.key_helper.renew(headers)
            if has_new_key or (login and await login.renew(error, version)):
                error.headers |= {"x-should-retry": "true", "retry-after": "0"}
            raise
        if self.key_helper:
            self.key_helper.accepted()
        if login:
            login.accepted()

    async def prepare(self) -> None:
        if not self.through_sdk:  # The SDK opens a connection only for a request.
            with suppress(UserError, OSError, ValueError):  # The request reports it.
                if isinstance(transport := await self.transport_for(""), DirectTransport):
                    await transport.prepare()

    async def close(self) -> None:
        while self._transports:
            await self._transports.popitem()[1].close()

    async def _open(self, model: str) -> DirectTransport | SdkTransport:
        if self.through_sdk:
            return await in_thread(self._open_sdk, model)  # Its import takes long enough to hold up Esc.
        return DirectTransport(self.endpoint.url, self.env, self.stall_seconds)

    def _open_sdk(self, model: str) -> SdkTransport:
        from agent.model.sdk import SdkTransport

        platform, region = destination(self.endpoint.platform, model, self.env)
        env = {**self.env, **region, **(self.cloud_login.variables if self.cloud_login else {})}
        return SdkTransport(replace(self.endpoint, platform=platform), env, self.stall_seconds)
