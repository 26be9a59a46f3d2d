"""The parts of the sandbox that last for a session: its network, its proxy and its folders."""

from __future__ import annotations

import asyncio
import os
import shutil
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

from tools.sandbox import seccomp
from tools.sandbox.hosts import Hosts
from tools.sandbox.namespace import Namespace, Unavailable, check
from tools.sandbox.placeholder import Placeholders
from tools.sandbox.proxy import Proxy
from tools.sandbox.settings import SandboxSettings
from tools.shell.runner import Runner
from tools.workspace import Workspace


class SandboxSession:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.cleanup = workspace.shared(Runner).cleanup
        self.placeholders = Placeholders()
        self.cleanup.callback(self.placeholders.close)
        self._starting = asyncio.Lock()
        self._problem: str | None = None

    async def problem(self) -> str:
        """Why the sandbox cannot run here; empty if it can. The first call starts it."""
        async with self._starting:
            if self._problem is None:
                try:
                    await self._start()
                    self._problem = ""
                except (Unavailable, OSError) as error:
                    self._problem = str(error)
        return self._problem

    def hosts(self) -> Hosts:
        return Hosts(self._workspace.sandbox_settings().network, self._workspace.policy)

    def command(self, settings: SandboxSettings, mounts: list[str]) -> tuple[list[str], list[int]]:
        """What goes before a program's arguments, and the descriptors that it must inherit."""
        # No --new-session: there is no terminal to guard, and this way one signal reaches the whole group.
        argv = [*self._namespace.enter, self._namespace.bwrap, "--unshare-user", "--unshare-pid", "--unshare-ipc"]
        argv += ["--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev"]
        if not settings.enable_weaker_nested_sandbox:  # Most containers forbid a fresh /proc.
            argv += ["--proc", "/proc"]
        argv += mounts
        if settings.network.allow_all_unix_sockets:
            return argv, []
        if (program := seccomp.program()) is None:
            raise Unavailable("Unix sockets cannot be blocked on this processor (sandbox.network.allowAllUnixSockets)")
        source, sink = os.pipe()
        with open(sink, "wb") as pipe:
            pipe.write(program)
        return [*argv, "--seccomp", str(source)], [source]

    async def _start(self) -> None:
        async with AsyncExitStack() as parts:
            self._namespace = Namespace(self._workspace.env)
            parts.callback(self._namespace.close)
            await self._namespace.create()
            argv, descriptors = self.command(self._workspace.sandbox_settings(), [])
            try:
                await check([*argv, "--", "/bin/sh", "-c", ":"], descriptors)
            finally:
                for descriptor in descriptors:
                    os.close(descriptor)
            self.scratch = os.path.realpath(tempfile.mkdtemp(prefix="reins-"))  # Commands can write only in `temp`.
            parts.callback(shutil.rmtree, self.scratch, ignore_errors=True)
            self.temp, self.ignored = f"{self.scratch}/tmp", f"{self.scratch}/ignored"
            os.mkdir(self.temp)
            os.mkdir(self.ignored)
            Path(self.ignored, ".gitignore").write_text("*\n")
            self.proxy = Proxy(self._namespace, self.hosts, self._workspace.connection_env)
            await self.proxy.start()
            parts.push_async_callback(self.proxy.close)
            self.cleanup.push_async_exit(parts.pop_all())
