"""Bringing the files that git does not check out into a new worktree, and knowing them again later."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tools.concurrency import in_thread
from tools.git import Git

INCLUDE_FILE = ".worktreeinclude"
LARGEST_UNTRACKED = 10 * 2**20
"""A larger file is data, which each of many agents would get a copy of."""


async def copy_included(git: Git, source: Path, target: Path) -> None:
    """The ignored files that `.worktreeinclude` names. Git matches both lists."""
    if not (source / INCLUDE_FILE).is_file():
        return
    named = await git.run(source, "ls-files", "-z", "--others", "--ignored", f"--exclude-from={INCLUDE_FILE}")
    # check-ignore reads a leading colon as the start of a pathspec's options.
    asked = "".join(f"./{name}\0" for name in named.split("\0") if name)
    ignored = await git.attempt(source, "check-ignore", "-z", "--stdin", stdin=asked)
    await in_thread(_copy, filter(None, ignored.split("\0")), source, target)


async def copy_uncommitted(git: Git, source: Path, target: Path) -> None:
    """Changed, new and deleted files, into a checkout of the same commit."""
    changes = await git.changes(source)

    def copy() -> None:
        names = [name for name, state in changes.items() if state != "??" or not _is_large(source / name)]
        for name in names:
            if _is_direct(path := target / name) and _is_file(path):
                path.unlink()
                with suppress(OSError):  # An emptied folder may have to make way for a file.
                    os.removedirs(path.parent)
        _copy(names, source, target)

    await in_thread(copy)


def fingerprint(folder: Path, changes: dict[str, str]) -> str:
    """Of a checkout's uncommitted changes."""
    states = [(name, state, _content(folder / name)) for name, state in sorted(changes.items())]
    return hashlib.sha256(ascii(states).encode()).hexdigest()


def is_copy(path: Path, original: Path) -> bool:
    """Whether `original` holds all that `path` does."""
    if not (_is_direct(original) and _is_file(path) and _is_file(original)):
        return False
    if path.is_symlink() and original.is_symlink() and os.path.realpath(path) == os.path.realpath(original):
        return True
    return path.lstat().st_size == original.lstat().st_size and _content(path) == _content(original)


def _copy(names: Iterable[str], source: Path, target: Path) -> None:
    for name in names:
        original, path = source / name, target / name
        if os.path.lexists(path) or not (_is_file(original) and _is_direct(original) and _is_direct(path)):
            continue
        # It has just gone, cannot be read where it is either, or a tracked file stands in its folder's place.
        with suppress(FileNotFoundError, PermissionError, FileExistsError, NotADirectoryError):
            path.parent.mkdir(parents=True, exist_ok=True)
            if original.is_symlink() and not (real := Path(os.path.realpath(original))).is_relative_to(source):
                path.symlink_to(real)  # As written, a relative link would lead somewhere else from here.
            else:
                shutil.copy2(original, path, follow_symlinks=False)


def _content(path: Path) -> str:
    if os.path.islink(path):
        return f"link {os.readlink(path)}"
    if not os.path.isfile(path):
        return ""
    with path.open("rb") as file:
        return f"{path.stat().st_mode:o} {hashlib.file_digest(file, 'sha256').hexdigest()}"


def _is_file(path: Path) -> bool:
    return os.path.islink(path) or os.path.isfile(path)


def _is_direct(path: Path) -> bool:
    """No link on the way to it leads elsewhere."""
    return os.path.realpath(path.parent) == str(path.parent)


def _is_large(path: Path) -> bool:
    with suppress(OSError):
        return path.lstat().st_size > LARGEST_UNTRACKED
    return False
