"""The rows around the draft: what is queued above it, and suggestions, key help or the status below."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prompt_toolkit.filters import vi_navigation_mode

from agent.repl.keys import HELP
from agent.repl.render.console import draw, grid, plain
from agent.repl.render.lines import CYAN, DIM, YELLOW, fit, indent, one_line, paint
from agent.repl.status import Setting, StatusLine, status_row

if TYPE_CHECKING:
    from agent.assemble.app import App
    from agent.repl.repl import Repl

QUEUE_ROWS = 4


def key_help(columns: int) -> list[str]:
    return indent(draw(columns - 2, grid((plain(keys, CYAN), meaning) for keys, meaning in HELP)), "  ")


class Footer:
    def __init__(self, repl: Repl) -> None:
        self._repl = repl
        self._status_line = StatusLine()
        repl.screen.above, repl.screen.below = self._above, self._below

    def watch(self, app: App) -> None:
        if (setting := app.config.get("statusLine", Setting, Setting())).command:
            self._repl.spawn(self._status_line.keep(app, setting, self._repl.screen.terminal.refresh))

    def changed(self) -> None:
        self._status_line.invalidate()

    def _above(self, columns: int) -> list[str]:
        repl = self._repl
        lines = repl.view.live(columns)
        if repl.is_busy and (queued := repl.queued):
            lines.append("")
            for prompt in queued[-QUEUE_ROWS:]:
                when = "next step" if prompt.joins_turn else "afterwards"
                lines.append(fit(f"  {paint(f'{when} ›', DIM)} {one_line(prompt.text[:columns])}", columns))
            lines.append(paint(fit(f"  {len(queued)} queued · Up to edit", columns), DIM))
        return lines

    def _below(self, columns: int) -> list[str]:
        repl = self._repl
        if repl.suggestions.items:
            return repl.suggestions.rows(columns)
        if repl.keyboard.shows_help:
            return key_help(columns)
        if urgent := repl.keyboard.hint:
            return ["", paint(fit(f"  {urgent}", columns), YELLOW)]
        if not repl.opened:
            return []
        own = [fit(line, columns) for line in self._status_line.lines]
        return ["", status_row(repl.opened, self._hint(), columns), *own]

    def _hint(self) -> str:
        draft = self._repl.draft
        if vi_navigation_mode():
            return "NORMAL"
        if draft.paste_at_cursor:
            return "Tab unfolds the paste"
        if draft.buffer.text.startswith("!"):
            return "runs in your shell"
        if draft.stashed:
            return "Ctrl+S brings back the stash"
        return "" if draft.buffer.text else "? for keys"
