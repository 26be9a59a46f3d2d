"""Reading a stored conversation, for a front end that shows it again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent.core.history import Entry, current_branch
from agent.core.session import Session
from agent.core.transcript import LineReader
from agent.features.repeats.notes import OPENING
from tools.base import Result, ToolError
from tools.display import Diff, Display, Hunk, Text
from tools.text import Json, plural, text_block


class StoredPage(Struct, rename="camel"):
    num_lines: int = 0


class StoredResult(Struct, rename="camel"):
    """What the stored result of a call tells of how it looked."""

    file_path: str = ""
    structured_patch: list[Hunk] = []
    type: str = ""
    content: str | None = None
    stdout: str | None = None
    file: StoredPage | None = None


class StoredLine(Struct, rename="camel"):
    uuid: str = ""
    tool_use_result: StoredResult | str = msgspec.field(default_factory=StoredResult)
    """Of a failure, its text."""
    is_compact_summary: bool = False


def whole_conversation(session: Session) -> list[Entry]:
    """What compaction replaced is only in the session file."""
    live = session.history.entries
    if not live:
        return live
    records = (replace(record, is_compact_summary=False) for record in session.file.stored_records())
    stored, _ = current_branch(records)
    return [*takewhile(lambda entry: entry.uuid != live[0].uuid, stored), *live]


def stored_lines(session: Session, entries: list[Entry]) -> defaultdict[str, StoredLine]:
    """The history holds only what the model reads, so the rest comes from the file."""
    found, wanted = defaultdict[str, StoredLine](StoredLine), {entry.uuid for entry in entries}
    with suppress(OSError):
        lines = LineReader(session.file.read_from).decoded(StoredLine)
        found.update((line.uuid, line) for _, line in lines if line and line.uuid in wanted)
    return found


def stored_result(block: Json, outcome: StoredResult | str) -> Result:
    """Where the model was sent only a difference, the user is still shown the result itself."""
    result = Result(block.get("content") or "", is_error=bool(block.get("is_error")))
    if result.text.startswith(OPENING):
        result.content = (outcome if isinstance(outcome, str) else outcome.stdout) or result.content
    if not result.is_error:
        result.display = _display(result.text, StoredResult() if isinstance(outcome, str) else outcome)
    return result


def _display(text: str, outcome: StoredResult) -> Display | None:
    if outcome.type == "create" and outcome.content:
        added = [f"+{line}" for line in outcome.content.removesuffix("\n").split("\n")]
        return Diff(outcome.file_path, [Hunk(0, 0, 1, len(added), added)])
    if outcome.structured_patch:
        return Diff(outcome.file_path, outcome.structured_patch)
    lines = (outcome.file and outcome.file.num_lines) or len(text.splitlines())
    return Text(plural(lines, "line")) if lines > 1 and outcome.stdout is None else None


def blocks_of(entry: Entry) -> Iterator[Json]:
    """With the texts that citations split joined again."""
    words = ""
    for block in entry.decoded():
        if block["type"] == "text":
            words += block["text"]
            continue
        yield from ([text_block(words)] if words else [])
        words = ""
        yield block
    yield from ([text_block(words)] if words else [])


def label_of(call: Json, session: Session) -> str:
    with suppress(ToolError):
        if tool := session.toolbox.get(call["name"]):
            return tool.label(tool.parse(call["input"]))
    return ""
