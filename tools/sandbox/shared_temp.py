"""What a command may do in `/tmp`: anything to the session's own entries, and nothing but read those of others."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cache
from itertools import islice
from pathlib import Path

from permissions import ShellProfile
from permissions.shell.walker import steps_of
from tools.sandbox.made import SessionFiles
from tools.sandbox.mounts import Mounts
from tools.sandbox.survey import READ_ONLY, WRITABLE

FOLDER = "/tmp"
MOST_NAMED = 64
MOST_GUARDED = 250
"""A profile for macOS names each entry that it guards, and cannot grow without end."""


class SharedTemp:
    """Each back end has its own way to tell the session's entries from the others, and to guard those."""

    def __init__(self, made: SessionFiles) -> None:
        self.folder = os.path.realpath(FOLDER)
        self._made = made
        self._real_path = cache(os.path.realpath)

    def open(self, mounts: Mounts, needed: Iterable[str], named: Iterable[str]) -> None:
        """Let a command write there. Entries that hold a `needed` path stay read-only, whoever made them."""
        folder, needed = self.folder, [*map(self._real_path, needed)]
        if folder in needed or mounts.level_of(folder) != READ_ONLY or not os.access(folder, os.W_OK | os.R_OK):
            return
        holders = self.entries([*needed, *mounts.writable])
        mounts.guard(filter(os.path.isdir, holders))
        entries = self.entries(named)
        self._open(mounts, entries if len(entries) <= MOST_NAMED else set())

    async def settle(self, mounts: Mounts) -> None:
        """Called when the command that had these mounts has ended."""

    def entries(self, paths: Iterable[str]) -> set[str]:
        """The paths directly in the folder that are or hold one of these."""
        start = f"{self.folder}/"
        return {start + path[len(start) :].partition("/")[0] for path in paths if path.startswith(start)}

    def named_by(self, command: str, profile: ShellProfile, cwd: Path, home: Path) -> list[str]:
        """The paths that a command's text shows, if any may lie there."""
        if FOLDER not in command:
            return []
        found = re.findall(rf"""{re.escape(FOLDER)}/[^\s'"`;|&<>()*?$]+""", command)
        for step in steps_of(command, profile, str(cwd), str(home)):
            words = [*step.args, *(touch.arg for touch in step.usage.touches)]  # Those know of `tar -C /tmp name`.
            found += (os.path.join(step.cwd or cwd, word.text) for word in words if word.known)
        paths = (path for path in map(os.path.normpath, found) if path.startswith(f"{FOLDER}/"))
        return [self.folder + path.removeprefix(FOLDER) for path in paths]

    def _open(self, mounts: Mounts, named: set[str]) -> None:
        raise NotImplementedError


class GuardedTemp(SharedTemp):
    """For macOS, which has no mounts to show a command another folder. Its rules go by path."""

    def _open(self, mounts: Mounts, named: set[str]) -> None:
        with os.scandir(self.folder) as entries:
            theirs = [*islice(filter(self._is_theirs, (entry.path for entry in entries)), MOST_GUARDED + 1)]
        if len(theirs) <= MOST_GUARDED:
            mounts.guard(theirs)
            mounts.levels[self.folder] = WRITABLE
        else:
            free = (path for path in named if path not in mounts.levels and not self._is_theirs(path))
            mounts.levels |= dict.fromkeys(free, WRITABLE)

    def _is_theirs(self, path: str) -> bool:
        try:
            status = os.lstat(path)
        except OSError:
            return False
        return os.path.basename(path).startswith("reins-") or not self._made.created(path, status)
