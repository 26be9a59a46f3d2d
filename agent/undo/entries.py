"""What stands at a path. Paths are absolute bytes with no link among their folders. None stands for nothing."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterator
from copy import copy

from msgspec import Struct

from agent.undo.git import Git, blob_id
from permissions import Policy
from permissions.paths import locate
from tools.files.disk import MAX_BYTES, megabytes, open_file

IGNORED = "ignored"
DENIED = "under a Read deny"
LARGE = f"over {megabytes(MAX_BYTES)}"
UNREADABLE = "not readable"
SPECIAL = "not an ordinary file"
REPOSITORY = "git's own data"
MOVED = "moved from a path that is not covered"
SURPLUS = "past the size limit of a snapshot"


class Entry(Struct, frozen=True, array_like=True):
    mode: int
    """As `lstat` gives it: the kind and every permission bit."""
    blob: str = ""
    inode: int = 0
    """Only for a file with hard links."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


UNKNOWN = Entry(0)
"""Something of which there is no copy."""


class Change(Struct, array_like=True):
    before: Entry | None
    after: Entry | None
    doubt: str = ""
    """Why this may be someone else's work."""


def same(one: Entry | None, other: Entry | None) -> bool:
    if one is None or other is None:
        return one is other
    return one != UNKNOWN and (one.mode, one.blob) == (other.mode, other.blob)


class Denied:
    """Tells the paths that must never be copied: those under a Read deny, and Reins's own state."""

    def __init__(self, policy: Policy, state: str) -> None:
        self._inherited: Collection[bytes] = ()
        self._limits = policy.book.limits("read", "deny")
        self._state = os.fsencode(os.path.realpath(state)) + b"/"
        self._folds_case = locate(os.fspath(policy.root)).folds_case

    @property
    def fingerprint(self) -> bytes:
        rules = [(entry.exempts, [pattern.glob for pattern in entry.patterns]) for entry in self._limits.entries]
        return ascii([rules, sorted(self._inherited)]).encode()

    def including(self, paths: Collection[bytes]) -> Denied:
        """The same, and also what another run's rules denied."""
        wider = copy(self)
        wider._inherited = paths
        return wider

    def __call__(self, path: bytes, is_folder: bool = False) -> bool:
        if self.is_state(path) or path in self._inherited:
            return True
        return bool(self._limits and self._limits.match(os.fsdecode(path), is_folder, self._folds_case))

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


def look(path: bytes, denied: Denied) -> tuple[Entry | None, bytes]:
    """What is there now, and its bytes. No link is followed, not even on the way."""
    try:
        if not is_real(os.path.dirname(path)):
            return None, b""
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            return Entry(status.st_mode), b""
        if denied(path) or obstacle(path, status):
            return UNKNOWN, b""
        if stat.S_ISLNK(status.st_mode):
            data = os.readlink(path)
            return Entry(stat.S_IFLNK, blob_id(data)), data
        with open_file(os.fsdecode(path)) as file:
            data = file.read()
        return Entry(status.st_mode, blob_id(data), status.st_ino if status.st_nlink > 1 else 0), data
    except (FileNotFoundError, NotADirectoryError):
        return None, b""
    except OSError:
        return UNKNOWN, b""


def keep(git: Git, path: bytes, denied: Denied, *, sync: bool = False) -> Entry | None:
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
