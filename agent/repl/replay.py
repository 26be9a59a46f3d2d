"""Showing a stored conversation as it looked."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from agent.core.history import Entry
from agent.core.session import Session
from agent.model import server_blocks
from agent.model.assembly import text_of
from agent.repl.calls import ShownCall
from agent.repl.render.lines import count
from agent.repl.view import View
from tools.base import Json, Result, ToolError

ENTRIES_SHOWN = 40


def replay(view: View, session: Session) -> None:
    entries = [entry for entry in session.context.history.entries if not entry.is_meta]
    if len(entries) > ENTRIES_SHOWN:
        view.screen.say(f"{count(len(entries) - ENTRIES_SHOWN, 'earlier message')} not shown. /export has them all.")
    for entry in entries[-ENTRIES_SHOWN:]:
        if entry.is_prompt:
            view.prompt(text_of(entry.decoded()))
            continue
        for block in blocks_of(entry):
            if block["type"] == "text":
                view.answer(block["text"])
            elif block["type"] == "tool_use":
                view.calls[block["id"]] = ShownCall(block["name"], label_of(block, session))
            elif block["type"] == "tool_result":
                result = Result(block.get("content") or "", is_error=bool(block.get("is_error")))
                view.finish(block["tool_use_id"], result)
            elif server_blocks.is_call(block):
                view.calls[block["id"]] = ShownCall(*server_blocks.describe_call(block))
            elif server_blocks.is_result(block):
                view.server_result(block)
    view.end()


def blocks_of(entry: Entry) -> Iterator[Json]:
    """With the texts that citations split joined again."""
    words = ""
    for block in entry.decoded():
        if block["type"] == "text":
            words += block["text"]
            continue
        yield from [{"type": "text", "text": words}] * bool(words)
        words = ""
        yield block
    yield from [{"type": "text", "text": words}] * bool(words)


def label_of(call: Json, session: Session) -> str:
    with suppress(ToolError):
        if tool := session.toolbox.get(call["name"]):
            return tool.label(tool.parse(call["input"]))
    return ""
