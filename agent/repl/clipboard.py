"""Taking an image from the clipboard, through whichever program the system has."""

from __future__ import annotations

import re
import time
from base64 import b64decode
from collections.abc import Callable
from pathlib import Path

from agent.errors import UserError
from agent.repl.attachments import LARGEST
from tools.workspace import Workspace

_SECONDS = 10
_POWERSHELL = (
    "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; $image = [Windows.Forms.Clipboard]::GetImage(); "
    "if ($image) { $bytes = New-Object IO.MemoryStream; $image.Save($bytes, [Drawing.Imaging.ImageFormat]::Png); "
    "[Convert]::ToBase64String($bytes.ToArray()) }"
)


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
    from tools.shell.process import find_program, run

    commands = [argv for argv in _READERS if find_program(argv[0], workspace.env)]
    for argv in commands:
        done = await run(argv, env=workspace.env, timeout=_SECONDS, limit=2 * LARGEST)
        if done.status == 0 and (image := _READERS[argv](done.stdout)).startswith(b"\x89PNG"):
            path = workspace.output_file(f"clipboard-{time.time_ns() // 10**6}.png")
            path.write_bytes(image)
            return path
    if commands:
        raise UserError("The clipboard holds no image.")
    raise UserError("Pasting an image needs wl-paste or xclip. The path of an image file works without.")
