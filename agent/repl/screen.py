"""What is on screen below the transcript: the live rows with the draft, a dialog or the pager."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from itertools import islice

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    ConditionalContainer,
    Dimension,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.layout.processors import BeforeInput, ConditionalProcessor, PasswordProcessor
from prompt_toolkit.utils import get_cwidth
from prompt_toolkit.widgets import SearchToolbar

from agent.render.lines import DIM, YELLOW, fit, fold, paint, unstyled
from agent.repl.dialog import Dialog, Picked
from agent.repl.draft import Draft
from agent.repl.early import MARK, EarlyPrompt
from agent.repl.pager import Page
from agent.repl.terminal import ERASE_DOWN, Rows, Terminal
from agent.repl.transcript import REDRAWN_ROWS, Transcript

TYPING_PAUSE = 1.5
"""Seconds without a change to the draft before a question may take its place."""
READING_TIME = 0.3
"""A key that comes this soon after a question was drawn cannot be an answer to it."""
CURSOR_STAYS = 3
"""Seconds after a change to the draft."""


class Screen:
    def __init__(self, transcript: Transcript, draft: Draft, early: EarlyPrompt) -> None:
        self.transcript, self.draft, self._output = transcript, draft, transcript.output
        self.say, self.show, self.draw = transcript.say, transcript.show, transcript.draw
        self.keys = KeyBindings()
        self.above: Callable[[int], list[str]] = lambda columns: []
        """The live rows over the draft. Their end is shown if they do not all fit."""
        self.below: Callable[[int], list[str]] = lambda columns: []
        self.pager: Page | None = None
        self.entry = Buffer(multiline=False, on_text_changed=self._entry_changed)
        self._asked: Dialog | None = None
        self._drawn_at: float | None = None
        self._body_is_written = False
        self._one_question = asyncio.Lock()
        self._top, self._bottom = Rows(), Rows()
        self._drafting = True
        self.terminal = Terminal(self._layout(), self.keys, self._output, early, self._compose)
        self._widths = {self.columns}
        """Those that the window has had since it was last laid out."""

    @property
    def columns(self) -> int:
        return self.terminal.size.columns

    @property
    def dialog(self) -> Dialog | None:
        """The question that keys go to."""
        return self._asked if self._asked and self._asked.takes_keys and not self.pager else None

    def redraw(self) -> None:
        """At an unchanged width only the window is filled, so that the scrollback gets nothing twice."""
        rows, columns = self.terminal.size
        room = rows - self.terminal.live_rows if self._widths == {columns} else max(rows, REDRAWN_ROWS)
        self._widths = {columns}
        self.transcript.write_again(room, f"\x1b[H{ERASE_DOWN}")

    def page(self, pager: Page | None) -> None:
        self.pager, self.terminal.fill_screen = pager, bool(pager)
        self.hold_question()

    def hold_question(self) -> None:
        """It takes no keys until it has been in view again."""
        self._drawn_at = None
        if self._asked:
            self._asked.takes_keys = False
        if not (self._asked and self._asked.entry):
            self.entry.reset()
        self._focus()
        self.terminal.application.invalidate()

    async def ask(self, dialog: Dialog, *, expected: bool = False) -> Picked | None:
        """Gives None for Esc. A dialog that the user has just called up is `expected`, and takes keys at once."""
        async with self._one_question:
            self._asked, self._drawn_at, self._body_is_written = dialog, None, False
            self.entry.reset()
            dialog.is_expected = expected
            can_be_seen = self.terminal.application.is_running and not self.pager
            dialog.takes_keys = expected and can_be_seen and time.monotonic() - self.draft.changed_at > TYPING_PAUSE
            self._focus()
            self.terminal.application.invalidate()
            try:
                return await dialog.answer
            finally:
                self._asked = None
                self.entry.reset()
                self._focus()
                self.terminal.refresh()

    def _compose(self) -> None:
        rows, columns = self.terminal.size
        self._widths.add(columns)
        self._output.settle(columns)
        self.terminal.is_typing = bool(self.entry_prompt) or time.monotonic() - self.draft.changed_at < CURSOR_STAYS
        if self.pager:
            self._drafting, self._bottom.lines = False, []
            self._top.lines = self.pager.page(columns, rows - bool(self.pager.entry))
            if self.pager.is_loading:
                asyncio.get_running_loop().call_later(0.001, self.terminal.application.invalidate)
        elif self._asked and self._may_show(self._asked):
            self._drafting, self._bottom.lines = False, ["", paint(fit(f"  {self._asked.hint()}", columns), DIM)]
            self._top.lines = self._question(self._asked, columns, rows - 3 - bool(self._asked.entry))
        elif self.terminal.is_resizing:  # Long rows, wrapped anew at each step, would climb into the scrollback.
            self._drafting, self._top.lines, self._bottom.lines = True, [""], []
        else:
            self._drafting, self._bottom.lines = True, self.below(columns)[: max(rows - 3, 1)]
            room = max(rows - len(self._bottom.lines) - self._draft_height(rows, columns) - 2, 0)
            waiting = ["", paint("A question waits until you stop typing", YELLOW)]
            if not self._asked or self._output.is_behind:
                waiting = []
            live = [row for line in self.above(columns) + waiting for row in fold(line, columns)]
            self._top.lines = [*live[max(len(live) - room, 0) :], ""]
        self._focus()

    def _may_show(self, dialog: Dialog) -> bool:
        """Typing holds a question back, and keys go on to the draft until the question has been in view a moment."""
        if dialog.takes_keys:
            return True
        if self._output.is_behind:  # What it asks about may be among the output.
            self._drawn_at = None
            return False
        now = time.monotonic()
        if (pause := self.draft.changed_at + TYPING_PAUSE - now) > 0:
            self._drawn_at = None
            self.terminal.refresh(pause)
            return False
        if self._drawn_at is None:
            self._drawn_at = now
        if (reading := self._drawn_at + READING_TIME - now) > 0:
            self.terminal.refresh(reading)
        else:
            dialog.takes_keys = True
        return True

    def _question(self, dialog: Dialog, columns: int, rows: int) -> list[str]:
        """What does not fit goes to the scrollback in full: nobody should approve what they could not see."""
        heading = ["", *dialog.heading(columns)]
        menu = dialog.menu(columns, max(min(rows - len(heading) - 1, 12 if dialog.searchable else rows), 1))
        body = [] if self._body_is_written else list(islice(dialog.body(columns), max(rows, 1)))
        # prompt_toolkit counts each part of an emoji, and cuts a row that it finds too wide.
        is_cut = any(get_cwidth(unstyled(row)) > columns for row in body)
        if is_cut or (body and len(heading) + len(body) + len(menu) + 2 > rows):
            self.show(dialog.body)
            self._body_is_written, body = True, []
        return [*heading, *(["", *body] if body else []), "", *menu][-max(rows, 1) :]

    def _draft_height(self, rows: int, columns: int) -> int:
        lines = self.draft.buffer.document.lines[:rows]
        return min(sum(len(line) // max(columns - 2, 1) + 1 for line in lines), max(rows // 2, 1))

    def _focus(self) -> None:
        layout = self.terminal.application.layout
        if self.dialog or self.pager:
            layout.current_window = self._entry_window
        elif layout.current_window is self._entry_window:
            layout.current_window = self._draft_window

    @property
    def entry_prompt(self) -> str:
        return self.pager.entry if self.pager else self.dialog.entry if self.dialog else ""

    def _entry_changed(self, entry: Buffer) -> None:
        if self.dialog:
            self.dialog.search(entry.text)

    def _layout(self) -> Layout:
        prompt = "Search history: "
        search = SearchToolbar(backward_search_prompt=prompt, forward_search_prompt=prompt, ignore_case=True)
        self._draft_window = Window(
            BufferControl(self.draft.buffer, search_buffer_control=search.control, preview_search=True),
            height=lambda: Dimension(min=1, max=max(self.terminal.size.rows // 2, 1)),
            get_line_prefix=lambda line, wrapped: [("ansicyan bold", "  " if line or wrapped else MARK)],
            wrap_lines=True,
            dont_extend_height=True,
        )
        is_secret = Condition(lambda: bool(self.dialog and self.dialog.current and self.dialog.current.secret))
        masked = ConditionalProcessor(PasswordProcessor(), is_secret)
        self._entry_window = Window(
            BufferControl(self.entry, [masked, BeforeInput(lambda: self.entry_prompt, "bold")]), height=1
        )
        windows: list[AnyContainer] = [
            self._top.window,
            ConditionalContainer(self._draft_window, Condition(lambda: self._drafting)),
            ConditionalContainer(self._entry_window, Condition(lambda: bool(self.entry_prompt))),
            search,
            self._bottom.window,
        ]
        return Layout(HSplit(windows, align=VerticalAlign.TOP), self._draft_window)
