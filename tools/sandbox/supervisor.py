"""Lets confined commands connect to the Unix sockets that they listen on themselves, and to no others.

The kernel stops each `listen` and `connect` and tells us, as seccomp_unotify(2) describes. `listen` shows which socket
files are the sandbox's own. They are known by inode, so no path, link or rename makes another one pass. We then
`connect` in the command's place: were it let through after a check, it could swap the address or the socket first.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import re
import select
import socket
import stat
import struct
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct

from tools.sandbox import seccomp

PIDFD_OPEN, PIDFD_GETFD, OPENAT2 = 434, 438, 437
"""Called by number, since a Python built against an old C library has no `os.pidfd_open`."""
SET_NO_NEW_PRIVS, SET_MODE_FILTER, WAIT_KILLABLE = 38, 1, 32
RECEIVE, SEND, IS_WAITING, CONTINUE = 0xC0502100, 0xC0182101, 0x80082102, 1
NOTIFICATION, RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
OPEN_SOCKET_FILE = 0x89E0
RESOLVE_IN_ROOT = 0x10
O_PATH, SO_DOMAIN = 0o10000000, 39
LONGEST_ADDRESS = 128
MOST_SOCKET_FILES = 256
UNIX_FAMILY = struct.pack("H", socket.AF_UNIX)

libc = ctypes.CDLL(None, use_errno=True)


class Stopped(Struct):
    """A system call that waits for our answer."""

    id: int
    thread: int
    number: int
    arguments: list[int]


class Supervisor:
    """Needs Linux 5.6. `on_listen` is called, in another thread, when a command has opened a network port."""

    def __init__(self, machine: seccomp.Machine, on_listen: Callable[[], object]) -> None:
        self._machine, self._on_listen = machine, on_listen
        self._own: dict[tuple[int, int], int] = {}
        """Each file is held open, so that its inode number cannot go to another. The last used comes last."""
        self._unheard: dict[int, int] = {}
        """Results that a signal kept from their callers, by the socket's inode. The call is about to be repeated."""
        # bubblewrap cannot install a filter that has a listener. But a filter belongs to one thread and passes to its
        # children, so one thread carries it and does nothing but start commands.
        self._starter = ThreadPoolExecutor(1)
        try:
            self._listener = self._starter.submit(_install, machine).result()
        except OSError:
            self._starter.shutdown()
            raise
        self._closing, self._close = os.pipe()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def spawn(self, start: Callable[[], subprocess.Popen[bytes]]) -> subprocess.Popen[bytes]:
        return self._starter.submit(start).result()

    def close(self) -> None:
        """A command that still runs can connect to nothing from now on."""
        self._starter.shutdown()
        os.write(self._close, b".")
        self._thread.join()
        for descriptor in (self._listener, self._closing, self._close, *self._own.values()):
            os.close(descriptor)

    def _serve(self) -> None:
        events = select.poll()
        for descriptor in (self._listener, self._closing):
            events.register(descriptor, select.POLLIN)
        while events.poll() == [(self._listener, select.POLLIN)]:
            notification = bytearray(NOTIFICATION.size)
            try:
                fcntl.ioctl(self._listener, RECEIVE, notification)
            except OSError:  # The caller was interrupted.
                continue
            id, thread, _, number, _, _, *arguments = NOTIFICATION.unpack(notification)
            call = Stopped(id, thread, number, arguments)
            try:
                with ExitStack() as opened:
                    (self._listen if number == self._machine.listen else self._connect)(call, opened)
            except Exception as error:  # Whatever went wrong, a call that gets no answer would wait for ever.
                _answer(self._listener, call, getattr(error, "errno", None) or errno.EAGAIN)

    def _listen(self, call: Stopped, opened: ExitStack) -> None:
        theirs = self._socket_of(call, opened)
        if _is_unix(theirs):
            with suppress(OSError):  # An abstract socket has no file, and the network namespace already confines it.
                self._remember(fcntl.ioctl(theirs, OPEN_SOCKET_FILE))
            _answer(self._listener, call, flags=CONTINUE)  # Clients are to see its process as their peer.
        else:
            _checked(libc.listen(theirs, ctypes.c_int(call.arguments[1])))
            _answer(self._listener, call)
            self._on_listen()

    def _remember(self, file: int) -> None:
        if (identity := _identity(file)) in self._own:
            os.close(self._own.pop(identity))
        for known in [known for known, held in self._own.items() if _is_deleted(held)]:
            os.close(self._own.pop(known))
        if len(self._own) == MOST_SOCKET_FILES:
            os.close(self._own.pop(next(iter(self._own))))
        self._own[identity] = file

    def _connect(self, call: Stopped, opened: ExitStack) -> None:
        address = _read(call.thread, call.arguments[1], call.arguments[2] & 0xFFFFFFFF)
        theirs = self._socket_of(call, opened)
        path = address[2:].partition(b"\0")[0]
        if _is_unix(theirs) and address.startswith(UNIX_FAMILY) and path:
            file = _open_as(call.thread, path)
            opened.callback(os.close, file)
            if (identity := _identity(file)) not in self._own:
                raise OSError(_why_refused(file), "")
            self._own[identity] = self._own.pop(identity)
            address = UNIX_FAMILY + b"/proc/self/fd/%d" % file
        may_block = os.get_blocking(theirs)
        work = (os.dup(self._listener), call, theirs, address, opened.pop_all())  # It may outlast `close`.
        if may_block:
            threading.Thread(target=self._finish_connecting, args=work, daemon=True).start()
        else:
            self._finish_connecting(*work)

    def _finish_connecting(self, listener: int, call: Stopped, theirs: int, address: bytes, opened: ExitStack) -> None:
        with opened:  # Closed before the answer, so that the command's own `close` is the last.
            inode = os.fstat(theirs).st_ino
            if (error := self._unheard.pop(inode, None)) is None:
                error = ctypes.get_errno() if libc.connect(theirs, address, len(address)) else 0
        if not _answer(listener, call, error):
            self._unheard[inode] = error
        os.close(listener)

    def _socket_of(self, call: Stopped, opened: ExitStack) -> int:
        status = Path(f"/proc/{call.thread}/status").read_bytes()
        process = _system_call(PIDFD_OPEN, int(re.findall(rb"\nTgid:\s*(\d+)", status)[0]), 0)
        opened.callback(os.close, process)
        fcntl.ioctl(self._listener, IS_WAITING, struct.pack("Q", call.id))  # So the id has not gone to a stranger.
        copy = _system_call(PIDFD_GETFD, process, call.arguments[0], 0)
        opened.callback(os.close, copy)
        return copy


def _is_unix(descriptor: int) -> bool:
    """Wrapping it in a `socket.socket` could change whether it blocks, for the command too."""
    family, size = ctypes.c_int(), ctypes.c_uint(4)
    _checked(libc.getsockopt(descriptor, socket.SOL_SOCKET, SO_DOMAIN, ctypes.byref(family), ctypes.byref(size)))
    return family.value == socket.AF_UNIX


def _install(machine: seccomp.Machine) -> int:
    """Put the filter on this thread. Returns the descriptor on which stopped calls arrive."""
    code = seccomp.program(machine, supervised=True)
    steps = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(steps))
    _checked(libc.prctl(SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    with suppress(OSError):  # From Linux 5.19, signals can be kept from interrupting a call that we have taken up.
        return _system_call(machine.seccomp, SET_MODE_FILTER, seccomp.NEW_LISTENER | WAIT_KILLABLE, program)
    return _system_call(machine.seccomp, SET_MODE_FILTER, seccomp.NEW_LISTENER, program)


def _answer(listener: int, call: Stopped, error: int = 0, flags: int = 0) -> bool:
    """False if the call no longer waits."""
    try:
        fcntl.ioctl(listener, SEND, RESPONSE.pack(call.id, 0, -error, flags))
    except OSError:
        return False
    return True


def _read(thread: int, pointer: int, size: int) -> bytes:
    if size > LONGEST_ADDRESS:
        raise OSError(errno.EINVAL, "")
    copy = ctypes.create_string_buffer(size)
    ours, theirs = struct.pack("PN", ctypes.addressof(copy), size), struct.pack("PN", pointer, size)
    one, no_flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
    _checked(libc.process_vm_readv(thread, ours, one, theirs, one, no_flags))
    return copy.raw


def _open_as(thread: int, path: bytes) -> int:
    """The file that `path` leads to among a command's mounts."""
    if not path.startswith(b"/"):
        return os.open(b"/proc/%d/cwd/%s" % (thread, path), O_PATH)
    if path.startswith(b"/proc/self/"):  # Programs get round the limit on an address's length this way.
        return os.open(b"/proc/%d/%s" % (thread, path.removeprefix(b"/proc/self/")), O_PATH)
    root = os.open(f"/proc/{thread}/root", O_PATH)
    try:
        how = struct.pack("QQQ", O_PATH | os.O_CLOEXEC, 0, RESOLVE_IN_ROOT)
        return _system_call(OPENAT2, root, path, how, len(how))
    finally:
        os.close(root)


def _why_refused(file: int) -> int:
    """A server replaces a socket file from an earlier run only if it is told that nobody listens there."""
    if not stat.S_ISSOCK(os.fstat(file).st_mode):
        return errno.ECONNREFUSED
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as trial:  # The owner of a live socket sees nothing of this.
        is_stale = trial.connect_ex(f"/proc/self/fd/{file}") == errno.ECONNREFUSED
    return errno.ECONNREFUSED if is_stale else errno.EPERM


def _identity(file: int) -> tuple[int, int]:
    status = os.fstat(file)
    return status.st_dev, status.st_ino


def _is_deleted(file: int) -> bool:
    try:
        return os.fstat(file).st_nlink == 0
    except OSError:  # A network disk says so with an error.
        return True


def _system_call(number: int, *arguments: int | bytes) -> int:
    return _checked(
        libc.syscall(*(ctypes.c_long(one) if isinstance(one, int) else one for one in (number, *arguments)))
    )


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
