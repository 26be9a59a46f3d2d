"""The folder that a search walks, and which of its files may be named in the result."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from permissions.globs import expand_braces
from tools.base import ToolError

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


def listed_name(name: str) -> str:
    """A name for a list with one on each line, in text that JSON can hold."""
    return os.fsencode(name).decode(errors="replace").replace("\n", "\\n")
