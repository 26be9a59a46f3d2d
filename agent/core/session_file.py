"""A session on disk: lines of JSON, each written the moment it is known, by one process at a time."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from agent import __version__
from agent.errors import UserError
from agent.text import to_json
from tools.base import Json
from tools.locks import try_lock

FORMAT = 1
HEADER = "reins-session"
STATE = "reins-state"
SUMMARY_EVERY = 12_000
"""Bytes. Session lists read only the ends of a file, so what they show is written again this often."""


class StoredMessage(Struct):
    content: str | list[Raw] = []
    usage: Json | None = None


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


class SessionInUse(UserError):
    """This run cannot write to the session, most often because another run does."""


class SessionFile:
    """Also the journal in which tools keep their state."""

    def __init__(self, path: Path, cwd: Path, *, persist: bool = True, stamp: Json | None = None) -> None:
        self.path = path
        self.id = path.stem
        self.folder = path.with_suffix("")
        self.title = ""
        self.has_waiting_prompts = False
        self.on_trouble: Callable[[str], None] = lambda text: None
        self.current_folder: Callable[[], Path] = lambda: cwd
        """Where commands run now, which each message records. The header has the folder where the session began."""
        self._persist = persist
        self._stamp = {"sessionId": self.id, "version": __version__, "isSidechain": False} | (stamp or {})
        self._state: defaultdict[str, list[Any]] = defaultdict(list)
        self._descriptor: int | None = None
        self._unwritten = bytearray(to_json({"type": HEADER, "format": FORMAT, "cwd": cwd}) + b"\n")
        self._has_messages = False
        """A file is made only for messages or waiting prompts, and one that ends up with neither is removed."""
        self._last_prompt = ""
        self._since_summary = 0
        self._failing = False

    def resume(self) -> list[Record]:
        """Take the file over and read it. Raises SessionInUse while another run has it."""
        self._has_messages, self._since_summary = True, SUMMARY_EVERY
        try:
            if self._persist:
                self._open(os.O_APPEND)
        except OSError as error:
            raise SessionInUse(f"session {self.id} cannot be written ({error.strerror})") from None
        data = self.path.read_bytes()
        self._unwritten = bytearray(b"" if data.endswith(b"\n") else b"\n")  # A torn last line stays apart.
        return self._take_in(data, self.path)

    def start_as_copy_of(self, source: Path) -> list[Record]:
        data = source.read_bytes()
        lines = data.partition(b"\n")[2].replace(
            b'"sessionId":"%s"' % source.stem.encode(), b'"sessionId":"%s"' % self.id.encode()
        )
        self._unwritten += lines.removesuffix(b"\n") + b"\n"
        return self._take_in(data, source)

    def write_message(self, record: Json) -> None:
        self._has_messages = True
        now = time.time()
        timestamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03}Z"
        self.write(
            record | {"timestamp": timestamp, "cwd": self.current_folder(), "userType": "external"} | self._stamp
        )

    def write(self, record: Json) -> None:
        self._add_line(record)
        if self._since_summary > SUMMARY_EVERY:
            self._add_summary()
        self._flush()

    def remember(self, kind: str, value: Any) -> None:
        self._state[kind].append(value)
        self.write({"type": STATE, "kind": kind, "value": value})

    def recall(self, kind: str, shape: Any = None) -> list[Any]:
        """With a `shape`, values come as that type, and damaged ones are passed over."""
        return list(_converted(self._state[kind], shape)) if shape else self._state[kind]

    def latest(self, kind: str, default: Any = None, shape: Any = None) -> Any:
        values = self._state[kind][-1:]
        return next(_converted(values, shape) if shape else iter(values), default)

    def rename(self, title: str) -> None:
        self.title = title
        self._add_summary()
        self._flush()

    def write_summary(self, prompt: str) -> None:
        self._last_prompt = " ".join(prompt[:400].split())[:200]
        self._add_summary()
        self._flush()

    def close(self) -> None:
        self._flush()
        if self._descriptor is not None:
            if not self._is_worth_keeping:
                with suppress(OSError):
                    self.path.unlink()
            os.close(self._descriptor)
        self._descriptor, self._persist = None, False

    @property
    def _is_worth_keeping(self) -> bool:
        return self._has_messages or self.has_waiting_prompts

    def _add_line(self, record: Json) -> None:
        line = to_json(record)
        self._since_summary += len(line) + 1
        if self._persist:
            self._unwritten += line + b"\n"

    def _add_summary(self) -> None:
        if self._last_prompt:
            self._add_line({"type": "last-prompt", "lastPrompt": self._last_prompt, "sessionId": self.id})
        if self.title:
            self._add_line({"type": "custom-title", "customTitle": self.title, "sessionId": self.id})
        self._since_summary = 0

    def _take_in(self, data: bytes, source: Path) -> list[Record]:
        records = list(read_records(data))
        for record in records:
            if record.type == HEADER and record.format > FORMAT:
                raise UserError(f"{source} was written by a newer Reins; upgrade to open it")
            if record.type == STATE:
                self._state[record.kind].append(record.value)
            self.title = record.custom_title or self.title
            self._last_prompt = record.last_prompt or self._last_prompt
        return records

    def _open(self, flags: int) -> int:
        descriptor = os.open(self.path, os.O_WRONLY | flags, 0o600)
        if not try_lock(descriptor):
            os.close(descriptor)
            raise SessionInUse(f"session {self.id} is open in another run")
        self._descriptor = descriptor
        return descriptor

    def _create(self) -> int:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self._open(os.O_APPEND | os.O_CREAT | os.O_EXCL)

    def _flush(self) -> None:
        """What a full disk refuses is kept, and offered again with the next line."""
        try:
            while self._unwritten and self._persist and (self._is_worth_keeping or self._descriptor is not None):
                descriptor = self._create() if self._descriptor is None else self._descriptor
                del self._unwritten[: os.write(descriptor, self._unwritten)]
            self._failing = False
        except (OSError, SessionInUse) as error:
            if not self._failing:
                self.on_trouble(f"This conversation is not being saved ({error}). Reins will keep trying.")
            self._failing = True


def _converted(values: list[Any], shape: Any) -> Iterator[Any]:
    for value in values:
        with suppress(msgspec.ValidationError):
            yield msgspec.convert(value, shape)


def is_ours(path: Path) -> bool:
    """Ours start with the header, or with as much of it as was written before a crash."""
    header = to_json({"type": HEADER})[:-1]
    with path.open("rb") as file:
        return header.startswith(file.readline(len(header)).rstrip(b"\n"))


def read_records(data: bytes) -> Iterator[Record]:
    """A line that a crash tore, or that is damaged, costs only itself."""
    decode = msgspec.json.Decoder(Record).decode
    for line in data.removeprefix(b"\xef\xbb\xbf").split(b"\n"):
        try:
            yield decode(line.decode())  # msgspec would let bad UTF-8 through inside a stored block.
        except (ValueError, RecursionError):
            continue
