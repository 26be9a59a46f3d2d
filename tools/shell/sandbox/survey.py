"""Finds the files under a folder that need a mount of their own. Mounts take real paths, and rules are patterns."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable

from msgspec import Struct

WRITABLE, READ_ONLY, HIDDEN = range(3)

DEPENDENCIES = frozenset({"node_modules", ".venv", "venv", "site-packages", "__pycache__", ".tox", ".mypy_cache"})
QUIET_SECONDS = 30
"""How long a look at installed dependencies, or outside the working directories, stays good."""
CLOCK_TICK_NS = 20_000_000
KERNEL_FOLDERS = ("/dev", "/proc", "/sys")


class Folder(Struct):
    changed: int
    level: int
    below: list[tuple[str, int, bool]]
    """The subfolders to look into: path, level, and whether it is quiet."""
    found: dict[str, int]
    """Entries whose level is not the folder's."""


class Tree(Struct):
    """What one walk saw. Quiet parts, which are checked less often, get walks of their own."""

    stamps: dict[str, int]
    found: dict[str, int] = {}
    quiet_parts: list[tuple[str, int]] = []
    is_complete: bool = True
    good_until: float = 0


class Survey:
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
        self.root, self._level_of, self._enters, self._most, self._quiet = root, level_of, enters, most_folders, quiet
        self.is_complete = True
        self._folders: dict[str, Folder] = {}
        self._trees: dict[str, Tree] = {}

    def look(self) -> dict[str, int]:
        """Each path whose level differs from its parent's, and each `.git`."""
        level = self._level_of(self.root, True, self._quiet)
        trees = [self._tree(self.root, level, self._quiet)]
        trees += [self._tree(path, its_level, True) for path, its_level in trees[0].quiet_parts]
        self.is_complete = all(tree.is_complete for tree in trees)
        return {self.root: level} | {path: level for tree in trees for path, level in tree.found.items()}

    def _tree(self, top: str, level: int, quiet: bool) -> Tree:
        tree = self._trees.get(top)
        if tree and quiet and time.monotonic() < tree.good_until and _changed(top) == tree.stamps.get(top):
            return tree
        if not (tree and _unchanged(tree.stamps)):
            tree = self._trees[top] = self._walk(top, level, quiet)
        tree.good_until = time.monotonic() + QUIET_SECONDS
        return tree

    def _walk(self, top: str, level: int, quiet: bool) -> Tree:
        tree, waiting = Tree(stamps={top: -1}), deque([(top, level, quiet)])
        while waiting and len(tree.stamps) <= self._most:
            path, level, is_quiet = waiting.popleft()
            if is_quiet and not quiet:
                tree.quiet_parts.append((path, level))
            elif folder := self._folder(path, level, quiet):
                waiting += folder.below
                tree.found |= folder.found
                tree.stamps[path] = folder.changed
        tree.is_complete = not waiting
        return tree

    def _folder(self, path: str, level: int, quiet: bool) -> Folder | None:
        changed, known = _changed(path), self._folders.get(path)
        if known and known.changed == changed:
            return known
        # A second change within the same tick of the file system's clock would leave the same time stamp.
        folder = Folder(changed if time.time_ns() - changed > CLOCK_TICK_NS else -1, level, [], {})
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    self._add(folder, entry, quiet)
        except PermissionError:  # Its owner could open it up again, and then reach files that we never saw.
            folder.found = {path: HIDDEN} if os.lstat(path).st_uid == os.getuid() else {}
        except OSError:
            return None
        self._folders[path] = folder
        return folder

    def _add(self, folder: Folder, entry: os.DirEntry[str], quiet: bool) -> None:
        level = self._level_of(entry.path, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir(), quiet)
        if level != folder.level or (entry.name == ".git" and not quiet):
            folder.found[entry.path] = level
        if entry.is_dir(follow_symlinks=False) and entry.name != ".git" and entry.path not in KERNEL_FOLDERS:
            quiet = quiet or entry.name in DEPENDENCIES
            if self._enters(entry.path, level, quiet):
                folder.below.append((entry.path, level, quiet))


def _unchanged(stamps: dict[str, int]) -> bool:
    try:
        return [status.st_ctime_ns for status in map(os.lstat, stamps)] == list(stamps.values())
    except OSError:
        return False


def _changed(path: str) -> int:
    """Unlike the modification time, this one cannot be set back."""
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return 0
