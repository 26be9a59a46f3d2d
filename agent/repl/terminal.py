"""The terminal under prompt_toolkit. A frame puts finished lines into the scrollback, and the live area below them."""

from __future__ import annotations

import asyncio
import os
import re
import select
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import lru_cache

from prompt_toolkit.application import Application, in_terminal, run_in_terminal
from prompt_toolkit.data_structures import Point, Size
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyBindingsBase
from prompt_toolkit.layout import Layout, UIContent, UIControl, Window
from prompt_toolkit.layout.screen import Char
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output

from agent.render.lines import REVERSE, paint
from agent.render.theme import BACKGROUND_QUERY, BACKGROUND_REPLY, THEME
from agent.repl.early import EarlyPrompt, send
from agent.repl.output import Output, window_size

ESCAPE_SECONDS = 0.025
"""How long an Esc waits to see whether it begins a sequence."""
RESIZE_SECONDS = 0.4
"""A window whose size has held for this long is no longer being dragged."""
ANSWER_SECONDS = 0.3
"""How long a terminal may take to say what its background is."""
QUICK_ANSWER_SECONDS = 0.04
"""How long output waits for that. Some terminals never answer."""
ERASE_DOWN = "\x1b[C\x1b[J\r\x1b[K"
"""Always from a row's start. From the top left corner, tmux would first copy it all to the scrollback."""
_DEPTHS = {0: ColorDepth.DEPTH_1_BIT, 16: ColorDepth.DEPTH_4_BIT, 256: ColorDepth.DEPTH_8_BIT}


class Rows(UIControl):
    """Styled lines that are set before each frame."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.window = Window(self, height=lambda: len(self.lines))

    def create_content(self, width: int, height: int) -> UIContent:
        lines = self.lines
        return UIContent(lambda number: _fragments(lines[number]), len(lines), show_cursor=False)


@lru_cache(512)
def _fragments(line: str) -> StyleAndTextTuples:
    return ANSI(line).__pt_formatted_text__() if "\x1b" in line else [("", line)]


class _Vt100(Vt100_Output):
    """Sends a frame in one write, so that the erased live area is never seen."""

    in_frame = False

    def flush(self) -> None:
        if not self.in_frame:
            super().flush()

    def erase_down(self) -> None:
        self.write_raw(ERASE_DOWN)

    def disable_bracketed_paste(self) -> None:
        if not self.in_frame:
            super().disable_bracketed_paste()


class _Parser(Vt100Parser):
    """Takes the terminal's word on its background out from among the keys."""

    _held = ""
    is_answer_due = False

    def feed(self, data: str) -> None:
        keys = BACKGROUND_REPLY.split(self._held + data)
        for colour in keys[1::2]:
            THEME.note_background(colour)
            self.is_answer_due = False
        data = "".join(keys[::2])
        begun = re.search(r"\x1b\](?:1|11|11;[\w:/]{0,40}\x1b?)?\Z", data[-50:])
        self._held = begun[0] if begun else ""
        super().feed(data.removesuffix(self._held))


class _Application(Application[None]):
    def _on_resize(self) -> None:
        self.invalidate()  # The frame sees to it, as one may come before the signal does.


class Terminal:
    def __init__(
        self,
        layout: Layout,
        keys: KeyBindingsBase,
        output: Output,
        early: EarlyPrompt,
        before_frame: Callable[[], None],
    ) -> None:
        self.refresh, self.send = output.refresh, send
        self.fill_screen = False
        """Whether frames go to the alternate screen. Finished lines wait meanwhile."""
        self.is_typing = False
        """While the user is, the cursor stays in the draft, where an input method looks for it."""
        self._output, self._early, self._before_frame = output, early, before_frame
        self._last_fault = self._title = ""
        self._holds_title = False
        self._resized_at = self._asked_at = 0.0
        self._input = Vt100Input(sys.stdin)
        self._input.vt100_parser = self._parser = _Parser(self._input.vt100_parser.feed_key_callback)
        self._vt100 = _Vt100(sys.stdout, _size, os.environ.get("TERM"), enable_cpr=False)
        self.application = _Application(
            layout,
            key_bindings=keys,
            color_depth=_DEPTHS.get(THEME.colours, ColorDepth.DEPTH_24_BIT),
            erase_when_done=True,
            include_default_pygments_style=False,
            max_render_postpone_time=None,
            terminal_size_polling_interval=None,
            before_render=self._open_frame,
            after_render=self._close_frame,
            input=self._input,
            output=self._vt100,
        )
        self.application.ttimeoutlen = ESCAPE_SECONDS

    @property
    def size(self) -> Size:
        return _size()

    @property
    def is_resizing(self) -> bool:
        """If so, a frame follows once it is over."""
        if (left := self._resized_at + RESIZE_SECONDS - time.monotonic()) > 0:
            self.refresh(left)
        return left > 0

    @property
    def live_rows(self) -> int:
        screen = self.application.renderer.last_rendered_screen
        return screen.height if screen else 0

    @property
    def is_lent(self) -> bool:
        return self.application._running_in_terminal

    async def run(self, until: asyncio.Task[None]) -> None:
        """Until that task is done, or until the terminal goes away, which raises EOFError."""

        def take_over() -> None:
            self._vt100.write_raw("\r")
            typed = self._output.hand_over(self.application.invalidate)
            self._input.vt100_parser.feed(self._input.stdin_reader._stdin_decoder.decode(typed))
            self.ask_background()
            self.set_title(self._title)
            until.add_done_callback(lambda _: self._stop())
            self.application.key_processor.feed_multiple(self._input.flush_keys())

        try:
            await self.application.run_async(take_over, set_exception_handler=False)
        finally:
            with suppress(OSError):  # The window may be gone.
                self._return_title()
        # An answer that is still on its way would be typed into the user's shell.
        while self._parser.is_answer_due and (left := self._asked_at + ANSWER_SECONDS - time.monotonic()) > 0:
            if select.select([0], [], [], left)[0]:
                self._input.read_keys()

    def _stop(self) -> None:
        self.fill_screen = False
        self._output.finish()
        if self.application.is_running and not self.application.is_done:
            self.application.exit()

    def ask_background(self) -> None:
        """The answer comes among the keys. A terminal that has given none is not asked again."""
        if (
            THEME.follows_terminal
            and self.application.is_running
            and not self.is_lent
            and not self._parser.is_answer_due
        ):
            self._parser.is_answer_due, self._asked_at = True, time.monotonic()
            self.send(BACKGROUND_QUERY)

    async def wait_for_background(self) -> None:
        deadline = time.monotonic() + QUICK_ANSWER_SECONDS
        while self._parser.is_answer_due and time.monotonic() < deadline:
            await asyncio.sleep(0.002)

    def set_title(self, title: str) -> None:
        """`title` is one harmless line. The terminal is asked to keep the one before it."""
        is_shown, self._title = self._holds_title and title == self._title, title
        if title and not is_shown and self.application.is_running and not self.is_lent:
            self._show_title()

    def _show_title(self) -> None:
        keep, self._holds_title = "" if self._holds_title else "\x1b[22;0t", True
        self.send(f"{keep}\x1b]0;{self._title}\x1b\\")

    def _return_title(self) -> None:
        """A terminal that keeps no titles takes the empty one as the sign to show its own."""
        if self._holds_title:
            self._holds_title = False
            self.send("\x1b]0;\x1b\\\x1b[23;0t")

    @contextmanager
    def _as_found(self) -> Iterator[None]:
        """Within `in_terminal`, which sets the editor's mode again."""
        self._early.restore_mode()
        self._return_title()
        try:
            yield
        finally:
            if self._title and self.application.is_running:
                self._show_title()

    def suspend(self) -> None:
        def stop() -> None:
            with self._as_found():
                os.kill(0, signal.SIGTSTP)

        run_in_terminal(stop)

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """Leave the terminal, in its usual mode, to another program."""
        async with in_terminal():
            with self._as_found():
                yield

    def _open_frame(self, _: object) -> None:
        self._vt100.in_frame = True
        self._vt100.write_raw("\x1b[?2026h")
        renderer = self.application.renderer
        if renderer._last_size not in (None, self.size) and not renderer.full_screen:
            self._vt100.cursor_up(self._rows_gained())
            renderer.erase()
            self._resized_at = time.monotonic()
        self._output.begin_frame()
        try:
            self._before_frame()
        except Exception as error:  # The frame must still be closed. Reporting draws another, so do that once.
            if repr(error) != self._last_fault:
                self._last_fault = repr(error)
                asyncio.get_running_loop().call_exception_handler({"message": "", "exception": error})
        finished = "" if self.fill_screen else self._output.take_finished()
        if renderer.full_screen != self.fill_screen or finished:
            renderer.erase()
            renderer.full_screen = self.fill_screen
        self._vt100.write_raw(finished)

    def _rows_gained(self) -> int:
        """After a resize, most terminals wrap the live area anew, so that its top is further up than it was drawn.

        xterm does not. Frames that we drew before tmux told us spoil the count, and too few is the safe side.
        """
        screen, cursor = self.application.renderer.last_rendered_screen, self.application.renderer._cursor_pos
        if not screen or "XTERM_VERSION" in os.environ or ("TMUX" in os.environ and self._output.is_frame_due):
            return 0
        rows = (screen.data_buffer[y].items() for y in range(cursor.y))
        ends = (max((x for x, cell in row if cell.char != " "), default=0) for row in rows)
        return sum(end // self.size.columns for end in (*ends, cursor.x))

    def _park_cursor(self) -> None:
        """Between the frames of a turn it waits, hidden, at the top of the live area, and a drawn one takes its place.

        However a resize wraps the rows, and however late we hear of it, erasing from there takes them all.
        """
        renderer = self.application.renderer
        if not (screen := renderer.last_rendered_screen) or renderer.full_screen:
            return
        x, y = renderer._cursor_pos
        if y:
            under = screen.data_buffer[y][x].char
            screen.data_buffer[y][x] = Char(under, "reverse")  # So that the next frame draws over it.
            self._vt100.write_raw(paint(under, REVERSE))
        self._vt100.hide_cursor()
        self._vt100.write_raw("\r")
        self._vt100.cursor_up(y)
        renderer._cursor_pos = Point(0, 0)

    def _close_frame(self, _: object) -> None:
        if self._output.is_frame_due and not self.is_typing:
            self._park_cursor()
        self._vt100.write_raw("\x1b[?2026l")
        self._vt100.in_frame = False
        self._vt100.flush()
        self._output.end_frame()


def _size() -> Size:
    return Size(*window_size())
