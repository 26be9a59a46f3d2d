"""Making worktrees, and removing them without losing what they hold."""

from __future__ import annotations

import asyncio
import os
import re
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path, PurePosixPath

from msgspec import Struct

from agent.features.worktrees.copies import copy_included, copy_uncommitted, fingerprint, is_copy
from tools.base import ToolError
from tools.concurrency import in_thread
from tools.git import Git

FILES_NAMED = 10
SUBMODULE_MODE = "160000"

FOLDER = ".claude/worktrees"
NAME = r"(?!.*\.\.|.*\.lock$|.*\.$)[A-Za-z0-9_][A-Za-z0-9._/-]{0,63}"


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


class Worktree(Struct):
    path: str
    branch: str = ""
    base: str = ""
    """The commit that it was made from."""
    removable: bool = True
    """False for one that someone else made: it was entered by its path, or is on another branch than its name's."""
    source: str = ""
    """The checkout that files were copied from."""
    inherited: str = ""
    """The fingerprint of the uncommitted changes that it started with, if it had any."""

    def __str__(self) -> str:
        return f"{self.path} (branch {self.branch})" if self.branch else self.path


class Repository(Struct):
    """The worktrees of one repository."""

    git: Git
    project: Path
    """The main checkout."""
    subfolder: Path
    """Where in its checkout the session started."""
    copies: list[str]
    """The policy's list of the folders in which the project's restrictions hold too."""
    base_ref: Callable[[], str | None]
    """The setting: "fresh", "head" or None."""
    create_by_hook: Callable[[str], Awaitable[str]]
    """From a name to the folder that a hook made for it, or ""."""
    before_removal: Callable[[str], Awaitable[object]]
    one_change: asyncio.Lock
    """Git's commands for worktrees trip over each other's half-written files."""

    @property
    def folder(self) -> Path:
        return self.project / FOLDER

    def root_in(self, tree: Worktree) -> Path:
        """Where an agent works in a worktree. From now on, the restrictions on the project's files cover it."""
        if tree.path not in self.copies:
            self.copies.append(tree.path)
        inner = Path(tree.path, self.subfolder)
        return inner if inner.is_dir() and inner.resolve() == inner else Path(tree.path)

    async def create(self, name: str, origin: Path, *, for_agent: bool = False) -> Worktree:
        """A worktree that has this name already is used as it is. `origin` is the folder that is being left.

        One `for_agent` starts with the code as it is at `origin`, unless the setting asks for a fresh one.
        """
        name = name or f"work-{os.urandom(3).hex()}"
        if not re.fullmatch(NAME, name):
            raise ToolError(f"{name!r} cannot name a worktree. Use up to 64 letters, digits, `.`, `_`, `-` and `/`.")
        if made := await self.create_by_hook(name):
            if not (os.path.isabs(made) and os.path.isdir(made)):
                raise ToolError(f"The WorktreeCreate hook must print the absolute path of a folder, not {made!r}.")
            return Worktree(os.path.realpath(made))
        async with self.one_change:
            return await self._add(name.replace("/", "+"), origin, for_agent)

    async def find(self, path: Path) -> Worktree:
        known = await self.git.worktrees(self.project)
        if (real := os.path.realpath(path)) not in known:
            raise ToolError(f"{path} is no worktree of this repository. It has: {', '.join(known) or 'none'}.")
        return Worktree(real, known[real], removable=False)

    async def unsaved(self, tree: Worktree) -> Unsaved:
        """What would be lost with it. Raises ToolError when that cannot be told."""
        await self.find(Path(tree.path))
        await self.git.check_trust(tree.path)
        try:
            return await find_unsaved(self.git, tree, Path(tree.source or self.project))
        except OSError as error:
            raise ToolError(str(error)) from None

    async def remove(self, tree: Worktree, *, discard: bool = False) -> None:
        """With its branch. Look at `unsaved` first: git itself does not count ignored files or commits."""
        await self.before_removal(tree.path)
        async with self.one_change:
            if tree.path in await self.git.worktrees(self.project):
                force = ["--force"] if discard or tree.inherited else []
                await self.git.run(self.project, "worktree", "remove", *force, tree.path)
            if os.path.isdir(tree.path):
                raise ToolError(f"{tree.path} is still there: git did not make it, and no hook removed it.")
            if tree.branch:
                await self.git.attempt(self.project, "branch", "-D", tree.branch)
        if tree.path in self.copies:
            self.copies.remove(tree.path)

    async def _add(self, name: str, origin: Path, for_agent: bool) -> Worktree:
        git, path, branch = self.git, self.folder / name, f"worktree-{name}"
        if not (head := await git.commit(origin, "HEAD")):
            raise ToolError(f"A worktree needs a git repository with a commit in it, and {origin} is in none.")
        if path.resolve() != path:
            raise ToolError(f"{path} lies behind a link, so no worktree is made there.")
        if (found := (await git.worktrees(self.project)).get(str(path))) is not None:
            return Worktree(str(path), found, removable=found == branch)
        await git.check_trust(self.project)
        self.folder.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(ignore := self.folder / ".gitignore"):
            ignore.write_text("*\n")
        if await git.commit(origin, f"refs/heads/{branch}"):  # Its folder was deleted, and its commits live on.
            if not os.path.lexists(path):
                await git.attempt(self.project, "worktree", "remove", str(path))
            await git.run(self.project, "worktree", "add", "--quiet", str(path), branch)
            return await self._fill(Worktree(str(path), branch), origin, uncommitted=False)
        at_head = (self.base_ref() or ("head" if for_agent else "fresh")) == "head"
        base = head if at_head else await git.commit(origin, "refs/remotes/origin/HEAD") or head
        await git.run(self.project, "worktree", "add", "--quiet", "-b", branch, str(path), base)
        return await self._fill(Worktree(str(path), branch, base), origin, uncommitted=for_agent and at_head)

    async def _fill(self, tree: Worktree, origin: Path, *, uncommitted: bool) -> Worktree:
        """Add what a checkout lacks."""
        git, path = self.git, Path(tree.path)
        try:
            tree.source = os.path.realpath(await git.run(origin, "rev-parse", "--show-toplevel"))
            await copy_included(git, Path(tree.source), path)
            if uncommitted:
                await git.check_trust(tree.source)
                await copy_uncommitted(git, Path(tree.source), path)
            if changes := await git.changes(path):
                tree.inherited = await in_thread(fingerprint, path, changes)
        except (ToolError, OSError) as error:  # Left half filled, it would be entered as a whole one next time.
            await git.attempt(self.project, "worktree", "remove", "--force", tree.path)
            if tree.base:
                await git.attempt(self.project, "branch", "-D", tree.branch)
            raise ToolError(f"The worktree could not be given its files: {error}") from None
        return tree
