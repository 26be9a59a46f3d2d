"""The folder that a search walks, and which of its files may be named in the result."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from permissions.globs import expand_braces
from tools.base import ToolError
from tools.git import list_files
from tools.shell import process
from tools.variables import find_program

if TYPE_CHECKING:
    from tools.workspace import Workspace

HISTORY = (".git", ".hg", ".svn", ".jj")
SKIP_HISTORY = [f"--glob=!{name}" for name in HISTORY]
UNREADABLE = "[Some files or folders could not be read.]"


class Scope:
    def __init__(self, workspace: Workspace, root: Path, approved: Path) -> None:
        self.base = (os.path.realpath(root) if ".." in root.parts else str(root)).rstrip("/") + "/"
        self.prefix = self.base.removeprefix(str(workspace.cwd).rstrip("/") + "/")
        """What goes before a name under the root, for a path that the model can use."""
        self.hidden = workspace.policy.search_filter(approved)

    def allowed(self, names: list[str]) -> list[str]:
        """Of names under the root, those that no Read restriction covers."""
        hidden, base = self.hidden, self.base
        return names if hidden is None else [name for name in names if not hidden(base + name)]


def names_in(batch: bytes) -> list[str]:
    """The NUL-separated names that ripgrep gives for a walk of `.`, without their `./`."""
    return os.fsdecode(batch[2:-1]).split("\0./")


def name_filter(patterns: list[str]) -> list[str]:
    """Arguments that make ripgrep pass over files whose names alone rule them out; none if a pattern is not simple.

    Its `--glob` would bring ignored files back, which a file type does not.
    """
    names = {choice.rpartition("/")[2] for pattern in patterns for choice in expand_braces(pattern)}
    if not names or not all(re.fullmatch(r"[\w.*@+-]+", name) and "**" not in name for name in names):
        return []
    return [*(f"--type-add=wanted:{name}" for name in sorted(names)), "--type=wanted"]


def require_path(path: Path, cwd: Path) -> None:
    if not os.path.exists(path):
        raise ToolError(f"{path} does not exist. The working directory is {cwd}.")


def one_line(name: str) -> str:
    """A name for a list with one on each line, in text that JSON can hold."""
    return os.fsencode(name).decode(errors="replace").replace("\n", "\\n")


async def links_under(
    root: Path, env: dict[str, str], seconds: int, *, ignored: bool, depth: int | None = None
) -> list[str]:
    """Their names under `root`. `ignored` includes those that git ignores."""
    if not ignored and (known := await _known_to_git(root, env)) is not None:
        return known
    if not (find := find_program("find", {"PATH": os.defpath}) or find_program("find", env)):
        raise ToolError("Glob and Grep need the `find` program, which is not installed.")
    argv = [find, ".", *(["-maxdepth", str(depth)] if depth else []), "-type", "l", "-print0", "-o", "-type", "d"]
    argv += ["(", *" -o ".join(f"-name {name}" for name in HISTORY).split(), ")", "-prune"]
    done = await process.run(argv, cwd=root, env=env, timeout=seconds, limit=sys.maxsize)
    if done.status is None:
        raise ToolError(f"The search was stopped at its limit of {seconds} s. Narrow the path.")
    return names_in(done.stdout) if done.stdout else []


async def _known_to_git(root: Path, env: dict[str, str]) -> list[str] | None:
    listing = await list_files(str(root), ["--stage", "--others", "--exclude-standard"], env)
    if listing is None:
        return None
    # A tracked file's entry starts with its mode, and an untracked one's is just its name.
    entries = listing.split("\0")[:-1]
    names = (entry.split("\t", 1)[-1] for entry in entries if not entry.startswith(("100644 ", "100755 ")))
    return [name for name in dict.fromkeys(names) if os.path.islink(root / name)]
