"""A session on disk: lines of JSON, each written the moment it is known, by one process at a time."""

from __future__ import annotations

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from agent import UserError, __version__
from agent.core.transcript import LineReader, Place, Record
from agent.text import to_json
from tools.concurrency import try_lock
from tools.text import Json, single_spaced

FORMAT = 1
HEADER = "reins-session"
STATE = "reins-state"
SUMMARY_EVERY = 12_000
"""Bytes. Session lists read only the ends of a file, so what they show is written again this often."""
LARGE_STATE = 1000
"""Bytes. A larger value stays in the file until it is asked for, as most have been replaced by later ones."""
SYNC_SECONDS = 1
"""Lines reach the device this long after they are written, on a thread, so that no call waits for the disk."""


class SessionInUse(UserError):
    """This run cannot write to the session, most often because another run does."""


class SessionFile:
    """Also the journal in which tools keep their state."""

    def __init__(self, path: Path, cwd: Path, *, persist: bool = True, stamp: Json | None = None) -> None:
        self.path = path
        self.id = path.stem
        self.folder = path.with_suffix("")
        self.original_folder: Path | None = None
        """That of the session which this one has just been copied from."""
        self._source = path
        self.title = ""
        self.has_waiting_prompts = False
        self._on_trouble: Callable[[str], None] = lambda text: None
        self._current_folder: Callable[[], Path] = lambda: cwd
        """Where commands run now, which each message records. The header has the folder where the session began."""
        self._persist = persist
        self._stamp = {"sessionId": self.id, "version": __version__, "isSidechain": False} | (stamp or {})
        self._state: defaultdict[str, list[Any]] = defaultdict(list)
        self._descriptor: int | None = None
        self._unwritten = bytearray(to_json({"type": HEADER, "format": FORMAT, "cwd": cwd}) + b"\n")
        self._to_copy: Iterator[bytes] = iter(())
        self._copying = bytearray()
        """Of a copy, the line that is being written and those still to come. They go before all that is unwritten."""
        self._draft: Path | None = None
        """A copy's name until it is whole. Under its own, another run could go on from half of it."""
        self._sync_timer: threading.Timer | None = None
        self._syncing = threading.Lock()
        self._is_new = False
        self._has_messages = False
        """A file is made only for messages or waiting prompts, and one that ends up with neither is removed."""
        self._last_prompt = ""
        self._since_summary = 0
        self._failing = False

    @property
    def read_from(self) -> Path:
        """Where the stored conversation is. A copy is not on disk before its first new message."""
        return self._source if self._draft else self.path

    def serve(self, current_folder: Callable[[], Path], on_trouble: Callable[[str], None]) -> None:
        """A file is opened before its session is built. Trouble that began meanwhile is told at the next write."""
        self._current_folder, self._on_trouble, self._failing = current_folder, on_trouble, False

    def resume(self) -> Iterator[Record]:
        """Take the file over. State comes back as the records are read. Raises SessionInUse if another run has it."""
        self._has_messages, self._since_summary = True, SUMMARY_EVERY
        try:
            if self._persist:
                self._open(os.O_APPEND)
        except OSError as error:
            raise SessionInUse(f"session {self.id} cannot be written ({error.strerror})") from None
        reader = LineReader(self.path)
        self._unwritten = bytearray(b"" if reader.ends_in_newline else b"\n")  # A torn last line stays apart.
        return self._take_in(reader)

    def start_as_copy_of(self, source: Path) -> Iterator[Record]:
        self._source, reader = source, LineReader(source)
        theirs, ours = (b'"sessionId":"%s"' % name.encode() for name in (source.stem, self.id))
        lines = (line for _, line in islice(reader.lines(), 1, None))
        self._to_copy = (line.replace(theirs, ours).removesuffix(b"\n") + b"\n" for line in lines)
        self._copying, self._unwritten = self._unwritten, bytearray()
        self._draft = self.path.with_suffix(".part")
        return self._take_in(reader)

    def stored_records(self) -> Iterator[Record]:
        """Read anew."""
        return LineReader(self.read_from).records() if self.read_from.exists() else iter(())

    def write_message(self, record: Json) -> None:
        self._has_messages = True
        now = time.time()
        timestamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03}Z"
        self.write(
            record | {"timestamp": timestamp, "cwd": self._current_folder(), "userType": "external"} | self._stamp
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
        return list(self.each(kind, shape))

    def each(self, kind: str, shape: Any = None) -> Iterator[Any]:
        """As `recall`, with one value in memory at a time."""
        return _values(self._state[kind], shape)

    def latest(self, kind: str, default: Any = None, shape: Any = None) -> Any:
        return next(_values(self._state[kind][-1:], shape), default)

    def rename(self, title: str) -> None:
        self.title = single_spaced(title)  # Whoever gave it, a title is one line.
        self._add_summary()
        self._flush()

    def set_git_branch(self, name: str) -> None:
        if name or "gitBranch" in self._stamp:
            self._stamp["gitBranch"] = name

    def keep(self) -> bool:
        """Write a copy now, without waiting for its first new message. Gives whether all is on disk."""
        self._has_messages = True
        self._flush()
        return self._persist and not self._failing

    def write_summary(self, prompt: str) -> None:
        self._last_prompt = single_spaced(prompt, 200)
        self._add_summary()
        self._flush()

    def close(self) -> None:
        self._flush()
        if timer := self._sync_timer:
            timer.cancel()
            if self._is_worth_keeping:
                self._sync()
        with self._syncing:
            if self._descriptor is not None:
                if self._draft or not self._is_worth_keeping:
                    with suppress(OSError):
                        (self._draft or self.path).unlink()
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
            self._add_line(_title_record(self.title, self.id))
        self._since_summary = 0

    def _take_in(self, reader: LineReader) -> Iterator[Record]:
        for record in reader.records():
            if record.type == HEADER and record.format > FORMAT:
                raise UserError(f"{self._source} was written by a newer Reins; upgrade to open it")
            if record.type == STATE:
                self._state[record.kind].append(record.place if record.place.size > LARGE_STATE else record.value)
            self.title = record.custom_title or self.title
            self._last_prompt = record.last_prompt or self._last_prompt
            yield record

    def _open(self, flags: int) -> int:
        descriptor = os.open(self._draft or self.path, os.O_WRONLY | flags, 0o600)
        if not try_lock(descriptor):
            os.close(descriptor)
            raise SessionInUse(f"session {self.id} is open in another run")
        self._descriptor = descriptor
        return descriptor

    def _create(self) -> int:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._is_new = True
        return self._open(os.O_APPEND | os.O_CREAT | os.O_EXCL)

    def _flush(self) -> None:
        """What a full disk refuses is kept, and offered again with the next line."""
        try:
            while self._persist and (self._is_worth_keeping or self._descriptor is not None) and (due := self._due()):
                descriptor = self._create() if self._descriptor is None else self._descriptor
                del due[: os.write(descriptor, due)]
                self._sync_soon()
            self._failing = False
        except (OSError, SessionInUse) as error:
            if not self._failing:
                self._on_trouble(f"This conversation is not being saved ({error}). Reins will keep trying.")
            self._failing = True

    def _due(self) -> bytearray:
        """The bytes to write next."""
        if not self._copying:
            self._copying += next(self._to_copy, b"")
        if self._draft and not self._copying:
            self._draft.rename(self.path)
            self._draft, self._is_new = None, True
        return self._copying or self._unwritten

    def _sync_soon(self) -> None:
        if self._sync_timer is None:
            timer = threading.Timer(SYNC_SECONDS, self._sync)
            timer.daemon, self._sync_timer = True, timer
            try:
                timer.start()
            except RuntimeError:  # The system has no thread to spare.
                self._sync()

    def _sync(self) -> None:
        """Not every file system can sync."""
        self._sync_timer = None  # First, so that a line which is written meanwhile gets a sync of its own.
        with self._syncing, suppress(OSError):
            if self._descriptor is not None:
                os.fsync(self._descriptor)
            if self._is_new:
                self._is_new, folder = False, os.open(self.path.parent, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)


def _values(stored: Iterable[Any], shape: Any) -> Iterator[Any]:
    for kept in stored:
        value = kept.record().value if isinstance(kept, Place) else kept
        with suppress(msgspec.ValidationError):
            yield msgspec.convert(value, shape) if shape else value


def is_ours(path: Path) -> bool:
    """Ours start with the header, or with as much of it as was written before a crash."""
    header = to_json({"type": HEADER})[:-1]
    with path.open("rb") as file:
        return header.startswith(file.readline(len(header)).rstrip(b"\n"))


def rename_stored(path: Path, title: str) -> None:
    """The session keeps its age, so that --continue still opens the one that was last worked in."""
    with open(os.open(path, os.O_RDWR | os.O_APPEND), "r+b", buffering=0) as file:
        if not try_lock(file.fileno()):
            raise UserError("It is open in another run. Use /rename there.")
        before = os.fstat(file.fileno())
        is_torn = os.pread(file.fileno(), 1, max(before.st_size - 1, 0)) != b"\n"
        line = to_json(_title_record(title, path.stem))
        file.write((b"\n" if is_torn else b"") + line + b"\n")
        os.utime(file.fileno(), ns=(before.st_atime_ns, before.st_mtime_ns))


def _title_record(title: str, session_id: str) -> Json:
    return {"type": "custom-title", "customTitle": title, "sessionId": session_id}
