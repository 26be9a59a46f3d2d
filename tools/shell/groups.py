"""Every process group that we started, so that none outlives its owner or this program.

A child leads a session of its own, and one number names the child, its group and its session. Programs such as
`timeout` leave the group but stay in the session, so the whole session is ended.
"""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress

SWEEP_SECONDS = 3
MOST_MAC_PROCESSES = 100_000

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
