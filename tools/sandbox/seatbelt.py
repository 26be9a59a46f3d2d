"""The sandbox on macOS: `sandbox-exec`, with a profile made from the same `Mounts` that bubblewrap gets.

In a profile, the last rule that matches wins among those for one operation. macOS has no network namespaces, so a
command shares the machine's loopback, and may connect only to the proxy and to the session's own servers.
"""

from __future__ import annotations

import asyncio
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, suppress
from functools import partial

from msgspec.structs import replace

from tools.sandbox.made import SessionFiles
from tools.sandbox.mounts import Mounts
from tools.sandbox.probe import Unavailable, prove
from tools.sandbox.settings import Network, SandboxSettings
from tools.sandbox.shared_temp import GuardedTemp
from tools.sandbox.streams import Streams
from tools.sandbox.survey import HIDDEN, WRITABLE
from tools.shell import process
from tools.shell.runner import Launch

PROGRAM = "/usr/bin/sandbox-exec"
LSOF = "/usr/sbin/lsof"

# Hidden files keep their metadata, so git takes a tracked one for unchanged.
READ = "file-read-data file-read-xattr file-clone"
# No service here starts a program, holds a secret or reaches the network. So `open`, AppleScript, `launchctl`, the
# keychain, the clipboard and DNS are all out of reach.
BASE = f"""\
(version 1)
(deny default)
(deny file-link)
(allow process-fork process-exec)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read)
(allow ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.logd")
  (global-name "com.apple.PowerManagement.control")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership"))
(allow file-read*)
(allow {READ} (subpath "/"))
(deny {READ} (regex #"^/dev/tty"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow {READ} file-write-data file-ioctl
  (require-all (regex #"^/dev/ttys") (extension "com.apple.sandbox.pty")))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))"""


class Seatbelt:
    def __init__(self, scratch: str, temp: str, made: SessionFiles) -> None:
        if not os.access(PROGRAM, os.X_OK):
            raise Unavailable(f"{PROGRAM} is missing")
        self._scratch, self._temp = scratch, temp
        self.shared_temp = GuardedTemp(made)
        self._leaders: set[int] = set()
        """Each command leads a session of processes, by which its servers are known."""

    async def start(self, settings: SandboxSettings, cleanup: AsyncExitStack) -> socket.socket:
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._proxy_port: int = listener.getsockname()[1]
        strictest = partial(self.confine, settings=replace(settings, network=Network()))
        await prove(tempfile.mkdtemp(dir=self._scratch), strictest, blocks_sockets=True)
        return listener

    def confine(self, launch: Launch, mounts: Mounts, settings: SandboxSettings) -> None:
        launch.argv = [PROGRAM, *arguments(mounts, settings.network, self._temp, self._proxy_port), "--", *launch.argv]
        launch.spawn = self._spawn

    def has_own_loopback(self, settings: SandboxSettings) -> bool:
        return settings.network.allow_local_binding

    async def connect_inside(self, port: int) -> Streams | None:
        listing = await process.run([LSOF, "-nP", "-Fpn", f"-iTCP:{port}", "-sTCP:LISTEN"], env={}, timeout=10)
        listeners = list(_listeners(listing.stdout.decode(errors="replace")))
        if not listeners or not all(self._is_ours(pid) for pid, _ in listeners):
            return None
        return await asyncio.open_connection(listeners[0][1], port)

    def _spawn(self, start: Callable[[], subprocess.Popen[bytes]]) -> subprocess.Popen[bytes]:
        child = start()
        self._leaders = {child.pid, *filter(process.GROUPS.has, self._leaders)}
        return child

    def _is_ours(self, pid: int) -> bool:
        with suppress(OSError):
            return (leader := os.getsid(pid)) in self._leaders and process.GROUPS.has(leader)
        return False


def arguments(mounts: Mounts, network: Network, temp: str, proxy_port: int) -> list[str]:
    """Paths go in as parameters, so that no character in a file's name can become part of the profile."""
    names: dict[str, str] = {}

    def named(path: str) -> str:
        return f'(param "{names.setdefault(path, f"P{len(names)}")}")'

    rules = [BASE]
    for path in mounts.boundaries():
        level, where = mounts.level_of(path), f"(subpath {named(path)})"
        rules.append(f"({'deny' if level == HIDDEN else 'allow'} {READ} {where})")
        rules.append(f"({'allow' if level == WRITABLE else 'deny'} file-write* file-link {where})")
    rules += [
        f"(deny file-write* (subpath {named(path)}))" for path in mounts.unmountable if path not in mounts.unlocked
    ]
    # A mount point cannot be renamed or removed. Here that must be said, or a file could be moved from under its rule.
    rules += [f"(deny file-write-unlink (literal {named(path)}))" for path in mounts.boundaries()]
    port = "*" if network.allow_local_binding else proxy_port
    rules.append(f'(allow network-outbound (remote ip "localhost:{port}"))')
    # Only the session's own folder is sure to hold no socket of the host's.
    sockets = "" if network.allow_all_unix_sockets else f" (subpath {named(temp)})"
    rules.append(f"(allow network-bind network-inbound (local unix-socket{sockets}))")
    rules.append(f"(allow network-outbound (remote unix-socket{sockets}))")
    return [*(part for path, name in names.items() for part in ("-D", f"{name}={path}")), "-p", "\n".join(rules)]


def _listeners(listing: str) -> Iterable[tuple[int, str]]:
    """The process and address of each socket in what `lsof -Fpn` prints."""
    for pid, fields in re.findall(r"(?m)^p(\d+)\n((?:[^p].*\n)*)", listing):
        for address in re.findall(r"(?m)^n\[?(.*?)\]?:\d+$", fields):
            yield int(pid), "localhost" if address == "*" else address
