"""Opening and closing the record of a turn."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress

from agent.undo import entries
from agent.undo.entries import UNKNOWN, Change, Denied, lineage, look, same
from agent.undo.git import Git
from agent.undo.prune import prune
from agent.undo.records import Ledger, Named, Record, Trail
from agent.undo.snapshots import Snapshot, compare, latest_snapshot, take_snapshot

NOT_BY_A_TOOL = "changed during the turn, but not by the agent's tools"
AFTER_CRASH = "changed after the run was killed"


class OpenTurn:
    """A turn that has begun to write. Methods that take the store's lock may block."""

    def __init__(self, git: Git, denied: Denied, record: Record) -> None:
        """It starts from the store's latest snapshot, so `prepare` comes first."""
        self._git = git
        self._record = record
        self._ledger = Ledger(git.folder)
        self._named: set[bytes] = set()
        with git.locked():
            before = latest_snapshot(git)
            if before.denies != denied.fingerprint:  # Another run took it, by other rules.
                before = take_snapshot(git, denied, opening=True)
            self.before = record.before = before
            self.trail = Trail(self._ledger.trail(record.id))
            try:
                self._ledger.write(record)
            except OSError:
                self.trail.close()
                raise

    def needs_copy(self, path: bytes) -> bool:
        return path not in self._named and not self._covers(path)

    def name(self, path: bytes, denied: Denied) -> None:
        """Note a file that a tool is about to write, and the folders that it will make. Locks only if `needs_copy`."""
        for step in lineage(path):
            if step in self._named or denied.is_state(step) or (step != path and os.path.lexists(step)):
                break
            if self._covers(step):
                self.trail.add(Named(step.decode("latin-1")))
            else:
                with self._git.locked():
                    self.trail.add(Named(step.decode("latin-1"), True, keep(self._git, step, denied)))
            self._named.add(step)

    def close(self, denied: Denied, *, only_file_tools: bool) -> None:
        try:
            with self._git.locked():
                after = take_snapshot(self._git, denied, opening=False)
                doubt = NOT_BY_A_TOOL if only_file_tools else ""
                _close(self._git, self._record, after, denied, lambda path: "" if path in self._named else doubt)
        finally:
            self.trail.close()

    def _covers(self, path: bytes) -> bool:
        return path.startswith(self._git.root + b"/") and not self.before.why_left_out(path)


def prepare(git: Git, denied: Denied, days: int) -> None:
    """Take the snapshot that a turn starts from. This can be done while the model thinks."""
    with git.locked():
        close_abandoned(git, denied)
        take_snapshot(git, denied, opening=True)
        prune(git, days)


def close_abandoned(git: Git, denied: Denied) -> None:
    ledger = Ledger(git.folder)
    for id in ledger.abandoned():
        if (record := ledger.read(id)) and record.before:
            doubt = _changed_since(ledger.trail(id).stat().st_mtime_ns)
            strict = denied
            if record.before.denies != denied.fingerprint:  # Its rules may have come from flags.
                left_out = record.before.map.left_out
                strict = denied.including({path for path, (why, _) in left_out.items() if why == entries.DENIED})
            _close(git, record, take_snapshot(git, strict, opening=False), strict, doubt)
        ledger.trail(id).unlink(missing_ok=True)


def keep(git: Git, path: bytes, denied: Denied) -> entries.Entry | None:
    """What is at a path now, with its bytes put in the store."""
    entry, data = look(path, denied)
    if entry and entry.blob:
        git.save(data)
    return entry


def _changed_since(death: int) -> Callable[[bytes], str]:
    def doubt(path: bytes) -> str:
        with suppress(OSError):
            return AFTER_CRASH if os.lstat(path).st_ctime_ns > death else ""
        return ""

    return doubt


def _close(git: Git, record: Record, after: Snapshot, denied: Denied, doubt: Callable[[bytes], str]) -> None:
    ledger, before = Ledger(git.folder), record.before
    assert before
    record.changes, record.before = compare(git, before, after), None
    left_out = before.map.left_out | after.map.left_out
    record.uncovered = {path: left_out[path][0] for path in before.map.left_out.keys() ^ after.map.left_out.keys()}
    for path, named in ledger.named(record.id).items():
        if named.copied or (path not in record.changes and _is_new_and_left_out(path, before, after)):
            _add_named(git, record, path, named, denied)
    _drop_holders(record, after)
    for path, change in record.changes.items():
        change.doubt = doubt(path)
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
    return bool(after.why_left_out(path)) and not (listed and name in listed.names.split(b"\0"))


def _add_named(git: Git, record: Record, path: bytes, named: Named, denied: Denied) -> None:
    if denied(path) or named.entry == UNKNOWN:
        record.uncovered[path] = entries.DENIED if denied(path) else entries.UNREADABLE
    elif not same(named.entry, now := keep(git, path, denied)):
        record.changes[path] = Change(named.entry, now)
        record.uncovered.pop(path, None)
