"""The list of what was done to a project's files: one record for each turn that wrote, and for each restore."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from agent.features.undo.entries import Change, PathEntry, same
from agent.features.undo.git import Git, GitError, clear_drafts, split_names
from agent.features.undo.snapshots import Snapshot, latest_snapshot
from tools.concurrency import try_lock
from tools.files.atomic import write_file

MOST_RECORDS = 200
DAY = 24 * 3600


class Record(Struct):
    kind: Literal["turn", "restore", "redo", "revert"]
    """A revert takes back part of a turn, in its review."""
    session: str
    prompt: str
    """The uuid of the prompt that it belongs to."""
    text: str
    id: int = field(default_factory=time.time_ns)
    changes: dict[bytes, Change] = {}
    uncovered: dict[bytes, str] = {}
    """Paths that came, went or changed without a copy, each with the reason."""
    undoes: list[int] = []
    before: Snapshot | None = None
    """Set until the turn has been closed. It has no tree until the turn runs a command."""


class Named(Struct, array_like=True):
    """A path that a file tool was about to change."""

    path: str
    """Its bytes as Latin-1, since JSON holds only text."""
    copied: bool = False
    """No snapshot covers it, so `entry` tells what was there."""
    entry: PathEntry | None = None
    data: bytes | None = None
    """A small file's bytes wait here until the turn ends, so that an edit need not wait for the store."""


Note = Named | dict[str, str] | int
"""A line of a trail. A dict gives paths, as in `Named`, with the reason why each may be someone else's work.
A number is the time at which the last running call ended, or 0 when one starts."""


class Ledger:
    def __init__(self, store: Path) -> None:
        self.folder = store / "records"

    def ids(self, suffix: str = ".record") -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob(f"*{suffix}"))

    def read(self, id: int) -> Record | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.msgpack.decode((self.folder / f"{id}.record").read_bytes(), type=Record)
        return None

    def written_at(self, id: int) -> int:
        with suppress(FileNotFoundError):
            return (self.folder / f"{id}.record").stat().st_mtime_ns
        return 0

    def all(self) -> list[Record]:
        """Oldest first."""
        return [record for id in self.ids() if (record := self.read(id))]

    def write(self, record: Record) -> None:
        write_file(self.folder / f"{record.id}.record", msgspec.msgpack.encode(record))

    def remove(self, id: int) -> None:
        (self.folder / f"{id}.record").unlink(missing_ok=True)

    def trail(self, id: int) -> Path:
        return self.folder / f"{id}.trail"

    def notes(self, id: int) -> list[Note]:
        found = []
        with suppress(FileNotFoundError):
            for line in split_names(self.trail(id).read_bytes()):
                with suppress(msgspec.DecodeError):
                    found.append(msgspec.json.decode(line, type=Note))
        return found

    def named(self, id: int) -> dict[bytes, Named]:
        return {note.path.encode("latin-1"): note for note in self.notes(id) if isinstance(note, Named)}

    def abandoned(self) -> list[int]:
        """The turns whose run ended without closing them."""
        found = []
        for id in self.ids(".trail"):
            with self.trail(id).open("rb") as file:
                if try_lock(file.fileno()):
                    found.append(id)
        return found


class OpenTurnLog:
    """What an open turn leaves on disk, so that a later run can close it after a crash.

    It is locked while the turn lasts. Its time stamp tells when the run died, since a watcher writes to it then.
    """

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        self._file = path.open("ab", buffering=0)
        try_lock(self._file.fileno())
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", "read -r line; echo"],
            cwd="/",
            env={},
            stdin=subprocess.PIPE,
            stdout=self._file,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def add(self, note: Note) -> None:
        self._file.write(msgspec.json.encode(note) + b"\0")

    def clock(self) -> int:
        """The time as files are stamped with it, which runs a little behind the system's."""
        os.utime(self._file.fileno())
        return os.fstat(self._file.fileno()).st_mtime_ns

    def close(self) -> None:
        self._watcher.communicate()
        self._file.close()


def in_force(records: list[Record]) -> list[Record]:
    """Those that have not been taken back, newest first."""
    undone: set[int] = set()
    found = []
    for record in reversed(records):
        if record.id not in undone:
            undone.update(record.undoes)
            found.append(record)
    return found


def combined(records: list[Record]) -> dict[bytes, Change]:
    """The changes of several records, oldest first, as one."""
    changes: dict[bytes, Change] = {}
    for record in records:
        for path, change in record.changes.items():
            if first := changes.get(path):
                between = "" if same(first.after, change.before) else "changed between the agent's turns"
                change = Change(first.before, change.after, first.doubt or change.doubt or between)
            changes[path] = change
    return changes


def tidy(git: Git, days: int) -> None:
    """Clear up in every project's store, and make none."""
    _tidy_all(git.folder.parent, _oldest(days))
    if git.folder.exists():
        with git.locked():
            prune(git, days)


def prune(git: Git, days: int) -> None:
    """At most once a day, keep only the latest records and those of the last `days`. Needs the lock."""
    clear_drafts(git.folder)
    os.utime(git.folder)  # The store is in use.
    stamp = git.folder / "pruned"
    if not stamp.exists():
        stamp.touch()
    if stamp.stat().st_mtime > time.time() - DAY:
        return
    ledger, oldest = Ledger(git.folder), _oldest(days)
    ids = ledger.ids()
    for id in sorted({*ids[:-MOST_RECORDS], *(id for id in ids if id < oldest * 10**9)} - set(ledger.ids(".trail"))):
        write_file(git.folder / "horizon", str(id).encode())
        ledger.remove(id)
    with suppress(GitError):  # With an object missing, everything stays until the record that names it has gone.
        _repack(git, _needed(git, ledger))
    _tidy_all(git.folder.parent, oldest)
    stamp.touch()


def _oldest(days: int) -> float:
    return time.time() - max(days, 1) * DAY


def _needed(git: Git, ledger: Ledger) -> set[str]:
    needed = {latest_snapshot(git).tree}
    for record in ledger.all():
        kept = [entry for change in record.changes.values() for entry in (change.before, change.after)]
        kept += [named.entry for named in ledger.named(record.id).values() if named.data is None]
        needed.update(entry.blob for entry in kept if entry)
        needed.add(record.before.tree if record.before else "")
    return needed - {""}


def _repack(git: Git, needed: set[str]) -> None:
    """Nothing is deleted until one new pack holds all that is needed."""
    objects = git.folder / "objects"
    with git.started("pack-objects", "-q", "--revs", "--window=0", f"{objects}/pack/pack") as child:
        name = git.finish(child, "".join(f"{id}\n" for id in needed).encode()).decode().strip()
    for path in sorted(objects.glob("pack/*")):  # Each pack's index goes before the pack.
        if path.stem != f"pack-{name}":
            path.unlink()
    for folder in objects.glob("??"):
        shutil.rmtree(folder)


def _tidy_all(stores: Path, oldest: float) -> None:
    """Other projects are never pruned unless they are used, so one that has lain idle goes whole."""
    for lock in stores.glob("*.lock"):
        store = lock.with_suffix("")
        with suppress(OSError), lock.open("ab") as file:
            if not try_lock(file.fileno()):
                continue
            clear_drafts(store)
            if store.stat().st_mtime < oldest and not Ledger(store).ids(".trail"):
                store.rename(store.with_suffix(".discarded"))  # Half a store must never be found.
    for discarded in stores.glob("*.discarded"):
        shutil.rmtree(discarded, ignore_errors=True)
    for news in stores.glob("news/*"):
        with suppress(OSError):
            if news.stat().st_mtime < oldest:
                news.unlink()
