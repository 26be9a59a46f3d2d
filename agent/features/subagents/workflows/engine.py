"""Talking to a script. It has a process of its own, so an endless loop in it holds nothing up and can be killed."""

from __future__ import annotations

import asyncio
import json
import signal
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from tools.base import ToolError
from tools.shell.process import CANCEL_GRACE, Process
from tools.text import Json

CPU_SECONDS = 60
MEMORY_MB = 256
LONGEST_LINE_MB = 32


class Message(Struct, tag=str.lower):
    pass


class Agent(Message):
    id: int
    prompt: str
    options: Json


class Load(Message):
    id: int
    name: str


class Phase(Message):
    text: str


class Log(Message):
    text: str


class Done(Message):
    value: Any = None


class Failed(Message):
    text: str


class Meta(Struct):
    name: str
    description: str


Said = Agent | Load | Phase | Log | Done | Failed
Exchange = Callable[[Json], Awaitable[list[Said]]]
"""Tells the script one thing, and gives all that it said before it had to wait again."""


@asynccontextmanager
async def open_engine() -> AsyncIterator[Exchange]:
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_unix_connection(sock=ours, limit=LONGEST_LINE_MB << 20)
    argv = [sys.executable, "-I", str(Path(__file__).with_name("child.py")), str(CPU_SECONDS), str(MEMORY_MB << 20)]

    async def exchange(message: Json) -> list[Said]:
        line = b""
        try:
            writer.write(json.dumps(message).encode() + b"\n")
            with suppress(ConnectionError):
                line = await reader.readline()
        except ValueError:
            raise ToolError(f"The script handed over more than {LONGEST_LINE_MB} MB at once.") from None
        if not line.endswith(b"\n"):
            if await process.wait(1) == 128 + signal.SIGXCPU:
                raise ToolError(f"The script computed for more than {CPU_SECONDS} s.")
            raise ToolError(f"The script's engine stopped. It has {MEMORY_MB} MB of memory.")
        try:  # Unlike msgspec, `json` takes the half of a character that slicing a string may leave.
            return msgspec.convert(json.loads(line), list[Said])
        except (ValueError, RecursionError) as error:
            raise ToolError(f"The script handed over something that is not usable: {error}") from None

    with closing(writer):
        with theirs:
            process = Process(argv, cwd="/", env={}, stdin=theirs.fileno(), stdout=theirs.fileno())
        try:
            yield exchange
        finally:
            await process.end(CANCEL_GRACE)


async def inspect(script: str) -> Meta:
    """Check a script without running it. Raises ToolError."""
    async with open_engine() as exchange:
        said = await exchange({"type": "inspect", "script": script})
    match said:
        case [Failed(text)]:
            raise ToolError(f"The script was not started. {text}")
        case [Done({"name": str(name), "description": str(description)})] if name.strip():
            return Meta(name, description)
    raise ToolError("The script was not started. Its meta must be a plain literal with a name and a description.")
