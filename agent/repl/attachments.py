"""Images that go with a prompt: named by their path, dropped on the window, or taken from the clipboard."""

from __future__ import annotations

import asyncio
import os
import re
import time
from pathlib import Path

from agent.errors import UserError
from tools.base import Json, ToolError, text_block
from tools.workspace import Workspace

MOST_IMAGES, LARGEST = 20, 64 * 2**20
_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_WORD = r"""(?<!\S)(?:'([^'\n]{1,1000})'|"([^"\n]{1,1000})"|((?:\\.|\S)+))"""
_CLIPBOARD_READERS = (
    ("wl-paste", "--type", "image/png"),
    ("xclip", "-selection", "clipboard", "-target", "image/png", "-out"),
    ("pngpaste", "-"),
)


def named_images(text: str, workspace: Workspace) -> list[Path]:
    """Terminals quote or escape a dropped file's path. One after an `@` is read like any mentioned file."""
    words = (single or double or re.sub(r"\\(.)", r"\1", bare) for single, double, bare in re.findall(_WORD, text))
    names = (word.rstrip(".,;:!?)").removeprefix("file://") for word in words)
    paths = (workspace.path(name) for name in names if name.lower().endswith(_SUFFIXES) and "\0" not in name)
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path)][:MOST_IMAGES]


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


async def save_clipboard_image(workspace: Workspace) -> Path:
    from tools.shell.process import find_program, run

    readers = [argv for argv in _CLIPBOARD_READERS if find_program(argv[0], workspace.env)]
    for argv in readers:
        done = await run(argv, env=workspace.env, timeout=5, limit=LARGEST)
        if done.stdout.startswith(b"\x89PNG"):
            path = workspace.output_file(f"clipboard-{time.time_ns() // 10**6}.png")
            path.write_bytes(done.stdout)
            return path
    if readers:
        raise UserError("The clipboard holds no image.")
    raise UserError("Pasting an image needs wl-paste, xclip or pngpaste. The path of an image file works without.")
