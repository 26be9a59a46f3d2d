"""Finds the files under a folder that need a mount of their own. Mounts take real paths, and rules are patterns."""

from __future__ import annotations

import os
import struct
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from msgspec import Struct

from permissions.paths import DEPENDENCIES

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

WRITABLE, READ_ONLY, HIDDEN = range(3)

KERNEL_FOLDERS = ("/dev", "/proc", "/sys")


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


class SurveyedFolder(Struct, frozen=True):
    path: str
    level: int
    quiet: bool
    """It holds installed dependencies, or lies outside the working directories."""
    inode: int = 0
    within_quiet: bool = False


class MountSurvey:
    """Remembers each folder, and lists it again only when it has changed."""

    def __init__(
        self,
        root: str,
        level_of: Callable[[str, bool, bool], int],
        enters: Callable[[str, int, bool], bool],
        most_folders: int,
        quiet: bool = False,
    ) -> None:
        """`level_of(path, is_folder, quiet)` judges an entry, and `enters(path, level, quiet)` a subfolder."""
        self.root, self._level_of, self._enters, self._most = root, level_of, enters, most_folders
        self._top = SurveyedFolder(root, level_of(root, True, quiet), quiet)
        self._changes = Changes(watch=not quiet)
        self._listed: dict[str, tuple[SurveyedFolder, set[SurveyedFolder]]] = {}
        """Each folder, with the subfolders to look into."""
        self._found: dict[str, dict[str, int]] = {}
        self._waiting = deque([self._top])

    @property
    def is_complete(self) -> bool:
        return not self._waiting

    def look(self) -> dict[str, int]:
        """Each path whose level differs from its parent's, and each `.git`."""
        for path in sorted(self._changes.take()):  # A parent comes first, and may make us forget its child.
            if path in self._listed:
                self._list(self._listed[path][0])
        while self._waiting and len(self._listed) < self._most:
            folder = self._waiting.popleft()
            parent = self._listed.get(os.path.dirname(folder.path))
            if folder is self._top or (parent and folder in parent[1]):
                self._list(folder)
        return {self.root: self._top.level} | {path: n for found in self._found.values() for path, n in found.items()}

    def _list(self, folder: SurveyedFolder) -> None:
        path, below, found = folder.path, set[SurveyedFolder](), dict[str, int]()
        self._changes.follow(path, rarely=folder.within_quiet)
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    self._add(entry, folder, below, found)
        except PermissionError:  # Its owner could open it up again, and then reach files that we never saw.
            found = {path: HIDDEN} if _is_ours(path) else {}
        except OSError:
            pass  # It is gone, as its parent will show.
        known = self._listed[path][1] if path in self._listed else set()
        self._forget(known - below)
        self._listed[path] = folder, below
        self._found.pop(path, None)
        if found:
            self._found[path] = found
        for new in below - known:  # The project's own folders are the first to get a watch.
            (self._waiting.append if new.quiet else self._waiting.appendleft)(new)

    def _add(
        self, entry: os.DirEntry[str], folder: SurveyedFolder, below: set[SurveyedFolder], found: dict[str, int]
    ) -> None:
        level = self._level_of(entry.path, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir(), folder.quiet)
        if level != folder.level or (entry.name == ".git" and not folder.quiet):
            found[entry.path] = level
        if entry.is_dir(follow_symlinks=False) and entry.name != ".git" and entry.path not in KERNEL_FOLDERS:
            quiet = folder.quiet or entry.name in DEPENDENCIES
            if self._enters(entry.path, level, quiet):
                below.add(SurveyedFolder(entry.path, level, quiet, entry.inode(), folder.quiet))

    def _forget(self, folders: Iterable[SurveyedFolder]) -> None:
        gone = list(folders)
        while gone:
            path = gone.pop().path
            self._changes.forget(path)
            self._found.pop(path, None)
            if path in self._listed:
                gone += self._listed.pop(path)[1]


def _is_ours(path: str) -> bool:
    try:
        return os.lstat(path).st_uid == os.getuid()
    except OSError:
        return False
