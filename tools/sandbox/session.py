"""The parts of the sandbox that last for a session: its back end, its proxy and its folders."""

from __future__ import annotations

import asyncio
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Protocol

from tools.base_workspace import BaseWorkspace
from tools.sandbox.bubblewrap import Bubblewrap
from tools.sandbox.hosts import Hosts
from tools.sandbox.made import SessionFiles
from tools.sandbox.mounts import Mounts
from tools.sandbox.placeholder import Placeholders
from tools.sandbox.probe import Unavailable
from tools.sandbox.proxy import Proxy
from tools.sandbox.questions import HostQuestions
from tools.sandbox.seatbelt import Seatbelt
from tools.sandbox.settings import SandboxSettings
from tools.sandbox.shared_temp import SharedTemp
from tools.sandbox.streams import Streams
from tools.shell.runner import Launch

SYSTEM: str = sys.platform
MOST_EVENTS = 5


class Backend(Protocol):
    """What one operating system confines commands with."""

    @property
    def shared_temp(self) -> SharedTemp: ...

    async def start(self, settings: SandboxSettings, cleanup: AsyncExitStack) -> socket.socket:
        """Set up and pass the probe, or raise Unavailable. Returns a socket for the proxy, which commands can reach."""

    def confine(self, launch: Launch, mounts: Mounts, settings: SandboxSettings) -> None: ...

    def has_own_loopback(self, settings: SandboxSettings) -> bool:
        """Whether commands reach each other's servers without the proxy."""

    async def connect_inside(self, port: int) -> Streams | None:
        """None unless a confined command listens on that port."""


class SandboxSession:
    def __init__(self, workspace: BaseWorkspace, cleanup: AsyncExitStack) -> None:
        self._workspace = workspace
        self.cleanup = cleanup
        self.made = SessionFiles(workspace.created)
        self.placeholders = Placeholders()
        self.cleanup.callback(self.placeholders.close)
        self._starting = asyncio.Lock()
        self._problem: str | None = None
        self._has_warned = False
        self._questions = HostQuestions(workspace, self.hosts)
        self._running: dict[int, Callable[[str], None]] = {}
        """How to add a remark to the result of each command that runs."""
        self._untold: list[str] = []
        """For the next result, as that of a background task may be long in coming."""

    async def problem(self) -> str:
        """Why the sandbox cannot run here; empty if it can. The first call starts it."""
        async with self._starting:
            if self._problem is None:
                try:
                    await self._start()
                    self._problem = ""
                except (Unavailable, OSError) as error:
                    self._problem = self._workspace.sandbox_problem = str(error)
        if self._problem and self._workspace.wants_sandbox and not self._has_warned:
            self._has_warned = True
            self._workspace.user.warn(f"The sandbox cannot start, so it approves no command: {self._problem}.")
        return self._problem

    def hosts(self) -> Hosts:
        return Hosts(self._workspace.sandbox_settings().network, self._workspace.policy)

    def confine(self, launch: Launch, mounts: Mounts, settings: SandboxSettings) -> list[str]:
        """Change `launch` so that it runs inside. The list returned fills with the connections that are blocked."""
        self._backend.confine(launch, mounts, settings)
        launch.env |= self._proxy.variables(self._backend.has_own_loopback(settings))
        launch.extra_seconds = self._questions.stopwatch()
        events: list[str] = []

        def note(event: str) -> None:
            if len(events) < MOST_EVENTS and event not in events:
                events.append(event)

        def on_end() -> None:
            del self._running[id(launch)]
            self._questions.withdraw(everything=not self._running)

        self._running[id(launch)] = note
        launch.on_end.append(on_end)
        return events

    def news(self) -> list[str]:
        """What the model has not yet been told about its servers and its files in /tmp."""
        news, self._untold = self._untold, []
        return news

    def _blocked(self, event: str) -> None:
        for note in self._running.values():
            note(event)

    def _tell(self, event: str) -> None:
        self._untold = [*self._untold, event][-MOST_EVENTS:]
        self._workspace.user.warn(event)

    def _choose_backend(self) -> Backend:
        if SYSTEM == "linux":
            return Bubblewrap(self._workspace.env, self.scratch, self.made, self._tell)
        if SYSTEM == "darwin":
            return Seatbelt(self.scratch, self.temp, self.made)
        raise Unavailable("only Linux, WSL 2 and macOS have a sandbox")

    async def _start(self) -> None:
        async with AsyncExitStack() as parts:
            self.scratch = os.path.realpath(tempfile.mkdtemp(prefix="reins-"))  # Commands can write only in `temp`.
            parts.callback(shutil.rmtree, self.scratch, ignore_errors=True)
            self.temp, self.ignored = f"{self.scratch}/tmp", f"{self.scratch}/ignored"
            os.mkdir(self.temp)
            os.mkdir(self.ignored)
            Path(self.ignored, ".gitignore").write_text("*\n")
            self._backend = backend = self._choose_backend()
            self.shared_temp = backend.shared_temp
            listener = await backend.start(self._workspace.sandbox_settings(), parts)
            self._proxy = Proxy(self.hosts, self._questions, backend.connect_inside, self._blocked, self._workspace.env)
            await self._proxy.start(listener)
            parts.push_async_callback(self._questions.close)
            parts.push_async_callback(self._proxy.close)
            self.cleanup.push_async_exit(parts.pop_all())
