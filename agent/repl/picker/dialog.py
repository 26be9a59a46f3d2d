"""The picker's state, and what keys do to it."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterator
from itertools import islice

from prompt_toolkit.document import Document

from agent import UserError
from agent.render.lines import BOLD, DIM, YELLOW, fit, one_line, paint
from agent.repl.dialog import Dialog, Picked
from agent.repl.picker import rows as draw
from agent.repl.picker.matches import Matches
from agent.repl.picker.prefilter import Prefilter
from agent.repl.picker.stored import Stored, stored_sessions
from agent.repl.screen import Screen
from agent.settings.load import Config
from permissions.git_layout import current_branch
from tools.text import single_spaced

SEARCH, RENAME = "Search: ", "New name: "
LIST_ROWS, PREVIEW_ROWS = 12, 6
SLICE_SECONDS = 0.01
"""How long each frame goes on searching."""


class Picker(Dialog):
    def __init__(self, screen: Screen, config: Config, sessions: list[Stored], open_id: str) -> None:
        super().__init__("Resume a conversation", [])
        self.entry = SEARCH
        self._screen, self._places, self._open_id = screen, config.places, open_id
        self.prefilter = Prefilter(config.env)
        self._sessions = sessions
        self._everywhere = False
        self._query = self._branch = self._problem = ""
        self._top, self._page = 0, LIST_ROWS
        self._reading: _Reading | None = None
        self._preview: tuple[object, list[str]] = (None, [])
        self._takes_first = False
        """Enter came before the search had found anything."""
        self._look_through(sessions)

    @property
    def chosen(self) -> Stored | None:
        return self._matches.found[self._at] if self._matches.found else None

    def move(self, step: int) -> None:
        if self._reading:
            self._reading.back = max(self._reading.back - step, 0)
        elif self.entry == SEARCH:
            self._matches.advance(self._at + step + 1, SLICE_SECONDS)
            self._at, self._problem = max(min(self._at + step, len(self._matches.found) - 1), 0), ""

    def turn_page(self, direction: int) -> None:
        self.move(direction * self._page)

    def search(self, text: str) -> None:
        if self.entry != SEARCH or text == self._query:
            return
        # More letters find fewer sessions, unless one is an accent, or they have become the start of an id.
        is_narrower = text.startswith(self._query) and text.isascii() and not re.search("[0-9a-fA-F]{8}", text)
        self._query = text
        self._look_through(self._matches.possible if is_narrower else self._sessions)

    def confirm(self, text: str) -> None:
        if self.entry == RENAME:
            self._rename(single_spaced(text))
        elif self.chosen:
            self._close(Picked([self._at]))
        else:
            self._takes_first = True

    def back(self) -> None:
        if self.entry == SEARCH:
            self._close(None)
        else:
            self._return_to_list()

    def toggle_reading(self) -> None:
        if self._reading:
            self._return_to_list()
        elif self.chosen and self.entry == SEARCH:
            self._reading, self.entry = _Reading(self.chosen), ""

    def toggle_projects(self) -> None:
        self._everywhere = not self._everywhere
        listed = stored_sessions(self._places, everywhere=self._everywhere)
        self._sessions = [one for one in listed if one.id != self._open_id]
        self._look_through(self._sessions)

    def toggle_branch(self) -> None:
        here = current_branch(str(self._places.launch))
        self._branch = "" if self._branch else here
        self._look_through(self._sessions)
        self._problem = "" if here else "This folder is on no git branch."

    def begin_rename(self) -> None:
        if self.chosen and not self.chosen.is_ours:
            self._problem = "Reins does not change Claude Code's files. Open it, and /rename the copy."
        elif self.chosen:
            self.entry = RENAME
            self._screen.entry.reset()

    def heading(self, columns: int) -> list[str]:
        """Drawn first in each frame, so the search goes on here."""
        matches = self._matches
        if not matches.advance(self._at + 2 * LIST_ROWS, SLICE_SECONDS):
            self.prefilter.look_for(matches.words, self._sessions)
            asyncio.get_running_loop().call_later(0.001, self._screen.terminal.application.invalidate)
        if self._takes_first and self.chosen:
            self.confirm("")
        if self._reading:
            return [fit(paint(one_line(self._reading.session.title), BOLD, YELLOW), columns)]
        scope = ["all projects" if self._everywhere else "this folder", one_line(self._branch), self._count()]
        return [fit(f"{paint(self.title, BOLD, YELLOW)}  {paint(' · '.join(filter(None, scope)), DIM)}", columns)]

    def menu(self, columns: int, rows: int) -> list[str]:
        if self._reading:
            self._page = rows
            return self._reading.page(columns, rows)
        matches = self._matches
        below = PREVIEW_ROWS + 2 if rows >= PREVIEW_ROWS + 5 else 0
        self._page = page = max(min(rows - below, LIST_ROWS, len(self._sessions)), 1)
        self._top = min(max(self._top, self._at - page + 1), self._at)
        shown = matches.found[self._top : self._top + page]
        marked = self.chosen if self.takes_keys else None
        lines = draw.listing(shown, matches.words, columns, marked)
        lines = _filled(lines or [paint(fit(f"  {self._why_empty()}", columns), DIM)], page)
        if below:  # Its height is fixed, so that the search field stays where it is.
            lines += ["", *_filled(self._preview_rows(columns), PREVIEW_ROWS), ""]
        if self._problem:
            lines[-1] = paint(fit(one_line(self._problem), columns), YELLOW)
        return lines

    def hint(self) -> str:
        if self._reading:
            return "↑↓ PgUp PgDn scroll · Enter resume · Esc back"
        if self.entry == RENAME:
            return "Enter to save · Esc to go back"
        keys = ["Tab read", "Ctrl+R rename", "Ctrl+A this folder" if self._everywhere else "Ctrl+A all projects"]
        keys.append("Ctrl+B any branch" if self._branch else "Ctrl+B this branch")
        return " · ".join(
            ["Enter resume", *keys, "Esc cancel"] if self._screen.columns >= draw.WIDE else [*keys, "Esc"]
        )

    def _look_through(self, sessions: list[Stored]) -> None:
        self._matches = Matches(sessions, self._query, self.prefilter, everywhere=self._everywhere, branch=self._branch)
        self._at, self._top, self._problem, self._takes_first = 0, 0, "", False

    def _count(self) -> str:
        matches = self._matches
        if not matches.found:
            return ""
        if matches.is_complete or not (matches.words or self._branch):
            total = len(matches.found) + len(matches.sessions) - matches.looked_at
            return f"{self._at + 1:,} of {total:,}"
        return f"{self._at + 1:,} of {len(matches.found):,} so far"

    def _why_empty(self) -> str:
        matches = self._matches
        if not matches.is_complete:
            return f"Searching, {len(matches.sessions) - matches.looked_at:,} to go"
        nothing = "Nothing matches" if matches.words or self._branch else "There is no earlier conversation"
        return f"{nothing}." if self._everywhere else f"{nothing} here. Ctrl+A looks in all projects."

    def _preview_rows(self, columns: int) -> list[str]:
        if not (one := self.chosen):
            return []
        matches = self._matches
        if self._preview[0] != (key := (one, matches, columns)):
            self._preview = key, draw.preview(one, matches.passages[one], matches.words, columns, PREVIEW_ROWS)
        return self._preview[1]

    def _rename(self, name: str) -> None:
        self._return_to_list()
        if name and self.chosen:
            try:
                self.chosen.rename(name)
            except (UserError, OSError) as error:
                self._problem = str(error)

    def _return_to_list(self) -> None:
        self._reading, self.entry = None, SEARCH
        self._screen.entry.reset(Document(self._query))


class _Reading:
    """A whole conversation, from its end. Only as much is read and drawn as the user scrolls to."""

    def __init__(self, session: Stored) -> None:
        self.session = session
        self.back = 0
        self._columns = 0
        self._drawn: list[str] = []
        self._rest: Iterator[str] = iter(())

    def page(self, columns: int, rows: int) -> list[str]:
        if columns != self._columns:
            self._columns, self._drawn, self._rest = columns, [], draw.conversation_from_end(self.session, columns)
        self._drawn += islice(self._rest, max(self.back + rows - len(self._drawn), 0))
        self.back = max(min(self.back, len(self._drawn) - rows), 0)
        return self._drawn[self.back : self.back + rows][::-1]


def _filled(lines: list[str], rows: int) -> list[str]:
    return lines + [""] * (rows - len(lines))
