"""The sandbox on Linux: bubblewrap, in a network namespace that lasts for the session."""

from __future__ import annotations

import asyncio
import os
import socket
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial

from tools.sandbox import seccomp
from tools.sandbox.made import SessionFiles
from tools.sandbox.mounts import Mounts
from tools.sandbox.namespace import Namespace
from tools.sandbox.ports import Forwarder
from tools.sandbox.private_temp import PrivateTemp
from tools.sandbox.probe import Unavailable, prove
from tools.sandbox.settings import SandboxSettings
from tools.sandbox.streams import Streams
from tools.shell.runner import Launch

try:
    from tools.sandbox.supervisor import Supervisor

    HAS_CTYPES = True
except ImportError:
    HAS_CTYPES = False


class Bubblewrap:
    def __init__(self, env: Mapping[str, str], scratch: str, made: SessionFiles, report: Callable[[str], None]) -> None:
        self._namespace, self._scratch, self._report = Namespace(env), scratch, report
        self.shared_temp = PrivateTemp(made, report)
        self._machine = seccomp.this_machine()
        self._supervisor: Supervisor | None = None

    async def start(self, settings: SandboxSettings, cleanup: AsyncExitStack) -> socket.socket:
        cleanup.callback(self._namespace.close)
        await self._namespace.create()
        os.mkdir(f"{self._scratch}/shm")
        listener = cleanup.enter_context(await self._namespace.new_socket(socket.AF_INET))
        listener.bind(("127.0.0.1", 0))
        self._forwarder = Forwarder(self._namespace, listener.getsockname()[1], self._report)
        cleanup.push_async_callback(self._forwarder.close)
        if self._machine and HAS_CTYPES:
            on_listen = partial(asyncio.get_running_loop().call_soon_threadsafe, self._forwarder.look_soon)
            with suppress(OSError):  # The kernel is old, or something around us already supervises calls.
                self._supervisor = Supervisor(self._machine, on_listen)
                cleanup.callback(self._supervisor.close)
        if not await self._prove(settings) and self._supervisor:
            self._supervisor = None  # Many containers keep us from reaching into another process.
            await self._prove(settings)
        cleanup.callback(self.shared_temp.close)
        await self.shared_temp.start()
        return listener

    def confine(self, launch: Launch, mounts: Mounts, settings: SandboxSettings) -> None:
        # No --new-session: there is no terminal to guard, and this way one signal reaches the whole group.
        argv = [*self._namespace.enter, self._namespace.bwrap, "--unshare-user", "--unshare-pid", "--unshare-ipc"]
        argv += ["--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev"]
        argv += ["--bind", f"{self._scratch}/shm", "/dev/shm"]
        if not settings.enable_weaker_nested_sandbox:  # Most containers forbid a fresh /proc.
            argv += ["--proc", "/proc"]
        argv += self.shared_temp.arguments(launch, mounts)
        if settings.network.allow_all_unix_sockets:
            self._forwarder.keep_looking()
        elif self._supervisor:
            launch.spawn = self._supervisor.spawn
        else:
            launch.descriptors.append(self._refusing_filter())
            argv += ["--seccomp", str(launch.descriptors[-1])]
            self._forwarder.keep_looking()
        launch.argv = [*argv, "--chdir", str(launch.cwd), "--", *launch.argv]

    def has_own_loopback(self, settings: SandboxSettings) -> bool:
        return True

    async def connect_inside(self, port: int) -> Streams | None:
        return await self._namespace.connect(self._namespace.listening().get(port, "127.0.0.1"), port)

    async def _prove(self, settings: SandboxSettings) -> bool:
        folder = tempfile.mkdtemp(dir=self._scratch)
        return await prove(
            folder, partial(self.confine, settings=settings), not settings.network.allow_all_unix_sockets
        )

    def _refusing_filter(self) -> int:
        if self._machine is None:
            raise Unavailable("Unix sockets cannot be blocked on this processor (sandbox.network.allowAllUnixSockets)")
        source, sink = os.pipe()
        with open(sink, "wb") as pipe:
            pipe.write(seccomp.program(self._machine, supervised=False))
        return source
