"""The one way in which Reins runs git. Nobody approves these commands, so they start no program of the project's.

Apart stand undo's private repository, and the programs that stand in for git within a command of the model's.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

from tools.base import ToolError
from tools.shell.process import run
from tools.variables import SECRET_VARIABLES, system_program, with_own_path

SECONDS = 600
OFFLINE_SECONDS = 10
MOST_OUTPUT = 2**32
"""A list of files that was cut short would pass for a whole one."""
QUIET = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "submodule.recurse=false")
WITHHELD = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_CONFIG", *SECRET_VARIABLES)
VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
"""With its locks, a status could get in the way of the user's own git."""
AUTHOR = {f"GIT_{role}_{part}": "reins" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
STARTS_PROGRAMS = r"^(filter\.|extensions\.partialclone$|remote\..*\.promisor$)"
"""Keys of the configuration under which a checkout runs a filter or fetches."""


class GitFailed(ToolError):
    pass


class Git:
    def __init__(self, env: Mapping[str, str], is_trusted: Callable[[], bool] = lambda: False) -> None:
        self._env = {name: value for name, value in env.items() if name not in WITHHELD} | VARIABLES | AUTHOR
        # The project's folders come last: git finds the real `ssh`, and still a filter of the user's there.
        self._env["PATH"] = os.pathsep.join([with_own_path(env)["PATH"], *os.get_exec_path(env)])
        self._is_trusted = is_trusted
        self._seconds = SECONDS

    @classmethod
    def offline(cls, env: Mapping[str, str]) -> Git:
        """For quick questions about a repository. It fetches nothing, even in a partial clone."""
        git = cls({**env, "GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"})
        git._seconds = OFFLINE_SECONDS
        return git

    def _argv(self) -> list[str]:
        if not (program := system_program("git", self._env)):
            raise ToolError("This needs git, which is not installed.")
        return [program, *QUIET]

    async def run(self, folder: Path | str, *arguments: str, stdin: str = "", index: str = "") -> str:
        argv, env = [*self._argv(), *arguments], self._env | {"GIT_INDEX_FILE": index} if index else self._env
        done = await run(argv, cwd=folder, env=env, stdin=os.fsencode(stdin), timeout=self._seconds, limit=MOST_OUTPUT)
        if done.status != 0:
            complaint = done.stderr.decode(errors="replace").strip()[-1000:] or "it did not finish"
            raise GitFailed(f"git {arguments[0]} failed: {complaint}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def start_script(self, folder: str, script: str, *options: str) -> subprocess.Popen[bytes]:
        """Needs no event loop. In the shell script, `"$@"` is git with these options. The caller ends its group."""
        return subprocess.Popen(
            ["/bin/sh", "-c", script, "sh", *self._argv(), *options],
            cwd=folder,
            env=self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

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


async def list_files(cwd: str, options: list[str], env: Mapping[str, str], git_folder: str = "") -> str | None:
    """The output of `git ls-files -z`, or None if it fails. `git_folder` stands in where `cwd` has no repository."""
    place = [f"--git-dir={git_folder}", f"--work-tree={cwd}"] if git_folder else []
    try:
        return await Git.offline(env).run(cwd, *place, "--literal-pathspecs", "ls-files", "-z", *options)
    except ToolError:
        return None


def as_blob(content: bytes) -> bytes:
    """What git stores of a file, and hashes for its id."""
    return b"blob %d\0" % len(content) + content
