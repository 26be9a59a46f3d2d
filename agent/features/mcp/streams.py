"""Transports for the `mcp` package over anything that carries whole messages."""

from __future__ import annotations

import asyncio
import json
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Protocol

import anyio
import msgspec
from mcp.client._transport import TransportStreams
from mcp.shared.message import SessionMessage
from mcp_types import INTERNAL_ERROR, JSONRPCMessage, jsonrpc_message_adapter

from tools.text import Json

BURST = 50
PAUSE_SECONDS = 0.01
"""After each burst of messages, so that a flood leaves the processor to the session."""


class Wire(Protocol):
    async def send(self, message: bytes) -> None: ...

    async def receive(self) -> bytes:
        """Raises, with the reason, when no more can come."""


@asynccontextmanager
async def streams_over(wire: Wire) -> AsyncIterator[TransportStreams]:
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage](math.inf)

    async def read() -> None:
        for number in count(1):
            if message := _parsed(await wire.receive()):
                with suppress(anyio.BrokenResourceError):  # The session is closing.
                    await deliver.send(SessionMessage(message))
            if number % BURST == 0:
                await asyncio.sleep(PAUSE_SECONDS)

    async def write() -> None:
        async for item in to_send:
            await wire.send(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

    async with deliver, incoming, outgoing, to_send, anyio.create_task_group() as tasks:
        tasks.start_soon(read)
        tasks.start_soon(write)
        yield incoming, outgoing
        tasks.cancel_scope.cancel()


def _parsed(line: bytes) -> JSONRPCMessage | None:
    """None for anything else, since many servers print a banner or a log among their messages."""
    try:
        message = json.loads(line.decode("utf-8-sig", "replace"))
        if b"\\ud" in line or b"\\uD" in line:  # JavaScript leaves half a surrogate pair when it cuts a string.
            mended = json.dumps(message, ensure_ascii=False).encode("utf-16", "surrogatepass")
            message = json.loads(mended.decode("utf-16", "replace"))
        return jsonrpc_message_adapter.validate_python(message, by_name=False)
    except (ValueError, RecursionError):
        return None


class Relay:
    """A server inside the program that drives us. Each message is a question to that program."""

    def __init__(self, ask: Callable[[Json], Awaitable[Json]], tasks: asyncio.TaskGroup) -> None:
        self._ask = ask
        self._tasks = tasks
        self._answers: asyncio.Queue[bytes] = asyncio.Queue()

    async def send(self, message: bytes) -> None:
        self._tasks.create_task(self._exchange(msgspec.json.decode(message)))

    async def receive(self) -> bytes:
        return await self._answers.get()

    def deliver(self, message: Json) -> None:
        """One that the server has sent unasked."""
        self._answers.put_nowait(json.dumps(message).encode())

    async def _exchange(self, message: Json) -> None:
        try:
            answer = await self._ask(message)
        except Exception as error:
            answer = {"error": {"code": INTERNAL_ERROR, "message": f"the client did not answer: {error}"}}
        if "id" in message and "method" in message:
            self._answers.put_nowait(json.dumps(answer | {"jsonrpc": "2.0", "id": message["id"]}).encode())
