"""The menu under the draft that completes `/commands`, their arguments and `@paths`."""

from __future__ import annotations

import asyncio
import re
from typing import TYPE_CHECKING

from msgspec import Struct

from agent.commands import find_command
from agent.render.lines import BOLD, CYAN, DIM, fit, one_line, pad, paint, width
from agent.repl import slash
from agent.repl.draft import Draft
from tools.search.file_index import FileIndex

if TYPE_CHECKING:
    from agent.repl.repl import Repl

SHOWN, MOST_PATHS = 8, 40


class Suggestion(Struct):
    label: str
    text: str
    """Takes the place of what was typed."""
    detail: str = ""
    runs: bool = False
    """Enter also sends it."""


class Suggestions:
    def __init__(self, repl: Repl, draft: Draft) -> None:
        self.items: list[Suggestion] = []
        self._repl = repl
        self._buffer = draft.buffer
        self._at = self._start = 0
        self._index: FileIndex | None = None
        self._search: asyncio.Task[None] | None = None
        self._buffer.on_text_changed += lambda _: self.update()
        self._buffer.on_cursor_position_changed += lambda _: self.update()

    def update(self) -> None:
        buffer, before = self._buffer, self._buffer.document.text_before_cursor
        if self._search:
            self._search.cancel()
        if buffer.working_index < len(buffer._working_lines) - 1:  # Up and Down must go on through the history.
            self.close()
        elif found := re.search(r"(?<!\S)@((?:\\ |[^\s\"])*)\Z", before[-300:]):
            self._find_paths(found[1], len(before) - len(found[0]), "@")
        elif re.fullmatch(r"/[^\s/]*", before):
            self._offer(self._commands(before[1:].lower()), 0)
        elif (found := re.fullmatch(r"/(\S+) (\S*)", before)) and (command := find_command(found[1])):
            choices = [choice for choice in command.choices if choice.startswith(found[2])]
            self._offer([Suggestion(choice, choice, runs=bool(found[2])) for choice in choices], found.start(2))
        else:
            self.close()

    def complete_path(self) -> None:
        """Tab on a word without an `@`."""
        before = self._buffer.document.text_before_cursor
        if found := re.search(r"(?:\\ |[^\s!])+\Z", before[-300:]):
            self._find_paths(found[0], len(before) - len(found[0]), "")

    def move(self, step: int) -> None:
        self._at = (self._at + step) % len(self.items)

    def close(self) -> None:
        if self._search:
            self._search.cancel()
        self.items = []

    def accept(self) -> bool:
        """Gives whether the draft is now a whole command."""
        item, cursor = self.items[self._at], self._buffer.cursor_position
        self._buffer.delete_before_cursor(max(cursor - self._start, 0))
        self._buffer.insert_text(item.text)
        return item.runs

    @property
    def is_typed_out(self) -> bool:
        """The draft already says what is selected, so that Enter has nothing to complete."""
        return self._buffer.document.text_before_cursor[self._start :] == self.items[self._at].text.rstrip(" ")

    def rows(self, columns: int) -> list[str]:
        first = max(0, min(self._at - SHOWN // 2, len(self.items) - SHOWN))
        has_details = any(item.detail for item in self.items)
        left = min(max(width(item.label) for item in self.items) + 4, columns // 2) if has_details else columns
        rows = []
        for at, item in enumerate(self.items[first : first + SHOWN], first):
            label = paint(f"❯ {one_line(item.label)}", CYAN, BOLD) if at == self._at else f"  {one_line(item.label)}"
            detail = paint(one_line(item.detail), DIM)
            rows.append(fit(pad(fit(label, left - 2), left) + detail if has_details else label, columns))
        return rows

    def _offer(self, items: list[Suggestion], start: int) -> None:
        self.items, self._start, self._at = items, start, 0

    def _commands(self, typed: str) -> list[Suggestion]:
        known = [entry for entry in slash.listing(self._repl.opened) if typed in entry.name.lower()]
        if alias := find_command(typed):
            known = [alias, *(entry for entry in known if entry.name != alias.name)]
        known.sort(key=lambda entry: (entry is not alias and entry.name != typed, not entry.name.startswith(typed)))
        return [
            Suggestion(entry.usage, f"/{entry.name} ", entry.summary, runs=not entry.hint.startswith("<"))
            for entry in known
        ]

    def _find_paths(self, typed: str, start: int, sign: str) -> None:
        async def search(index: FileIndex) -> None:
            paths = await index.find(typed.replace("\\ ", " "), MOST_PATHS)
            if sign and typed and app and app.mcp:
                paths[:0] = [name for name in app.mcp.mentions() if name.casefold().startswith(typed.casefold())]
            written = (sign + path.replace(" ", "\\ ") + (" " if path[-1] != "/" else "") for path in paths)
            self._offer([Suggestion(path, text) for path, text in zip(paths, written, strict=True)], start)
            self._repl.screen.terminal.application.invalidate()

        if start != self._start or not (self.items and self.items[0].text.startswith("@")):
            self.items = []
        if app := self._repl.opened:
            if not self._index or self._index.workspace is not app.session.workspace:
                self._index = FileIndex(app.session.workspace)
            self._search = self._repl.spawn(search(self._index))

    @property
    def is_stale(self) -> bool:
        """The paths on show are for fewer letters than have been typed."""
        return bool(self._search and not self._search.done() and not self._search.cancelling())
