"""Opening and closing the record of a turn."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from agent.features.undo import entries
from agent.features.undo.entries import UNKNOWN, Change, Denied, Spelling, keep, lineage, look, same
from agent.features.undo.git import Git
from agent.features.undo.records import Ledger, Named, OpenTurnLog, Record, prune
from agent.features.undo.snapshots import Snapshot, compare, take_snapshot
from agent.features.undo.watch import MADE_FROM, MOVED_IN, Origins, Watch
from tools.files.disk import SMALL_BYTES

AFTER_CRASH = "changed after the agent's last call, in a run that was killed"

Judge = Callable[[Collection[bytes]], dict[bytes, str]]
"""From the paths that changed to the reasons why some may be someone else's work."""


class OpenTurn:
    """A turn that has begun to write. Methods that take the store's lock may block.

    A file tool names its file, so only that one is copied. The whole tree is copied before the first command.
    """

    def __init__(self, git: Git, denied: Denied, record: Record, days: int) -> None:
        self._git = git
        self._record = record
        self._ledger = Ledger(git.folder)
        self._named: set[bytes] = set()
        self._parts: list[tuple[OpenTurn, set[bytes]]] = []
        """The same turn in each worktree, with the files that were named before it began there."""
        self.watch = Watch(git.root, lambda path, why: self._trail.add({path.decode("latin-1"): why}))
        git.program()  # Without it, no copy could be read again.
        with git.locked():
            close_abandoned(git, denied)
            prune(git, days)
            self.before = record.before = Snapshot()
            self._trail = OpenTurnLog(self._ledger.trail(record.id))
            try:
                self._ledger.write(record)
            except OSError:
                self._trail.close()
                raise

    def cover(self, denied: Denied) -> None:
        """Take the snapshot that commands need, unless the turn has one."""
        if not self.before.tree:
            with self._git.locked():
                self.before = self._record.before = take_snapshot(self._git, denied, opening=True)
                self._ledger.write(self._record)
            self.watch.cover(self.before.map, self._trail.clock())

    def before_call(self, *, is_command: bool, may_move: bool = False, inputs: Iterable[bytes] = ()) -> None:
        if is_command:
            self.watch.before_command(inputs)
        else:
            self.watch.before_edit()
        if may_move and self.watch.origins:
            self.watch.origins.across_disks = True
        self._trail.add(0)

    def after_call(self, *, is_command: bool) -> None:
        ended = time.time_ns()
        if is_command:
            self.watch.after_command()
        else:
            self.watch.after_edit()
        if self.watch.is_idle:
            self._trail.add(ended)

    def spelled(self, path: bytes) -> bytes:
        return path if path in self._named else Spelling(self._git.root).of(path)

    def needs_copy(self, path: bytes) -> bool:
        return path not in self._named and not self._covers(path)

    def name(self, path: bytes, denied: Denied, *, anew: bool = False) -> None:
        """Note a file that a tool is about to write, and the folders that it will make. Locks only for a large file."""
        for step in lineage(path):
            if denied.is_state(step) or (step != path and os.path.lexists(step)):
                break
            self.watch.name(step)
            if self.needs_copy(step) or (anew and step == path):
                self._copy(step, denied)
            elif step not in self._named:
                self._trail.add(Named(step.decode("latin-1")))
            self._named.add(step)

    def include(self, part: OpenTurn) -> None:
        """On closing, take over what the turn changed in a worktree. That `part` is to be closed first."""
        if all(part is not known for known, _ in self._parts):
            self._parts.append((part, set(self._named)))

    def close(self, denied: Denied) -> None:
        try:
            with self._git.locked():
                _close(self._git, self._record, denied, self.watch.doubts)
                for part, earlier in self._parts:
                    self._take_over(part, earlier)
        finally:
            self._trail.close()

    def discard(self) -> None:
        with self._git.locked():
            self._ledger.remove(self._record.id)
            self._ledger.trail(self._record.id).unlink(missing_ok=True)
            self._trail.close()

    def _take_over(self, part: OpenTurn, earlier: set[bytes]) -> None:
        record, theirs = self._record, part._record
        if theirs.before or not part.before.tree:  # It did not close, or it knows no more than the file tools said.
            return
        changes = {path: change for path, change in theirs.changes.items() if path not in earlier}
        with part._git.locked(), part._git.reading() as read:
            for entry in (entry for change in changes.values() for entry in (change.before, change.after)):
                if entry and entry.blob and entry != UNKNOWN:
                    self._git.save(read(entry.blob))
        superseded = part._named - earlier
        record.changes = {path: one for path, one in record.changes.items() if path not in superseded} | changes
        record.uncovered |= theirs.uncovered
        if record.changes or record.uncovered:
            self._ledger.write(record)
        else:
            self._ledger.remove(record.id)

    def _copy(self, path: bytes, denied: Denied) -> None:
        entry, data = look(path, denied)
        if len(data) <= SMALL_BYTES:
            self._trail.add(Named(path.decode("latin-1"), True, entry, data if entry and entry.blob else None))
        else:
            with self._git.locked():
                self._git.save(data)
                self._trail.add(Named(path.decode("latin-1"), True, entry))

    def _covers(self, path: bytes) -> bool:
        return bool(self.before.tree) and path.startswith(self._git.root + b"/") and not self.before.why_left_out(path)


def close_abandoned(git: Git, denied: Denied) -> None:
    ledger = Ledger(git.folder)
    for id in ledger.abandoned():
        if (record := ledger.read(id)) and record.before:
            strict = denied
            if record.before.denies != denied.fingerprint:  # Its rules may have come from flags.
                left_out = record.before.map.left_out
                strict = denied.including({path for path, (why, _) in left_out.items() if why == entries.DENIED})
            _close(git, record, strict, _judge_after_crash(ledger, id, record.before))
        ledger.trail(id).unlink(missing_ok=True)


def _judge_after_crash(ledger: Ledger, id: int, before: Snapshot) -> Judge:
    notes = ledger.notes(id)
    idle_since = next((note for note in reversed(notes) if isinstance(note, int)), 0)
    last_call = idle_since or ledger.trail(id).stat().st_mtime_ns
    origins = Origins(min(id, before.map.time))

    def judge(paths: Collection[bytes]) -> dict[bytes, str]:
        noted = (pair for note in notes if isinstance(note, dict) for pair in note.items())
        doubts = {path.encode("latin-1"): why for path, why in noted}
        for path in paths:
            with suppress(OSError):
                if os.lstat(path).st_ctime_ns > last_call:
                    doubts[path] = AFTER_CRASH
            folder, _, name = path.rpartition(b"/")
            is_new = not (listed := before.map.folders.get(folder)) or not listed.holds(name)
            if before.tree and is_new and not before.why_left_out(path) and origins.is_moved_in(path):
                doubts.setdefault(path, MOVED_IN)
        return doubts

    return judge


def _close(git: Git, record: Record, denied: Denied, judge: Judge) -> None:
    ledger, before = Ledger(git.folder), record.before
    assert before
    after, record.before = before, None
    if before.tree:
        after = take_snapshot(git, denied, opening=False)
        record.changes = compare(git, before, after)
    left_out = before.map.left_out | after.map.left_out
    record.uncovered = {path: left_out[path][0] for path in before.map.left_out.keys() ^ after.map.left_out.keys()}
    spelling, settled = Spelling(git.root), set()
    for path, named in ledger.named(record.id).items():
        is_missed = path not in record.changes and _is_new_and_left_out(path, before, after)
        if (named.copied or is_missed) and (spelled := spelling.of(path)) not in settled:
            settled.add(spelled)
            _add_named(git, record, path, spelled, named, denied)
    _drop_holders(record, after)
    doubts = judge(record.changes)
    restorable = {change.before.blob for path, change in record.changes.items() if change.before and path not in doubts}
    for path, change in record.changes.items():
        change.doubt = doubts.get(path, "")
        if change.doubt in (MOVED_IN, MADE_FROM) and (change.after is None or change.after.blob in restorable):
            change.doubt = ""
    if record.changes or record.uncovered:
        ledger.write(record)
    else:
        ledger.remove(record.id)
    ledger.trail(record.id).unlink(missing_ok=True)


def _drop_holders(record: Record, after: Snapshot) -> None:
    """A new folder with nothing but uncovered files, such as pytest's cache, could not be removed. It is no change."""
    needed = {above for path, change in record.changes.items() if not _is_new_folder(change) for above in lineage(path)}
    spare = record.changes.keys() - needed
    for path in record.uncovered.keys() & after.map.left_out.keys():
        if holders := [above for above in lineage(path) if above in spare]:
            record.uncovered[holders[-1]] = record.uncovered.pop(path)
            for folder in holders:
                record.changes.pop(folder, None)


def _is_new_folder(change: Change) -> bool:
    return change.before is None and change.after is not None and change.after.is_folder


def _is_new_and_left_out(path: bytes, before: Snapshot, after: Snapshot) -> bool:
    folder, _, name = path.rpartition(b"/")
    listed = before.map.folders.get(folder)
    return bool(after.why_left_out(path)) and not (listed and listed.holds(name))


def _add_named(git: Git, record: Record, path: bytes, spelled: bytes, named: Named, denied: Denied) -> None:
    """`spelled` is the name that the file goes by now."""
    if denied(path) or named.entry == UNKNOWN:
        record.uncovered[path] = entries.DENIED if denied(path) else entries.UNREADABLE
        record.changes.pop(path, None)
        return
    if named.data is not None:
        git.save(named.data)
    changes = {spelled: Change(None, keep(git, spelled, denied))}
    changes.setdefault(path, Change(None, None)).before = named.entry
    for name, change in changes.items():
        if same(change.before, change.after):
            record.changes.pop(name, None)
        else:
            record.changes[name] = change
            record.uncovered.pop(name, None)
