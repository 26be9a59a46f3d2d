"""Showing a stored conversation as it looked."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from agent.core.compaction import summary_of
from agent.core.history import Entry
from agent.core.session import Session
from agent.core.session_outline import typed_words
from agent.model import server_blocks
from agent.render.changes import ShownReceipt
from agent.render.displays import render_answer
from agent.repl.calls import ShownCall
from agent.repl.receipts import resume_review, write_receipt
from agent.repl.view import View
from agent.replay import StoredResult, blocks_of, label_of, stored_lines, stored_result
from tools.text import plural

if TYPE_CHECKING:
    from agent.repl.repl import Repl

ENTRIES_WRITTEN = 200


def replay(repl: Repl) -> None:
    view, session = repl.view, repl.app.session
    lines, first = stored_lines(session, session.history.entries), session.history.entries[0]
    if lines[first.uuid].is_compact_summary:
        view.transcript.say("This conversation goes on from a summary, which Ctrl+O shows.")
        view.transcript.remember(partial(render_answer, summary_of(first)))
    entries = [entry for entry in session.history.entries if not entry.is_meta]
    if (earlier := len(entries) - ENTRIES_WRITTEN) > 0:
        view.transcript.say(f"Ctrl+O also shows the {plural(earlier, 'message')} before these.")
    receipts = {receipt.after: receipt for receipt in session.file.each("receipt", ShownReceipt)}
    latest = None
    try:
        for at, entry in enumerate(entries):
            view.transcript.only_remembers = at < earlier
            _show(view, entry, lines[entry.uuid].tool_use_result, session)
            if receipt := receipts.get(entry.uuid):
                write_receipt(repl, latest := receipt)
    finally:
        view.transcript.only_remembers = False
    view.end()
    if latest:
        repl.spawn(resume_review(repl, latest))


def _show(view: View, entry: Entry, outcome: StoredResult | str, session: Session) -> None:
    if entry.is_prompt:
        if words := typed_words([block["text"] for block in entry.decoded() if block["type"] == "text"]):
            view.prompt(words)
        return
    for block in blocks_of(entry):
        if block["type"] == "text":
            view.transcript.show(partial(render_answer, block["text"]))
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
