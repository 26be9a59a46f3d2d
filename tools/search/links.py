"""The symbolic links under a folder.

ripgrep either passes over all links, or follows those to folders too. That can lead out of the project, and through
a package manager's linked tree it takes exponential time.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from tools.base import ToolError
from tools.search.scope import HISTORY, names_in
from tools.shell import process


async def links_under(
    root: Path, env: dict[str, str], seconds: int, *, ignored: bool, depth: int | None = None
) -> list[str]:
    """Their names under `root`. `ignored` includes those that git ignores."""
    if not ignored and (known := await _known_to_git(root, env)) is not None:
        return known
    if not (find := process.find_program("find", {"PATH": os.defpath}) or process.find_program("find", env)):
        raise ToolError("Glob and Grep need the `find` program, which is not installed.")
    argv = [find, ".", *(["-maxdepth", str(depth)] if depth else []), "-type", "l", "-print0", "-o", "-type", "d"]
    argv += ["(", *" -o ".join(f"-name {name}" for name in HISTORY).split(), ")", "-prune"]
    done = await process.run(argv, cwd=root, env=env, timeout=seconds, limit=sys.maxsize)
    if done.status is None:
        raise ToolError(f"The search was stopped at its limit of {seconds} s. Narrow the path.")
    return names_in(done.stdout) if done.stdout else []


async def _known_to_git(root: Path, env: dict[str, str]) -> list[str] | None:
    from tools.shell.sandbox.git import list_files

    listing = await list_files(str(root), ["--stage", "--others", "--exclude-standard"], env)
    if listing is None:
        return None
    # A tracked file's entry starts with its mode, and an untracked one's is just its name.
    entries = os.fsdecode(listing).split("\0")[:-1]
    names = (entry.split("\t", 1)[-1] for entry in entries if not entry.startswith(("100644 ", "100755 ")))
    return [name for name in dict.fromkeys(names) if os.path.islink(root / name)]
