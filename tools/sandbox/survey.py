"""Finds the files under a folder that need a mount of their own. Mounts take real paths, and rules are patterns."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec import Struct

from permissions.paths import DEPENDENCIES
from tools.sandbox.changes import Changes

WRITABLE, READ_ONLY, HIDDEN = range(3)

MOST_REMEMBERED = 10_000
KERNEL_FOLDERS = ("/dev", "/proc", "/sys")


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
        self._level_again = lru_cache(MOST_REMEMBERED)(level_of)
        """For a folder that keeps changing, as a crowded /tmp does. What a link leads to is always judged anew."""
        self._changes = Changes(watch=not quiet)
        self._listed: dict[str, tuple[SurveyedFolder, set[SurveyedFolder]]] = {}
        """Each folder, with the subfolders to look into."""
        self._found: dict[str, dict[str, int]] = {}
        self._waiting = deque([self._top])

    @property
    def is_complete(self) -> bool:
        return not self._waiting

    def is_current(self) -> bool:
        """Whether `look` has nothing to list."""
        return not (self._waiting and len(self._listed) < self._most) and self._changes.are_none()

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
        level_of = self._level_again if folder.path in self._listed and not entry.is_symlink() else self._level_of
        level = level_of(entry.path, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir(), folder.quiet)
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
