"""What a run has done so far, on disk before it is acted on, so that the next run can carry on."""

from __future__ import annotations

import os
from collections import defaultdict
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from agent import UserError
from agent.text import to_json
from tools.concurrency import try_lock
from tools.text import Json

MOST_PAUSES = 25


class Begun(Struct, tag=True):
    fingerprint: str


class Submission(Struct, tag=True):
    """Written before the request leaves, and again once the batch's id is known."""

    mark: str
    """Starts each `custom_id`, by which the batch can be told from any other."""
    lines: list[int]
    newest_before: tuple[str, float] | None
    """The id and creation time of the account's newest batch just before."""
    batch_id: str = ""
    sent_at: float = 0


class Outcome(Struct, tag=True):
    mark: str
    line: int
    result: Json


class Closed(Struct, tag=True):
    mark: str
    how: Literal["collected", "never_arrived"]


Record = Begun | Submission | Outcome | Closed


class Journal:
    """Held by one run at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fingerprint = ""
        self.open: dict[str, Submission] = {}
        self.batch_ids: set[str] = set()
        self.results: defaultdict[int, list[Json]] = defaultdict(list)
        """For each line, the result of each round. There are several when the turn was paused."""
        self._uncollected: defaultdict[str, dict[int, Json]] = defaultdict(dict)
        self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "a+b")
        if not try_lock(self._file.fileno()):
            self._file.close()
            raise UserError(f"another run is working on {path}")
        self._replay()

    def write(self, record: Record) -> None:
        self._file.write(to_json(record) + b"\n")
        if not isinstance(record, Outcome):  # Outcomes count only once their batch is closed.
            self._file.flush()
            os.fsync(self._file.fileno())
        self._apply(record)

    def is_done(self, line: int) -> bool:
        results = self.results[line]
        return bool(results) and (len(results) > MOST_PAUSES or not is_paused(results[-1]))

    def close(self) -> None:
        self._file.close()

    def _replay(self) -> None:
        self._file.seek(0)
        decode, whole = msgspec.json.Decoder(Record).decode, 0
        for number, line in enumerate(self._file, 1):
            if not line.endswith(b"\n"):  # A kill tore it, so nothing was done on the strength of it.
                self._file.truncate(whole)
                break
            try:
                self._apply(decode(line))
            except (msgspec.DecodeError, KeyError, UnicodeError):
                raise UserError(f"{self.path}:{number} is damaged, so it is not known what was submitted") from None
            whole += len(line)

    def _apply(self, record: Record) -> None:
        match record:
            case Begun():
                self.fingerprint = record.fingerprint
            case Submission():
                self.open[record.mark] = record
                self.batch_ids.add(record.batch_id)
            case Outcome():
                self._uncollected[record.mark][record.line] = record.result
            case Closed():
                lines, results = self.open.pop(record.mark).lines, self._uncollected.pop(record.mark, {})
                for line in lines if record.how == "collected" else ():
                    self.results[line].append(results.get(line, {"type": "missing"}))


def is_paused(result: Json) -> bool:
    return bool(result.get("message", {}).get("stop_reason") == "pause_turn")
