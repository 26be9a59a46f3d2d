"""Making and removing worktrees."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec import Struct

from tools.base import ToolError
from tools.threads import in_thread
from tools.worktree.copies import copy_included, copy_uncommitted, fingerprint
from tools.worktree.git import Git
from tools.worktree.unsaved import Unsaved, find_unsaved

FOLDER = ".claude/worktrees"
NAME = r"(?!.*\.\.|.*\.lock$|.*\.$)[A-Za-z0-9_][A-Za-z0-9._/-]{0,63}"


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


class Worktrees(Struct):
    """Those of one repository."""

    git: Git
    project: Path
    """The main checkout."""
    subfolder: Path
    """Where in its checkout the session started."""
    copies: list[str]
    """The policy's list of the folders in which the project's limits hold too."""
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
        """Where an agent works in a worktree. From now on, the limits on the project's files cover it."""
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
