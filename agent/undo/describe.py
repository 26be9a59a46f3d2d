"""Changes in words and diffs."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from contextlib import suppress

from agent.undo.entries import UNKNOWN, Change, Denied, Entry, look
from agent.undo.git import Git
from agent.undo.views import FileChange
from tools.base import ToolError
from tools.display import Diff
from tools.files.diff import hunks_between
from tools.files.text import encoding_of
from tools.text import mend

MOST_DIFFS = 500
MOST_DIFF_BYTES = 1 << 20
TO_DO = ("recreate", "restore", "delete")
DONE = ("created", "changed", "deleted")


def shown(path: bytes, root: bytes) -> str:
    return mend(os.fsdecode(path.removeprefix(root + b"/")))


def describe(git: Git, denied: Denied, changes: dict[bytes, Change], verbs: tuple[str, str, str]) -> list[FileChange]:
    """One side of each change is what is on disk now. It may not be in the store."""
    files = []
    with git.reading() as read:
        for number, (path, change) in enumerate(sorted(changes.items())):
            name, details = shown(path, git.root), _details(change)
            diff = Diff(name, [])
            if number < MOST_DIFFS and UNKNOWN not in (change.before, change.after):
                details += _fill(diff, change, look(path, denied), read)
            verb = verbs[0 if change.before is None else 2 if change.after is None else 1]
            files.append(FileChange(name, verb, ", ".join(details), change.doubt, diff))
    return files


def _details(change: Change) -> list[str]:
    sides = [entry for entry in (change.before, change.after) if entry and entry != UNKNOWN]
    kinds = list(dict.fromkeys(map(_kind, sides)))
    details = [] if kinds in ([], ["file"]) else [" to ".join(kinds)]
    if len(kinds) == 1 and sides[0].mode != sides[-1].mode:
        details.append(f"mode {stat.S_IMODE(sides[0].mode):o} to {stat.S_IMODE(sides[1].mode):o}")
    return details


def _kind(entry: Entry) -> str:
    return "folder" if entry.is_folder else "link" if stat.S_ISLNK(entry.mode) else "file"


def _fill(diff: Diff, change: Change, now: tuple[Entry | None, bytes], read: Callable[[str], bytes]) -> list[str]:
    """Give a diff its hunks, or else the reason why it has none."""
    blobs = [entry.blob if entry else "" for entry in (change.before, change.after)]
    if blobs[0] == blobs[1]:
        return []
    try:
        sides = [b"" if not blob else now[1] if now[0] and now[0].blob == blob else read(blob) for blob in blobs]
    except OSError as error:
        return [str(error)]
    if max(map(len, sides)) > MOST_DIFF_BYTES:
        return ["too large to show"]
    with suppress(ToolError):
        old, new = (encoding_of(data).decode(data) for data in sides)
        if "\0" not in old + new:
            diff.hunks = hunks_between(old, new)
            return []
    return ["binary"]
