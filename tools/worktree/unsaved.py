"""Finding what would go with a worktree, and saving what a commit can hold."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from msgspec import Struct

from tools.threads import in_thread
from tools.worktree.copies import fingerprint, is_copy
from tools.worktree.git import Git

if TYPE_CHECKING:
    from tools.worktree.trees import Worktree

FILES_NAMED = 10
SUBMODULE_MODE = "160000"


class Unsaved(Struct):
    files: list[str] = []
    """Changed or new."""
    commits: int = 0
    outside_git: list[str] = []
    """What no commit can hold: ignored files, nested repositories and submodules."""

    def __bool__(self) -> bool:
        return bool(self.files or self.commits or self.outside_git)

    def __str__(self) -> str:
        parts = []
        if self.files:
            parts.append(f"changed or new files ({some_of(self.files)})")
        if self.commits:
            parts.append(f"commits that are on no other branch and not pushed ({self.commits})")
        if self.outside_git:
            parts.append(f"ignored files, submodules or nested repositories ({some_of(self.outside_git)})")
        return " and ".join(parts)


def some_of(names: list[str]) -> str:
    more = f" and {len(names) - FILES_NAMED} more" if len(names) > FILES_NAMED else ""
    return ", ".join(names[:FILES_NAMED]) + more


async def find_unsaved(git: Git, tree: Worktree, original: Path) -> Unsaved:
    """Files that were copied from the checkout `original`, and are still as they are there, do not count."""
    top = Path(tree.path)
    changes = await git.changes(top)
    known = {name for name, state in changes.items() if state == "??"}
    is_as_inherited = tree.inherited and tree.inherited == await in_thread(fingerprint, top, changes)
    files = [] if is_as_inherited else [name for name in changes if not name.endswith("/")]
    for entry in await git.names(top, "ls-files", "-z", "-v", "--stage"):
        about, _, name = entry.partition("\t")
        tag, mode, *_ = about.split()
        if mode != SUBMODULE_MODE:
            known.add(name)
            if tag != "H" and os.path.lexists(top / name):  # Status skips assume-unchanged and skip-worktree files.
                files.append(name)
    outside_git = await in_thread(_unknown_files, top, known, original)
    modules = Path(await git.run(top, "rev-parse", "--absolute-git-dir"), "modules")
    if modules.is_dir():  # A submodule's commits stay here even after its files have gone.
        outside_git += [f"the repository of the submodule {name}" for name in sorted(os.listdir(modules))]
    return Unsaved(list(dict.fromkeys(files)), await _lone_commits(git, tree), outside_git)


async def salvage(git: Git, tree: Worktree) -> str:
    """A commit on no branch that holds the files. Behind it are the worktree's commits, and what was staged."""
    path, name = tree.path, Path(tree.path).name
    tips = {await git.commit(path, ref) for ref in ("HEAD", f"refs/heads/{tree.branch}")} - {""}
    parents = [word for tip in sorted(tips) for word in ("-p", tip)]
    staged = await git.attempt(path, "write-tree")  # It fails amid a conflict, whose sides are in commits.
    entries = await git.names(path, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    present = [entry for entry in entries if os.path.islink(at := f"{path}/{entry}") or os.path.isfile(at)]
    # A fresh index has no flags that hide a change, and a failure leaves the real one as it was.
    with tempfile.TemporaryDirectory() as scratch:
        index, listed = f"{scratch}/index", "".join(f"{entry}\0" for entry in present)
        await git.run(path, "update-index", "--add", "-z", "--stdin", stdin=listed, index=index)
        files = await git.run(path, "write-tree", index=index)
    if staged not in ("", files, await git.attempt(path, "rev-parse", "HEAD^{tree}")):
        parents += ["-p", await git.run(path, "commit-tree", "-m", f"Staged in {name}", staged)]
    return await git.run(path, "commit-tree", *parents, "-m", f"Discarded with {name}", files)


async def _lone_commits(git: Git, tree: Worktree) -> int:
    own, others = ["HEAD"], ["--branches", "--remotes", "--tags", *filter(None, [tree.base])]
    if tree.branch:
        own, others = ["HEAD", f"refs/heads/{tree.branch}"], [f"--exclude={tree.branch}", *others]
    return int(await git.run(tree.path, "rev-list", "--count", "--ignore-missing", *own, "--not", *others, "--"))


def _unknown_files(top: Path, known: set[str], original: Path) -> list[str]:
    """The disk is asked, since git reports neither a `.git` in a tracked folder nor what lies in a submodule's.

    A folder without known files is named as a whole.
    """
    folders = {str(folder) for name in known for folder in PurePosixPath(name).parents}

    def would_be_lost(name: str) -> bool:
        if (path := top / name).is_dir() and not path.is_symlink():
            return any(would_be_lost(f"{name}/{inner}") for inner in os.listdir(path))
        return not is_copy(path, original / name)

    found, pending = [], [""]
    for prefix in pending:
        with os.scandir(top / prefix) as entries:
            for entry in entries:
                name, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
                if is_folder and name in folders:
                    pending.append(f"{name}/")
                elif (is_folder or name not in known) and name != ".git" and would_be_lost(name):
                    found.append(f"{name}/" if is_folder else name)
    return sorted(found)
