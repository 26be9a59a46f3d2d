"""Taking the conversation away: to the clipboard, or to a file."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from itertools import takewhile
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.core.entries import Entry, current_branch
from agent.core.session import Session
from agent.core.session_lines import LineReader
from agent.errors import UserError
from agent.model import server_blocks
from agent.model.assembly import text_of
from agent.repl import outside
from agent.repl.dialog import Dialog, Option
from agent.repl.render.lines import count
from agent.repl.render.markdown import PARSER
from agent.repl.replay import blocks_of, label_of
from tools.text import mend

if TYPE_CHECKING:
    from agent.repl.repl import Repl


async def copy(repl: Repl, what: str) -> None:
    if what not in ("", "code"):
        raise UserError("/copy takes the last answer, and /copy code one of its code blocks.")
    replies = (entry for entry in reversed(repl.app.session.context.history.entries) if entry.role == "assistant")
    if not (text := next(filter(None, (text_of(entry.decoded()) for entry in replies)), "")):
        raise UserError("There is no answer to copy yet.")
    if what and not (text := await _choose_code(repl, text)):
        return
    repl.screen.say(f"{await outside.copy(repl, text)} {count(len(text.splitlines()), 'line')}.")


async def _choose_code(repl: Repl, answer: str) -> str:
    blocks = [token.content for token in PARSER.parse(answer) if token.type in ("fence", "code_block")]
    if not (blocks := [block.removesuffix("\n") for block in blocks if block.strip()]):
        raise UserError("The last answer has no code block.")
    if len(blocks) == 1:
        return blocks[0]
    options = [Option(block.strip().splitlines()[0][:70], count(block.count("\n") + 1, "line")) for block in blocks]
    picked = await repl.screen.ask(Dialog("Copy a code block", options), expected=True)
    return blocks[picked.index] if picked else ""


async def export(repl: Repl, name: str) -> None:
    session = repl.app.session
    path = session.workspace.path(name.strip("'\"") or time.strftime("reins-%Y-%m-%d-%H%M%S.md"))
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(mend("\n\n".join(_as_markdown(session))) + "\n")
    except FileExistsError:
        raise UserError(f"{path} exists already. Give another name.") from None
    repl.screen.say(f"Saved the conversation to {path}")


def _as_markdown(session: Session) -> Iterator[str]:
    yield f"# {session.file.title or session.file.id}"
    for entry in _whole_conversation(session):
        if entry.is_prompt:
            yield from ("## You", text_of(entry.decoded()), "## Reins")
        elif not entry.is_meta:
            for block in blocks_of(entry):
                if block["type"] == "text":
                    yield block["text"]
                elif block["type"] == "tool_use":
                    yield _fenced(f"{block['name']} {label_of(block, session)}".strip())
                elif block["type"] == "tool_result":
                    yield _fenced(text_of(block.get("content") or ""))
                elif line := server_blocks.one_line(block):
                    yield _fenced(line)


def _whole_conversation(session: Session) -> list[Entry]:
    """What compaction replaced is only in the session file."""
    live = session.context.history.entries
    if not live or not session.file.path.exists():
        return live
    records = (replace(record, is_compact_summary=False) for record in LineReader(session.file.path).records())
    stored, _ = current_branch(records)
    return [*takewhile(lambda entry: entry.uuid != live[0].uuid, stored), *live]


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text}\n{fence}"
