"""Making worktrees, finding what is unsaved in them, and removing them."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec import Struct

from tools.base import ToolError
from tools.worktree.git import Git

FOLDER = ".claude/worktrees"
NAME = r"(?!.*\.\.|.*\.lock$|.*\.$)[A-Za-z0-9_][A-Za-z0-9._/-]{0,63}"
FILES_NAMED = 10


class Worktree(Struct):
    path: str
    branch: str = ""
    base: str = ""
    """The commit that it was made from."""
    removable: bool = True
    """False for one that someone else made: it was entered by its path, or is on another branch than its name's."""

    def __str__(self) -> str:
        return f"{self.path} (branch {self.branch})" if self.branch else self.path


class Unsaved(Struct):
    files: list[str]
    commits: int

    def __bool__(self) -> bool:
        return bool(self.files or self.commits)

    def __str__(self) -> str:
        more = f" and {len(self.files) - FILES_NAMED} more" if len(self.files) > FILES_NAMED else ""
        files = f"changed, new or ignored files ({', '.join(self.files[:FILES_NAMED])}{more})"
        commits = f"commits that are on no other branch and not pushed ({self.commits})"
        return " and ".join([files] * bool(self.files) + [commits] * bool(self.commits))


class Worktrees(Struct):
    """Those of one repository."""

    git: Git
    project: Path
    """The main checkout."""
    subfolder: Path
    """Where in its checkout the session started."""
    copies: list[str]
    """The policy's list of the folders in which the project's limits hold too."""
    starts_at_head: Callable[[], bool]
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

    async def create(self, name: str, origin: Path) -> Worktree:
        """A worktree that has this name already is used as it is. `origin` is the folder that is being left."""
        name = name or f"work-{os.urandom(3).hex()}"
        if not re.fullmatch(NAME, name):
            raise ToolError(f"{name!r} cannot name a worktree. Use up to 64 letters, digits, `.`, `_`, `-` and `/`.")
        if made := await self.create_by_hook(name):
            if not (os.path.isabs(made) and os.path.isdir(made)):
                raise ToolError(f"The WorktreeCreate hook must print the absolute path of a folder, not {made!r}.")
            return Worktree(os.path.realpath(made))
        async with self.one_change:
            return await self._add(name.replace("/", "+"), origin)

    async def find(self, path: Path) -> Worktree:
        known = await self.git.worktrees(self.project)
        if (real := os.path.realpath(path)) not in known:
            raise ToolError(f"{path} is no worktree of this repository. It has: {', '.join(known) or 'none'}.")
        return Worktree(real, known[real], removable=False)

    async def unsaved(self, tree: Worktree) -> Unsaved:
        """What would be lost with it. Raises ToolError when that cannot be told."""
        git, path = self.git, tree.path
        await self.find(Path(path))
        await git.check_trust(path)
        looks = ("--ignored", "--untracked-files=normal", "--ignore-submodules=dirty", "--no-renames")
        changed = await git.run(path, "status", "--porcelain", "-z", *looks)
        files = [entry[3:] for entry in changed.split("\0") if entry]
        # Status does not look at files marked assume-unchanged or skip-worktree, nor here into submodules.
        for entry in filter(None, (await git.run(path, "ls-files", "-z", "-v", "--stage")).split("\0")):
            about, _, name = entry.partition("\t")
            unseen = f"{name}/.git" if about[2:].startswith("160000") else name if about[0] != "H" else ""
            if unseen and os.path.lexists(f"{path}/{unseen}"):
                files.append(name)
        own, others = ["HEAD"], ["--branches", "--remotes", "--tags", *filter(None, [tree.base])]
        if tree.branch:
            own, others = ["HEAD", f"refs/heads/{tree.branch}"], [f"--exclude={tree.branch}", *others]
        commits = await git.run(path, "rev-list", "--count", "--ignore-missing", *own, "--not", *others, "--")
        return Unsaved(list(dict.fromkeys(files)), int(commits))

    async def salvage(self, tree: Worktree) -> str:
        """A commit on no branch, with the worktree's commits behind it and all its files but the ignored ones."""
        git, path = self.git, tree.path
        await git.run(path, "add", "--all")
        tips = {await git.commit(path, name) for name in ("HEAD", f"refs/heads/{tree.branch}")} - {""}
        files, parents = await git.run(path, "write-tree"), [word for tip in sorted(tips) for word in ("-p", tip)]
        return await git.run(path, "commit-tree", *parents, "-m", f"Discarded with {Path(path).name}", files)

    async def remove(self, tree: Worktree, *, discard: bool = False) -> None:
        """With its branch. Look at `unsaved` first: git itself does not count ignored files or commits."""
        await self.before_removal(tree.path)
        async with self.one_change:
            if tree.path in await self.git.worktrees(self.project):
                await self.git.run(self.project, "worktree", "remove", *["--force"] * discard, tree.path)
            if os.path.isdir(tree.path):
                raise ToolError(f"{tree.path} is still there: git did not make it, and no hook removed it.")
            if tree.branch:
                await self.git.attempt(self.project, "branch", "-D", tree.branch)
        if tree.path in self.copies:
            self.copies.remove(tree.path)

    async def _add(self, name: str, origin: Path) -> Worktree:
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
            return Worktree(str(path), branch)
        base = head if self.starts_at_head() else await git.commit(origin, "refs/remotes/origin/HEAD") or head
        await git.run(self.project, "worktree", "add", "--quiet", "-b", branch, str(path), base)
        return Worktree(str(path), branch, base)
