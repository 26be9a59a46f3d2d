"""Starting, shortening, naming and leaving conversations."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

from agent.core.session_index import find_session, list_sessions
from agent.errors import UserError
from agent.repl.dialog import Dialog, Option
from agent.repl.render.lines import count

if TYPE_CHECKING:
    from agent.repl.repl import Repl


async def clear(repl: Repl, arguments: str) -> None:
    repl.reopen("clear")
    repl.screen.forget()
    repl.screen.say("A new conversation begins here. /resume goes back to the last one.")


async def compact(repl: Repl, focus: str) -> None:
    repl.view.begin("Compacting the conversation")
    await repl.app.session.compact(focus)


async def resume(repl: Repl, wanted: str) -> None:
    places = repl.config.places
    if wanted and not find_session(places.state, places.launch, wanted):
        raise UserError(f"No conversation has the id or name {wanted}.")
    if chosen := wanted or await pick_session(repl):
        repl.reopen("resume", chosen)
        repl.screen.forget()


async def pick_session(repl: Repl) -> str | None:
    places, current = repl.config.places, repl.opened and repl.opened.session.file.id
    found = [one for one in await asyncio.to_thread(list_sessions, places.state, places.launch) if one.id != current]
    if not found:
        raise UserError("There is no earlier conversation in this folder.")
    options = [Option(_short(one.title) or one.id, _age(time.time() - one.modified)) for one in found]
    picked = await repl.screen.ask(Dialog("Resume a conversation", options, searchable=True), expected=True)
    return found[picked.index].id if picked else None


def _short(title: str) -> str:
    return title if len(title) <= 60 else f"{title[:59]}…"


def _age(seconds: float) -> str:
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return f"{count(int(seconds // size), unit)} ago"
    return "just now"


async def rename(repl: Repl, name: str) -> None:
    if not (name := " ".join(name.split())):
        raise UserError("Give the name: /rename fix the login")
    repl.app.session.file.rename(name)
    repl.screen.say(f"This conversation is now called {name}.")


async def leave(repl: Repl, arguments: str) -> None:
    repl.leave()
