"""The settings that renew a cloud's login with a command: `awsAuthRefresh`, `awsCredentialExport`, `gcpAuthRefresh`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from agent import UserError
from agent.model.names import profile_entry
from agent.model.transport import LOGIN_FAILED, ApiError
from tools.shell.process import run

TIMEOUT_SECONDS = 180
"""Long enough to log in through a browser."""
LIFETIME_SECONDS, MARGIN_SECONDS = 3600, 300
_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class _Keys(Struct, rename="pascal"):
    access_key_id: str
    secret_access_key: str
    session_token: str | None = None
    expiration: str | None = None

    def variables(self) -> dict[str, str]:
        return dict(
            zip(_VARIABLES, (self.access_key_id, self.secret_access_key, self.session_token or ""), strict=True)
        )


class CloudLogin:
    def __init__(self, commands: Mapping[str, str], cwd: Path, env: Mapping[str, str]) -> None:
        self.variables: dict[str, str] = {}
        """The AWS keys that replace those of the environment."""
        self.version = 0
        """Rises with each new login. A client that was made before holds the old one."""
        self._commands = commands
        self._cwd = cwd
        self._env = env
        self._expires = 0.0
        self._is_untried = False
        self._one_run = asyncio.Lock()

    async def prepare(self) -> None:
        async with self._one_run:
            if "awsCredentialExport" in self._commands and time.time() >= self._expires:
                self._take(await self._run("awsCredentialExport"))
                self.version += 1

    async def renew(self, error: ApiError, refused_version: int) -> bool:
        """Whether there is another login to try. One that is refused when brand new ends the attempts."""
        is_stale = error.status == 403 and error.mentions("expired", "security token")
        if not (is_stale or error.status == 401 or error.code == LOGIN_FAILED):
            return False
        async with self._one_run:
            if refused_version != self.version:
                return True
            if self._is_untried:
                self._is_untried = False
                return False
            for setting in self._commands.keys() - {"awsCredentialExport"}:
                await self._run(setting)
            if list(self._commands) == ["awsAuthRefresh"]:
                self.variables = _saved_keys(self._env)
            self._expires, self._is_untried = 0, True
            self.version += 1
        return True

    def accepted(self) -> None:
        self._is_untried = False

    def _take(self, output: bytes) -> None:
        try:
            printed = msgspec.json.decode(output, type=dict)
            keys = msgspec.convert(printed.get("Credentials", printed), _Keys)
        except ValueError as error:
            raise UserError(f"awsCredentialExport must print AWS credentials as JSON: {error}") from None
        self.variables = keys.variables()
        try:
            self._expires = datetime.fromisoformat(keys.expiration or "").timestamp() - MARGIN_SECONDS
        except ValueError:
            self._expires = time.time() + LIFETIME_SECONDS

    async def _run(self, setting: str) -> bytes:
        argv = ["/bin/sh", "-c", self._commands[setting]]
        done = await run(argv, cwd=self._cwd, env=self._env, timeout=TIMEOUT_SECONDS)
        if done.status != 0:
            how = f"took over {TIMEOUT_SECONDS} s" if done.status is None else f"failed with exit code {done.status}"
            complaint = done.stderr.decode(errors="replace").strip()[-500:]
            raise UserError(f"{setting} {how}; try its command in a terminal. {complaint}".strip())
        return done.stdout


def _saved_keys(env: Mapping[str, str]) -> dict[str, str]:
    """The SDK reads `~/.aws/credentials` once in a process, and the command may just have rewritten it."""
    saved = profile_entry(env)
    if env.get("AWS_ACCESS_KEY_ID") or "aws_access_key_id" not in saved or "role_arn" in saved:
        return {}
    return {name: saved.get(name.lower(), "") for name in _VARIABLES}
