"""The files that an editor has open. Its unsaved text stands in for what is on disk, and changes go through it."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from typing import Protocol

from tools.base import ToolError
from tools.files.atomic import write_file
from tools.files.disk import by_size, read_bytes
from tools.files.seen import digest_of
from tools.files.text import encoding_of, newline_of, with_newline
from tools.text import replace_surrogates

MAX_BUFFER_BYTES = 8 << 20


class Editor(Protocol):
    """Paths are real ones, with no link in them."""

    def can_read(self, real: str) -> bool: ...

    def can_write(self, real: str) -> bool: ...

    async def read(self, real: str) -> str | None:
        """None if the editor has no text for it."""

    async def write(self, real: str, text: str) -> None:
        """Raises ToolError if the editor refuses."""


class Buffers:
    """An editor deals in text alone. The byte-order mark and the line endings are kept here."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self.lock = asyncio.Lock()
        """Held from the last look at a file until it is written."""
        self._saved: dict[str, str] = {}
        """The digest of each buffer when it was last known to hold no unsaved text."""

    async def unsaved(self, real: str) -> bytes | None:
        """What the file would hold if the user saved it now. None if that is what it holds anyway."""
        disk = await self._comparable(real)
        return None if disk is None else self._unsaved(real, disk, await self._editor.read(real))

    async def write(self, real: str, data: bytes) -> bool:
        """False if the editor cannot take this file. Nothing is written then."""
        if (disk := await self._comparable(real)) is None or (text := _text(data)) is None:
            return False
        exists = os.path.exists(real)
        if not self._editor.can_write(real) or (exists and not os.access(real, os.W_OK)):
            return False
        if (shown := await self._editor.read(real)) is None and exists:
            return False
        if self._unsaved(real, disk, shown) not in (None, data):
            raise ToolError(f"{real} has just changed in the editor. Read it again, then change it.")
        os.makedirs(os.path.dirname(real), exist_ok=True)
        if shown is not None and "\r\n" not in shown and exists:
            text = with_newline(text, "\n")
        await asyncio.shield(self._save(real, text, data, disk))  # An interrupt must not leave the editor's bytes.
        return True

    async def _save(self, real: str, text: str, data: bytes, before: bytes) -> None:
        await self._editor.write(real, text)
        now = await self._comparable(real)
        saved = text if now == before else _text(now or b"") or ""
        self._saved[real] = _gist(saved)
        # Some editors add a blank line. Other text is a formatter's work, or keys pressed meanwhile, and stays.
        is_ours = _gist(saved.rstrip("\r\n")) == _gist(text.rstrip("\r\n"))
        if is_ours and (now != data or not os.path.exists(real)):
            await by_size(len(data), write_file, real, data)

    async def _comparable(self, real: str) -> bytes | None:
        """The bytes on disk, unless the editor's text of them would tell nothing."""
        if self._editor.can_read(real):
            with suppress(OSError, ToolError):
                if not os.path.exists(real):
                    return b""
                data = await by_size(os.path.getsize(real), read_bytes, real, MAX_BUFFER_BYTES)
                return None if _text(data) is None else data
        return None

    def _unsaved(self, real: str, disk: bytes, shown: str | None) -> bytes | None:
        if shown is None:
            return None
        stored, shown = _text(disk) or "", replace_surrogates(shown.removeprefix("\ufeff"))
        if (gist := _gist(shown)) == _gist(stored):
            self._saved[real] = gist
        if self._saved.get(real) == gist:  # If the file differs, a command changed it and the editor has yet to notice.
            return None
        return encoding_of(disk).encode(shown if "\r\n" in shown else with_newline(shown, newline_of(stored)))


def _text(data: bytes) -> str | None:
    """None for all but UTF-8, since nothing says how an editor decodes another encoding."""
    with suppress(UnicodeError):
        return None if b"\0" in data or len(data) > MAX_BUFFER_BYTES else data.decode("utf-8-sig")
    return None


def _gist(text: str) -> str:
    """The same for texts that differ only in what editors change by themselves."""
    return digest_of(with_newline(text, "\n").replace("\r", "\n").removesuffix("\n").encode())
