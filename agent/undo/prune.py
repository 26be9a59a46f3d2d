"""Throwing old snapshots away."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from agent.undo.git import Git, GitError, clear_drafts
from agent.undo.records import Ledger
from agent.undo.snapshots import latest_snapshot
from tools.files.atomic import write_file
from tools.locks import try_lock

MOST_RECORDS = 200
DAY = 24 * 3600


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
