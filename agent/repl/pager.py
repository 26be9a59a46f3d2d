"""Reading something long on the alternate screen, which leaves the scrollback as it is."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Protocol

from agent.render.lines import REVERSE, Render, fit, fold, pad, paint, unstyled

_FAR = 10**9
LOAD_SECONDS = 0.03
"""How long each frame goes on drawing a text that is not whole yet."""


class Page(Protocol):
    """Whatever fills the alternate screen."""

    entry: str
    """The prompt of its text field, while that is open."""
    is_loading: bool
    """It wants another frame at once."""

    def press(self, key: str) -> None: ...
    def enter(self, text: str) -> None: ...
    def page(self, columns: int, rows: int) -> list[str]: ...


class Pager:
    def __init__(self, title: str, render: Render, *, from_end: bool = False) -> None:
        self.entry = ""
        self._title, self._render = title, render
        self._lines: list[str] = []
        self._rest: Iterator[str] = iter(())
        self.is_loading = False
        self._columns = self._rows = 0
        self._top = _FAR if from_end else 0
        self._sought = ""
        self._found = -1

    def press(self, key: str) -> None:
        for keys, step in (
            (("down", "j", "c-m", "c-n"), 1),
            (("up", "k", "c-p"), -1),
            (("pagedown", " ", "f", "c-f"), self._rows),
            (("pageup", "b", "c-b"), -self._rows),
            (("end", "G"), _FAR),
            (("home", "g"), -_FAR),
        ):
            if key in keys:
                self._top = _FAR if step == _FAR else self._within(self._within(self._top) + step)
        if key == "/":
            self.entry = "/"
        elif key in ("n", "N"):
            self._find(1 if key == "n" else -1)

    def enter(self, text: str) -> None:
        """Closes the search field."""
        self._load(math.inf if text else 0)
        self.entry, self._sought, self._found = "", text.casefold(), self._within(self._top) - 1
        self._find(1)

    def extend(self, lines: Iterable[str]) -> None:
        """Add lines that `render` gives too from now on. A reader at the end stays at the end."""
        if self._top >= len(self._lines) - self._rows and not self.is_loading:
            self._top = _FAR
        columns = self._columns
        self._rest = chain(self._rest, (row for line in lines for row in fold(line, columns)))

    def page(self, columns: int, rows: int) -> list[str]:
        if columns != self._columns:
            self._lines, self._rest = [], (row for line in self._render(columns) for row in fold(line, columns))
        self._columns, self._rows = columns, max(rows - 1, 1)
        self._load(LOAD_SECONDS)
        top = self._within(self._top)
        if not self.is_loading:
            self._top = top
        end = min(top + self._rows, len(self._lines))
        page = [self._shown(at) for at in range(top, end)]
        missing = "…" if self.is_loading else " · not found" if self._sought and self._found < 0 else ""
        footer = f" {self._title} · {top + 1}-{end} of {len(self._lines)}{missing} · q close · / search · n next"
        return page + [""] * (self._rows - len(page)) + [paint(pad(fit(footer, columns), columns), REVERSE)]

    def _shown(self, at: int) -> str:
        return paint(unstyled(self._lines[at]), REVERSE) if at == self._found else self._lines[at]

    def _load(self, seconds: float) -> None:
        deadline = time.thread_time() + seconds
        self.is_loading = True
        for row in self._rest:
            self._lines.append(row)
            if time.thread_time() > deadline:
                return
        self.is_loading = False

    def _within(self, top: int) -> int:
        return max(0, min(top, len(self._lines) - self._rows))

    def _find(self, direction: int) -> None:
        total = len(self._lines) if self._sought else 0
        order = ((self._found + direction * step) % total for step in range(1, total + 1))
        self._found = next((at for at in order if self._sought in unstyled(self._lines[at]).casefold()), -1)
        if self._found >= 0:
            self._top = self._within(self._found - self._rows // 3)
