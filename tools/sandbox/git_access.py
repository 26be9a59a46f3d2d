"""What one command's git needs from the sandbox: a stand-in on its PATH, and leave to change protected files."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from shlex import join, quote

import msgspec

from permissions import ShellProfile
from permissions.git_layout import read_small
from permissions.shell.inspect import commands
from permissions.shell.model import program_name
from tools.base_workspace import BaseWorkspace
from tools.sandbox.git_config import CHECK_MOVE
from tools.sandbox.git_moves import MOVERS

MAY_MOVE = rf"\b({'|'.join(MOVERS)})\b"
MOST_NAMED = 5


def forecast_command(command: str, profile: ShellProfile, workspace: BaseWorkspace) -> str:
    """A command that prints the protected files which the git calls in `command` would write. Empty if it has none."""
    if "git" not in command or not re.search(MAY_MOVE, command):
        return ""
    lines = []
    for words, cwd in commands(command, profile, cwd=workspace.cwd, home=workspace.policy.home):
        known = [word for word in words if word is not None]
        if cwd and known == words and program_name(known[0]) == "git" and re.search(MAY_MOVE, " ".join(known)):
            lines.append(f"builtin cd {quote(str(cwd))} && {join([*CHECK_MOVE, 'list', *known[1:]])}")
    return "\n".join(dict.fromkeys(lines))


def listed_paths(text: bytes) -> list[str]:
    """From lines of JSON that were written in the sandbox."""
    paths = []
    for line in text.splitlines():
        with suppress(ValueError, RecursionError, msgspec.ValidationError):
            paths += msgspec.convert(json.loads(line), list[str])
    return [path for path in paths if "\0" not in path and os.path.normpath(path) == path]


def stopped_over(exchange: str) -> list[str]:
    """The protected files over which the stand-in stopped git."""
    return listed_paths(read_small(f"{exchange}/stopped"))


def question(paths: Sequence[str], workspace: BaseWorkspace) -> str:
    # Those that grant permissions are named first.
    shown = sorted(map(workspace.shown, paths), key=lambda name: ("settings" not in name, name))
    more = f" and {len(shown) - MOST_NAMED:,} more" if len(shown) > MOST_NAMED else ""
    return f"Git would change protected files, which other programs act on: {', '.join(shown[:MOST_NAMED])}{more}."
