"""The sandbox's own network: a loopback interface and nothing else.

All commands of a session share it, so a server started by one is there for the next. A short-lived child makes
sockets inside and hands them over, which lets the proxy listen there, and the forwarder connect, with no relay process.
"""

from __future__ import annotations

import asyncio
import os
import re
import socket
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from itertools import product
from pathlib import Path
from shlex import quote

from tools.sandbox.probe import Unavailable
from tools.sandbox.streams import Streams
from tools.shell import process
from tools.variables import system_program

APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
BATCH = 32
# From sock_diag(7). Reading /proc/net/tcp instead would walk the table of every connection, which takes milliseconds.
NETLINK, SOCK_DIAG, BY_FAMILY, DUMP_REQUEST, LISTENING = 16, 4, 20, 0x301, 1 << 10
REQUEST, HEADER = struct.Struct("IHH8xBBxxI48x"), struct.Struct("IH10x")
LISTENER = struct.Struct("!4xH2x16s")
MAKE_SOCKETS = f"""
import _socket, array, os, sys
made = [_socket.socket(int(sys.argv[2])).detach() for _ in range({BATCH})]
made += [os.open("/proc/self/ns/" + name, os.O_RDONLY) for name in ("user", "net")]
try:
    made.append(_socket.socket({NETLINK}, _socket.SOCK_RAW, {SOCK_DIAG}).detach())
except OSError:
    pass
rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, array.array("i", made))
_socket.socket(fileno=int(sys.argv[1])).sendmsg([b"."], [rights])
"""


class Namespace:
    def __init__(self, env: Mapping[str, str]) -> None:
        bwrap, nsenter = system_program("bwrap", env), system_program("nsenter", env)
        if not bwrap or not nsenter:
            package = "util-linux" if bwrap else "bubblewrap"
            raise Unavailable(f"{package} is not installed (on Debian or Ubuntu: sudo apt install {package})")
        self.bwrap, self._nsenter = bwrap, nsenter
        self._handles: list[int] = []
        """On the user and network namespaces, and then a socket that lists those inside, if the kernel has such."""
        self._spare: dict[int, list[socket.socket]] = {socket.AF_INET: [], socket.AF_INET6: []}
        self._stocking = asyncio.Lock()

    async def create(self) -> None:
        inside = [self.bwrap, "--unshare-user", "--unshare-net", "--bind", "/", "/"]
        try:
            self._handles = await self._make_sockets(inside, socket.AF_INET)
        except Unavailable as error:
            if _is_apparmor(str(error)):
                raise Unavailable(f"{error}. {_apparmor_fix(self.bwrap)}") from None
            raise

    @property
    def enter(self) -> list[str]:
        """Put this before a program's arguments to run it inside."""
        user, net = (f"/proc/{os.getpid()}/fd/{handle}" for handle in self._handles[:2])
        return [self._nsenter, "--preserve-credentials", f"--user={user}", f"--net={net}"]

    async def new_socket(self, family: int) -> socket.socket:
        """A TCP socket that belongs inside."""
        async with self._stocking:
            if not self._spare[family]:
                for handle in await self._make_sockets(self.enter, family):
                    os.close(handle)
            return self._spare[family].pop()

    async def connect(self, address: str, port: int) -> Streams | None:
        """None if nothing inside listens there."""
        inside = await self.new_socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        with inside, suppress(ConnectionRefusedError):
            await asyncio.get_running_loop().sock_connect(inside, (address, port))
            return await asyncio.open_connection(sock=inside.dup())
        return None

    def listening(self) -> dict[int, str]:
        """Each port on which a server listens inside, with an address that reaches it."""
        found: dict[int, str] = {}
        for handle, family in product(self._handles[2:], (socket.AF_INET, socket.AF_INET6)):
            for port, packed in _listeners(handle, family):
                found.setdefault(port, _reachable(packed[:4] if family == socket.AF_INET else packed))
        return found

    def close(self) -> None:
        while self._handles:
            os.close(self._handles.pop())
        for spare in self._spare.values():
            while spare:
                spare.pop().close()

    async def _make_sockets(self, inside: Sequence[str], family: int) -> list[int]:
        """Stock up on sockets. Returns the handles that came with them."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            argv = [*inside, "--", sys.executable, "-I", "-S", "-c", MAKE_SOCKETS, str(theirs.fileno()), f"{family:d}"]
            done = await process.run(argv, cwd="/", env={}, timeout=10, pass_fds=[theirs.fileno()])
            theirs.close()
            made = socket.recv_fds(ours, 1, BATCH + 3)[1] if done.status == 0 else []
        if not made:
            raise Unavailable(done.stderr.decode(errors="replace").strip() or f"{argv[0]} did not finish")
        for descriptor in made:
            os.set_inheritable(descriptor, False)
        for descriptor in made[:BATCH]:
            self._spare[family].append(socket.socket(fileno=descriptor))
            self._spare[family][-1].setblocking(False)
        return made[BATCH:]


def _listeners(handle: int, family: int) -> Iterator[tuple[int, bytes]]:
    os.write(handle, REQUEST.pack(REQUEST.size, BY_FAMILY, DUMP_REQUEST, family, socket.IPPROTO_TCP, LISTENING))
    while True:
        messages, start = os.read(handle, 65536), 0
        while start < len(messages):
            size, kind = HEADER.unpack_from(messages, start)
            if kind != BY_FAMILY:  # The end of the list, or an error.
                return
            yield LISTENER.unpack_from(messages, start + HEADER.size)
            start += size


def _reachable(packed: bytes) -> str:
    address = ip_address(packed)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    if address.is_unspecified:
        return "::1" if address.version == 6 else "127.0.0.1"
    return str(address)


def _is_apparmor(complaint: str) -> bool:
    """Since 24.04, Ubuntu lets only programs with a profile make use of a user namespace."""
    with suppress(OSError):
        return APPARMOR_SWITCH.read_text().strip() == "1" and bool(re.search("(?i)permission|permitted", complaint))
    return False


def _apparmor_fix(bwrap: str) -> str:
    profile = f"abi <abi/4.0>, profile bwrap {os.path.realpath(bwrap)} flags=(unconfined) {{ userns, }}"
    command = f"echo {quote(profile)} | sudo tee /etc/apparmor.d/bwrap && sudo systemctl reload apparmor"
    return f"AppArmor keeps bubblewrap from using namespaces. The user can allow it with `{command}`"
