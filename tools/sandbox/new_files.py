"""Protected and denied files that did not exist when a command began.

Only what exists can be mounted read-only. A new `.envrc` or `.mcp.json` is therefore caught when the command ends.
"""

from __future__ import annotations

import itertools
import os
from contextlib import suppress

from permissions.git_layout import git_folder, index_file, read_small, top_of
from permissions.paths import UNPROTECTED_FOLDER
from tools.sandbox import git
from tools.sandbox.files import FilePolicy
from tools.sandbox.mounts import Mounts
from tools.sandbox.survey import HIDDEN, READ_ONLY, WRITABLE

MOST_NAMED = 10


class NewProtectedFiles:
    def __init__(self, files: FilePolicy, mounts: Mounts) -> None:
        self._files, self._mounts = files, mounts
        self._inodes = {_inode(path) for path in mounts.surveyed} - {None}
        exposed = (path for path in mounts.unmountable if mounts.level_of(path) == WRITABLE)
        self._paths = {path: _identity(path) for path in exposed}

    def settle(self, rename: bool) -> list[str]:
        """Say what has appeared. With `rename`, also give it a name that no program acts on. This blocks."""
        found = {path: READ_ONLY for path, before in self._paths.items() if _identity(path) not in (before, None)}
        found |= {path: level for path, level in self._files.look().items() if self._is_new(path, level)}
        mounts = self._mounts
        known = {*mounts.levels, *mounts.unmountable}
        found |= {path: READ_ONLY for path in mounts.beside_unlocked() if path not in known}
        found |= dict.fromkeys(self._new_submodule_controls(), READ_ONLY)
        said: list[str] = []
        for path in sorted(found.keys() - mounts.unlocked, reverse=True):  # What is in a folder comes before it.
            if self._is_checked_out(path):
                said.insert(0, f"{path} is protected, and came with a new checkout. The user should check it.")
            elif not _is_empty_folder(path):
                # A file under a Read deny keeps its name, or the rule would no longer hide it.
                said.insert(0, _set_aside(path) if rename and found[path] != HIDDEN else _warning(path))
        more = len(said) - MOST_NAMED
        return said[:MOST_NAMED] + ([f"There are {more:,} more such paths."] if more > 0 else [])

    def _is_new(self, path: str, level: int) -> bool:
        mounts = self._mounts
        if path in mounts.surveyed or mounts.level_of(path) != WRITABLE or not self._files.is_working(path):
            return False
        if _inode(path) in self._inodes or self._is_in_new_worktree(path):  # The former moved along with its folder.
            return False
        if path.endswith("/.git") and level != HIDDEN:
            return not git.is_plain(path, known=mounts.repositories)
        return level != WRITABLE

    def _is_checked_out(self, path: str) -> bool:
        """Whether a new clone, submodule or worktree inside a working directory tracks it."""
        top = top_of(os.path.dirname(path))
        if not top or f"{top}/.git" in self._mounts.surveyed or self._files.is_denied(path):
            return False
        if not self._files.is_working(os.path.dirname(top)) or not git.is_plain(
            f"{top}/.git", self._mounts.repositories
        ):
            return False
        if os.path.isdir(f"{top}/.git") and b"[remote " not in read_small(f"{git_folder(top)}/config"):
            return False
        index = read_small(index_file(top), 2**28)
        files = [f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names] or [path]
        return all(os.fsencode(file[len(top) + 1 :]) + b"\0" in index for file in files)

    def _new_submodule_controls(self) -> list[str]:
        folders = (one for repository in self._mounts.repositories for one in git.submodule_folders(repository))
        new = [folder for folder in folders if f"{folder}/config" not in self._mounts.levels]
        controls = (f"{folder}/{name}" for folder in new if not git.is_plain(folder, ()) for name in git.CONTROLS)
        return [*filter(os.path.lexists, controls)]

    def _is_in_new_worktree(self, path: str) -> bool:
        """Another agent may have been given one meanwhile."""
        above, folder, inner = path.rpartition(f"/{UNPROTECTED_FOLDER}/")
        entry = f"{above}{folder}{inner.partition('/')[0]}/.git"
        return bool(folder) and entry not in self._mounts.surveyed and os.path.isfile(entry)


def _set_aside(path: str) -> str:
    names = (f"{path}.blocked{number or ''}" for number in itertools.count())
    aside = next(name for name in names if not os.path.lexists(name))
    try:
        os.rename(path, aside)
    except OSError:
        return _warning(path)
    return f"The sandbox does not let commands create {path}, which is protected or denied. It is now {aside}"


def _warning(path: str) -> str:
    return f"{path} is protected or denied, and appeared while this sandboxed command ran. The user should check it."


def _is_empty_folder(path: str) -> bool:
    with suppress(OSError):
        return not os.path.islink(path) and not os.listdir(path)
    return False


def _inode(path: str) -> tuple[int, int] | None:
    """None for a link, which no mount keeps from being deleted: its number may be used again."""
    with suppress(OSError):
        status = os.lstat(path)
        return None if os.path.islink(path) else (status.st_dev, status.st_ino)
    return None


def _identity(path: str) -> str | None:
    if os.path.islink(path):
        return os.readlink(path)
    return "" if os.path.lexists(path) else None
