"""Keeps a new local settings file out of git, without changing a file that git tracks."""

from __future__ import annotations

import os
from pathlib import Path

from agent.errors import UserError
from agent.settings.places import LOCAL_FILE, git_folder


def ignore_local_file(project: Path) -> None:
    local = project / LOCAL_FILE
    ignores = local.with_name(".gitignore")
    try:
        local.parent.mkdir(exist_ok=True)
        if not os.path.lexists(ignores):
            # This outranks the project's other patterns, and holds in a repository that is only made later.
            ignores.write_text(f"/{local.name}\n/{ignores.name}\n")
        elif git := git_folder(project):
            _exclude(git.resolve() / "info/exclude", f"/{LOCAL_FILE}".encode())
    except OSError as error:
        raise UserError(f"Cannot save {local}: {error.strerror}.") from None


def _exclude(file: Path, pattern: bytes) -> None:
    if file.resolve() != file:  # In a downloaded repository, a link could lead to any file.
        return
    file.parent.mkdir(exist_ok=True)
    with file.open("a+b") as opened:
        opened.seek(0)
        if pattern not in opened.read().splitlines():
            opened.write(b"\n" + pattern + b"\n")
