"""Starting and ending a process group, for every part of Reins that runs a child.

asyncio's own subprocesses cost a thread each and wait for the pipes to close, which a `cmd &` child can put off
for ever. These wait for the process alone.
"""

from __future__ import annotations

import asyncio
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from msgspec import Struct

from tools.shell.groups import GROUPS

GRACE = 0.5
"""Seconds between TERM and KILL."""
CANCEL_GRACE = 0.04
"""The same, when somebody has pressed Esc and is waiting."""
SETTLE = 0.05
"""How long a pipe may stay open after the process has ended: `> >(tee log)` finishes a moment after its shell."""
CHUNK = 65536


class Process:
    """A child that leads a new session, and so has no terminal. Streams are descriptors, and default to /dev/null."""

    def __init__(
        self,
        argv: Sequence[str],
        *,
        cwd: Path | str | None = None,
        env: Mapping[str, str],
        stdin: int = subprocess.DEVNULL,
        stdout: int = subprocess.DEVNULL,
        stderr: int = subprocess.DEVNULL,
        pass_fds: Sequence[int] = (),
        owner: object = None,
    ) -> None:
        GROUPS.prepare()
        self._child = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr, pass_fds=pass_fds, start_new_session=True
        )
        self.pid = self._child.pid
        self._owner = self if owner is None else owner
        GROUPS.add(self.pid, self._owner)
        self._loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = self._loop.create_future()
        """The status as a shell gives it: 128 + N after signal N. Await it through `wait`, which cannot cancel it."""
        self._watch()

    async def wait(self, seconds: float | None = None) -> int | None:
        """The exit status, or None if it still runs after `seconds`."""
        if not self.exited.done():
            await asyncio.wait([self.exited], timeout=seconds)
        return self.exited.result() if self.exited.done() else None

    async def end(self, grace: float = GRACE) -> None:
        """End it and all that it started: TERM, up to `grace` seconds to comply, then KILL."""
        await GROUPS.end(self._owner, grace, only=self.pid)
        await self.wait(grace)

    def _watch(self) -> None:
        try:
            handle = os.pidfd_open(self.pid)
        except (AttributeError, OSError):  # Only Linux has it, from 5.3.
            import threading

            threading.Thread(target=self._wait_in_thread, daemon=True).start()
        else:
            self._loop.add_reader(handle, self._on_exit, handle)

    def _wait_in_thread(self) -> None:
        self._child.wait()
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._reap)

    def _on_exit(self, handle: int) -> None:
        self._loop.remove_reader(handle)
        os.close(handle)
        self._reap()

    def _reap(self) -> None:
        status = self._child.wait()
        self.exited.set_result(status if status >= 0 else 128 - status)


def find_program(name: str, env: Mapping[str, str]) -> str | None:
    """Look a program up in PATH. Relative entries are skipped, since they would find a project's files."""
    paths = (os.path.join(folder, name) for folder in os.get_exec_path(env) if os.path.isabs(folder))
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


async def end_all(owner: object, grace: float = GRACE) -> None:
    """End every process that was started for `owner`, and the children that they left running."""
    await GROUPS.end(owner, grace)


class Pipe:
    """Hands what a child writes to `take`. Start the child inside `with pipe as descriptor`."""

    def __init__(self, take: Callable[[bytes], object]) -> None:
        self.take = take
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self._loop.create_future()

    def __enter__(self) -> int:
        self._ours, self._theirs = os.pipe()
        os.set_blocking(self._ours, False)
        self._loop.add_reader(self._ours, self._read)
        return self._theirs

    def __exit__(self, *error: object) -> None:
        os.close(self._theirs)

    async def settle(self, seconds: float = SETTLE) -> None:
        """Take the rest, once the process has ended."""
        if not self.closed.done():
            self._read()
        if not self.closed.done():
            await asyncio.wait([self.closed], timeout=seconds)

    def discard_rest(self) -> None:
        """Children that still hold the pipe may go on writing. Closing it would kill them."""
        self.take = len

    def _read(self) -> None:
        try:
            data = os.read(self._ours, CHUNK)
        except BlockingIOError:
            return
        if data:
            self.take(data)
        else:
            self._loop.remove_reader(self._ours)
            os.close(self._ours)
            self.closed.set_result(None)


class Finished(Struct):
    status: int | None
    """None if it ran out of time."""
    stdout: bytes
    stderr: bytes


async def run(
    argv: Sequence[str],
    *,
    cwd: Path | str | None = None,
    env: Mapping[str, str],
    stdin: bytes = b"",
    timeout: float,
    limit: int = 16 * 2**20,
    pass_fds: Sequence[int] = (),
    owner: object = None,
) -> Finished:
    """Run a program to its end, keeping the first `limit` bytes of each stream. Raises OSError if it cannot start.

    A timeout or a cancel ends the whole group. Otherwise, children that it leaves behind run until `end_all(owner)`,
    or until Reins exits.
    """
    out, err = bytearray(), bytearray()
    pipes = [Pipe(partial(_keep, kept, limit)) for kept in (out, err)]
    with ExitStack() as starting:
        stdout, stderr = (starting.enter_context(pipe) for pipe in pipes)
        source = starting.enter_context(_Feed(stdin)) if stdin else subprocess.DEVNULL
        process = Process(
            argv, cwd=cwd, env=env, stdin=source, stdout=stdout, stderr=stderr, pass_fds=pass_fds, owner=owner
        )
    try:
        status = await process.wait(timeout)
        if status is None:
            await process.end()
        for pipe in pipes:
            await pipe.settle()
    except asyncio.CancelledError:
        await process.end(CANCEL_GRACE)
        raise
    finally:
        for pipe in pipes:
            pipe.discard_rest()
    return Finished(status, bytes(out), bytes(err))


def _keep(kept: bytearray, limit: int, data: bytes) -> None:
    kept += data[: limit - len(kept)]


class _Feed:
    """Writes a child's input as fast as it reads, then closes it."""

    def __init__(self, data: bytes) -> None:
        self._rest = memoryview(data)
        self._loop = asyncio.get_running_loop()

    def __enter__(self) -> int:
        self._theirs, self._ours = os.pipe()
        os.set_blocking(self._ours, False)
        self._loop.add_writer(self._ours, self._write)
        return self._theirs

    def __exit__(self, *error: object) -> None:
        os.close(self._theirs)

    def _write(self) -> None:
        try:
            self._rest = self._rest[os.write(self._ours, self._rest) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._rest = self._rest[:0]
        if not self._rest:
            self._loop.remove_writer(self._ours)
            os.close(self._ours)
