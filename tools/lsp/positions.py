"""People count lines and characters from 1. The protocol counts from 0, and its columns are UTF-16 units."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from tools.base import Json, ToolError
from tools.files.disk import read_bytes
from tools.files.text import readable

MAX_FILE_BYTES = 10 << 20


def source_of(path: Path) -> str:
    return as_sent(readable(read_bytes(path, MAX_FILE_BYTES)))


def as_sent(text: str) -> str:
    """A lone CR would end a line for the server, though not for Read."""
    return text.replace("\r\n", "\n").replace("\r", " ")


def to_protocol(text: str, line: int, character: int) -> Json:
    lines = text.removesuffix("\n").split("\n")
    if line > len(lines):
        raise ToolError(f"There is no line {line}: the file has {len(lines)}.")
    row = lines[line - 1]
    if character > len(row) + 1:
        raise ToolError(f"There is no character {character} in line {line}, which has {len(row)}: {row[:200]}")
    return {"line": line - 1, "character": len(row[: character - 1].encode("utf-16-le")) // 2}


def from_protocol(lines: list[str], position: Json) -> tuple[int, int]:
    line, units = position["line"], position["character"]
    if not 0 <= line < len(lines):
        return line + 1, units + 1
    return line + 1, len(lines[line][:units].encode("utf-16-le")[: units * 2].decode("utf-16-le", "ignore")) + 1


def path_of(uri: str) -> Path | None:
    """None for what is no file, such as a class inside an archive."""
    parts = urlsplit(uri)
    return Path(os.path.normpath(os.fsdecode(unquote_to_bytes(parts.path)))) if parts.scheme == "file" else None
