"""Leaving the main line of a conversation: for one question, or in a branch."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING

from agent import UserError
from agent.core.session_outline import title_of
from agent.render.displays import render_answer
from agent.render.lines import DIM, MAGENTA, fit, one_line, paint
from agent.repl.dialog import Dialog, Option
from agent.repl.picker.stored import stored_sessions
from agent.settings.places import Places
from tools.text import plural, single_spaced

if TYPE_CHECKING:
    from agent.assemble import App
    from agent.repl.repl import Repl

NAMES_COMPARED = 200


async def btw(repl: Repl, question: str) -> None:
    session, side = repl.app.session, repl.side_questions
    if question:
        if not session.inbox.busy:
            repl.view.begin("Answering on the side")
        await side.ask(question)
    elif not side.exchanges:
        raise UserError("Give the question: /btw which file had the retry logic?")
    asked, answer = side.exchanges[-1]

    def render(columns: int) -> Iterator[str]:
        bar = paint("│ ", MAGENTA)
        yield bar + paint(fit(f"On the side, not kept: {one_line(asked)}", columns - 2), DIM)
        yield from (bar + row for row in render_answer(answer, columns - 2))

    repl.screen.show(render)


async def branch(repl: Repl, name: str) -> None:
    session = repl.app.session
    original = session.file
    if not session.history.entries:
        raise UserError("There is no conversation to branch yet.")
    if not repl.options.persist or not original.keep():
        raise UserError("This conversation is not being saved, so it cannot be branched.")
    if running := session.workspace.tasks.running:
        title = f"Branching stops {plural(len(running), 'background task')}"
        picked = await repl.screen.ask(Dialog(title, [Option("Branch", key="y"), Option("Cancel", key="n")]))
        if not picked or picked.index:
            return
    name = single_spaced(name) or await asyncio.to_thread(_free_name, title_of(original.path), repl.config.places)
    review = repl.review

    def arrive(app: App) -> None:
        repl.review = review  # Its receipt is still on the screen, and the files are the same.
        app.session.file.rename(name)
        app.session.file.keep()
        repl.screen.say(f"You are now in a copy called {name}. Files are shared with the original.")
        repl.screen.say(f"To go back to it: /resume {original.id}")

    repl.reopen("resume", str(original.path), as_copy=True, arrive=arrive)


def _free_name(title: str, places: Places) -> str:
    stem = re.sub(r" \(branch(?: \d+)?\)$", "", title)[:60].rstrip()
    taken = {one.title for one in stored_sessions(places, everywhere=False)[:NAMES_COMPARED]}
    names = (f"{stem} (branch{f' {number}' if number > 1 else ''})" for number in count(1))
    return next(name for name in names if name not in taken)
