"""An empty `.claude` where a working directory has none.

Rules and hooks are read from there before every call, so it must exist in order to be read-only. Its sticky bit marks
it as ours, and each session that relies on it holds a shared lock on it. The last one out removes it.
"""

from __future__ import annotations

import fcntl
import os
import stat
from contextlib import suppress

from tools.shell.process import GROUPS

NAME = ".claude"


class Placeholders:
    def __init__(self) -> None:
        self._held: dict[str, int] = {}

    def occupy(self, directory: str) -> str | None:
        """Gives the placeholder's path, unless the directory has a `.claude` of its own."""
        folder = f"{directory}/{NAME}"
        with suppress(OSError):
            os.mkdir(folder, stat.S_ISVTX | 0o777)
        with suppress(OSError):
            status = os.lstat(folder)
            if is_placeholder(folder, status.st_mode):
                if folder not in self._held or not os.path.samestat(status, os.fstat(self._held[folder])):
                    self._hold(folder)
                return None if os.listdir(folder) else folder
        return None

    def close(self) -> None:
        while self._held:
            folder, descriptor = self._held.popitem()
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.fchmod(descriptor, stat.S_IMODE(os.fstat(descriptor).st_mode) & ~stat.S_ISVTX)  # If it is in use.
                os.rmdir(folder)
            os.close(descriptor)

    def _hold(self, folder: str) -> None:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        if folder in self._held:
            os.close(self._held[folder])
        self._held[folder] = descriptor
        GROUPS.remove_at_death(folder)
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)


def is_placeholder(path: str, mode: int) -> bool:
    return stat.S_ISDIR(mode) and bool(mode & stat.S_ISVTX) and os.path.basename(path) == NAME
