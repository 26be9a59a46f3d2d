"""Which files the model has read, and what they held at the time."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from permissions.paths import real_path
from tools.base import ToolError
from tools.base_workspace import Journal
from tools.files.disk import read_bytes
from tools.sandbox import lasting_path

if TYPE_CHECKING:
    from hashlib import _Hash


def hasher(data: bytes = b"") -> _Hash:
    from hashlib import sha256

    return sha256(data)


def digest_of(data: bytes) -> str:
    return hasher(data).hexdigest()


class SeenFiles:
    """Judged by content alone: a time stamp can stand still over a change, and move without one."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._digests: dict[str, str] = dict(self._journal.recall("seen"))

    def note(self, path: Path) -> None:
        """Count the file as read, as it is now. What could not be edited anyway is passed over."""
        with suppress(OSError, ToolError):
            self.record(real_path(path), digest_of(read_bytes(path)))

    def record(self, real: str, digest: str) -> None:
        if self._digests.get(key := _key(real)) != digest:
            self._digests[key] = digest
            self._journal.remember("seen", [key, digest])

    def require(self, path: Path, real: str, digest: str) -> None:
        """Refuse a change to content that the model has not seen."""
        seen = self._digests.get(_key(real))
        if seen is None:
            raise ToolError(f"{path} has not been read in this conversation. Read it first, then change it.")
        if seen != digest:
            raise stale(path)


def stale(path: Path) -> ToolError:
    return ToolError(f"{path} has changed since it was read. Read it again, then change it.")


def _key(real: str) -> str:
    """A name that JSON can hold, even where the path is not UTF-8."""
    return os.fsencode(lasting_path(real)).decode("utf-8", "backslashreplace")
