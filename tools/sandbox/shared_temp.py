"""`/tmp` is the machine's own, so that commands, the file tools and the user all see the same files there."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable

from tools.sandbox.made import SessionFiles
from tools.sandbox.mounts import Mounts
from tools.sandbox.survey import READ_ONLY, WRITABLE

FOLDER = "/tmp"
MOST_GUARDED = 16
"""Each costs every command a quarter of a millisecond."""


class SharedTemp:
    def __init__(self, made: SessionFiles) -> None:
        self.folder = os.path.realpath(FOLDER)
        self._made = made
        self._ranks: dict[tuple[str, int], tuple[int, float] | None] = {}

    def open(self, mounts: Mounts, needed: Iterable[str]) -> None:
        """Make it writable, apart from the folders of others. Those that hold a `needed` path are always guarded."""
        folder, needed = self.folder, [*map(os.path.realpath, needed)]
        if folder in needed or mounts.level_of(folder) != READ_ONLY or not os.access(folder, os.W_OK | os.R_OK):
            return
        with os.scandir(folder) as entries:
            keys = [(entry.path, entry.inode()) for entry in entries if not entry.is_file(follow_symlinks=False)]
        self._ranks = {key: self._ranks[key] if key in self._ranks else self._rank(key[0]) for key in keys}
        ranked = sorted(((rank, path) for (path, _), rank in self._ranks.items() if rank), reverse=True)
        inside = (path[len(folder) + 1 :] for path in (*needed, *mounts.writable) if path.startswith(f"{folder}/"))
        holders = {f"{folder}/{path.partition('/')[0]}" for path in inside}
        guarded = {*filter(os.path.isdir, holders), *(path for _, path in ranked[:MOST_GUARDED])}
        mounts.of_others = {path for path in guarded if path not in mounts.levels}
        mounts.levels |= dict.fromkeys(mounts.of_others, READ_ONLY)
        mounts.levels[folder] = WRITABLE

    def _rank(self, path: str) -> tuple[int, float] | None:
        """Repositories come first, then private folders and sockets, and the newest within each. None: no guard."""
        try:
            status = os.lstat(path)
        except OSError:
            return None
        is_ours = self._made.appeared(path) and not os.path.basename(path).startswith("reins-")
        if is_ours or stat.S_ISLNK(status.st_mode) or not os.access(path, os.W_OK):
            return None
        is_private = not stat.S_ISDIR(status.st_mode) or not status.st_mode & stat.S_IRWXO
        return 2 if os.path.exists(f"{path}/.git") else int(is_private), status.st_mtime


def lost_a_guard(mounts: Mounts, result: str) -> bool:
    """Whether bubblewrap gave up because another program removed its folder just as that was being mounted."""
    complaint = result.partition("\n")[2].partition("\n")[0]
    gone = (path for path in mounts.of_others if path in complaint and not os.path.lexists(path))
    return complaint.startswith("bwrap: ") and any(gone)
