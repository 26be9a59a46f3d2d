"""Finding stored sessions. The layout is Claude Code's, so tools that read its files read ours."""

from __future__ import annotations

import os
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

_KEY_LENGTH = 200
_EDGE_BYTES = 16_384


class Listed(Struct):
    id: str
    path: Path
    modified: float
    title: str


def is_session_id(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text, re.IGNORECASE))


def project_folder(state: Path, cwd: Path) -> Path:
    path = unicodedata.normalize("NFC", str(cwd))
    key = re.sub("[^A-Za-z0-9]", "-", path)
    if len(key) > _KEY_LENGTH:
        key = f"{key[:_KEY_LENGTH]}-{_short_hash(path)}"
    return state / "projects" / key


def _short_hash(text: str) -> str:
    value = 0
    for character in text:
        value = (value * 31 + ord(character)) % 2**32
    value, digits = min(value, 2**32 - value), ""
    while value:
        value, digit = divmod(value, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return digits or "0"


def session_files(state: Path, cwd: Path) -> list[Path]:
    """The project's sessions, newest first."""
    return [Path(entry.path) for entry in _entries(state, cwd)]


def _entries(state: Path, cwd: Path) -> list[os.DirEntry[str]]:
    folder, entries = project_folder(state, cwd), []
    for entry in os.scandir(folder) if folder.is_dir() else ():
        with suppress(OSError):  # Other runs make and remove files meanwhile. A full disk leaves empty ones.
            if entry.name.endswith(".jsonl") and entry.is_file() and entry.stat().st_size:
                entries.append(entry)
    return sorted(entries, key=lambda entry: entry.stat().st_mtime_ns, reverse=True)


def latest_session(state: Path, cwd: Path) -> Path | None:
    """Folders such as `a-b` and `a_b` share a key, so each session is asked where it began."""
    for path in session_files(state, cwd):
        with suppress(FileNotFoundError), path.open("rb") as file:
            if _last_value(file.readline(_EDGE_BYTES), "cwd") in (str(cwd), ""):
                return path
    return None


def find_session(state: Path, cwd: Path, wanted: str) -> Path | None:
    """By id in any project, or by title in this one."""
    if is_session_id(wanted):
        return next((state / "projects").glob(f"*/{wanted.lower()}.jsonl"), None)
    return next((listed.path for listed in list_sessions(state, cwd) if listed.title == wanted), None)


def list_sessions(state: Path, cwd: Path) -> list[Listed]:
    """Newest first. Only the two ends of each file are read."""
    return [
        Listed(entry.name.removesuffix(".jsonl"), Path(entry.path), entry.stat().st_mtime, _title(entry))
        for entry in _entries(state, cwd)
    ]


def _title(entry: os.DirEntry[str]) -> str:
    ends = b""
    with suppress(OSError), open(entry.path, "rb", buffering=0) as file:
        ends = file.read(_EDGE_BYTES)
        if entry.stat().st_size > _EDGE_BYTES:
            ends += os.pread(file.fileno(), _EDGE_BYTES, entry.stat().st_size - _EDGE_BYTES)
    return _last_value(ends, "customTitle") or _last_value(ends, "aiTitle") or _last_value(ends, "lastPrompt")


def _last_value(data: bytes, key: str) -> str:
    start = data.rfind(b'"%s":"' % key.encode())
    found = re.match(rb'"(?:[^"\\\n]|\\.)*"', data[start + len(key) + 3 :]) if start >= 0 else None
    try:
        return msgspec.json.decode(found[0], type=str) if found else ""
    except ValueError:
        return ""
