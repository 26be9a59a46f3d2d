"""Which folders have gained or lost an entry.

Asking each folder takes about 3 ms for a thousand, and is needed before and after every command. So in all but small
trees the kernel is asked to tell us, where it can.
"""

from __future__ import annotations

import os
import struct
import time
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import ClassVar

FEW = 64
"""Up to this many folders, asking each is cheaper than setting up watches."""
RARELY_SECONDS = 30
CLOCK_TICK_NS = 20_000_000

# From inotify.h: attributes, entries moved, made and deleted, the folder itself deleted and moved.
EVENTS = 0x4 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
ONLY_REAL_FOLDERS = 0x01000000 | 0x02000000
OVERFLOW = -1
LOCAL_DISKS = (0xEF53, 0x58465342, 0x9123683E, 0x2FC12FC1, 0xF2F52010, 0xCA451A4E, 0x01021994, 0x794C7630)
"""ext4, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs and overlayfs. A shared disk changes without the kernel's knowing."""


class Changes:
    def __init__(self, watch: bool) -> None:
        self._watch = watch
        self._often: dict[str, int] = {}
        self._rarely: dict[str, int] = {}
        self._due = time.monotonic() + RARELY_SECONDS
        self._watches: Watches | None = None

    def follow(self, folder: str, rarely: bool) -> None:
        """Call this before each listing. `rarely`: if the folder has to be asked, now and then is enough."""
        self._rarely.pop(folder, None)
        stamps = self._often
        if folder not in stamps and len(stamps) >= FEW:
            if self._watch and not self._watches:
                try:
                    self._watches = Watches()
                except (ImportError, AttributeError):  # A Python built without ctypes, or a system without inotify.
                    self._watch = False
            if self._watches and self._watches.add(folder):
                return
            stamps = self._rarely if rarely else self._often
        elif self._watches:
            self._watches.remove(folder)
        # A second change within the same tick of the file system's clock would leave the same time stamp.
        stamp = _stamp(folder)
        stamps[folder] = stamp if time.time_ns() - stamp > CLOCK_TICK_NS else -1

    def forget(self, folder: str) -> None:
        self._often.pop(folder, None)
        self._rarely.pop(folder, None)
        if self._watches:
            self._watches.remove(folder)

    def take(self) -> set[str]:
        """The folders that may have changed since they were last followed."""
        stamps = self._often
        if time.monotonic() >= self._due:
            stamps, self._due = stamps | self._rarely, time.monotonic() + RARELY_SECONDS
        changed = {folder for folder, stamp in stamps.items() if _stamp(folder) != stamp}
        return changed | self._watches.take() if self._watches else changed


class Watches:
    """An inotify instance. Editors and development servers draw on the same allowance, so most of it is left."""

    _all: ClassVar[weakref.WeakSet[Watches]] = weakref.WeakSet()

    def __init__(self) -> None:
        import ctypes

        self._libc = ctypes.CDLL(None)
        self._statfs = (ctypes.c_uint32 * 64)()
        self._descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._numbers: dict[str, int] = {}
        self._folders: dict[int, set[str]] = {}
        if self._descriptor >= 0:
            weakref.finalize(self, os.close, self._descriptor)
        self._all.add(self)

    @cached_property
    def _allowance(self) -> int:
        with suppress(OSError):
            share = int(Path("/proc/sys/fs/inotify/max_user_watches").read_bytes()) // 4
            return share - sum(len(other._numbers) for other in list(self._all))
        return 0

    def add(self, folder: str) -> bool:
        name = os.fsencode(folder)
        has_room = folder in self._numbers or len(self._numbers) < self._allowance
        is_local = has_room and self._libc.statfs(name, self._statfs) == 0 and self._statfs[0] in LOCAL_DISKS
        number = self._libc.inotify_add_watch(self._descriptor, name, EVENTS | ONLY_REAL_FOLDERS) if is_local else -1
        if number != self._numbers.get(folder):
            self.remove(folder)
        if number >= 0:
            self._numbers[folder] = number
            self._folders.setdefault(number, set()).add(folder)  # A moved folder keeps its number.
        return number >= 0

    def remove(self, folder: str) -> None:
        if (number := self._numbers.pop(folder, None)) is not None:
            self._folders[number].remove(folder)
            if not self._folders[number]:
                del self._folders[number]
                self._libc.inotify_rm_watch(self._descriptor, number)

    def take(self) -> set[str]:
        numbers = set()
        with suppress(BlockingIOError):
            while self._descriptor >= 0:
                events, offset = os.read(self._descriptor, 65536), 0
                while offset < len(events):
                    number, _, _, name_size = struct.unpack_from("iIII", events, offset)
                    numbers.add(number)
                    offset += 16 + name_size
        if OVERFLOW in numbers:
            return set(self._numbers)
        return {folder for number in numbers for folder in self._folders.get(number, ())}


def _stamp(folder: str) -> int:
    """Unlike the modification time, this one cannot be set back."""
    try:
        return os.lstat(folder).st_ctime_ns
    except OSError:
        return 0
