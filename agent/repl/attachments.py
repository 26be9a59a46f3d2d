"""Images that go with a prompt: named by their path, dropped on the window, or taken from the clipboard."""

from __future__ import annotations

import asyncio
import os
import re
import time
from base64 import b64decode
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from agent import UserError
from tools.base import ToolError
from tools.files.disk import locate
from tools.files.images import image_block
from tools.shell.process import run
from tools.text import Json, text_block
from tools.variables import find_program, with_own_path
from tools.workspace import Workspace

MOST_IMAGES, LARGEST = 20, 64 * 2**20
_MOST_ENDINGS, _MOST_STARTS, _LONGEST_NAME = 200, 100, 2000
_ENDING = r"(?ai)\.(?:png|jpe?g|gif|webp)(?!\.?\w)"
# A name may start after a blank, a quote or a bracket, and anywhere in a script that is written without blanks.
_START = r"""(?<![^\s'"`(<\[\u0e00-\U0010ffff])(?=\S)"""
# A file that is dropped right after a word starts at the word's first slash.
_GLUED = r"""(?<!\S)[^\s/@.~'"]++(?=/[^/\s]+/)"""

_SECONDS = 10
_POWERSHELL = (
    "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; $image = [Windows.Forms.Clipboard]::GetImage(); "
    "if ($image) { $bytes = New-Object IO.MemoryStream; $image.Save($bytes, [Drawing.Imaging.ImageFormat]::Png); "
    "[Convert]::ToBase64String($bytes.ToArray()) }"
)
# Beside a copied file, Finder offers its icon as an image. Text can pass for a file, so the type is checked.
_COPIED_FILE = "if (clipboard info for «class furl») is not {} then POSIX path of (the clipboard as «class furl»)"


def named_images(text: str, workspace: Workspace) -> list[Path]:
    """The image files that a text names. Nothing need mark where a name starts, so the longest one on disk counts."""
    found, previous = [], 0
    for ending in islice(re.finditer(_ENDING, text), _MOST_ENDINGS):
        line = text[max(previous, ending.end() - _LONGEST_NAME) : ending.end()].rpartition("\n")[2]
        starts = [match.start() for match in re.finditer(_START, line)][-_MOST_STARTS:]
        for start in starts + [match.end() for match in re.finditer(_GLUED, line)][-_MOST_STARTS:]:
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


def _from_applescript(output: bytes) -> bytes:
    """It prints data as `«data PNGf89504E47…»`."""
    found = re.search(rb"data PNGf((?:[0-9A-Fa-f]{2})++)", output)
    return bytes.fromhex(found[1].decode()) if found else b""


# Each command, with what turns its output into the bytes of a PNG. A Mac has osascript, and WSL has powershell.exe.
_READERS: dict[tuple[str, ...], Callable[[bytes], bytes]] = {
    ("osascript", "-e", "the clipboard as «class PNGf»"): _from_applescript,
    ("wl-paste", "--type", "image/png"): bytes,
    ("xclip", "-selection", "clipboard", "-target", "image/png", "-out"): bytes,
    ("pngpaste", "-"): bytes,
    ("powershell.exe", "-NoProfile", "-NonInteractive", "-STA", "-Command", _POWERSHELL): b64decode,
}


async def save_clipboard_image(workspace: Workspace) -> Path:
    """The path of the copied file, or of a new file with the copied image."""
    env = with_own_path(workspace.env)
    if find_program("osascript", env):
        done = await run(["osascript", "-e", _COPIED_FILE], env=env, timeout=_SECONDS)
        if done.status == 0 and done.stdout.startswith(b"/"):
            return Path(os.fsdecode(done.stdout.removesuffix(b"\n")))
    commands = [argv for argv in _READERS if find_program(argv[0], env)]
    for argv in commands:
        done = await run(argv, env=env, timeout=_SECONDS, limit=2 * LARGEST)
        if done.status == 0 and (image := _READERS[argv](done.stdout)).startswith(b"\x89PNG"):
            path = workspace.output_file(f"clipboard-{time.time_ns() // 10**6}.png")
            path.write_bytes(image)
            return path
    if commands:
        raise UserError("The clipboard holds no image.")
    raise UserError("Pasting an image needs wl-paste or xclip. The path of an image file works without.")
