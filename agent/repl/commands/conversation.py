"""Starting, shortening, naming, copying and leaving conversations."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from agent import UserError
from agent.commands import rename_conversation
from agent.core.session import Session
from agent.core.session_index import find_session
from agent.model import server_blocks
from agent.model.assembly import text_of
from agent.render.markdown import PARSER
from agent.repl import outside
from agent.repl.dialog import Dialog, Option
from agent.repl.picker import Choice, pick_session
from agent.replay import blocks_of, label_of, whole_conversation
from tools.text import fenced, plural, replace_surrogates

if TYPE_CHECKING:
    from agent.repl.repl import Repl


async def clear(repl: Repl, arguments: str) -> None:
    repl.reopen("clear")
    repl.transcript.forget()
    repl.screen.say("A new conversation begins here. /resume goes back to the last one.")


async def compact(repl: Repl, focus: str) -> None:
    repl.view.begin("Compacting the conversation")
    await repl.app.session.compact(focus)


async def resume(repl: Repl, wanted: str) -> None:
    places = repl.config.places
    if wanted and not any(find_session(home, places.launch, wanted) for home in (places.state, places.claude)):
        raise UserError(f"No conversation has the id or name {wanted}.")
    if chosen := Choice(wanted) if wanted else await pick_session(repl):
        repl.reopen("resume", chosen.resume, as_copy=chosen.as_copy)
        repl.transcript.forget()


async def rename(repl: Repl, name: str) -> None:
    repl.screen.say(rename_conversation(repl.app.session, name))


async def leave(repl: Repl, arguments: str) -> None:
    repl.leave()


async def copy(repl: Repl, what: str) -> None:
    if what not in ("", "code"):
        raise UserError("/copy takes the last answer, and /copy code one of its code blocks.")
    replies = (entry for entry in reversed(repl.app.session.history.entries) if entry.role == "assistant")
    if not (text := next(filter(None, (text_of(entry.decoded()) for entry in replies)), "")):
        raise UserError("There is no answer to copy yet.")
    if what and not (text := await _choose_code(repl, text)):
        return
    repl.screen.say(f"{await outside.copy(repl, text)} {plural(len(text.splitlines()), 'line')}.")


async def _choose_code(repl: Repl, answer: str) -> str:
    blocks = [token.content for token in PARSER.parse(answer) if token.type in ("fence", "code_block")]
    if not (blocks := [block.removesuffix("\n") for block in blocks if block.strip()]):
        raise UserError("The last answer has no code block.")
    if len(blocks) == 1:
        return blocks[0]
    options = [Option(block.strip().splitlines()[0][:70], plural(block.count("\n") + 1, "line")) for block in blocks]
    picked = await repl.screen.ask(Dialog("Copy a code block", options), expected=True)
    return blocks[picked.index] if picked else ""


async def export(repl: Repl, name: str) -> None:
    session = repl.app.session
    path = session.workspace.path(name.strip("'\"") or time.strftime("reins-%Y-%m-%d-%H%M%S.md"))
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(replace_surrogates("\n\n".join(_as_markdown(session))) + "\n")
    except FileExistsError:
        raise UserError(f"{path} exists already. Give another name.") from None
    repl.screen.say(f"Saved the conversation to {path}")


def _as_markdown(session: Session) -> Iterator[str]:
    yield f"# {session.file.title or session.file.id}"
    for entry in whole_conversation(session):
        if entry.is_prompt:
            yield from ("## You", text_of(entry.decoded()), "## Reins")
        elif not entry.is_meta:
            for block in blocks_of(entry):
                if block["type"] == "text":
                    yield block["text"]
                elif block["type"] == "tool_use":
                    yield fenced(f"{block['name']} {label_of(block, session)}".strip())
                elif block["type"] == "tool_result":
                    yield fenced(text_of(block.get("content") or ""))
                elif line := server_blocks.log_line(block):
                    yield fenced(line)
