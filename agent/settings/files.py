"""Reading and changing JSON files that people also edit by hand."""

from __future__ import annotations

import fcntl
import json
import os
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agent import UserError
from tools.files.atomic import write_file
from tools.text import Json

MAX_BYTES = 2 * 1024 * 1024
MAX_DEPTH = 64


def read_json(path: Path, *, allow_pipe: bool = False) -> Json:
    """The object in a file. A missing or blank file is an empty object; anything else amiss is a UserError."""
    return parse_json(read_bytes(path, allow_pipe), str(path))


def parse_json(raw: bytes, origin: str) -> Json:
    if not raw.strip(b" \t\r\n\xef\xbb\xbf"):
        return {}
    try:
        data = json.loads(raw, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        raise UserError(f"{origin}:{error.lineno}:{error.colno}: {_cause(error.doc, error.pos, error.msg)}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{origin}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    except ValueError as error:
        raise UserError(f"{origin}: {error}") from None
    except RecursionError:
        raise UserError(f"{origin}: values are nested more than {MAX_DEPTH} deep.") from None
    if not isinstance(data, dict):
        raise UserError(f"{origin}:1: expected a JSON object, in {{ }}.")
    _check_depth(data, origin)
    return data


def line_of(path: Path | None, text: str, under: str = "", *, repeat: bool = False) -> int | None:
    """The line of a JSON file on which the string `text` first stands after the key `under`, or stands again."""
    if path is None or not os.path.isfile(path):
        return None
    raw = read_bytes(path)
    start = max(raw.find(f'"{under}"'.encode()), 0) if under else 0
    for ensure_ascii in (False, True):
        needle = json.dumps(text, ensure_ascii=ensure_ascii).encode(errors="replace")
        if (at := raw.find(needle, start)) >= 0:
            return raw.count(b"\n", 0, max(at, raw.find(needle, at + 1)) if repeat else at) + 1
    return None


def update_json(path: Path, change: Callable[[Json], object]) -> None:
    """Let `change` alter the file's object in place, and save it. Other processes doing the same wait their turn."""
    target = Path(os.path.realpath(path))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # The folder carries the lock: the file is replaced on every save, and a lock file would litter the project.
        # The sandbox keeps a `.claude` that it has made locked for the whole session. The sticky bit marks such a one.
        is_held = target.parent.stat().st_mode & stat.S_ISVTX
        folder = os.open(target.parent.parent if is_held else target.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            _rewrite(target, change)
        finally:
            os.close(folder)
    except OSError as error:
        raise UserError(f"Cannot save {path}: {error.strerror}.") from None


def read_bytes(path: Path, allow_pipe: bool = False) -> bytes:
    try:
        if not stat.S_ISREG(path.stat().st_mode) and not allow_pipe:
            raise UserError(f"{path} is not a regular file.")
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if len(raw) > MAX_BYTES:
        raise UserError(f"{path} is over the 2 MB limit.")
    return raw


def _object(pairs: list[tuple[str, Any]]) -> Json:
    data = dict(pairs)
    if len(data) < len(pairs):
        keys = [key for key, _ in pairs]
        for key in ("permissions", "deny", "ask"):
            if keys.count(key) > 1:
                raise ValueError(f'"{key}" appears twice, so the rules under the first would be lost. Join the two.')
    return data


def _check_depth(data: Json, origin: str) -> None:
    level: list[Any] = [data]
    for _ in range(MAX_DEPTH):
        children = (child for item in level for child in (item.values() if isinstance(item, dict) else item))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return
    raise UserError(f"{origin}: values are nested more than {MAX_DEPTH} deep.")


def _cause(text: str, at: int, message: str) -> str:
    before, after = text[:at].rstrip(), text[at:]
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments. Remove this one."
    if "trailing comma" in message or (before.endswith(",") and after.startswith(("]", "}"))):
        return "JSON allows no comma before a closing bracket. Remove it."
    if after.startswith(("'", "“", "”")):
        return 'JSON strings take straight double quotes (").'
    return f"invalid JSON: {message.removesuffix(' at')}."


def _rewrite(target: Path, change: Callable[[Json], object]) -> None:
    raw = read_bytes(target)
    data = parse_json(raw, str(target))
    change(data)
    if data == parse_json(raw, str(target)):
        return
    codec = json.detect_encoding(raw)
    old = raw.decode(codec, "surrogatepass")
    indent = re.search(r'\n([ \t]+)"', old)
    text = json.dumps(data, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    new = text.replace("\n", "\r\n" if "\r\n" in old else "\n").encode(codec, "backslashreplace")
    if len(new) > MAX_BYTES:
        raise UserError(f"Cannot save {target}: it would pass the 2 MB limit for a settings file.")
    write_file(target, new, 0o600)
