"""What the proxy and the port forwarder share: owning connections, and joining two of them."""

from __future__ import annotations

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Connections:
    """Serves each connection in a task, and closes it afterwards."""

    def __init__(self, serve: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]) -> None:
        self._serve = serve
        self._tasks: set[asyncio.Task[None]] = set()

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def serve() -> None:
            await self._serve(reader, writer)

        # asyncio does this only for sockets that were made with their protocol named.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        task = asyncio.create_task(serve())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: writer.close())

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


async def relay(client: Streams, server: Streams, is_one_request: bool = False) -> None:
    """Copy both ways until the server has no more to say."""
    with closing(server[1]):
        sending = asyncio.create_task(_copy(client[0], server[1]))
        try:
            if is_one_request:
                await _announce_close(server[0], client[1])
            await _copy(server[0], client[1])
        finally:
            sending.cancel()


async def _announce_close(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Pass on the head of an HTTP response. Not every server says that it will close, and npm then waits 10 seconds."""
    try:
        while re.match(rb"HTTP/\S+ 1", head := await reader.readuntil(b"\r\n\r\n")):
            writer.write(head)
            if head.split()[1] == b"101":
                return
        writer.write(re.sub(rb"(?im)^(connection|keep-alive):.*\n", b"", head)[:-2] + b"Connection: close\r\n\r\n")
    except asyncio.IncompleteReadError as error:
        writer.write(error.partial)
    except (asyncio.LimitOverrunError, OSError):
        pass  # Whatever has come is copied as it is.


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof():
            writer.write_eof()
    except OSError:
        writer.close()
