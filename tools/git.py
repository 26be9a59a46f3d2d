"""Running git in the user's repository. Nobody approves these commands, so they start no program of the project's."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from tools.base import ToolError
from tools.shell.process import run
from tools.variables import find_program, system_program

SECONDS = 600
LISTING_SECONDS = 10
MOST_OUTPUT = 2**32
"""A list of files that was cut short would pass for a whole one."""
QUIET = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "submodule.recurse=false")
ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
AUTHOR = {f"GIT_{role}_{part}": "reins" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
STARTS_PROGRAMS = r"^(filter\.|extensions\.partialclone$|remote\..*\.promisor$)"
"""Keys of the configuration under which a checkout runs a filter or fetches."""


class GitFailed(ToolError):
    pass


class Git:
    def __init__(self, env: Mapping[str, str], is_trusted: Callable[[], bool]) -> None:
        self._env = {name: value for name, value in env.items() if name not in ELSEWHERE} | AUTHOR
        self._env["GIT_OPTIONAL_LOCKS"] = "0"  # Or a status could get in the way of the user's own git.
        self._is_trusted = is_trusted

    async def run(self, folder: Path | str, *arguments: str, stdin: str = "", index: str = "") -> str:
        if not (program := find_program("git", self._env)):
            raise ToolError("Worktrees need git, which is not installed.")
        argv, env = [program, *QUIET, *arguments], self._env | {"GIT_INDEX_FILE": index} if index else self._env
        done = await run(argv, cwd=folder, env=env, stdin=os.fsencode(stdin), timeout=SECONDS, limit=MOST_OUTPUT)
        if done.status != 0:
            complaint = done.stderr.decode(errors="replace").strip()[-1000:] or "it did not finish"
            raise GitFailed(f"git {arguments[0]} failed: {complaint}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    async def attempt(self, folder: Path | str, *arguments: str, stdin: str = "") -> str:
        """For commands that say no by failing."""
        try:
            return await self.run(folder, *arguments, stdin=stdin)
        except GitFailed:
            return ""

    async def names(self, folder: Path | str, *arguments: str) -> list[str]:
        """For commands that are given -z."""
        return [name for name in (await self.run(folder, *arguments)).split("\0") if name]

    async def changes(self, folder: Path | str) -> dict[str, str]:
        """The two status letters of each changed or untracked file. A nested repository's name ends in a slash."""
        looks = ("--untracked-files=all", "--ignore-submodules=dirty", "--no-renames")
        return {entry[3:]: entry[:2] for entry in await self.names(folder, "status", "--porcelain", "-z", *looks)}

    async def commit(self, folder: Path | str, name: str) -> str:
        """The commit behind a name, or ""."""
        return await self.attempt(folder, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    async def check_trust(self, folder: Path | str) -> None:
        """Call it before a command that reads or writes the files of a checkout."""
        if self._is_trusted():
            return
        listed = await self.attempt(folder, "config", "--show-scope", "--name-only", "--get-regexp", STARTS_PROGRAMS)
        for scope, _, key in (line.partition("\t") for line in listed.splitlines()):
            if scope in ("local", "worktree"):
                raise ToolError(f"This repository sets {key}, which starts a program, and is not trusted. See --trust.")

    async def worktrees(self, folder: Path) -> dict[str, str]:
        """The real path and the branch of each linked worktree."""
        if not (listed := await self.attempt(folder, "worktree", "list", "--porcelain")):
            return {}
        entries = [dict(line.partition(" ")[::2] for line in entry.split("\n")) for entry in listed.split("\n\n")[1:]]
        return {
            os.path.realpath(entry["worktree"]): entry.get("branch", "").removeprefix("refs/heads/")
            for entry in entries
            if os.path.isdir(entry.get("worktree", ""))
        }


async def list_files(cwd: str, options: list[str], env: dict[str, str]) -> bytes | None:
    """The output of `git ls-files -z`, or None if it fails."""
    if not (program := system_program("git", env)):
        return None
    # This runs outside the sandbox, so the repository's own configuration must start no program.
    argv = [program, "--literal-pathspecs", *QUIET, "ls-files", "-z", *options]
    done = await run(argv, cwd=cwd, env=env, timeout=LISTING_SECONDS, limit=MOST_OUTPUT)
    return done.stdout if done.status == 0 else None
