"""Protected and denied files that did not exist when a command began.

Only what exists can be mounted read-only. A new `.envrc` or `.mcp.json` is therefore caught when the command ends.
"""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from shlex import quote

from permissions import ShellProfile
from permissions.git_layout import read_small, top_of
from permissions.paths import UNPROTECTED_FOLDER, protected_name
from permissions.shell.walker import steps_of
from tools.concurrency import in_thread
from tools.sandbox import git
from tools.sandbox.files import FilePolicy
from tools.sandbox.git_history import History, Version, is_checkout_of
from tools.sandbox.mounts import Mounts
from tools.sandbox.survey import HIDDEN, READ_ONLY, WRITABLE

MOST_NAMED = 10


class NewProtectedFiles:
    def __init__(self, files: FilePolicy, mounts: Mounts) -> None:
        self._files, self._mounts = files, mounts
        self._inodes = {_inode(path) for path in mounts.surveyed} - {None}
        exposed = (path for path in mounts.unmountable if mounts.level_of(path) == WRITABLE)
        self._paths = {path: _identity(path) for path in exposed}

    async def settle(self, history: History, disarm: bool) -> list[str]:
        """Say what has appeared. With `disarm`, also see to it that no program acts on what the command made."""
        if not (found := await self._files.looking(self._find)):
            return []
        tracked = await self._tracked(history, found) if disarm else {}
        said = await in_thread(self._settle, found, tracked, disarm)
        more = len(said) - MOST_NAMED
        return said[:MOST_NAMED] + ([f"There are {more:,} more such paths."] if more > 0 else [])

    def _find(self) -> dict[str, int]:
        found = {path: READ_ONLY for path, before in self._paths.items() if _identity(path) not in (before, None)}
        found |= {path: level for path, level in self._files.look().items() if self._is_new(path, level)}
        mounts = self._mounts
        known = {*mounts.levels, *mounts.unmountable}
        found |= {path: READ_ONLY for path in mounts.beside_unlocked() if path not in known}
        found |= dict.fromkeys(self._new_submodule_controls(), READ_ONLY)
        return {path: level for path, level in found.items() if path not in mounts.unlocked}

    async def _tracked(self, history: History, found: dict[str, int]) -> dict[str, bool]:
        """The files among `found` that git has checked out or committed, and whether each may stay."""
        by_checkout = defaultdict(list)
        for path in found:
            top = top_of(os.path.dirname(path))
            if top and f"{top}/.git" not in found and "/.git/" not in f"{path}/":
                by_checkout[top].append(path[len(top) + 1 :])
        may_stay: dict[str, bool] = {}
        for top, names in by_checkout.items():
            if not (versions := await history.tracked(top, names)):
                continue
            intact = await in_thread(_unchanged, versions)
            if self._is_new_checkout(top):
                may_stay |= {path: True for path in versions if not self._files.is_denied(path)}
            stored, own = await history.stored(top, intact.values()), await history.of_the_user(top, names)
            for path, version in intact.items():
                if version in stored:
                    may_stay.setdefault(path, version in own and not self._files.is_denied(path))
        return may_stay

    def _settle(self, found: dict[str, int], tracked: dict[str, bool], disarm: bool) -> list[str]:
        said: list[str] = []
        for path in sorted(found, reverse=True):  # What is in a folder comes before it.
            if _is_empty_folder(path):
                continue
            if not disarm or found[path] == HIDDEN:  # Under another name, a Read deny would no longer hide it.
                said.insert(0, _warning(path))
            else:
                files = [file for file in _files_at(path) if file == path or file not in found]
                said[:0] = _sort_out(path, files, tracked) if tracked.keys() & files else [_set_aside(path)]
        return said

    def _is_new(self, path: str, level: int) -> bool:
        mounts = self._mounts
        if path in mounts.surveyed or mounts.level_of(path) != WRITABLE or not self._files.is_working(path):
            return False
        if _inode(path) in self._inodes or self._is_in_new_worktree(path):  # The former moved along with its folder.
            return False
        if path.endswith("/.git") and level != HIDDEN:
            return not git.is_plain(path, known=mounts.repositories)
        return level != WRITABLE

    def _is_new_checkout(self, top: str) -> bool:
        """Whether it is a new clone, submodule or worktree inside a working directory."""
        entry = f"{top}/.git"
        if entry in self._mounts.surveyed or not self._files.is_working(os.path.dirname(top)):
            return False
        has_fetched = any(os.path.exists(f"{entry}/{name}") for name in ("packed-refs", "FETCH_HEAD", "reftable"))
        has_source = os.path.isfile(entry) or (has_fetched and b"[remote " in read_small(f"{entry}/config"))
        return has_source and git.is_plain(entry, self._mounts.repositories)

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


def named_new_files(command: str, profile: ShellProfile, cwd: Path, home: Path) -> list[str]:
    """The missing protected paths that the command's text writes, with the files that a move or a copy puts in them."""
    found = []
    for step in steps_of(command, profile, str(cwd), str(home)):
        for touch in step.usage.touches:
            if touch.access != "write" or touch.removes or touch.in_new_folder or not (touch.arg.known and step.cwd):
                continue
            path = os.path.realpath(os.path.join(step.cwd, touch.arg.text))
            if protected_name(path) and not os.path.lexists(path):
                found.append(path)
                if touch.copy_of and touch.copy_of.known:
                    source = os.path.normpath(os.path.join(step.cwd, touch.copy_of.text))
                    found += (path + file.removeprefix(source) for file in _files_at(source))
    return found


def _unchanged(versions: dict[str, Version]) -> dict[str, Version]:
    return {path: version for path, version in versions.items() if is_checkout_of(path, version)}


def _files_at(path: str) -> list[str]:
    """A link counts as a file, wherever it leads."""
    if os.path.islink(path) or not os.path.isdir(path):
        return [path]
    entries = (f"{folder}/{name}" for folder, folders, names in os.walk(path) for name in (*folders, *names))
    return [entry for entry in entries if os.path.islink(entry) or not os.access(f"{entry}/.", os.R_OK)]


def _sort_out(path: str, files: list[str], tracked: dict[str, bool]) -> list[str]:
    """A tracked file is never renamed. If it may not stay it is removed, since git can give it back."""
    said = [_set_aside(file) for file in files if file not in tracked]
    if removed := [file for file in files if tracked.get(file) is False]:
        try:
            for file in removed:
                os.unlink(file)
        except OSError:
            return [*said, _set_aside(path)]
        said.append(
            f"{path} is protected or denied, and git tracks a version that nobody has approved. The sandbox took that "
            f"out of the working tree. Unless a rule denies it, `git restore {quote(path)}` asks and brings it back."
        )
    if any(tracked.get(file) for file in files):
        said.append(f"{path} is protected, and came with a checkout. The user should check it.")
    return said


def blocked_name(name: str, *folders: str) -> str:
    """The name to set a file aside under, which is free in each of the folders."""
    names = (f"{name}.blocked{number or ''}" for number in itertools.count())
    return next(one for one in names if not any(os.path.lexists(f"{folder}/{one}") for folder in folders))


def _set_aside(path: str) -> str:
    folder, name = os.path.split(path)
    aside = os.path.join(folder, blocked_name(name, folder))
    try:
        os.rename(path, aside)
    except OSError:
        return _warning(path)
    way_back = "a command outside the sandbox" if "/.git/" in f"{path}/" else "an `mv` that the user approves"
    return (
        f"The sandbox does not let commands create {path}, which is protected or denied. It is now {aside}. "
        f"Unless a rule denies it, {way_back} gives it its name back."
    )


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
