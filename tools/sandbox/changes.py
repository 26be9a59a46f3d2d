"""Following changes in folders, so that nobody has to list them again: by inotify, or else by time stamps."""

from __future__ import annotations

import os
import struct
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from tools.files.disk import Stamp, settled_stamp

FEW = 64
"""Up to this many folders, asking each is cheaper than setting up watches."""
RARELY_SECONDS = 30
CLOCK_TICK_NS = 20_000_000

# From inotify.h.
ENTRIES = 0x40 | 0x80 | 0x100 | 0x200
"""An entry is moved out or in, made or deleted."""
ATTRIBUTES = 0x4
ATTRIBUTES_OR_ITSELF = ATTRIBUTES | 0x400 | 0x800
ONLY_REAL_FOLDERS = 0x01000000 | 0x02000000
EVENT = struct.Struct("iIII")
OVERFLOW = -1
"""In place of a watch's number: events were dropped."""
LOCAL_DISKS = (0xEF53, 0x58465342, 0x9123683E, 0x2FC12FC1, 0xF2F52010, 0xCA451A4E, 0x01021994, 0x794C7630)
"""ext4, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs and overlayfs. A shared disk changes without the kernel's knowing."""


class Inotify:
    """Raises OSError where there is none to be had."""

    def __init__(self) -> None:
        try:
            import ctypes

            self._libc, self._statfs = ctypes.CDLL(None), (ctypes.c_uint32 * 64)()
            self.descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        except (ImportError, AttributeError) as error:  # A Python built without ctypes, or another system.
            raise OSError(error) from None
        if self.descriptor < 0:
            raise OSError("the user's inotify instances are used up")
        self.close = weakref.finalize(self, os.close, self.descriptor)

    def is_local(self, folder: str) -> bool:
        return bool(self._libc.statfs(os.fsencode(folder), self._statfs) == 0 and self._statfs[0] in LOCAL_DISKS)

    def add(self, folder: str, events: int) -> int:
        """The watch's number, which is negative if the folder cannot be watched."""
        return int(self._libc.inotify_add_watch(self.descriptor, os.fsencode(folder), events | ONLY_REAL_FOLDERS))

    def remove(self, number: int) -> None:
        self._libc.inotify_rm_watch(self.descriptor, number)

    def take(self) -> Iterator[tuple[int, str]]:
        """The watch's number and the entry's name, for each event since the last call."""
        with suppress(BlockingIOError):
            while True:
                events, offset = os.read(self.descriptor, 65536), 0
                while offset < len(events):
                    number, kind, _, size = EVENT.unpack_from(events, offset)
                    offset += EVENT.size + size
                    if kind != ATTRIBUTES or not size:  # The times or the mode of a file in it change no listing.
                        yield number, os.fsdecode(events[offset - size : offset].rstrip(b"\0"))


class Changes:
    def __init__(self, watch: bool) -> None:
        self._watch = watch
        self._often: dict[str, Stamp | None] = {}
        self._rarely: dict[str, Stamp | None] = {}
        self._due = time.monotonic() + RARELY_SECONDS
        self._watches: Watches | None = None
        self._noticed: set[str] = set()

    def follow(self, folder: str, rarely: bool) -> None:
        """Call this before each listing. `rarely`: if the folder has to be asked, now and then is enough."""
        self._rarely.pop(folder, None)
        is_many = folder not in self._often and len(self._often) >= FEW
        if is_many and self._watch and not self._watches:
            try:
                self._watches = Watches()
                self._noticed |= self._often.keys()  # They get a watch too, when they are listed again.
            except OSError:
                self._watch = False
        if self._watches and self._watches.add(folder):
            self._often.pop(folder, None)
            return
        stamps = self._rarely if rarely and is_many else self._often
        stamps[folder] = _stamp(folder)

    def forget(self, folder: str) -> None:
        self._often.pop(folder, None)
        self._rarely.pop(folder, None)
        if self._watches:
            self._watches.remove(folder)

    def are_none(self) -> bool:
        """False too if finding out would take long."""
        if len(self._often) > FEW or (self._rarely and time.monotonic() >= self._due):
            return False
        self._noticed = self.take()
        return not self._noticed

    def take(self) -> set[str]:
        """The folders that may have changed since they were last followed."""
        stamps, changed, self._noticed = self._often, self._noticed, set()
        if time.monotonic() >= self._due:
            stamps, self._due = stamps | self._rarely, time.monotonic() + RARELY_SECONDS
        changed |= {folder for folder, stamp in stamps.items() if not stamp or _stamp(folder) != stamp}
        return changed | self._watches.take() if self._watches else changed


class Watches:
    """An inotify instance. Editors and development servers draw on the same allowance, so most of it is left."""

    _all: ClassVar[weakref.WeakSet[Watches]] = weakref.WeakSet()

    def __init__(self) -> None:
        self._inotify = Inotify()
        self._numbers: dict[str, int] = {}
        self._folders: dict[int, set[str]] = {}
        self._all.add(self)

    @cached_property
    def _allowance(self) -> int:
        with suppress(OSError):
            share = int(Path("/proc/sys/fs/inotify/max_user_watches").read_bytes()) // 4
            return share - sum(len(other._numbers) for other in list(self._all))
        return 0

    def add(self, folder: str) -> bool:
        has_room = folder in self._numbers or len(self._numbers) < self._allowance
        may_watch = has_room and self._inotify.is_local(folder)
        number = self._inotify.add(folder, ENTRIES | ATTRIBUTES_OR_ITSELF) if may_watch else -1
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
                self._inotify.remove(number)

    def take(self) -> set[str]:
        numbers = {number for number, _ in self._inotify.take()}
        if OVERFLOW in numbers:
            return set(self._numbers)
        return {folder for number in numbers for folder in self._folders.get(number, ())}


def _stamp(folder: str) -> Stamp | None:
    """None if it is too fresh to rely on."""
    try:
        return settled_stamp(os.lstat(folder), time.time_ns(), CLOCK_TICK_NS)
    except OSError:
        return 0, 0
