"""What one turn changed, and taking back some of its files or hunks. These functions block."""

from __future__ import annotations

import stat
from collections.abc import Callable, Collection

from agent.features.undo.entries import (
    UNKNOWN,
    Change,
    PathEntry,
    holders,
    is_only_folder,
    keep,
    look,
    same,
    without_holders,
)
from agent.features.undo.git import blob_id
from agent.features.undo.records import Record, combined
from agent.features.undo.restore import BY_USER, NO_COPY, present
from agent.features.undo.store import DONE, Store, describe, explain, has_failed, shown
from agent.features.undo.views import Receipt, Restored, Revert, first_few
from tools.base import ToolError
from tools.display import Hunk
from tools.files.diff import hunks_between, split_lines
from tools.files.text import encoding_of

OVERLAP = "you have changed the same lines since"


class _Left(Exception):
    """A file stays as it is, for this reason."""


def receipt_of(store: Store, session: str, since: int, until: int) -> Receipt:
    return _receipt(store, store.turns_between(session, since, until))


def receipt_again(store: Store, ids: list[int]) -> Receipt:
    """From the records of an earlier one. It is empty once any of them has expired."""
    records = [record for id in ids if (record := store.ledger.read(id))]
    return _receipt(store, records) if len(records) == len(ids) else Receipt()


def _receipt(store: Store, records: list[Record]) -> Receipt:
    changes = {path: change for path, change in combined(records).items() if not same(change.before, change.after)}
    if not (listed := without_holders(changes)):
        return Receipt()
    with store.git.locked():
        return Receipt(describe(store.git, store.denied, listed, DONE), sorted(listed), changes, records)


def revert(store: Store, receipt: Receipt, wanted: list[Revert], session: str) -> Restored:
    """Leaves a record of its own, so that it can be undone, and word for the model.

    `session` is the one under review, which may be a branch of the one that made the changes.
    """
    git, last = store.git, receipt.records[-1]
    record, left = Record("revert", session, last.prompt, "the review"), {}
    asked = {receipt.paths[one.file]: one for one in wanted}
    with git.locked(), git.reading() as read:
        denied = store.denied
        for path, now in present({path: receipt.changes[path] for path in asked}, denied, git.root).items():
            try:
                target = _target(store, path, receipt.changes[path], now, asked[path].hunks, read)
                if not same(now, target):
                    if now and keep(git, path, denied, sync=True) != now:
                        raise _Left(BY_USER)
                    record.changes[path] = Change(now, target)
            except (_Left, ToolError, OSError) as why:
                left[path] = str(why)
        record.changes |= _folders(store, receipt, record.changes)
        errors = store.apply(record) if record.changes else {}
    left |= {path: explain(error) for path, error in errors.items() if path in asked}
    done = [one for path, one in asked.items() if path in record.changes]
    if done:
        what = "; ".join(first_few([_in_words(receipt, one) for one in done]))
        news = f"The user reviewed your changes and reverted these: {what}. Read those files again before you rely on"
        store.tell({last.session, session}, f"{news} them, and do not redo what was reverted unless you are asked to.")
    names = [receipt.files[one.file].path for one in done]
    return Restored(names, {shown(path, git.root): why for path, why in left.items()}, has_failed(errors))


def _in_words(receipt: Receipt, one: Revert) -> str:
    file = receipt.files[one.file]
    if one.hunks is None:
        return f"{file.path} (which you {file.action}, all of it)"
    return f"{file.path} (your change at {', '.join(file.place(hunk) for hunk in sorted(one.hunks))})"


def _folders(store: Store, receipt: Receipt, steps: dict[bytes, Change]) -> dict[bytes, Change]:
    """A folder that the turn made goes once it is empty, and one that it removed comes back with its mode."""
    found = {}
    for path in holders(steps) - steps.keys():
        change = receipt.changes.get(path)
        if change and is_only_folder(change) and same(look(path, store.denied)[0], change.after):
            found[path] = Change(change.after, change.before)
    return found


def _target(
    store: Store,
    path: bytes,
    change: Change,
    now: PathEntry | None,
    hunks: Collection[int] | None,
    read: Callable[[str], bytes],
) -> PathEntry | None:
    """What is to stand at the path. New bytes are put in the store."""
    before, after = change.before, change.after
    if UNKNOWN in (before, now):
        raise _Left(NO_COPY)
    if same(now, before) or (hunks is None and same(now, after)):
        return before
    if not (before and after and now and all(stat.S_ISREG(entry.mode) for entry in (before, after, now))):
        raise _Left(BY_USER)
    data = without_hunks(read(before.blob), read(after.blob), look(path, store.denied)[1], hunks)
    store.git.save(data, sync=True)
    return PathEntry(before.mode if hunks is None and now.mode == after.mode else now.mode, blob_id(data), now.inode)


def without_hunks(before: bytes, after: bytes, now: bytes, chosen: Collection[int] | None) -> bytes:
    """`now`, less the chosen hunks (or all) of the change from `before` to `after`. Every other byte stays."""
    old, new, current = (encoding_of(data).decode(data) for data in (before, after, now))
    hunks = hunks_between(old, new)
    numbers = sorted(range(len(hunks)) if chosen is None else chosen, reverse=True)
    is_all = len(numbers) == len(hunks)
    if is_all and now == after:
        return before
    if "\0" in old + new + current:
        raise _Left(BY_USER)
    old_lines, lines = split_lines(old), split_lines(current)
    from_new, from_old = _places(new, current), _places(old, current)
    for number in numbers:
        was, became = _core(hunks[number])
        if (place := _find(became, from_new)) is not None:
            lines[place : place + len(became)] = old_lines[was.start : was.stop]
        elif _find(was, from_old) is None:  # Or else it has been reverted already.
            raise _Left(OVERLAP)
    keeps_encoding = not is_all or encoding_of(now) != encoding_of(after)
    return encoding_of(now if keeps_encoding else before).encode("".join(lines))


def _core(hunk: Hunk) -> tuple[range, range]:
    """Its old and its new lines, counted from 0, without the context at each end."""
    signs = "".join(line[0] for line in hunk.lines)
    lead, trail = len(signs) - len(signs.lstrip(" ")), len(signs) - len(signs.rstrip(" "))
    old, new = hunk.old_start - 1, hunk.new_start - 1
    return range(old + lead, old + hunk.old_lines - trail), range(new + lead, new + hunk.new_lines - trail)


def _places(earlier: str, current: str) -> dict[int, int]:
    """Where each line that is unchanged stands now. The start and the end of the text count as lines too."""
    places, was, now = {-1: -1}, 0, 0
    for hunk in hunks_between(earlier, current):
        for sign in " " * (hunk.old_start - 1 - was) + "".join(line[0] for line in hunk.lines):
            if sign == " ":
                places[was] = now
            was, now = was + (sign != "+"), now + (sign != "-")
    return places | {line: line + now - was for line in range(was, len(split_lines(earlier)) + 1)}


def _find(lines: range, places: dict[int, int]) -> int | None:
    """Where they begin now, if they and the line at each side are untouched."""
    if (above := places.get(lines.start - 1)) is None:
        return None
    shift = above + 1 - lines.start
    is_untouched = all(places.get(line) == line + shift for line in range(lines.start, lines.stop + 1))
    return above + 1 if is_untouched else None
