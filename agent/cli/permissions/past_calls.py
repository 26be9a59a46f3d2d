"""The tool calls of past sessions. Our transcripts and Claude Code's have the same layout."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from agent import UserError
from agent.cli.permissions.evaluator import Call
from agent.cli.permissions.screen import warn
from agent.core.gate import DECLINED
from agent.core.session_index import session_files
from agent.core.transcript import LineReader, decode_line
from agent.settings.places import Places
from permissions import Policy
from permissions.families import facts_of
from tools.text import Json, plural

# How a tool result begins when the person said no: in Reins, and in Claude Code.
_DECLINED = (DECLINED, "The user doesn't want to")
# And when the call was malformed, so that no rule ever saw it.
_MALFORMED = ("Invalid input for ", "InputValidationError")
# And when it ran, but failed.
_FAILED = "Exit code "
# What the engine never looks at, unless a rule names that very field.
_BULK = ("content", "old_string", "new_string", "new_source", "edits", "description")


class PastCall(Struct):
    """One call, however often it was made."""

    call: Call
    root: Path
    """Where its session began."""
    times: int = 0
    declined: bool = False
    ran: int = 0
    """How often Claude Code let it run."""
    last_ran: float = 0


class Result(Struct):
    id: str
    ran: bool
    declined: bool
    malformed: bool
    time: float


class PastCalls:
    def __init__(self, sessions: list[Path], places: Places, policy: Policy, most: int | None = None) -> None:
        """With `most`, reading stops at that many calls, so the newest sessions should come first."""
        self.files: list[Path] = []
        self.is_partial = False
        self._most = most
        self._answered: set[str] = set()
        self._places = places
        self._dropped = set(_BULK) - {rule.field for rule in policy.rules}
        self._calls: dict[str, PastCall] = {}
        self._by_id: dict[str, PastCall] = {}
        for file in dict.fromkeys(sessions):
            for part in (file, *sorted(file.with_suffix("").glob("subagents/*.jsonl"))):
                if not self.is_partial:
                    self._read(part)
            if self.is_partial:
                break
        self.files = list(dict.fromkeys(self.files))
        self.calls = [past for past in self._calls.values() if facts_of(past.call.tool) and past.times]
        self.total = sum(past.times for past in self.calls)

    @classmethod
    def named(cls, paths: list[Path], places: Places, policy: Policy) -> PastCalls:
        """Those of these transcripts and folders, or else those of this project."""
        if missing := [path for path in paths if not path.exists()]:
            raise UserError(f"There is no file or folder {missing[0]}.")
        given = [file for path in paths for file in (sorted(path.rglob("*.jsonl")) if path.is_dir() else [path])]
        if not paths and not (given := project_sessions(places)):
            raise UserError(f"There are no sessions here yet. Name transcripts, such as {places.claude}/projects/NAME.")
        past = cls(given, places, policy)
        if paths and not past.calls:
            raise UserError("No tool calls were found there. A transcript is a .jsonl file with one message a line.")
        return past

    @property
    def summary(self) -> str:
        return f"{plural(self.total, 'call')} in {plural(len(self.files), 'transcript')}"

    def policies(self, policy: Policy) -> dict[Path, Policy]:
        """For each root, the policy as if it had been launched there."""
        forks = {}
        for root in {past.root for past in self.calls}:
            forks[root] = policy.fork(root=None if root.is_relative_to(self._places.launch) else root)
            forks[root].free_reads = [self._places.state / "projects", self._places.claude / "projects"]
            forks[root].free_writes = [self._places.state / "plans", self._places.claude / "plans"]
        return forks

    def _read(self, file: Path) -> None:
        root, is_claudes = None, file.is_relative_to(self._places.claude)
        uses: list[tuple[str, Call, Path]] = []
        results: list[Result] = []
        for record in _records(file, quick=self._most is not None):
            cwd = Path(record["cwd"]) if isinstance(record.get("cwd"), str) and record["cwd"][:1] == "/" else None
            root = root or cwd
            message = record.get("message")
            content = message.get("content") if isinstance(message, dict) else None
            for block in content if isinstance(content, list) else ():
                match block:
                    case {"type": "tool_use", "id": str(id), "name": str(tool), "input": dict(input)}:
                        kept = {key: value for key, value in input.items() if key not in self._dropped}
                        uses.append((id, Call(tool, kept, cwd), root or self._places.launch))
                    case {"type": "tool_result", "tool_use_id": str(id)}:
                        results.append(_result(id, block, record))
        if self._most is not None and len(uses) > (room := self._most - len(self._by_id)):
            uses, self.is_partial = uses[len(uses) - room :], True
        if uses or self._most is None:
            self.files.append(file)
        for use in uses:
            self._add(*use)
        for result in results:
            if result.id in self._by_id and result.id not in self._answered:
                self._settle(result, is_claudes)

    def _settle(self, result: Result, is_claudes: bool) -> None:
        past = self._by_id[result.id]
        if result.malformed:
            self._by_id.pop(result.id).times -= 1
            return
        self._answered.add(result.id)
        past.declined |= result.declined
        if result.ran and is_claudes:
            past.ran += 1
            past.last_ran = max(past.last_ran, result.time)

    def _add(self, id: str, call: Call, root: Path) -> None:
        past = self._calls.setdefault(repr((call, root)), PastCall(call, root))
        # A forked session repeats its parent's calls under the same ids.
        past.times += self._by_id.get(id) is not past
        self._by_id[id] = past


def project_sessions(places: Places) -> list[Path]:
    """Ours and Claude Code's, newest first."""
    folders = dict.fromkeys([places.launch, places.checkout])
    stores = (places.state, places.claude)
    return _newest_first([file for store in stores for folder in folders for file in session_files(store, folder)])


def all_sessions(places: Places) -> list[Path]:
    return _newest_first([file for store in (places.state, places.claude) for file in store.glob("projects/*/*.jsonl")])


def _newest_first(files: list[Path]) -> list[Path]:
    times = {}
    for file in files:
        with suppress(OSError):  # Old sessions are removed meanwhile.
            if file.is_file() and os.access(file, os.R_OK):
                times[file] = file.stat().st_mtime
    return sorted(times, key=times.__getitem__, reverse=True)


def _result(id: str, block: Json, record: Json) -> Result:
    error = str(block.get("content"))[:100] if block.get("is_error") else None
    time = 0.0
    with suppress(ValueError, OverflowError, OSError):
        time = datetime.fromisoformat(str(record.get("timestamp"))).timestamp()
    if error is None:
        return Result(id, True, False, False, time)
    decision = record.get("permissionDecision")
    refused = isinstance(decision, dict) and decision.get("source") == "user_reject" and "ruleSource" not in decision
    declined = refused or any(start in error for start in _DECLINED)
    return Result(id, error.startswith(_FAILED), declined, any(start in error[:50] for start in _MALFORMED), time)


def _records(file: Path, quick: bool) -> Iterator[Json]:
    """With `quick`, only the lines that speak of a call are decoded."""
    damaged = 0
    try:
        for _, line in LineReader(file).lines():
            if line.isspace() or (quick and b'"tool_use' not in line):
                continue
            if (record := decode_line(line, Json)) is None:
                damaged += 1
            else:
                yield record
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from None
    if damaged:
        warn(f"{file}: passed over {plural(damaged, 'damaged line')}.")
