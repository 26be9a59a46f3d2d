"""Choosing an earlier conversation."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

from agent import UserError
from agent.core.session_index import Listed, is_session_id, list_sessions
from agent.repl.dialog import Dialog, Option
from agent.settings.places import Places
from tools.text import plural

if TYPE_CHECKING:
    from agent.repl.repl import Repl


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
    return _age(time.time() - one.modified) + (" · from Claude Code" if is_theirs else "")


def _age(seconds: float) -> str:
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return f"{plural(int(seconds // size), unit)} ago"
    return "just now"
