"""Showing a stored conversation as it looked."""

from __future__ import annotations

from functools import partial

from agent.core.compaction import summary_of
from agent.core.history import Entry
from agent.core.session import Session
from agent.core.session_outline import typed_words
from agent.model import server_blocks
from agent.render.changes import ShownReceipt
from agent.render.displays import render_answer
from agent.repl.calls import ShownCall
from agent.repl.view import View
from agent.replay import StoredResult, blocks_of, label_of, stored_lines, stored_result
from tools.text import plural

ENTRIES_WRITTEN = 200


def replay(view: View, session: Session) -> None:
    lines, first = stored_lines(session, session.history.entries), session.history.entries[0]
    if lines[first.uuid].is_compact_summary:
        view.screen.say("This conversation goes on from a summary, which Ctrl+O shows.")
        view.screen.remember(partial(render_answer, summary_of(first)))
    entries = [entry for entry in session.history.entries if not entry.is_meta]
    if (earlier := len(entries) - ENTRIES_WRITTEN) > 0:
        view.screen.say(f"Ctrl+O also shows the {plural(earlier, 'message')} before these.")
    receipts = {receipt.after: receipt for receipt in session.file.each("receipt", ShownReceipt)}
    try:
        for at, entry in enumerate(entries):
            view.screen.only_remembers = at < earlier
            _show(view, entry, lines[entry.uuid].tool_use_result, session)
            if receipt := receipts.get(entry.uuid):
                view.screen.show(receipt.rows, partial(receipt.rows, whole=True))
    finally:
        view.screen.only_remembers = False
    view.end()


def _show(view: View, entry: Entry, outcome: StoredResult | str, session: Session) -> None:
    if entry.is_prompt:
        if words := typed_words([block["text"] for block in entry.decoded() if block["type"] == "text"]):
            view.prompt(words)
        return
    for block in blocks_of(entry):
        if block["type"] == "text":
            view.screen.show(partial(render_answer, block["text"]))
        elif block["type"] == "thinking":
            view.thought(block.get("thinking", ""))
        elif block["type"] == "tool_use":
            view.calls[block["id"]] = ShownCall(block["name"], label_of(block, session))
        elif block["type"] == "tool_result":
            view.finish(block["tool_use_id"], stored_result(block, outcome))
        elif server_blocks.is_call(block):
            view.calls[block["id"]] = ShownCall(*server_blocks.describe_call(block))
        elif server_blocks.is_result(block):
            view.server_result(block)
