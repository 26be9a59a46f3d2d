"""Choosing an earlier conversation."""

from __future__ import annotations

import asyncio
import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct
from prompt_toolkit.filters import Condition, Filter
from prompt_toolkit.key_binding import KeyPressEvent

from agent import UserError
from agent.render.console import prose
from agent.render.lines import DIM
from agent.repl import outside
from agent.repl.dialog import Dialog, Option
from agent.repl.picker.dialog import SEARCH, Picker
from agent.repl.picker.stored import Stored, stored_sessions
from agent.repl.screen import Screen

if TYPE_CHECKING:
    from agent.repl.repl import Repl


class Choice(Struct):
    resume: str
    as_copy: bool = False


async def pick_session(repl: Repl) -> Choice | None:
    places, open_id = repl.config.places, repl.opened.session.file.id if repl.opened else ""
    for everywhere in (False, True):
        listed = await asyncio.to_thread(stored_sessions, places, everywhere=everywhere)
        if sessions := [one for one in listed if one.id != open_id]:
            break
    else:
        raise UserError("There is no earlier conversation.")
    picker = Picker(repl.screen, repl.config, [] if everywhere else sessions, open_id)
    async with aclosing(picker.prefilter):
        with _keys(repl.screen, picker):
            picked = await repl.screen.ask(picker, expected=True)
    if not (picked and (chosen := picker.chosen)):
        return None
    return Choice(str(chosen.path)) if chosen.is_here else await _from_elsewhere(repl, chosen)


async def _from_elsewhere(repl: Repl, chosen: Stored) -> Choice | None:
    """Settings, rules and trust belong to the folder where Reins was started, so it does not move by itself."""
    options = [Option("Go on here, in a copy", "with this folder's files, settings and rules")]
    if is_there := os.path.isdir(chosen.folder):
        options.insert(0, Option("Copy the command that opens it there"))
    where = chosen.folder if is_there else f"{chosen.folder}, which is gone"
    dialog = Dialog("This conversation belongs to another folder", options, lambda columns: prose(where, columns, DIM))
    if not (picked := await repl.screen.ask(dialog, expected=True)):
        return None
    if picked.index == len(options) - 1:
        return Choice(str(chosen.path), as_copy=True)
    command = f"cd {shlex.quote(chosen.folder)} && reins --resume {shlex.quote(chosen.id)}"
    repl.screen.say(command)
    repl.screen.say(f"{await outside.copy(repl, command)} that command.")
    return None


@contextmanager
def _keys(screen: Screen, picker: Picker) -> Iterator[None]:
    """Those that other dialogs lack."""
    is_open = Condition(lambda: screen.dialog is picker)
    listing = is_open & Condition(lambda: picker.entry == SEARCH)

    def bind(key: str, act: Callable[[], None], when: Filter) -> Callable[[KeyPressEvent], object]:
        return screen.keys.add(key, filter=when, eager=True)(lambda event: act())

    handlers = [
        bind("tab", picker.toggle_reading, is_open),
        bind(" ", picker.toggle_reading, is_open & Condition(lambda: not (picker.entry and screen.entry.text))),
        bind("pageup", lambda: picker.turn_page(-1), is_open),
        bind("pagedown", lambda: picker.turn_page(1), is_open),
        bind("c-a", picker.toggle_projects, listing),
        bind("c-b", picker.toggle_branch, listing),
        bind("c-r", picker.begin_rename, listing),
    ]
    try:
        yield
    finally:
        for handler in handlers:
            screen.keys.remove(handler)
