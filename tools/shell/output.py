"""What a command prints: in memory while it is short, in a file once it is long."""

from __future__ import annotations

import asyncio
import codecs
import os
from collections.abc import Callable
from pathlib import Path

SAVED_LIMIT = 256 * 2**20
END_BYTES = 32 * 1024
"""Kept from each end of long output, whatever happens to the file."""


class Output:
    def __init__(self, limit: int, place: Callable[[], Path]) -> None:
        self.limit = limit
        """The most characters that are shown whole."""
        self.size = 0
        self.file: Path | None = None
        self._place = place
        self._descriptor: int | None = None
        self._saved = 0
        self._cut = ""
        self._start = bytearray()
        self._end = b""

    def add(self, data: bytes) -> None:
        if self.size + len(data) > 4 * self.limit:  # No character takes more than four bytes.
            self.save()
        if self.size <= 4 * self.limit:
            self._start += data
        self.size += len(data)
        self._end = (self._end + data[-END_BYTES:])[-END_BYTES:]
        self._write(data)

    def save(self) -> None:
        """Put all output so far into the file, and all that follows."""
        if self.file or self._cut:
            return
        try:
            file = self._place()
            self._descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        except OSError as error:
            self._cut = f"It could not be saved: {error.strerror}."
        else:
            self.file = file
            self._write(bytes(self._start))

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def text(self, head: int, tail: int) -> str:
        """All of it or, past the limit, `head` and `tail` characters of its two ends and where to find the rest."""
        start = self._start.decode(errors="replace")
        if self.size == len(self._start) and len(start) <= self.limit:
            return start
        self.save()
        where = f"The output is saved in {self.file}\n" if self.file else ""
        middle = f"[Too long to show: {self.size:,} bytes. {where}{self._cut or 'Use Read or Grep on it.'}]"
        return join_ends(start, self._end.decode(errors="replace"), middle, head, tail, self.limit)

    def _write(self, data: bytes) -> None:
        if self._descriptor is None:
            return
        try:
            rest = data[: SAVED_LIMIT - self._saved]
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
            self._saved += len(data)
            if self._saved > SAVED_LIMIT:
                self._cut = f"The file was cut at the limit of {SAVED_LIMIT // 2**20} MB."
                os.write(self._descriptor, f"\n[{self._cut}]\n".encode())
        except OSError as error:
            self._cut = f"The file was cut short: {error.strerror}."
        if self._cut:
            self.close()


def join_ends(start: str, end: str, middle: str, head: int, tail: int, limit: int) -> str:
    """The start of one text and the end of another, in whole lines where lines are short."""
    head, tail = min(head, limit // 2), min(tail, limit - limit // 2)
    start, end = start[:head], end[-tail:]
    if (cut := start.rfind("\n")) > head // 2:
        start = start[:cut]
    if 0 <= (cut := end.find("\n")) < tail // 2:
        end = end[cut + 1 :]
    return f"{start}\n\n{middle}\n\n{end}"


class Live:
    """Passes output to a watcher as text, a few times a second. Of a flood, it passes only the latest."""

    INTERVAL = 0.05

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._waiting = b""
        self._timer: asyncio.TimerHandle | None = None

    def add(self, data: bytes) -> None:
        self._waiting = (self._waiting + data[-END_BYTES:])[-END_BYTES:]
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(self.INTERVAL, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        text, self._waiting, self._timer = self._decoder.decode(self._waiting), b"", None
        if text:
            self._show(text)
