"""Starting, shortening, naming and leaving conversations."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

from agent.core.session_index import Listed, find_session, is_session_id, list_sessions
from agent.errors import UserError
from agent.repl.dialog import Dialog, Option
from agent.repl.render.lines import count
from agent.settings.places import Places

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
    if wanted and not any(find_session(home, places.launch, wanted) for home in (places.state, places.claude)):
        raise UserError(f"No conversation has the id or name {wanted}.")
    if chosen := wanted or await pick_session(repl):
        repl.reopen("resume", chosen)
        repl.screen.forget()


async def pick_session(repl: Repl) -> str | None:
    places, current = repl.config.places, repl.opened and repl.opened.session.file.id
    ours = await asyncio.to_thread(list_sessions, places.state, places.launch)
    theirs = await asyncio.to_thread(list_sessions, places.claude, places.launch)
    found = [one for one in ours if one.id != current] + [one for one in theirs if is_session_id(one.id)]
    if not found:
        raise UserError("There is no earlier conversation in this folder.")
    found.sort(key=lambda one: -one.modified)
    options = [Option(_short(one.title) or one.id, _about(one, places)) for one in found]
    picked = await repl.screen.ask(Dialog("Resume a conversation", options, searchable=True), expected=True)
    return found[picked.index].id if picked else None


def _short(title: str) -> str:
    return title if len(title) <= 60 else f"{title[:59]}…"


def _about(one: Listed, places: Places) -> str:
    is_theirs = one.path.is_relative_to(places.claude / "projects")
    return _age(time.time() - one.modified) + " · from Claude Code" * is_theirs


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
