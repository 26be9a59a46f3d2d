"""Starting and ending a process group, for every part of Reins that runs a child.

asyncio's own subprocesses cost a thread each and wait for the pipes to close, which a `cmd &` child can put off
for ever. These wait for the process alone.
"""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

SWEEP_SECONDS = 3
MOST_MAC_PROCESSES = 100_000

Spawn = Callable[[Callable[[], "subprocess.Popen[bytes]"]], "subprocess.Popen[bytes]"]
"""Calls the function that starts a child, where and how it sees fit."""

# Our end of its input closes however we die, even by `kill -9`. It then kills whatever is still on its list.
WATCHDOG = """
cd /
while read -r change ids; do
  case $change in add) groups="$groups $ids" ;; set) groups=$ids ;; folder) set -- "$@" "$ids" ;; esac
done
for id in $groups; do kill -s KILL -- "-$id"; done
for id in $groups; do pkill -KILL -s "$id"; done
for folder do [ -k "$folder" ] && (flock -w 1 9 && rmdir "$folder") 9<"$folder"; done
"""

GRACE = 0.5
"""Seconds between TERM and KILL."""
CANCEL_GRACE = 0.04
"""The same, when somebody has pressed Esc and is waiting."""
SETTLE = 0.05
"""How long a pipe may stay open after the process has ended: `> >(tee log)` finishes a moment after its shell."""
CHUNK = 65536


class Groups:
    def __init__(self) -> None:
        self._owners: dict[int, object] = {}
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._sweeping: asyncio.AbstractEventLoop | None = None

    def prepare(self) -> None:
        """Call this before starting a child, which is unguarded from its start until `add`."""
        if self._watchdog is None:
            with suppress(OSError):  # Without the watchdog, every orderly exit still ends the groups.
                self._watchdog = _start_watchdog()

    def add(self, group: int, owner: object) -> None:
        self._owners[group] = owner
        self._tell(f"add {group}")
        self._sweep_later()

    def has(self, group: int) -> bool:
        return group in self._owners

    def remove_at_death(self, folder: str) -> None:
        """Should we be killed, remove this folder if it is empty, has the sticky bit, and nobody has it locked."""
        self.prepare()
        if "\n" not in folder:
            self._tell(f"folder {folder}")

    async def end(self, owner: object, grace: float, only: int | None = None) -> None:
        """End the groups of `owner`, or `only` that one: TERM, up to `grace` seconds to comply, then KILL."""
        ending = {group for group, its_owner in self._owners.items() if its_owner is owner and only in (None, group)}
        if not ending:
            return
        clock = asyncio.get_running_loop().time
        deadline, alive = clock() + grace, True
        try:
            _send(ending, signal.SIGTERM)
            while (alive := bool(_living(ending))) and clock() < deadline:
                await asyncio.sleep(0.005)
        finally:
            if alive:
                _send(ending, signal.SIGKILL)
            self._forget(ending)

    def _sweep_later(self) -> None:
        loop = asyncio.get_running_loop()
        if self._owners and self._sweeping is not loop:
            self._sweeping = loop
            loop.call_later(SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        """Forget the groups that have died out, long before the system gives their numbers to strangers."""
        self._sweeping = None
        self._forget(self._owners.keys() - _living(self._owners).values())
        self._sweep_later()

    def _forget(self, groups: Collection[int]) -> None:
        for group in groups:
            self._owners.pop(group, None)
        if groups:
            self._tell(f"set {' '.join(map(str, self._owners))}")

    def _tell(self, line: str) -> None:
        if self._watchdog and self._watchdog.stdin:
            with suppress(OSError):
                self._watchdog.stdin.write(os.fsencode(f"{line}\n"))


def _start_watchdog() -> subprocess.Popen[bytes]:
    # Not `os.posix_spawn`: a Python built against an old C library, as uv's and conda's are, lacks its `setsid`.
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", WATCHDOG],
        env={"PATH": os.defpath},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
    assert watchdog.stdin
    os.set_blocking(watchdog.stdin.fileno(), False)
    return watchdog


def _living(sessions: Collection[int]) -> dict[int, int]:
    """The process groups that still run in these sessions, each with its session."""
    return _living_by_proc(sessions) if sys.platform == "linux" else _living_by_asking(sessions)


def _living_by_proc(sessions: Collection[int]) -> dict[int, int]:
    found = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        try:
            if (session := os.getsid(int(name))) in sessions:
                with open(f"/proc/{name}/stat", "rb") as stat:
                    state, _, group = stat.read().rpartition(b")")[2].split()[:3]
                if state != b"Z":
                    found[int(group)] = session
        except (OSError, ValueError):
            continue  # It ended while we looked.
    return found


def _living_by_asking(sessions: Collection[int]) -> dict[int, int]:
    found = {group: group for group in sessions if _signal(group, 0)}
    for pid in _mac_process_ids():
        with suppress(OSError):  # It ended while we looked.
            if (session := os.getsid(pid)) in sessions:
                found[os.getpgid(pid)] = session
    return found


def _mac_process_ids() -> list[int]:
    """Empty on other systems, and on a Python built without ctypes."""
    try:
        import ctypes

        list_all = ctypes.CDLL(None).proc_listallpids
    except (ImportError, AttributeError):
        return []
    pids = (ctypes.c_int * MOST_MAC_PROCESSES)()
    return pids[: max(list_all(pids, ctypes.sizeof(pids)), 0)]


def _send(sessions: Collection[int], number: int) -> None:
    for group in _living(sessions):
        _signal(group, number)


def _signal(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except OSError:
        return False
    return True


GROUPS = Groups()


class Process:
    """A child that leads a new session, and so has no terminal. Streams are descriptors, and default to /dev/null."""

    def __init__(
        self,
        argv: Sequence[str],
        *,
        cwd: Path | str | None = None,
        env: Mapping[str, str],
        stdin: int = subprocess.DEVNULL,
        stdout: int = subprocess.DEVNULL,
        stderr: int = subprocess.DEVNULL,
        pass_fds: Sequence[int] = (),
        owner: object = None,
        spawn: Spawn | None = None,
    ) -> None:
        def start() -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=pass_fds,
                start_new_session=True,
            )

        GROUPS.prepare()
        self._child = spawn(start) if spawn else start()
        self.pid = self._child.pid
        self._owner = self if owner is None else owner
        GROUPS.add(self.pid, self._owner)
        self._loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = self._loop.create_future()
        """The status as a shell gives it: 128 + N after signal N. Await it through `wait`, which cannot cancel it."""
        self._watch()

    async def wait(self, seconds: float | None = None) -> int | None:
        """The exit status, or None if it still runs after `seconds`."""
        if not self.exited.done():
            await asyncio.wait([self.exited], timeout=seconds)
        return self.exited.result() if self.exited.done() else None

    async def end(self, grace: float = GRACE) -> None:
        """End it and all that it started: TERM, up to `grace` seconds to comply, then KILL."""
        await GROUPS.end(self._owner, grace, only=self.pid)
        await self.wait(grace)

    def _watch(self) -> None:
        try:
            handle = os.pidfd_open(self.pid)
        except (AttributeError, OSError):  # Only Linux has it, from 5.3.
            threading.Thread(target=self._wait_in_thread, daemon=True).start()
        else:
            self._loop.add_reader(handle, self._on_exit, handle)

    def _wait_in_thread(self) -> None:
        self._child.wait()
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._reap)

    def _on_exit(self, handle: int) -> None:
        self._loop.remove_reader(handle)
        os.close(handle)
        self._reap()

    def _reap(self) -> None:
        status = self._child.wait()
        self.exited.set_result(status if status >= 0 else 128 - status)


async def end_all(owner: object, grace: float = GRACE) -> None:
    """End every process that was started for `owner`, and the children that they left running."""
    await GROUPS.end(owner, grace)


class Pipe:
    """Hands what a child writes to `take`. Start the child inside `with pipe as descriptor`."""

    def __init__(self, take: Callable[[bytes], object]) -> None:
        self.take = take
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self._loop.create_future()

    def __enter__(self) -> int:
        self._ours, self._theirs = os.pipe()
        os.set_blocking(self._ours, False)
        self._loop.add_reader(self._ours, self._read)
        return self._theirs

    def __exit__(self, *error: object) -> None:
        os.close(self._theirs)

    async def settle(self, seconds: float = SETTLE) -> None:
        """Take the rest, once the process has ended."""
        if not self.closed.done():
            self._read()
        if not self.closed.done():
            await asyncio.wait([self.closed], timeout=seconds)

    def discard_rest(self) -> None:
        """Children that still hold the pipe may go on writing. Closing it would kill them."""
        self.take = len

    def _read(self) -> None:
        try:
            data = os.read(self._ours, CHUNK)
        except BlockingIOError:
            return
        if data:
            self.take(data)
        else:
            self._loop.remove_reader(self._ours)
            os.close(self._ours)
            self.closed.set_result(None)


class Finished(Struct):
    status: int | None
    """None if it ran out of time."""
    stdout: bytes
    stderr: bytes


async def run(
    argv: Sequence[str],
    *,
    cwd: Path | str | None = None,
    env: Mapping[str, str],
    stdin: bytes = b"",
    timeout: float,
    limit: int = 16 * 2**20,
    pass_fds: Sequence[int] = (),
    owner: object = None,
) -> Finished:
    """Run a program to its end, keeping the first `limit` bytes of each stream. Raises OSError if it cannot start.

    A timeout or a cancel ends the whole group. Otherwise, children that it leaves behind run until `end_all(owner)`,
    or until Reins exits.
    """
    out, err = bytearray(), bytearray()
    pipes = [Pipe(partial(_keep, kept, limit)) for kept in (out, err)]
    with ExitStack() as starting:
        stdout, stderr = (starting.enter_context(pipe) for pipe in pipes)
        source = starting.enter_context(Feed(stdin)) if stdin else subprocess.DEVNULL
        process = Process(
            argv, cwd=cwd, env=env, stdin=source, stdout=stdout, stderr=stderr, pass_fds=pass_fds, owner=owner
        )
    try:
        status = await process.wait(timeout)
        if status is None:
            await process.end()
        for pipe in pipes:
            await pipe.settle()
    except asyncio.CancelledError:
        await process.end(CANCEL_GRACE)
        raise
    finally:
        for pipe in pipes:
            pipe.discard_rest()
    return Finished(status, bytes(out), bytes(err))


def _keep(kept: bytearray, limit: int, data: bytes) -> None:
    kept += data[: limit - len(kept)]


class Feed:
    """Writes a child's input as fast as it reads, then closes it."""

    def __init__(self, data: bytes) -> None:
        self._rest = memoryview(data)
        self._loop = asyncio.get_running_loop()

    def __enter__(self) -> int:
        self._theirs, self._ours = os.pipe()
        os.set_blocking(self._ours, False)
        self._loop.add_writer(self._ours, self._write)
        return self._theirs

    def __exit__(self, *error: object) -> None:
        os.close(self._theirs)

    def _write(self) -> None:
        try:
            self._rest = self._rest[os.write(self._ours, self._rest) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._rest = self._rest[:0]
        if not self._rest:
            self._loop.remove_writer(self._ours)
            os.close(self._ours)
