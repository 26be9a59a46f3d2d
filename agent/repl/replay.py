"""Showing a stored conversation as it looked."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct

from agent.core.compaction import summary_of
from agent.core.history import Entry
from agent.core.session import Session
from agent.core.transcript import LineReader
from agent.features.repeats.notes import OPENING
from agent.model import server_blocks
from agent.model.assembly import text_of
from agent.render.displays import render_answer
from agent.repl.calls import ShownCall
from agent.repl.view import View
from tools.base import Result, ToolError
from tools.display import Diff, Display, Hunk, Text
from tools.text import Json, plural

ENTRIES_WRITTEN = 200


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


def replay(view: View, session: Session) -> None:
    lines, first = _stored_lines(session), session.history.entries[0]
    if lines[first.uuid].is_compact_summary:
        view.screen.say("This conversation goes on from a summary, which Ctrl+O shows.")
        view.screen.remember(partial(render_answer, summary_of(first)))
    entries = [entry for entry in session.history.entries if not entry.is_meta]
    if (earlier := len(entries) - ENTRIES_WRITTEN) > 0:
        view.screen.say(f"Ctrl+O also shows the {plural(earlier, 'message')} before these.")
    try:
        for at, entry in enumerate(entries):
            view.screen.only_remembers = at < earlier
            _show(view, entry, lines[entry.uuid].tool_use_result, session)
    finally:
        view.screen.only_remembers = False
    view.end()


def _show(view: View, entry: Entry, outcome: StoredResult | str, session: Session) -> None:
    if entry.is_prompt:
        view.prompt(text_of(entry.decoded()))
        return
    for block in blocks_of(entry):
        if block["type"] == "text":
            view.screen.show(partial(render_answer, block["text"]))
        elif block["type"] == "tool_use":
            view.calls[block["id"]] = ShownCall(block["name"], label_of(block, session))
        elif block["type"] == "tool_result":
            view.finish(block["tool_use_id"], _result(block, outcome))
        elif server_blocks.is_call(block):
            view.calls[block["id"]] = ShownCall(*server_blocks.describe_call(block))
        elif server_blocks.is_result(block):
            view.server_result(block)


def _stored_lines(session: Session) -> defaultdict[str, StoredLine]:
    """The history holds only what the model reads, so the rest comes from the file."""
    found, live = defaultdict[str, StoredLine](StoredLine), {entry.uuid for entry in session.history.entries}
    with suppress(OSError):
        lines = LineReader(session.file.read_from).decoded(StoredLine)
        found.update((line.uuid, line) for _, line in lines if line and line.uuid in live)
    return found


def _result(block: Json, outcome: StoredResult | str) -> Result:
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
        yield from ([{"type": "text", "text": words}] if words else [])
        words = ""
        yield block
    yield from ([{"type": "text", "text": words}] if words else [])


def label_of(call: Json, session: Session) -> str:
    with suppress(ToolError):
        if tool := session.toolbox.get(call["name"]):
            return tool.label(tool.parse(call["input"]))
    return ""
