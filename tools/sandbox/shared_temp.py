"""`/tmp` is the machine's own, so that commands, the file tools and the user all see the same files there."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from itertools import islice

from tools.sandbox.made import SessionFiles
from tools.sandbox.mounts import Mounts
from tools.sandbox.survey import READ_ONLY, WRITABLE

FOLDER = "/tmp"
MOST_GUARDED = 250
MOST_GUARDED_IF_NAMED = 800
"""Each guard is a mount, which takes time. So only a command that names the folder waits for this many."""


class SharedTemp:
    def __init__(self, made: SessionFiles) -> None:
        self.folder = os.path.realpath(FOLDER)
        self._made = made

    def open(self, mounts: Mounts, needed: Iterable[str], command: str) -> None:
        """Make it writable, but only if all that others keep there can be guarded, with what holds a `needed` path."""
        folder, needed = self.folder, [*map(os.path.realpath, needed)]
        if folder in needed or mounts.level_of(folder) != READ_ONLY or not os.access(folder, os.W_OK | os.R_OK):
            return
        most = MOST_GUARDED_IF_NAMED if FOLDER in command else MOST_GUARDED
        with os.scandir(folder) as entries:
            theirs = [*islice(filter(self._needs_guard, (entry.path for entry in entries)), most + 1)]
        if len(theirs) > most:
            return
        inside = (path[len(folder) + 1 :] for path in (*needed, *mounts.writable) if path.startswith(f"{folder}/"))
        holders = {f"{folder}/{path.partition('/')[0]}" for path in inside}
        mounts.of_others = {path for path in (*filter(os.path.isdir, holders), *theirs) if path not in mounts.levels}
        mounts.levels |= dict.fromkeys(mounts.of_others, READ_ONLY)
        mounts.levels[folder] = WRITABLE

    def _needs_guard(self, path: str) -> bool:
        try:
            status = os.lstat(path)
        except OSError:
            return False
        if stat.S_ISLNK(status.st_mode):  # A mount would land on what it leads to.
            return False
        is_in_reach = status.st_uid == os.geteuid() or os.access(path, os.W_OK)
        return is_in_reach and (os.path.basename(path).startswith("reins-") or not self._made.created(path, status))


def lost_a_guard(mounts: Mounts, result: str) -> bool:
    """Whether bubblewrap gave up because another program removed its file just as that was being mounted."""
    complaint = result.partition("\n")[2].partition("\n")[0]
    gone = (path for path in mounts.of_others if path in complaint and not os.path.lexists(path))
    return complaint.startswith("bwrap: ") and any(gone)
