"""Copying a plugin's files, so that nothing from outside its source comes along."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from agent import UserError

MOST_BYTES = 256 * 2**20
MOST_FILES = 50_000
MOST_DEPTH = 64


class Budget:
    def __init__(self) -> None:
        self._bytes = self._files = 0

    def spend(self, size: int) -> None:
        self._bytes += size
        self._files += 1
        if self._bytes > MOST_BYTES or self._files > MOST_FILES:
            raise UserError(f"A plugin may have at most {MOST_BYTES >> 20} MB, in {MOST_FILES:,} files.")


def inside(root: Path, relative: str) -> Path:
    """The real path of something that a stranger named. Raises UserError if it leaves `root`, also by a link."""
    path = None if "\0" in relative else Path(os.path.realpath(root / relative.replace("\\", "/")))
    if not path or not _belongs(path, Path(os.path.realpath(root))):
        raise UserError(f"The path {relative!r} leads out of its folder.")
    return path


def copy_plugin(root: Path, boundary: Path, into: Path, warn: Callable[[str], None]) -> None:
    """A link within `root` stays a link, one to elsewhere in `boundary` becomes a copy, and any other is left out."""
    boundary, budget = Path(os.path.realpath(boundary)), Budget()

    def copy(path: Path, to: Path, above: tuple[Path, ...]) -> None:
        real = Path(os.path.realpath(path))
        if not (_belongs(real, boundary) and (real.is_dir() or real.is_file())) or real in above:
            warn(f"Left out {to.relative_to(into)}, which leads to no file or folder of the plugin's source.")
            return
        if len(above) > MOST_DEPTH:
            raise UserError(f"A plugin's folders may be at most {MOST_DEPTH} deep.")
        budget.spend(real.stat().st_size)
        if path.is_symlink() and real.is_relative_to(root):
            to.symlink_to(os.path.relpath(into / real.relative_to(root), to.parent))
        elif real.is_dir():
            to.mkdir()
            for child in real.iterdir():
                if child.name.lower() != ".git":
                    copy(child, to / child.name, (*above, real))
        else:
            shutil.copyfile(real, to)
            to.chmod(0o644 | real.stat().st_mode & 0o111)

    if not root.is_dir():
        raise UserError("Its source has no such folder.")
    copy(root, into, ())


def fingerprints(root: Path) -> dict[str, str]:
    """Of each file and link, by its path from `root`."""
    found = {}
    for path in sorted(root.rglob("*")):
        if path.is_symlink():
            found[str(path.relative_to(root))] = f"link {path.readlink()}"
        elif path.is_file():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            found[str(path.relative_to(root))] = f"{digest} {path.stat().st_mode & 0o100}"
    return found


def _belongs(path: Path, root: Path) -> bool:
    """A repository's own folder can hold credentials."""
    return path.is_relative_to(root) and ".git" not in map(str.lower, path.relative_to(root).parts)
