"""Finding stored sessions. The layout is Claude Code's, so tools that read its files read ours."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from agent.core.session_outline import given_title, title_of
from agent.core.transcript import decode_line, lines_of
from tools.text import replace_surrogates

_KEY_LENGTH = 200


class _Stamp(Struct):
    cwd: str = ""


def is_session_id(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text, re.IGNORECASE))


def project_folder(state: Path, cwd: Path) -> Path:
    return state / "projects" / _key(str(cwd))


def _key(folder: str) -> str:
    path = unicodedata.normalize("NFC", folder)
    key = re.sub("[^A-Za-z0-9]", "-", path)
    return f"{key[:_KEY_LENGTH]}-{_short_hash(path)}" if len(key) > _KEY_LENGTH else key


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


def belongs_to_another(state: Path, cwd: Path) -> bool:
    """Whether all that is kept under this folder's key comes from other folders with the same key."""
    entries = _entries_under_key(state, cwd)
    return bool(entries) and all(began_in_lookalike(entry.path, cwd) for entry in entries)


def _entries(state: Path, cwd: Path) -> Iterator[os.DirEntry[str]]:
    return (entry for entry in _entries_under_key(state, cwd) if not began_in_lookalike(entry.path, cwd))


def began_in_lookalike(session: str, cwd: Path) -> bool:
    """Folders such as `a-b` and `a_b` share a key, so each session is asked where it began.

    One that began under another key was moved here on purpose, as after renaming a project, and is this folder's.
    """
    began = first_folder(session)
    if began == replace_surrogates(str(cwd)) or _key(began).lower() != _key(replace_surrogates(str(cwd))).lower():
        return False
    try:
        return not os.path.samefile(began, cwd)  # A disk may ignore letter case, or how an accent is encoded.
    except (OSError, ValueError):
        return unicodedata.normalize("NFC", began) != unicodedata.normalize("NFC", str(cwd))


def first_folder(session: str) -> str:
    """Our header has it. Claude Code's files begin with a few lines that do not."""
    lines = (decode_line(line, _Stamp) for line in lines_of(session) if b'"cwd"' in line)
    return next((line.cwd for line in lines if line and line.cwd), "")


def _entries_under_key(state: Path, cwd: Path) -> list[os.DirEntry[str]]:
    entries = sessions_in(project_folder(state, cwd))
    return sorted(entries, key=lambda entry: entry.stat().st_mtime_ns, reverse=True)


def sessions_in(folder: Path) -> list[os.DirEntry[str]]:
    entries = []
    for entry in os.scandir(folder) if folder.is_dir() else ():
        with suppress(OSError):  # Other runs make and remove files meanwhile. A full disk leaves empty ones.
            if entry.name.endswith(".jsonl") and entry.is_file() and entry.stat().st_size:
                entries.append(entry)
    return entries


def latest_session(state: Path, cwd: Path) -> Path | None:
    return next((Path(entry.path) for entry in _entries(state, cwd)), None)


def find_session(state: Path, cwd: Path, wanted: str) -> Path | None:
    """By id in any project, or by title in this one. A name that was given counts before a prompt that reads alike."""
    if is_session_id(wanted):
        return next((state / "projects").glob(f"*/{wanted.lower()}.jsonl"), None)
    paths = session_files(state, cwd)
    return next((path for read in (given_title, title_of) for path in paths if read(path) == wanted), None)
