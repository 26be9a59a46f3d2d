"""Makes the servers in the sandbox's network answer on the user's own localhost.

`pasta --tcp-ports auto` does much the same. But it is one more package to install, it binds every interface, it
notices a server only within a second, and its main work is to give a namespace the network that ours must not have.
"""

from __future__ import annotations

import asyncio
import errno
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress

from tools.base import ToolError
from tools.sandbox.namespace import Namespace
from tools.sandbox.streams import Connections, relay

LOOK_SECONDS = 0.25
PAUSE_SECONDS = 0.02
"""The least time between two looks. A test suite can open thousands of ports."""
MOST_PORTS = 100


class Forwarder:
    def __init__(self, namespace: Namespace, ignored: int, report: Callable[[str], None]) -> None:
        self._namespace, self._ignored, self._report = namespace, ignored, report
        self._servers: dict[int, list[asyncio.Server]] = {}
        self._inside: dict[int, str] = {}
        self._taken: set[int] = set()
        self._connections = Connections(self._serve)
        self._changed = asyncio.Event()
        self._polls = False
        self._watching = asyncio.create_task(self._watch())

    def look_soon(self) -> None:
        self._changed.set()

    def keep_looking(self) -> None:
        """For commands whose `listen` nobody reports."""
        self._polls = True
        self.look_soon()

    async def close(self) -> None:
        self._watching.cancel()
        await asyncio.wait([self._watching])
        for port in list(self._servers):
            self._withdraw(port)
        await self._connections.close()

    async def _watch(self) -> None:
        while True:
            with suppress(TimeoutError):  # Nothing tells of a port that closes.
                async with asyncio.timeout(LOOK_SECONDS if self._inside or self._polls else None):
                    await self._changed.wait()
            self._changed.clear()
            self._inside = self._namespace.listening()
            self._inside.pop(self._ignored, None)
            self._taken &= self._inside.keys()
            for port in self._servers.keys() - self._inside.keys():
                self._withdraw(port)
            for port in sorted(self._inside.keys() - self._servers.keys()):
                await self._offer(port)
            await asyncio.sleep(PAUSE_SECONDS)

    async def _offer(self, port: int) -> None:
        try:
            if len(self._servers) == MOST_PORTS:
                raise OSError(errno.EMFILE, f"{MOST_PORTS} ports are forwarded already")
            listeners = _listen_on_loopback(port)
        except OSError as error:
            if port not in self._taken:
                self._taken.add(port)
                is_taken = error.errno == errno.EADDRINUSE
                why = "another program on this machine already uses that port" if is_taken else error.strerror
                self._report(
                    f"The sandbox's server on port {port} does not answer on the user's localhost:{port}: {why}. "
                    "Only sandboxed commands reach it. Start it on another port for a browser or WebFetch."
                )
            return
        self._servers[port] = [await asyncio.start_server(self._connections.accept, sock=one) for one in listeners]

    def _withdraw(self, port: int) -> None:
        for server in self._servers.pop(port):
            server.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        port = writer.get_extra_info("sockname")[1]
        with suppress(OSError, ToolError):
            if port in self._inside and (far := await self._namespace.connect(self._inside[port], port)):
                await relay((reader, writer), far)
        self.look_soon()


def _listen_on_loopback(port: int) -> list[socket.socket]:
    """On both addresses or on neither: with one, we would take over half of another program's `localhost`."""
    with ExitStack() as opened:
        listeners = [opened.enter_context(socket.create_server(("127.0.0.1", port)))]
        try:
            listeners.append(socket.create_server(("::1", port), family=socket.AF_INET6))
        except OSError as error:
            if error.errno not in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):  # IPv6 may be turned off.
                raise
        opened.pop_all()
    return listeners
