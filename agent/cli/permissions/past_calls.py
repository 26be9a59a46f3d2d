"""The tool calls of past sessions. Our transcripts and Claude Code's have the same layout."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from agent import UserError
from agent.cli.permissions.evaluator import Call
from agent.cli.permissions.screen import warn
from agent.core.gate import DECLINED
from agent.core.session_index import session_files
from agent.core.transcript import LineReader
from agent.settings.places import Places
from permissions import Policy
from permissions.families import facts_of
from tools.text import Json, plural

# How a tool result begins when the person said no: in Reins, and in Claude Code.
_DECLINED = (DECLINED, "The user doesn't want to")
# And when the call was malformed, so that no rule ever saw it.
_MALFORMED = ("Invalid input for ", "InputValidationError")
# What the engine never looks at, unless a rule names that very field.
_BULK = ("content", "old_string", "new_string", "new_source", "edits", "description")


class PastCall(Struct):
    """One call, however often it was made."""

    call: Call
    root: Path
    """Where its session began."""
    times: int = 0
    declined: bool = False


class PastCalls:
    def __init__(self, paths: list[Path], places: Places, policy: Policy) -> None:
        self.files = _files(paths, places)
        self._places = places
        self._dropped = set(_BULK) - {rule.field for rule in policy.rules}
        self._calls: dict[str, PastCall] = {}
        self._by_id: dict[str, PastCall] = {}
        for file in self.files:
            self._read(file)
        self.calls = [past for past in self._calls.values() if facts_of(past.call.tool) and past.times]
        self.total = sum(past.times for past in self.calls)
        if paths and not self.calls:
            raise UserError("No tool calls were found there. A transcript is a .jsonl file with one message a line.")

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
        root = None
        for record in _records(file):
            cwd = Path(record["cwd"]) if isinstance(record.get("cwd"), str) and record["cwd"][:1] == "/" else None
            root = root or cwd
            message = record.get("message")
            content = message.get("content") if isinstance(message, dict) else None
            for block in content if isinstance(content, list) else ():
                match block:
                    case {"type": "tool_use", "id": str(id), "name": str(tool), "input": dict(input)}:
                        kept = {key: value for key, value in input.items() if key not in self._dropped}
                        self._add(id, Call(tool, kept, cwd), root or self._places.launch)
                    case {"type": "tool_result", "tool_use_id": str(id), "is_error": True} if id in self._by_id:
                        answer = str(block.get("content"))[:100]
                        self._by_id[id].declined |= any(start in answer for start in _DECLINED)
                        if any(start in answer[:50] for start in _MALFORMED):
                            self._by_id.pop(id).times -= 1

    def _add(self, id: str, call: Call, root: Path) -> None:
        past = self._calls.setdefault(repr((call, root)), PastCall(call, root))
        # A forked session repeats its parent's calls under the same ids.
        past.times += self._by_id.get(id) is not past
        self._by_id[id] = past


def _files(paths: list[Path], places: Places) -> list[Path]:
    if not paths:
        sessions = session_files(places.state, places.launch)
        if not sessions:
            raise UserError(f"There are no sessions here yet. Name transcripts, such as {places.claude}/projects/NAME.")
    elif missing := [path for path in paths if not path.exists()]:
        raise UserError(f"There is no file or folder {missing[0]}.")
    else:
        sessions = [file for path in paths for file in (sorted(path.rglob("*.jsonl")) if path.is_dir() else [path])]
    subagents = [file for path in sessions for file in sorted(path.with_suffix("").glob("subagents/*.jsonl"))]
    return list(dict.fromkeys(sessions + subagents))


def _records(file: Path) -> Iterator[Json]:
    damaged = 0
    try:
        for _, record in LineReader(file).decoded(Json):
            if record is None:
                damaged += 1
            else:
                yield record
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from None
    if damaged:
        warn(f"{file}: passed over {plural(damaged, 'damaged line')}.")
