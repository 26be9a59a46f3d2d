"""One line for each routine in the user's crontab. Every other byte of it stays as it is."""

from __future__ import annotations

import asyncio
import os
import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from tools.base import ToolError
from tools.concurrency import try_lock
from tools.shell import process
from tools.variables import find_program, with_own_path

SECONDS = 30


def entry(expression: str, command: list[str]) -> str:
    """Cron reads `%` as a line break and `\\` as an escape, before any shell sees the quotes."""
    if unfit := [word for word in command if "\\" in word or not word.isprintable()]:
        raise ToolError(f"A crontab cannot hold the path {unfit[0]!r}.")
    return f"{expression} {shlex.join(command)}".replace("%", "\\%")


class Crontab:
    def __init__(self, env: Mapping[str, str], lock_folder: Path) -> None:
        if not (program := find_program("crontab", env)):
            raise ToolError("There is no crontab program on PATH. Install cron, or leave out cron_expression.")
        self._program, self._env, self._lock_folder = program, with_own_path(env), lock_folder

    async def set(self, routine_id: str, line: str | None) -> None:
        """With None, the routine's line is removed."""
        mark = f" # reins-routine {routine_id}".encode()
        async with _locked(self._lock_folder):
            before = await self._read()
            table = b"\n".join(old for old in before.split(b"\n") if not old.rstrip().endswith(mark))
            if table and not table.endswith(b"\n"):
                table += b"\n"
            if line:
                table += os.fsencode(line) + mark + b"\n"
            if table != before and (done := await self._run("-", table)).status != 0:
                raise ToolError(f"crontab refused the change: {_complaint(done)}")

    async def _read(self) -> bytes:
        done = await self._run("-l")
        if done.status == 0:
            return done.stdout
        if done.status == 1 and any(sign in done.stderr for sign in (b"no crontab for", b"No such file")):
            return b""
        raise ToolError(f"The crontab could not be read, so it was left alone: {_complaint(done)}")

    async def _run(self, argument: str, stdin: bytes = b"") -> process.Finished:
        env = {**self._env, "LC_ALL": "C"}
        return await process.run([self._program, argument], env=env, stdin=stdin, timeout=SECONDS)


def _complaint(done: process.Finished) -> str:
    return done.stderr.decode(errors="replace").strip()[:500] or "it gave no reason"


@asynccontextmanager
async def _locked(folder: Path) -> AsyncIterator[None]:
    """Two sessions that changed the table at once would lose each other's lines."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        while not try_lock(descriptor):
            await asyncio.sleep(0.05)
        yield
    finally:
        os.close(descriptor)
