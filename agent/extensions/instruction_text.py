"""What an instruction file says, and which files it imports."""

from __future__ import annotations

import os
import re
from pathlib import Path

from agent.settings.places import locate

PIECES = r"""(?msx)
    ^[ \t>]*+ (?P<fence>`{3,}+(?![^\n]*`)|~{3,}+) .*? (?:^[ \t>]*+ (?P=fence) [`~]*+ [ \t]*$ | \Z)
  | (?P<comment>^[ \t]*+ <!-- .*? (?:(?P<closed>-->) (?:[ \t]*\n)? | \Z))
  | <!-- [^\n]{0,1000}? -->
  | (?<!`) (?P<ticks>`++) (?:[^\n]|\n(?![ \t]*[\n`~])){1,1000}? (?<!`) (?P=ticks) (?!`)
  | (?<![^\s(*]) @ (?P<name>(?:\\[ ]|[^\s`])+)
"""


def scan(text: str) -> tuple[str, list[str]]:
    """The text without its block comments, and the `@names` that stand outside code and comments."""
    names = []

    def visit(piece: re.Match[str]) -> str:
        if piece["name"]:
            names.append(piece["name"].replace("\\ ", " "))
        return "" if piece["closed"] else piece[0]

    return (re.sub(PIECES, visit, text) if "@" in text or "<!--" in text else text).strip(), names


def imported_file(name: str, folder: Path, home: Path) -> Path | None:
    """The file that `@name` means. Most names are people or packages, and a sentence may end right after one."""
    for spelling in dict.fromkeys((name, name.partition("#")[0].rstrip(".,;:!?)*\"'"))):
        if os.path.isfile(path := locate(spelling, folder, home)):
            return path
    return None
