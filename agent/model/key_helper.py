"""The setting `apiKeyHelper`: a command that prints the key, for keys that expire or live in a vault."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from pathlib import Path

from agent.errors import UserError
from agent.model.endpoint import checked_key
from tools.variables import number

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
        from tools.shell.process import run

        done = await run(["/bin/sh", "-c", self._command], cwd=self._cwd, env=self._env, timeout=TIMEOUT_SECONDS)
        if done.status is None:
            raise UserError(f"apiKeyHelper gave no key within {TIMEOUT_SECONDS} s")
        if done.status:
            complaint = done.stderr.decode(errors="replace").strip()[-500:]
            raise UserError(f"apiKeyHelper failed with exit code {done.status}. {complaint}".strip())
        return checked_key(done.stdout.decode("utf-8-sig", "replace"), "the output of apiKeyHelper")
