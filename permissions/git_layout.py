"""Where git keeps things, read from its own files, so that rules, trust, undo and the sandbox all agree.

Git is not run for this: it is slow to start, and it obeys the configuration of a repository that nobody has trusted.
"""

from __future__ import annotations

import os


def is_top(folder: str) -> bool:
    return os.path.lexists(os.path.join(folder, ".git"))


def top_of(folder: str) -> str | None:
    """The top of the working tree around an absolute folder."""
    while not is_top(folder):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def git_folder(top: str) -> str:
    """Where a working tree has its index. In a linked worktree or a submodule, `.git` is a file that names it."""
    marker = os.path.join(top, ".git")
    return _target(marker) or os.path.realpath(marker)


def shared_folder(top: str) -> str:
    """Where the configuration and the objects are. For a linked worktree, that is the main checkout's folder."""
    above, name = os.path.split(os.path.dirname(folder := git_folder(top)))
    return above if name == "worktrees" else folder


def is_linked_worktree(top: str) -> bool:
    """Any archive can hold a `.git` file that names a repository, so the repository must name it back."""
    own, shared = git_folder(top), shared_folder(top)
    names_back = _target(f"{own}/gitdir") == os.path.join(top, ".git")
    return own != shared and names_back and _target(f"{own}/commondir") == shared


def is_submodule(top: str) -> bool:
    """Whether its `.git` file leads into a repository above it."""
    owner, found, _ = git_folder(top).partition("/.git/modules/")
    return bool(found) and top.startswith(f"{owner}/")


def index_file(top: str) -> str:
    return os.path.join(git_folder(top), "index")


def head_of(top: str) -> str:
    """`ref: refs/heads/NAME`, or a commit's id. Empty where references are kept in a table, which only git reads."""
    head = os.fsdecode(read_small(os.path.join(git_folder(top), "HEAD"), 1000)).strip()
    return "" if head == "ref: refs/heads/.invalid" else head


def current_branch(folder: str) -> str:
    """Empty outside a repository, with a detached HEAD, and where the name is kept in a reftable."""
    head = head_of(top) if (top := top_of(folder)) else ""
    return os.fsencode(head.partition("ref: refs/heads/")[2]).decode(errors="replace")


def read_small(path: str, limit: int = 2**20) -> bytes:
    """Empty for anything but a readable regular file."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return b""
    with open(path, "rb") as file:
        return file.read(limit)


def _target(pointer: str) -> str:
    """The real path that a file of one line names, or ""."""
    written = os.fsdecode(read_small(pointer, 8192).partition(b"\n")[0]).removeprefix("gitdir:").strip()
    return os.path.realpath(os.path.join(os.path.dirname(pointer), written)) if written and "\0" not in written else ""
