"""The finished blocks of a conversation: written once to the scrollback, and kept to be laid out again."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from rich.console import RenderableType

from agent.render.console import draw, prose
from agent.render.lines import DIM, RED, YELLOW, Render, indent, paint, width
from agent.repl.output import Output

REMEMBERED_BLOCKS = 10_000
REDRAWN_ROWS = 200
"""How much of the conversation Ctrl+L writes again after a resize."""
_LEVELS = {"info": ("", DIM), "warning": ("! ", YELLOW), "error": ("✘ ", RED)}


class Transcript:
    def __init__(self, output: Output, *, is_verbose: bool) -> None:
        self.output, self.is_verbose = output, is_verbose
        self.only_remembers = False
        """Blocks are kept for Ctrl+O, and not written."""
        self._whole: deque[Render] = deque(maxlen=REMEMBERED_BLOCKS)
        self._written: deque[tuple[Render, bool]] = deque(maxlen=REDRAWN_ROWS)
        """The latest blocks in the scrollback, and whether each may stand in a run of rows."""
        self._after_row = False

    def show(self, brief: Render, whole: Render | None = None, *, is_row: bool = False) -> None:
        """Add a block. Blocks are set apart by a blank line, except for single rows in a run."""
        self.remember(whole or brief)
        if self.only_remembers:
            return
        render = whole if whole and self.is_verbose else brief
        self._written.append((render, is_row))
        lines = iter(render(self.output.columns))
        first = list(islice(lines, 2))
        is_row = is_row and len(first) == 1
        self.output.write(chain([] if is_row and self._after_row else [""], first, lines))
        self._after_row = is_row

    def draw(self, *parts: RenderableType) -> None:
        """Add a block that rich lays out."""
        self.show(lambda columns: draw(columns, *parts))

    def say(self, text: str, level: str = "info") -> None:
        mark, style = _LEVELS[level]
        self.show(lambda columns: indent(prose(text, columns - len(mark), style), paint(mark, style)))

    def extend(self, lines: Iterable[str | None]) -> None:
        """Write lines of a block that comes in parts. `keep` takes the whole of it."""
        self.output.write(lines)
        self._after_row = False

    def keep(self, written: Render) -> None:
        self.remember(written)
        self._written.append((written, False))

    def remember(self, whole: Render) -> None:
        """For Ctrl+O alone."""
        self._whole.append(whole)

    def forget(self) -> None:
        self._whole.clear()
        self._written.clear()

    def whole(self, columns: int) -> Iterator[str]:
        return islice((line for render in list(self._whole) for line in chain([""], render(columns))), 1, None)

    def write_again(self, room: int, prefix: str) -> None:
        """The last lines that fit into `room` rows, after a `prefix` that erases the window."""
        self.output.write(_laid_out(list(self._written), self.output.columns, max(room, 1), prefix))


def _laid_out(blocks: list[tuple[Render, bool]], columns: int, room: int, prefix: str) -> Iterator[str | None]:
    lines: list[str] = []
    before_row = False
    for render, is_row in reversed(blocks):
        end: deque[str] = deque(maxlen=room + 1)
        for line in render(columns):
            end.append(line)
            yield None
        is_row = is_row and len(end) == 1
        lines = [*end, *([""] if lines and not (is_row and before_row) else []), *lines]
        before_row = is_row
        if len(lines) >= room:
            break
    first = len(lines)
    while first and (room := room - max(math.ceil(width(lines[first - 1]) / columns), 1)) >= 0:
        first -= 1
    top, *rest = lines[min(first, len(lines) - 1) :] or [""]
    yield prefix + top
    yield from rest
