"""A server that runs as our child and speaks in lines. It has its own process group, which ends with Reins."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from pathlib import Path

from tools.base import ToolError
from tools.shell.process import Pipe, Process

MESSAGE_LIMIT = 32 * 2**20
TOO_LONG = "it sent a message over the limit of 32 MB"
EXIT_SECONDS = 0.5
"""How long it gets to leave by itself once its input has closed."""
KEPT_ERRORS = 1000


class Exited(ToolError):
    pass


class Child:
    def __init__(self) -> None:
        self.lines = asyncio.StreamReader(MESSAGE_LIMIT)
        self.errors = Pipe(self._keep_errors)
        self.input: asyncio.WriteTransport
        self.process: Process
        self._last_errors = b""

    async def send(self, message: bytes) -> None:
        if not self.input.is_closing():
            self.input.write(message + b"\n")

    async def receive(self) -> bytes:
        try:
            if line := await self.lines.readline():
                return line
        except ValueError:
            raise ToolError(TOO_LONG) from None
        status = await self.process.wait(EXIT_SECONDS)
        await self.errors.settle()
        ending = "it closed its output" if status is None else f"it exited with status {status}"
        said = self._last_errors.decode(errors="replace").strip()
        raise Exited(f"{ending}: {said}" if said else ending)

    async def end(self) -> None:
        try:
            await self.process.wait(EXIT_SECONDS)
        finally:
            await self.process.end()

    def _keep_errors(self, data: bytes) -> None:
        self._last_errors = (self._last_errors + data)[-KEPT_ERRORS:]


@asynccontextmanager
async def start_child(argv: list[str], cwd: Path, env: dict[str, str]) -> AsyncIterator[Child]:
    if not os.path.isdir(cwd):
        raise ToolError(f"its cwd, {cwd}, is not a folder")
    child, loop = Child(), asyncio.get_running_loop()
    async with AsyncExitStack() as ours:
        with ExitStack() as theirs:
            (stdin, sending), (receiving, stdout) = os.pipe(), os.pipe()
            theirs.callback(os.close, stdin)
            theirs.callback(os.close, stdout)
            source, sink = os.fdopen(receiving, "rb", 0), os.fdopen(sending, "wb", 0)
            output, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(child.lines), source)
            ours.callback(output.close)
            child.input, _ = await loop.connect_write_pipe(asyncio.Protocol, sink)
            ours.callback(_closer(child.input))
            stderr = theirs.enter_context(child.errors)
            try:
                child.process = Process(argv, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr)
            except (OSError, ValueError) as error:
                raise ToolError(f"cannot run {argv[0]}: {getattr(error, 'strerror', error)}") from None
        ours.push_async_callback(child.end)
        ours.callback(_closer(child.input))
        # A process that it left behind may hold the pipe open for ever.
        child.process.exited.add_done_callback(lambda _: loop.call_later(EXIT_SECONDS, output.close))
        yield child


def _closer(pipe: asyncio.WriteTransport) -> Callable[[], None]:
    return lambda: None if pipe.is_closing() else pipe.abort()
