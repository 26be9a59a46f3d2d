"""The sandbox's own network: a loopback interface and nothing else.

All commands of a session share it, so a server started by one is there for the next. A short-lived child makes
sockets inside and hands them over, which lets the proxy listen there with no relay process in between.
"""

from __future__ import annotations

import os
import re
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from shlex import quote

from tools.base import ToolError
from tools.shell import process
from tools.variables import system_program

APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
BATCH = 16
MAKE_SOCKETS = f"""
import _socket, array, os, sys
made = [os.open("/proc/self/ns/" + name, os.O_RDONLY) for name in ("user", "net")]
made += [_socket.socket().detach() for _ in range({BATCH})]
rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, array.array("i", made))
_socket.socket(fileno=int(sys.argv[1])).sendmsg([b"."], [rights])
"""


class Unavailable(ToolError):
    """The sandbox cannot start here. The message says why."""


class Namespace:
    def __init__(self, env: Mapping[str, str]) -> None:
        if sys.platform != "linux":
            raise Unavailable("only Linux and WSL 2 have a sandbox so far")
        bwrap, nsenter = system_program("bwrap", env), system_program("nsenter", env)
        if not bwrap or not nsenter:
            package = "util-linux" if bwrap else "bubblewrap"
            raise Unavailable(f"{package} is not installed (on Debian or Ubuntu: sudo apt install {package})")
        self.bwrap, self._nsenter = bwrap, nsenter
        self._handles: list[int] = []
        self._spare: list[socket.socket] = []

    async def create(self) -> None:
        inside = [self.bwrap, "--unshare-user", "--unshare-net", "--bind", "/", "/"]
        try:
            self._handles = await self._make_sockets(inside)
        except Unavailable as error:
            if _is_apparmor(str(error)):
                raise Unavailable(f"{error}. {_apparmor_fix(self.bwrap)}") from None
            raise

    @property
    def enter(self) -> list[str]:
        """Put this before a program's arguments to run it inside."""
        user, net = (f"/proc/{os.getpid()}/fd/{handle}" for handle in self._handles)
        return [self._nsenter, "--preserve-credentials", f"--user={user}", f"--net={net}"]

    async def new_socket(self) -> socket.socket:
        """A TCP socket that belongs inside."""
        while not self._spare:
            for handle in await self._make_sockets(self.enter):
                os.close(handle)
        return self._spare.pop()

    def give_back(self, unconnected: socket.socket) -> None:
        self._spare.append(unconnected)

    def close(self) -> None:
        while self._handles:
            os.close(self._handles.pop())
        while self._spare:
            self._spare.pop().close()

    async def _make_sockets(self, inside: Sequence[str]) -> list[int]:
        """Stock up on sockets. Returns handles on the user and network namespaces."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            argv = [*inside, "--", sys.executable, "-I", "-S", "-c", MAKE_SOCKETS, str(theirs.fileno())]
            await check(argv, [theirs.fileno()])
            user, net, *made = socket.recv_fds(ours, 1, BATCH + 2)[1]
        for descriptor in (user, net, *made):
            os.set_inheritable(descriptor, False)
        for descriptor in made:
            self._spare.append(socket.socket(fileno=descriptor))
            self._spare[-1].setblocking(False)
        return [user, net]


def _is_apparmor(complaint: str) -> bool:
    """Since 24.04, Ubuntu lets only programs with a profile make use of a user namespace."""
    with suppress(OSError):
        return APPARMOR_SWITCH.read_text().strip() == "1" and bool(re.search("(?i)permission|permitted", complaint))
    return False


def _apparmor_fix(bwrap: str) -> str:
    profile = f"abi <abi/4.0>, profile bwrap {os.path.realpath(bwrap)} flags=(unconfined) {{ userns, }}"
    command = f"echo {quote(profile)} | sudo tee /etc/apparmor.d/bwrap && sudo systemctl reload apparmor"
    return f"AppArmor keeps bubblewrap from using namespaces. The user can allow it with `{command}`"


async def check(argv: Sequence[str], pass_fds: Sequence[int] = ()) -> None:
    """Run a step of the set-up. Raises Unavailable with its complaint."""
    done = await process.run(argv, cwd="/", env={}, timeout=10, pass_fds=pass_fds)
    if done.status != 0:
        raise Unavailable(done.stderr.decode(errors="replace").strip() or f"{argv[0]} did not finish")
