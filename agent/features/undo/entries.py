"""What stands at a path. Paths are absolute bytes with no link among their folders. None stands for nothing."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from copy import copy
from functools import cache

from msgspec import Struct

from agent.features.undo.git import Git, blob_id
from permissions import Policy
from permissions.paths import folded, locate
from tools.files.disk import MAX_BYTES, megabytes, open_file

IGNORED = "ignored"
DENIED = "under a Read deny"
LARGE = f"over {megabytes(MAX_BYTES)}"
UNREADABLE = "not readable"
SPECIAL = "not an ordinary file"
REPOSITORY = "git's own data"
MOVED = "moved from a path that is not covered"
SURPLUS = "past the size limit of a snapshot"


class PathEntry(Struct, frozen=True, array_like=True):
    mode: int
    """As `lstat` gives it: the kind and every permission bit."""
    blob: str = ""
    inode: int = 0
    """Only for a file with hard links."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


UNKNOWN = PathEntry(0)
"""Something of which there is no copy."""


class Change(Struct, array_like=True):
    before: PathEntry | None
    after: PathEntry | None
    doubt: str = ""
    """Why this may be someone else's work."""


def same(one: PathEntry | None, other: PathEntry | None) -> bool:
    if one is None or other is None:
        return one is other
    return one != UNKNOWN and (one.mode, one.blob) == (other.mode, other.blob)


class Denied:
    """Tells the paths that must never be copied: those under a Read deny, and Reins's own state."""

    def __init__(self, policy: Policy, state: str) -> None:
        self._inherited: Collection[bytes] = ()
        self._restrictions = policy.book.restrictions("read", "deny")
        self._state = os.fsencode(os.path.realpath(state)) + b"/"
        self._folds_case = locate(os.fspath(policy.root)).folds_case

    @property
    def fingerprint(self) -> bytes:
        rules = [(entry.exempts, [pattern.glob for pattern in entry.patterns]) for entry in self._restrictions.entries]
        return ascii([rules, sorted(self._inherited)]).encode()

    def including(self, paths: Collection[bytes]) -> Denied:
        """The same, and also what another run's rules denied."""
        wider = copy(self)
        wider._inherited = paths
        return wider

    def __call__(self, path: bytes, is_folder: bool = False) -> bool:
        if self.is_state(path) or path in self._inherited:
            return True
        return bool(self._restrictions and self._restrictions.match(os.fsdecode(path), is_folder, self._folds_case))

    def is_state(self, path: bytes) -> bool:
        return (path + b"/").startswith(self._state)


def obstacle(path: bytes, status: os.stat_result) -> str:
    """Why a file cannot be copied, or ""."""
    if stat.S_ISLNK(status.st_mode):
        return SPECIAL if path.lower().endswith(b"/.gitmodules") else ""  # Git refuses to hold such a link.
    if not stat.S_ISREG(status.st_mode):
        return SPECIAL
    if status.st_size > MAX_BYTES:
        return LARGE
    return "" if os.access(path, os.R_OK) else UNREADABLE


def look(path: bytes, denied: Denied) -> tuple[PathEntry | None, bytes]:
    """What is there now, and its bytes. No link is followed, not even on the way."""
    try:
        if not is_real(os.path.dirname(path)):
            return None, b""
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            return PathEntry(status.st_mode), b""
        if denied(path) or obstacle(path, status):
            return UNKNOWN, b""
        if stat.S_ISLNK(status.st_mode):
            data = os.readlink(path)
            return PathEntry(stat.S_IFLNK, blob_id(data)), data
        with open_file(os.fsdecode(path)) as file:
            data = file.read()
        return PathEntry(status.st_mode, blob_id(data), status.st_ino if status.st_nlink > 1 else 0), data
    except (FileNotFoundError, NotADirectoryError):
        return None, b""
    except OSError:
        return UNKNOWN, b""


def keep(git: Git, path: bytes, denied: Denied, *, sync: bool = False) -> PathEntry | None:
    """What is at a path now, with its bytes put in the store."""
    entry, data = look(path, denied)
    if entry and entry.blob:
        git.save(data, sync=sync)
    return entry


def is_real(folder: bytes) -> bool:
    return not any(map(os.path.islink, lineage(folder)))


def lineage(path: bytes) -> Iterator[bytes]:
    """The path, then each folder above it."""
    while path:
        yield path
        path = path.rpartition(b"/")[0]


def holders(paths: Collection[bytes]) -> set[bytes]:
    return {above for path in paths for above in lineage(os.path.dirname(path))}


def is_only_folder(change: Change) -> bool:
    sides = [entry for entry in (change.before, change.after) if entry]
    return len(sides) == 1 and sides[0].is_folder


def without_holders(changes: dict[bytes, Change]) -> dict[bytes, Change]:
    """A folder that came or went with its files is no change of its own."""
    folders = holders(changes)
    return {path: change for path, change in changes.items() if not (path in folders and is_only_folder(change))}


class Spelling:
    """Remembers the folders that it has listed, so it serves for one look at the disk."""

    def __init__(self, root: bytes) -> None:
        self._root = root
        self._names_in = cache(_names_in)
        self.of = cache(self._find)

    def _find(self, path: bytes) -> bytes:
        """The part of the path that does not exist stays as it is."""
        if path in (self._root, b""):
            return path
        above, _, name = path.rpartition(b"/")
        folder = self.of(above)
        path = folder + b"/" + name
        may_differ = not name.isascii() or (
            name != name.swapcase() and os.path.lexists(folder + b"/" + name.swapcase())
        )
        if may_differ and os.path.lexists(path):
            names, by_key = self._names_in(folder or b"/")
            if name not in names:
                return folder + b"/" + by_key.get(_key(name), name)
        return path


def _names_in(folder: bytes) -> tuple[set[bytes], dict[str, bytes]]:
    names: set[bytes] = set()
    with suppress(OSError):
        names.update(os.listdir(folder))
    return names, {_key(name): name for name in names}


def _key(name: bytes) -> str:
    return folded(os.fsdecode(name))
