"""Tells, during a turn, which changes are not the agent's to take back.

It notes how each call leaves the files. Whatever differs when the next call starts, or when the turn ends, is someone
else's work. Nothing is copied for this.
"""

from __future__ import annotations

import os
import stat
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from agent.features.undo.entries import Spelling, is_real, lineage
from agent.features.undo.survey import MOST_PATHS, TreeIndex
from tools.files.disk import FRESH_NS, SMALL_BYTES, birth_time, open_file

BETWEEN_CALLS = "changed during the turn, but not by the agent's tools"
MOVED_IN = "moved here from a place that undo does not cover, so it may be the only copy"
MADE_FROM = "written by a command whose input is gone and was not covered, so it may be the only copy"

FEW = 500
"""This many paths are scanned sooner than a thread is woken for it."""
PAUSE_PER_SCAN = 4
"""In a larger tree, a command waits for a scan only after a pause that was this many times as long as one."""


class Stamp(NamedTuple):
    inode: int
    state: int


ABSENT = Stamp(0, 0)


def _identity(path: bytes) -> tuple[int, int] | None:
    """It survives a move, even to another disk."""
    with suppress(OSError):
        status = os.lstat(path)
        return status.st_mtime_ns, 0 if stat.S_ISDIR(status.st_mode) else status.st_size
    return None


class Origins:
    """Tells a file that was moved into the covered tree from one that was made there."""

    def __init__(self, since: int, inodes: Iterable[int] = ()) -> None:
        self._since = since
        self._inodes = set(inodes)
        """Those of the files that were covered at the time `since`."""
        self.across_disks = False
        """A move from another disk may have happened. It looks just like a copy that keeps the file's time."""

    def is_moved_in(self, path: bytes) -> bool:
        try:
            status = os.lstat(path)
        except OSError:
            return False
        if stat.S_ISDIR(status.st_mode) or status.st_nlink > 1:
            return False
        birth = birth_time(path)
        if birth is None or self._is_old(birth):
            return status.st_ino not in self._inodes and self._is_old(birth or status.st_mtime_ns)
        return self.across_disks and self._is_old(status.st_mtime_ns)

    def was_there(self, path: bytes) -> bool:
        try:
            status = os.lstat(path)
        except (OSError, ValueError):
            return False
        return not stat.S_ISLNK(status.st_mode) and self._is_old(birth_time(path) or status.st_mtime_ns)

    def _is_old(self, moment: int) -> bool:
        return moment < self._since - (0 if moment % 10**9 else FRESH_NS)  # Some disks keep only whole seconds.


class Watch:
    """Used by one thread at a time. Only `in_a_hurry` may be set from another."""

    def __init__(self, root: bytes, on_doubt: Callable[[bytes, str], None]) -> None:
        self.origins: Origins | None = None
        self.in_a_hurry = False
        """A command is waiting, so the scan after the one before it is of no use any more."""
        self._root = root
        self._on_doubt = on_doubt
        self._map: TreeIndex | None = None
        self._stamps: dict[bytes, Stamp] = {}
        """Each path as the agent's last call left it."""
        self._unseen = {root}
        """Under these, a path without a stamp may exist all the same."""
        self._named: set[bytes] = set()
        self._being_written: set[bytes] = set()
        self._commands = self._edits = 0
        """How many are running. Subagents work side by side."""
        self._doubts: dict[bytes, str] = {}
        self._doubted_files: dict[int, tuple[int | None, str]] = {}
        """The birth time and the doubt by inode, so that a doubt follows a file that is renamed."""
        self._inputs: dict[bytes, object] = {}
        """The identity of each uncovered path that the running commands were given."""
        self._outputs: dict[bytes, list[frozenset[bytes]]] = {}
        """For each such path, the files that were written meanwhile."""
        self._scan_seconds = self._idle_since = 0.0

    @property
    def is_small(self) -> bool:
        return max(len(self._stamps), self._map.count if self._map else 0) <= FEW

    @property
    def is_idle(self) -> bool:
        return not (self._commands or self._edits)

    def cover(self, tree: TreeIndex, since: int) -> None:
        """From here on the whole tree is watched, and not only the files that tools have named."""
        self.check(self._named)
        self._map = tree
        self._stamps, self._unseen = self._scan(lambda: False)
        self.origins = Origins(since, (stamp.inode for stamp in self._stamps.values()))

    def before_command(self, inputs: Iterable[bytes]) -> None:
        self.in_a_hurry = False
        for path in inputs:
            if self.origins and not (self._is_covered(path) or path in self._named) and self.origins.was_there(path):
                self._inputs[path] = _identity(path)
        if not self._commands:
            self.check(self._named)
            if self._inputs and self._root in self._unseen:
                self._stamps, self._unseen = self._scan(lambda: False)
            has_paused = time.monotonic() - self._idle_since > PAUSE_PER_SCAN * self._scan_seconds
            if self._root not in self._unseen and (self.is_small or has_paused):
                now, _ = self._scan(lambda: False)
                self.check({path for path, _ in now.items() ^ self._stamps.items()})
        self._commands += 1

    def after_command(self) -> None:
        self._commands -= 1
        if not self._commands:
            earlier, was_whole = self._stamps, self._root not in self._unseen
            self._stamps, self._unseen = self._scan(lambda: self.in_a_hurry and not self._inputs)
            written = dict(self._stamps.items() - earlier.items()) if was_whole else {}
            for path, stamp in written.items():
                if stamp.inode != earlier.get(path, ABSENT).inode:
                    self._trace(path)
            self._follow_inputs(written)

    def before_edit(self) -> None:
        self._edits += 1

    def name(self, path: bytes) -> None:
        """A file tool is about to write it."""
        self.check([path])
        if path not in self._named:
            self._trace(path)
        self._named.add(path)
        self._being_written.add(path)

    def after_edit(self) -> None:
        self._edits -= 1
        spelling = Spelling(self._root)
        for path in self._being_written:
            self._stamps[path] = ABSENT  # The write may have given it another spelling.
            self._named.add(spelled := spelling.of(path))
            self._stamps[spelled] = self._stamp(spelled)
            if why := self._doubts.get(path):
                self._doubt(spelled, why)
        if not self._edits:
            self._being_written.clear()

    def check(self, paths: Iterable[bytes]) -> None:
        """Doubt those that are not as the agent left them."""
        if self._commands:
            return
        spelling = Spelling(self._root)
        for path in paths:
            if path not in self._being_written and (path in self._stamps or self._was_scanned(path)):
                left = self._stamps.get(path, ABSENT).state
                if self._stamp(path).state == left:
                    continue
                # What is reached through a link, or under another spelling, is not at this path.
                if left != ABSENT.state or (is_real(os.path.dirname(path)) and spelling.of(path) == path):
                    self._doubt(path, BETWEEN_CALLS)

    def doubts(self, paths: Iterable[bytes]) -> dict[bytes, str]:
        """At the end of the turn, for the paths that it changed."""
        self.check(paths := list(paths))
        for path in paths:
            if path not in self._named:
                self._trace(path)
        return self._doubts

    def _follow_inputs(self, written: Collection[bytes]) -> None:
        """After `gzip -c data/a > a.gz; rm data/a`, all that is left of `a` is in what was written."""
        inputs, self._inputs = self._inputs, {}
        moved = (path for path in written if self._doubts.get(path) == MOVED_IN) if inputs else ()
        arrived = set(map(_identity, {above for path in moved for above in lineage(path) if above in written}))
        files = frozenset(filter(os.path.isfile, written if inputs else ()))
        for path, identity in inputs.items():
            # A plain move is known exactly, and says nothing of the other files.
            if identity not in arrived:
                self._outputs.setdefault(path, []).append(files)
        gone = [path for path in self._outputs if not os.path.lexists(path)]
        for outputs in {outputs for path in gone for outputs in self._outputs.pop(path)}:
            for output in outputs.difference(self._doubts):
                self._doubt(output, MADE_FROM)

    def _was_scanned(self, path: bytes) -> bool:
        return path.startswith(self._root + b"/") and self._unseen.isdisjoint(lineage(path))

    def _trace(self, path: bytes) -> None:
        """Doubt a file for where it came from."""
        if self._doubted_files and (known := self._doubted_files.get(self._stamp(path).inode)):
            birth, why = known
            if birth == birth_time(path):
                self._doubt(path, why)
        if self.origins and self._is_covered(path) and self.origins.is_moved_in(path):
            self._doubt(path, MOVED_IN)

    def _is_covered(self, path: bytes) -> bool:
        inside = path.startswith(self._root + b"/")
        return inside and self._map is not None and self._map.left_out.keys().isdisjoint(lineage(path))

    def _doubt(self, path: bytes, why: str) -> None:
        if self._doubts.get(path) not in (why, BETWEEN_CALLS):
            self._doubts[path] = why
            self._on_doubt(path, why)
        if inode := self._stamp(path).inode:
            self._doubted_files[inode] = birth_time(path), why

    def _scan(self, give_up: Callable[[], bool]) -> tuple[dict[bytes, Stamp], set[bytes]]:
        """The stamps, and the paths that were passed over."""
        spelling = Spelling(self._root)
        stamps = {path: self._stamp(path) if spelling.of(path) == path else ABSENT for path in self._named}
        if not self._map:
            return stamps, {self._root}
        began, unseen, waiting = time.monotonic(), set(self._map.left_out), deque([self._root])
        # A new folder may turn out to be ignored and huge, so those come last and only so far.
        most = min(2 * self._map.count + 10 * FEW, MOST_PATHS)
        while waiting and len(stamps) <= most:
            if give_up():
                return {path: stamps[path] for path in self._named}, {self._root}
            try:
                with os.scandir(folder := waiting.popleft()) as found:
                    for entry in found:
                        if (path := entry.path) not in unseen and path not in stamps:
                            stamps[path] = self._stamp(path)
                        if path not in unseen and entry.is_dir(follow_symlinks=False):
                            (waiting.appendleft if path in self._map.folders else waiting.append)(path)
            except OSError:
                unseen.add(folder)
        self._idle_since = time.monotonic()
        self._scan_seconds = self._idle_since - began
        return stamps, unseen.union(waiting)

    def _stamp(self, path: bytes) -> Stamp:
        """A small file that a tool wrote goes by its bytes, so that saving it unchanged is no change."""
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISDIR(status.st_mode):
                return Stamp(0, status.st_mode)
            if path in self._named and stat.S_ISREG(status.st_mode) and status.st_size <= SMALL_BYTES:
                with open_file(os.fsdecode(path), buffering=0) as file:
                    return Stamp(status.st_ino, hash((status.st_mode, file.read())))
            return Stamp(status.st_ino, hash((status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns)))
        return ABSENT
