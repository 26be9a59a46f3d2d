"""Recognises the commands that only ask a toolchain, the machine or the project's forge a question."""

from __future__ import annotations

import os
import re
from pathlib import Path

from permissions.git_layout import read_small
from permissions.shell.facts.queries import FORGE_CONTENT, FORGE_QUERIES, LAUNCHERS, QUERIES
from permissions.shell.model import UNKNOWN, Arg, Usage, as_line

_LONGEST = 2000


def query_usage(name: str, args: list[Arg], cwd: str | None) -> Usage | None:
    """None unless these words are one of the known forms."""
    line = as_line([Arg(name), *args])
    if UNKNOWN in line or len(line) > _LONGEST:
        return None
    if name == "gh" and any(re.fullmatch(form, line) for form in FORGE_QUERIES):
        unfiltered = bool(re.search(FORGE_CONTENT, line))
        return Usage("read-only", understood=False, repository=cwd or UNKNOWN, unfiltered=unfiltered)
    forms = (form for form in QUERIES if "version" in form or name.rstrip("0123456789") in form)
    if any(re.fullmatch(form, line) for form in forms) and not _project_picks_program(name, cwd):
        return Usage("read-only", understood=False)
    return None


def _project_picks_program(name: str, cwd: str | None) -> bool:
    if name not in LAUNCHERS:
        return False
    if cwd is None:
        return True
    files, sign = LAUNCHERS[name]
    paths = (str(folder / file) for folder in (Path(cwd), *Path(cwd).parents) for file in files.split())
    return any(re.search(sign, os.fsdecode(read_small(path))) for path in paths)
