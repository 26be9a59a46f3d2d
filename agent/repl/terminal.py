"""The terminal: finished lines go once into its own scrollback, and a small live area is drawn below them."""

from __future__ import annotations

import asyncio
import math
import os
import re
import select
import signal
import sys
import termios
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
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

from agent.render.lines import REVERSE, colourless, paint
from agent.render.theme import BACKGROUND_QUERY, BACKGROUND_REPLY, THEME
from agent.repl.early import EarlyPrompt

FRAME_SECONDS = 0.08
"""The least time between frames that output causes. A key is drawn at once."""
ESCAPE_SECONDS = 0.025
"""How long an Esc waits to see whether it begins a sequence."""
RESIZE_SECONDS = 0.4
"""A window whose size has held for this long is no longer being dragged."""
ANSWER_SECONDS = 0.3
"""How long a terminal may take to say what its background is."""
SLICE_SECONDS = 0.004
"""How long finished output is drawn before keys get their turn."""
FIRST_SLICE_SECONDS = 0.015
"""Longer, so that a block of usual size comes in one frame."""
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


class _Output(Vt100_Output):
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
    def __init__(self, layout: Layout, keys: KeyBindingsBase, early: EarlyPrompt) -> None:
        self.before_frame: Callable[[], None] = lambda: None
        self.fill_screen = False
        """Whether frames go to the alternate screen. Finished lines wait meanwhile."""
        self.is_typing = False
        """While the user is, the cursor stays in the draft, where an input method looks for it."""
        self._early = early
        self._undrawn: deque[Iterator[str | None]] = deque()
        self._finished: list[str] = []
        self._last_fault = self._title = ""
        self._holds_title = False
        self._timer: asyncio.TimerHandle | None = None
        self._frame_began = self._next_frame = self._resized_at = self._asked_at = 0.0
        self._input = Vt100Input(sys.stdin)
        self._input.vt100_parser = self._parser = _Parser(self._input.vt100_parser.feed_key_callback)
        self._output = _Output(sys.stdout, _size, os.environ.get("TERM"), enable_cpr=False)
        self.application = _Application(
            layout,
            key_bindings=keys,
            color_depth=_DEPTHS.get(THEME.colours, ColorDepth.DEPTH_24_BIT),
            erase_when_done=True,
            max_render_postpone_time=None,
            terminal_size_polling_interval=None,
            before_render=self._open_frame,
            after_render=self._close_frame,
            input=self._input,
            output=self._output,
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
    def is_behind(self) -> bool:
        """Some finished output is still to be drawn."""
        return bool(self._undrawn)

    @property
    def live_rows(self) -> int:
        screen = self.application.renderer.last_rendered_screen
        return screen.height if screen else 0

    @property
    def is_lent(self) -> bool:
        return self.application._running_in_terminal

    async def run(self, started: Callable[[], None]) -> None:
        """Until `stop`, or until the terminal goes away, which raises EOFError."""

        def take_over() -> None:
            self._output.write_raw("\r")
            self._input.vt100_parser.feed(self._input.stdin_reader._stdin_decoder.decode(self._early.hand_over()))
            self.ask_background()
            started()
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

    def stop(self) -> None:
        self.fill_screen = False
        self._draw_until(math.inf)
        if self.application.is_running and not self.application.is_done:
            self.application.exit()

    def write(self, lines: Iterable[str | None]) -> None:
        """Add finished lines to the scrollback, in order. What takes long to draw is drawn in slices between frames.

        None is no line, only a point at which a slice may end.
        """
        self._undrawn.append(iter(lines))
        if len(self._undrawn) == 1:
            self._draw_slice(FIRST_SLICE_SECONDS)

    def _draw_slice(self, seconds: float = SLICE_SECONDS) -> None:
        self._draw_until(time.thread_time() + seconds)
        if self._undrawn:
            # A timer runs after the keys that have come meanwhile, and the pause lets their frame go first too.
            asyncio.get_running_loop().call_later(0.001, self._draw_slice)
        if not self._output.in_frame and (self._finished or not self._undrawn):  # An open frame takes them itself.
            self.refresh()

    def _draw_until(self, deadline: float) -> None:
        while self._undrawn:
            try:
                for line in self._undrawn[0]:
                    if line is not None:
                        self._finished.append(line)
                    if time.thread_time() > deadline:
                        return
            except Exception as error:  # What follows must still be drawn.
                asyncio.get_running_loop().call_exception_handler({"message": "", "exception": error})
            self._undrawn.popleft()

    def ask_background(self) -> None:
        """The answer comes among the keys. A terminal that has given none is not asked again."""
        if THEME.follows_terminal and not self.is_lent and not self._parser.is_answer_due:
            self._parser.is_answer_due, self._asked_at = True, time.monotonic()
            self.send(BACKGROUND_QUERY)

    def send(self, sequence: str) -> None:
        """An escape sequence of our own that draws nothing."""
        self._output.write_raw(sequence)
        self._output.flush()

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
    def _title_returned(self) -> Iterator[None]:
        self._return_title()
        try:
            yield
        finally:
            if self._title and self.application.is_running:
                self._show_title()

    def suspend(self) -> None:
        def stop() -> None:
            with self._title_returned():
                os.kill(0, signal.SIGTSTP)

        run_in_terminal(stop)

    def refresh(self, within: float = 0) -> None:
        """Ask for a frame. Slow frames are spaced further apart, so that keys always get their turn."""
        loop = asyncio.get_running_loop()
        when = max(self._next_frame, loop.time() + within)
        if not self._timer or when < self._timer.when() - 0.005:
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_at(when, self.application.invalidate)

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """Leave the terminal, in its usual mode, to another program."""
        async with in_terminal():
            termios.tcsetattr(0, termios.TCSANOW, self._early.usual_mode)
            with self._title_returned():
                yield

    def _open_frame(self, _: object) -> None:
        self._output.in_frame = True
        self._output.write_raw("\x1b[?2026h")
        renderer = self.application.renderer
        if renderer._last_size not in (None, self.size) and not renderer.full_screen:
            self._output.cursor_up(self._rows_gained())
            renderer.erase()
            self._resized_at = time.monotonic()
        if self._timer:
            self._timer.cancel()
        self._timer, self._frame_began = None, time.process_time()
        try:
            self.before_frame()
        except Exception as error:  # The frame must still be closed. Reporting draws another, so do that once.
            if repr(error) != self._last_fault:
                self._last_fault = repr(error)
                asyncio.get_running_loop().call_exception_handler({"message": "", "exception": error})
        if renderer.full_screen != self.fill_screen or (self._finished and not self.fill_screen):
            renderer.erase()
            renderer.full_screen = self.fill_screen
        if self._finished and not self.fill_screen:
            text = "\r\n".join([*self._finished, ""])
            self._output.write_raw(text if THEME.colours else colourless(text))
            self._finished = []

    def _rows_gained(self) -> int:
        """After a resize, most terminals wrap the live area anew, so that its top is further up than it was drawn.

        xterm does not. Frames that we drew before tmux told us spoil the count, and too few is the safe side.
        """
        screen, cursor = self.application.renderer.last_rendered_screen, self.application.renderer._cursor_pos
        if not screen or "XTERM_VERSION" in os.environ or ("TMUX" in os.environ and self._timer):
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
            self._output.write_raw(paint(under, REVERSE))
        self._output.hide_cursor()
        self._output.write_raw("\r")
        self._output.cursor_up(y)
        renderer._cursor_pos = Point(0, 0)

    def _close_frame(self, _: object) -> None:
        if self._timer and not self.is_typing:
            self._park_cursor()
        self._output.write_raw("\x1b[?2026l")
        self._output.in_frame = False
        self._output.flush()
        cost = time.process_time() - self._frame_began
        self._next_frame = asyncio.get_running_loop().time() + min(max(FRAME_SECONDS, 4 * cost), 0.5)


def _size() -> Size:
    try:
        columns, rows = os.get_terminal_size(1)
    except OSError:
        columns = rows = 0
    return Size(rows or 24, columns or 80)
