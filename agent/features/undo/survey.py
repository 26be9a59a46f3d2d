"""Finds what has come and gone in the tree. Only a folder whose own time stamp has moved is listed again."""

from __future__ import annotations

import os
import stat
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from msgspec import Struct

from agent import UserError
from agent.features.undo import entries
from agent.features.undo.entries import Denied, lineage, obstacle
from agent.features.undo.git import Git, GitError, split_names
from permissions.git_layout import index_file, is_top, shared_folder
from tools.base import ToolError
from tools.files.disk import FRESH_NS, Stamp, read_bytes, settled_stamp, stamp_of

MOST_PATHS = 100_000
MOST_BYTES = 2 << 30

Signature = tuple[int, int, int, int, int]
NO_SIGNATURE = (0, 0, 0, 0, 0)


class Ignores:
    def __init__(self, git: Git) -> None:
        self._git = git
        self._top_of = cache(self._find_top)
        self._tracked = cache(self._read_index)
        self.sources: set[bytes] = set()
        """The files of patterns that were consulted, apart from each .gitignore."""

    def among(self, paths: list[bytes]) -> set[bytes]:
        return {path for top, group in self.by_top(paths) for path in self._in_repository(top, group)}

    def by_top(self, paths: Iterable[bytes]) -> Iterable[tuple[bytes, list[bytes]]]:
        """Grouped by the top folder of their repository."""
        groups = defaultdict(list)
        for path in paths:
            groups[self._top_of(path.rpartition(b"/")[0])].append(path)
        return groups.items()

    def _in_repository(self, top: bytes, paths: list[bytes]) -> list[bytes]:
        self._borrow_patterns(top)
        names = (b"." + path[len(top) :] for path in paths)  # The dot keeps a leading colon from being read as magic.
        found = self._git.run("check-ignore", "--no-index", "-z", "--stdin", names=names, accept=1, GIT_WORK_TREE=top)
        return [top + name[1:] for name in split_names(found) if not self.is_tracked(top, top + name[1:])]

    def _find_top(self, folder: bytes) -> bytes:
        return next(top for top in lineage(folder) if top == self._git.root or is_top(os.fsdecode(top)))

    def _borrow_patterns(self, top: bytes) -> None:
        sources = [self._personal_patterns]
        if is_top(folder := os.fsdecode(top)):
            sources.append(Path(shared_folder(folder), "info/exclude"))
        self.sources.update(map(os.fsencode, sources))
        patterns = []
        for source in sources:
            with suppress(OSError, ToolError):
                patterns.append(read_bytes(source).removeprefix(b"\xef\xbb\xbf"))
        (self._git.folder / "info/exclude").write_bytes(b"\n".join(patterns))

    @cached_property
    def _personal_patterns(self) -> Path:
        env = self._git.user_env
        places = {name: env[name] for name in ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL") if name in env}
        with suppress(GitError):
            found = self._git.run("config", "--includes", "--path", "core.excludesFile", names=(), accept=0, **places)
            return Path(os.fsdecode(found.removesuffix(b"\n")))
        return Path(env.get("XDG_CONFIG_HOME") or f"{env.get('HOME')}/.config", "git/ignore")

    def is_tracked(self, top: bytes, path: bytes) -> bool:
        """No pattern applies to a file that the user's repository tracks, nor to the folders on the way to it."""
        tracked, name = self._tracked(top), path[len(top) + 1 :]
        exact, below = bisect_left(tracked, name), bisect_left(tracked, name + b"/")
        return tracked[exact : exact + 1] == [name] or b"".join(tracked[below : below + 1]).startswith(name + b"/")

    def _read_index(self, top: bytes) -> list[bytes]:
        """The one use of the user's repository, since a split or SHA-256 index cannot be read from outside it."""
        if index := index_of(top):
            command = ("-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null", "ls-files", "-z")
            with suppress(GitError):  # With no protocol allowed, a partial clone fetches nothing.
                return split_names(
                    self._git.run(*command, GIT_DIR=index.parent, GIT_WORK_TREE=top, GIT_ALLOW_PROTOCOL="")
                )
        return []


def index_of(top: bytes) -> Path | None:
    index = Path(index_file(os.fsdecode(top)))
    return index if index.is_file() else None


class TooLarge(UserError):
    pass


class Folder(Struct, array_like=True, gc=False):
    mode: int
    stamp: Stamp | None = None
    """When it was listed. None if that is too fresh to rely on."""
    names: bytes = b""
    """All that it held, joined by NUL. A folder's name ends in a slash."""

    def holds(self, name: bytes) -> bool:
        return b"\0%s\0" % name in b"\0%s\0" % self.names


class TreeIndex(Struct):
    """What git's index does not know about the tree."""

    folders: dict[bytes, Folder] = {}
    left_out: dict[bytes, tuple[str, int]] = {}
    """Why there is no copy, and the inode. A folder stands for all that is in it."""
    count: int = 0
    time: int = 0
    pattern_files: dict[bytes, Signature] = {}
    """Each file of ignore patterns, as it was when first heeded."""
    provisional: bool = False
    """Something is left out for the present turn only."""
    indexes: dict[bytes, Signature] = {}
    """The index of each of the user's repositories, as it was when it last tracked nothing that is left out."""


def is_outdated(git: Git, tree: TreeIndex) -> bool:
    """Whether some path might be decided otherwise by now."""
    if tree.provisional or any(signature_at(path) != old for path, old in tree.pattern_files.items()):
        return True
    ignores = Ignores(git)
    for top, paths in ignores.by_top(path for path, (why, _) in tree.left_out.items() if why == entries.IGNORED):
        if (index := index_of(top)) and tree.indexes.get(top) != (now := signature_at(os.fsencode(index))):
            if any(ignores.is_tracked(top, path) for path in paths):
                return True
            tree.indexes[top] = now
    return False


class Survey:
    """Brings a TreeIndex up to date, and gathers the files to copy and to drop."""

    def __init__(self, git: Git, tree: TreeIndex, denied: Denied, *, strict: bool) -> None:
        self.map = tree
        self.copy: dict[bytes, os.stat_result] = {}
        self.drop: set[bytes] = set()
        self._git = git
        self._denied = denied
        self._strict = strict
        """Refuse a tree that is too large, where otherwise the surplus is left out."""
        self._ignores = Ignores(git)
        self._uncovered_inodes = {inode for why, inode in tree.left_out.values() if why != entries.SURPLUS}
        self._last_time, tree.time = tree.time, time.time_ns()
        self._bytes = 0
        self._new_folders = set() if tree.folders else {git.root}

    def walk(self) -> None:
        tree = self.map
        tree.folders.setdefault(self._git.root, Folder(0))
        # Parents come first, so that a folder that has become a link is forgotten before anything is read through it.
        level = [path for path, folder in tree.folders.items() if _has_moved(path, folder)]
        while level:
            arrivals = [path for folder in level if folder in tree.folders for path in self._list(folder)]
            level = self._admit(arrivals)
        for path, (why, _) in list(tree.left_out.items()):
            if why in (entries.LARGE, entries.UNREADABLE) and path not in tree.folders:
                self.examine(path)
        for source in self._ignores.sources:
            tree.pattern_files.setdefault(source, signature_at(source))

    def examine(self, path: bytes) -> None:
        """Take a new look at a file."""
        try:
            status = os.lstat(path)
        except OSError:  # It may be back before its folder is listed again.
            self.map.left_out[path] = entries.UNREADABLE, 0
            self.drop.add(path)
            return
        if why := entries.DENIED if self._denied(path) else obstacle(path, status):
            self.map.left_out[path] = why, status.st_ino
            self.drop.add(path)
        else:
            self.map.left_out.pop(path, None)
            self.copy[path] = status

    def _list(self, path: bytes) -> list[bytes]:
        """Forget what has left a folder, and give what is new in it."""
        self._git.check_stop()
        folder, names = self.map.folders[path], set()
        try:
            status = os.lstat(path)
            folder.mode, folder.stamp = status.st_mode, None
            with os.scandir(path + b"/.") as found:
                names = {entry.name + b"/" if entry.is_dir(follow_symlinks=False) else entry.name for entry in found}
            folder.stamp = settled_stamp(status, self.map.time, FRESH_NS)
            self.map.left_out.pop(path, None)
        except OSError:
            self.map.left_out[path] = entries.UNREADABLE, 0
        known = set(_names_in(folder))
        for name in known - names:
            self._forget(path + b"/" + name)
        if names != known:
            folder.names = b"\0".join(names)
        return [path + b"/" + name for name in names - known]

    def _forget(self, listed: bytes) -> None:
        waiting = [listed]
        while waiting:
            path = waiting.pop().removesuffix(b"/")
            self.map.count -= 1
            self.map.left_out.pop(path, None)
            if folder := self.map.folders.pop(path, None):
                waiting += [path + b"/" + name for name in _names_in(folder)]
            else:
                self.drop.add(path)

    def _admit(self, arrivals: list[bytes]) -> list[bytes]:
        """Decide on each new name. Gives the folders to go into."""
        self.map.count += len(arrivals)
        paths = [listed.removesuffix(b"/") for listed in arrivals]
        ignored = set() if self._is_full() else self._ignores.among(paths)
        folders = []
        for path, listed in zip(paths, arrivals, strict=True):
            self._git.check_stop()
            try:
                status = os.lstat(path)
            except OSError:
                self.map.left_out[path] = entries.IGNORED if path in ignored else entries.UNREADABLE, 0
                continue
            if path.endswith(b"/.gitignore"):
                # In an old folder, it may speak of paths that were decided without it.
                self.map.provisional |= os.path.dirname(path) not in self._new_folders
                self.map.pattern_files[path] = signature(status)
            if why := self._objection(path, status, path in ignored):
                self.map.left_out[path] = why, status.st_ino
                self.map.provisional |= why in (entries.MOVED, entries.SURPLUS)
            elif path != listed:
                self.map.folders[path] = Folder(status.st_mode)
                folders.append(path)
            else:
                self.copy[path] = status
                self._bytes += status.st_size
        self._new_folders.update(folders)
        return folders

    def _objection(self, path: bytes, status: os.stat_result, is_ignored: bool) -> str:
        is_folder = stat.S_ISDIR(status.st_mode)
        if path[-5:].lower() == b"/.git":
            return entries.REPOSITORY
        if self._denied(path, is_folder):
            return entries.DENIED
        if is_ignored:
            return entries.IGNORED
        # It would count as new, and undo would delete the only copy. A reused inode has a later time.
        if status.st_ino in self._uncovered_inodes and status.st_mtime_ns < self._last_time - 10**7:
            return entries.MOVED
        if self._is_full():
            return entries.SURPLUS
        return "" if is_folder else obstacle(path, status)

    def _is_full(self) -> bool:
        full = self.map.count > MOST_PATHS or self._bytes > MOST_BYTES
        if full and self._strict:
            raise TooLarge(f"it holds over {MOST_PATHS:,} files or {MOST_BYTES >> 30} GB outside ignored folders")
        return full


def signature(status: os.stat_result) -> Signature:
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def signature_at(path: bytes) -> Signature:
    with suppress(OSError):
        return signature(os.lstat(path))
    return NO_SIGNATURE


def _has_moved(path: bytes, folder: Folder) -> bool:
    try:
        return stamp_of(os.lstat(path)) != folder.stamp
    except OSError:
        return True


def _names_in(folder: Folder) -> list[bytes]:
    return folder.names.split(b"\0") if folder.names else []
