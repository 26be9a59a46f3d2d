"""Reading a transcript, ours or Claude Code's, one line at a time. Most of a long one need not be kept."""

from __future__ import annotations

import json
import os
import weakref
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from agent.text import to_json

Shape = TypeVar("Shape")

_BLOCK_BYTES = 1 << 16
_END_BYTES = 16_384


class StoredMessage(Struct):
    content: str | list[Raw] = []
    usage: dict[str, Any] | None = None


class Record(Struct, rename="camel"):
    """The fields of a line that resuming needs. Other fields, and lines of unknown types, are passed over."""

    type: str
    uuid: str | None = None
    parent_uuid: str | None = None
    message: StoredMessage | None = None
    is_meta: bool = False
    is_compact_summary: bool = False
    format: int = 0
    kind: str = ""
    value: Any = None
    custom_title: str = ""
    last_prompt: str = ""
    place: Any = None
    """The `Place` of a record that was read from a file. It is not stored."""


class Place(Struct, gc=False):
    """Where a line is, to be read again if it turns out to be needed."""

    reader: LineReader
    start: int
    size: int

    def read(self) -> bytes:
        return os.pread(self.reader.descriptor, self.size, self.start).removeprefix(BOM_UTF8)

    def record(self) -> Record:
        return _record_in(self.read()) or Record("")


class LineReader:
    """The file as long as it was when opened. It stays readable for as long as a `Place` in it is held."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)
        self._size = os.fstat(self.descriptor).st_size

    @property
    def ends_in_newline(self) -> bool:
        return os.pread(self.descriptor, 1, max(self._size - 1, 0)) == b"\n"

    def lines(self) -> Iterator[tuple[Place, bytes]]:
        with open(self.descriptor, "rb", buffering=_BLOCK_BYTES, closefd=False) as file:
            start = file.seek(0)
            while line := file.readline(self._size - start):
                yield Place(self, start, len(line)), line.removeprefix(BOM_UTF8)
                start += len(line)

    def decoded(self, shape: type[Shape]) -> Iterator[tuple[Place, Shape | None]]:
        """Each line that is not blank, as far as `shape` names its fields. None for one that does not fit."""
        return ((place, decode_line(line, shape)) for place, line in self.lines() if line.strip())

    def records(self) -> Iterator[Record]:
        """A line that a crash tore, or that is damaged, costs only itself."""
        for place, line in self.lines():
            if record := _record_in(line):
                record.place = place
                yield record


# For a glance at a file, where one that cannot be read counts as empty.


def lines_of(path: Path | str) -> Iterator[bytes]:
    with suppress(OSError), open(path, "rb") as file:
        yield from file


def lines_from_end(path: Path) -> Iterator[bytes]:
    with suppress(OSError), path.open("rb") as file:
        end = file.seek(0, os.SEEK_END)
        pieces: list[bytes] = []  # Of the line that is not whole yet, last first.
        while end:
            start = file.seek(max(end - _BLOCK_BYTES, 0))
            first, *later = file.read(end - start).split(b"\n")
            for line in reversed(later):
                yield b"".join([line, *reversed(pieces)])
                pieces = []
            pieces.append(first)
            end = start
        yield b"".join(reversed(pieces))


def ends_of(path: Path) -> bytes:
    """The start and the end. Where something lies between them, each has a line that is cut short."""
    with suppress(OSError), path.open("rb", buffering=0) as file:
        head, size = file.read(_END_BYTES), os.fstat(file.fileno()).st_size
        start = max(size - _END_BYTES, len(head))
        return (b"\n" if start > len(head) else b"").join([head, os.pread(file.fileno(), _END_BYTES, start)])
    return b""


def _record_in(line: bytes) -> Record | None:
    try:
        return msgspec.json.decode(line.decode(), type=Record)  # As bytes, bad UTF-8 in a stored block would pass.
    except (ValueError, RecursionError):
        return None


def decode_line(line: bytes, shape: type[Shape]) -> Shape | None:
    with suppress(ValueError, RecursionError):
        try:
            return msgspec.json.decode(line, type=shape)
        except msgspec.ValidationError:
            return None
        except ValueError:
            # JavaScript may have cut an emoji in half, which only the standard library's parser lets through.
            return msgspec.json.decode(to_json(json.loads(line.decode("utf-8-sig", "replace"))), type=shape)
    return None
