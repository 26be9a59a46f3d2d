"""Images that go with a prompt: named by their path, or dropped on the window."""

from __future__ import annotations

import asyncio
import os
import re
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from agent.errors import UserError
from tools.base import Json, ToolError, text_block
from tools.files.disk import locate
from tools.workspace import Workspace

MOST_IMAGES, LARGEST = 20, 64 * 2**20
_MOST_ENDINGS, _MOST_STARTS, _LONGEST_NAME = 200, 100, 2000
_ENDING = r"(?ai)\.(?:png|jpe?g|gif|webp)(?!\.?\w)"
# A name may start after a blank, a quote or a bracket, and anywhere in a script that is written without blanks.
_START = r"""(?<![^\s'"`(<\[\u0e00-\U0010ffff])(?=\S)"""


def named_images(text: str, workspace: Workspace) -> list[Path]:
    """The image files that a text names. Nothing need mark where a name starts, so the longest one on disk counts."""
    found, previous = [], 0
    for ending in islice(re.finditer(_ENDING, text), _MOST_ENDINGS):
        line = text[max(previous, ending.end() - _LONGEST_NAME) : ending.end()].rpartition("\n")[2]
        for start in [match.start() for match in re.finditer(_START, line)][-_MOST_STARTS:]:
            is_mention = line[start] == "@" or line[:start].endswith('@"')
            if path := _file_named(line[start:].removeprefix("@").removeprefix('"' if is_mention else ""), workspace):
                if not is_mention:  # That one is read like any mentioned file.
                    found.append(path)
                previous = ending.end()
                break
    return list(dict.fromkeys(found))[:MOST_IMAGES]


def _file_named(written: str, workspace: Workspace) -> Path | None:
    """Terminals give a dropped file's path as it is, escaped, quoted, or as a URL."""
    names = [written, re.sub(r"\\(.)", r"\1", written), written.replace("'\\''", "'").replace("'\"'\"'", "'")]
    if url := re.fullmatch(r"file://[^/]*(/.*)", written):
        names = [unquote(url[1], errors="surrogateescape"), url[1]]
    paths = (locate(workspace.path(name)) for name in dict.fromkeys(names) if "\0" not in name)
    return next(filter(os.path.isfile, paths), None)


async def with_images(text: str, paths: list[Path], workspace: Workspace) -> list[Json]:
    from tools.files.images import image_block

    content = [text_block(text)]
    for path in paths:
        try:
            verdict = workspace.policy.decide("Read", {"file_path": str(path)})
            if any(part.rule and part.decision != "allow" for part in verdict.parts):
                raise ToolError(verdict.reason)
            if path.stat().st_size > LARGEST:
                raise ToolError("It is larger than 64 MB.")
            content.append(await asyncio.to_thread(lambda file: image_block(file.read_bytes()), path))
        except (ToolError, OSError) as error:
            raise UserError(f"Cannot attach {workspace.shown(path)}. {error}") from None
    return content
