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
        self.file: Path | None = None
        self._place = place
        self._descriptor: int | None = None
        self._settled = 0
        self._draft = b""
        self._cut = ""
        self._start = bytearray()
        self._end = b""

    def add(self, data: bytes, draft: bytes = b"") -> None:
        """`draft` stands after `data` until the next call replaces it, as the frame of a progress bar does."""
        if self._settled + len(data) + len(draft) > 4 * self.limit:  # No character takes more than four bytes.
            self.save()
        if self._settled <= 4 * self.limit:
            self._start += data
        self._write(self._settled, data + draft, there=self._draft)
        self._settled, self._draft = self._settled + len(data), draft
        self._end = (self._end + data[-END_BYTES:])[-END_BYTES:]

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
            self._write(0, bytes(self._start) + self._draft)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    @property
    def size(self) -> int:
        return self._settled + len(self._draft)

    @property
    def latest(self) -> str:
        return (self._end + self._draft).decode(errors="replace")

    def text(self, head: int, tail: int) -> str:
        """All of it or, past the limit, `head` and `tail` characters of its two ends and where to find the rest."""
        is_whole = self._settled == len(self._start)
        start = (self._start + self._draft if is_whole else self._start).decode(errors="replace")
        if is_whole and len(start) <= self.limit:
            return start
        self.save()
        where = f"The output is saved in {self.file}\n" if self.file else ""
        middle = f"[Too long to show: {self.size:,} bytes. {where}{self._cut or 'Use Read or Grep on it.'}]"
        return join_ends(start, self.latest, middle, head, tail, self.limit)

    def _write(self, offset: int, data: bytes, there: bytes = b"") -> None:
        """Make the file end in `data` from `offset` on, where it now ends in `there`."""
        if self._descriptor is None:
            return
        try:
            if data.startswith(there):
                offset, data = offset + len(there), data[len(there) :]
            else:
                os.ftruncate(self._descriptor, offset)
            if offset + len(data) > SAVED_LIMIT:
                self._cut = f"The file was cut at the limit of {SAVED_LIMIT // 2**20} MB."
                data = data[: SAVED_LIMIT - offset] + f"\n[{self._cut}]\n".encode()
            while data:
                written = os.pwrite(self._descriptor, data, offset)
                offset, data = offset + written, data[written:]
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
