"""Git in the sandbox: commits work, and whatever makes git run a program later stays as it is."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from permissions.git_layout import (
    git_folder,
    index_file,
    is_linked_worktree,
    is_submodule,
    shared_folder,
)
from tools.sandbox.git_settings import HARMLESS

CONTROLS = ("config", "hooks", "config.worktree", "commondir")
"""The entries of a git folder that can name a program, or lead to a configuration that does."""
IN_NEW_REPOSITORY = (
    rf"{HARMLESS}|core\.(repositoryformatversion|bare|symlinks|precomposeunicode|logallrefupdates|worktree)"
    r"|extensions\.(objectformat|refstorage)|remote\..+\.(mirror|promisor|partialclonefilter)|(commit|tag)\.gpgsign"
)
PLAIN_LINE = r'(?a)\s*(?:\[(\w+)(?: "([\w./@+-]+)")?\]|([\w-]+)\s*=[^\\]*)?\s*'
"""A section or a setting, as git itself writes them. Any other line is taken to hide a program."""


def folder_of(directory: str) -> str | None:
    """The git folder that a commit made in `directory` writes to. In a worktree, that is the main checkout's."""
    for parent in (Path(directory), *Path(directory).parents):
        entry = parent / ".git"
        if entry.is_symlink():
            return None
        if (entry / "HEAD").is_file():
            return str(entry)
        if entry.is_file():
            return _linked_folder(entry)
    return None


def index_stamp(checkout: str) -> object:
    with suppress(OSError):
        status = os.stat(index_file(checkout))
        return status.st_ino, status.st_ctime_ns
    return None


def _linked_folder(entry: Path) -> str | None:
    """Anyone can write a `.git` file. It counts if its target points back, or belongs to a repository above."""
    top = str(entry.parent)
    return git_folder(top) if is_submodule(top) else shared_folder(top) if is_linked_worktree(top) else None


def controls(folder: str) -> list[str]:
    """Every control of a git folder, its worktrees and its submodules, whether it exists or not."""
    found = [f"{folder}/{name}" for name in CONTROLS]
    for worktree in _subfolders(f"{folder}/worktrees"):
        found += [f"{worktree}/{name}" for name in ("commondir", "config.worktree", "gitdir")]
    return found + [control for module in submodule_folders(folder) for control in controls(module)]


def submodule_folders(folder: str) -> list[str]:
    found, modules = [], _subfolders(f"{folder}/modules")
    while modules:
        if os.path.exists(f"{(module := modules.pop())}/HEAD"):
            found.append(module)
        else:
            modules += _subfolders(module)
    return found


def is_plain(folder: str, known: Collection[str]) -> bool:
    """Whether a new `.git` leads to a `known` repository, or to one in which nothing names a program."""
    if os.path.isfile(folder) and not os.path.islink(folder):
        linked = _linked_folder(Path(folder))
        return linked is not None and (linked in known or (os.path.isdir(linked) and is_plain(linked, known)))
    if os.path.islink(folder) or not os.path.isfile(f"{folder}/config"):
        return False
    try:
        lines = Path(folder, "config").read_bytes().decode(errors="replace").split("\n")
        hooks = os.listdir(f"{folder}/hooks") if os.path.lexists(f"{folder}/hooks") else []
    except OSError:
        return False
    return (
        _names_no_program(lines)
        and all(name.endswith(".sample") for name in hooks)
        and not any(os.path.lexists(f"{folder}/{name}") for name in CONTROLS[2:])
    )


def _names_no_program(lines: list[str]) -> bool:
    section = ""
    for line in lines:
        if not (found := re.fullmatch(PLAIN_LINE, line)):
            return False
        if found[1]:
            section = ".".join(filter(None, found.group(1, 2)))
        elif found[3] and not re.fullmatch(IN_NEW_REPOSITORY, f"{section}.{found[3]}".lower()):
            return False
    return True


def _subfolders(path: str) -> list[str]:
    if not os.path.isdir(path):
        return []
    with os.scandir(path) as entries:
        return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
