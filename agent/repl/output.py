"""Finished lines on their way into the terminal's scrollback, and the pace of the frames that take them there."""

from __future__ import annotations

import asyncio
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from agent.render.lines import colourless
from agent.render.theme import THEME
from agent.repl.early import EarlyPrompt

FRAME_SECONDS = 0.1
"""The least time between frames that output causes. A key is drawn at once."""
SLICE_SECONDS = 0.004
"""How long finished output is drawn before keys get their turn."""
FIRST_SLICE_SECONDS = 0.015
"""Longer, so that a block of usual size comes in one frame."""


class Output:
    """Until the editor takes over, a frame is the finished lines with the early prompt below them."""

    def __init__(self, early: EarlyPrompt) -> None:
        self.settle: Callable[[int], None] = lambda columns: None
        """Called before each frame, to write what has become final."""
        self._early = early
        self._ask_for_frame: Callable[[], None] = self._draw_early_frame
        self._undrawn: deque[Iterator[str | None]] = deque()
        self._finished: list[str] = []
        self._in_frame = False
        self._timer: asyncio.TimerHandle | None = None
        self._frame_began = self._next_frame = 0.0

    @property
    def columns(self) -> int:
        return window_size()[1]

    @property
    def is_behind(self) -> bool:
        """Some finished output is still to be drawn."""
        return bool(self._undrawn)

    @property
    def is_frame_due(self) -> bool:
        return self._timer is not None

    def hand_over(self, ask_for_frame: Callable[[], None]) -> bytes:
        """The editor draws the frames from now on. Gives what has been typed so far."""
        self._ask_for_frame = ask_for_frame
        return self._early.hand_over()

    def write(self, lines: Iterable[str | None]) -> None:
        """Add finished lines to the scrollback, in order. What takes long to draw is drawn in slices between frames.

        None is no line, only a point at which a slice may end.
        """
        self._undrawn.append(iter(lines))
        if len(self._undrawn) == 1:
            self._draw_slice(FIRST_SLICE_SECONDS)

    def finish(self) -> None:
        self._draw_until(math.inf)

    def refresh(self, within: float = 0) -> None:
        """Ask for a frame. Slow frames are spaced further apart, so that keys always get their turn."""
        loop = asyncio.get_running_loop()
        when = max(self._next_frame, loop.time() + within)
        if not self._timer or when < self._timer.when() - 0.005:
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_at(when, self.refresh_now)

    def refresh_now(self) -> None:
        self._ask_for_frame()

    def begin_frame(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._in_frame, self._timer, self._frame_began = True, None, time.process_time()

    def take_finished(self) -> str:
        text, self._finished = "\r\n".join([*self._finished, ""]), []
        return text if THEME.colours else colourless(text)

    def end_frame(self) -> None:
        self._in_frame, cost = False, time.process_time() - self._frame_began
        self._next_frame = asyncio.get_running_loop().time() + min(max(FRAME_SECONDS, 4 * cost), 0.5)

    def _draw_early_frame(self) -> None:
        """It has no live rows, and so costs too little to be paced."""
        self.begin_frame()
        self.settle(self.columns)
        self._in_frame = False
        if text := self.take_finished():
            self._early.write_above(text)

    def _draw_slice(self, seconds: float = SLICE_SECONDS) -> None:
        self._draw_until(time.thread_time() + seconds)
        if self._undrawn:
            # A timer runs after the keys that have come meanwhile, and the pause lets their frame go first too.
            asyncio.get_running_loop().call_later(0.001, self._draw_slice)
        if not self._in_frame and (self._finished or not self._undrawn):  # An open frame takes them itself.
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


def window_size() -> tuple[int, int]:
    """Rows and columns."""
    try:
        columns, rows = os.get_terminal_size(1)
    except OSError:
        columns = rows = 0
    return rows or 24, columns or 80
