"""A question with options. It holds what is shown and what keys do to it, and leaves the drawing to the screen."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from agent.render.console import prose
from agent.render.lines import BOLD, CYAN, DIM, YELLOW, Render, fit, indent, one_line, paint, wrap


class Option(Struct):
    label: str
    detail: str = ""
    key: str = ""
    """Chooses it, as its number does."""
    asks: str = ""
    """The prompt for a text that goes with this option."""
    secret: bool = False
    preview: str = ""


class Picked(Struct):
    indexes: list[int]
    text: str = ""
    key: str = ""
    """The shortcut that closed the dialog, if one did."""

    @property
    def index(self) -> int:
        return self.indexes[0]


class Dialog:
    def __init__(
        self,
        title: str,
        options: Sequence[Option],
        body: Render = lambda columns: [],
        *,
        at: int = 0,
        many: bool = False,
        searchable: bool = False,
        comments: bool = False,
        escape: str = "cancel",
        ticked: Iterable[int] = (),
        shortcuts: Mapping[str, str] | None = None,
    ) -> None:
        self.title, self.options, self.body = title, options, body
        self.many, self.searchable, self.comments = many, searchable, comments
        self.answer: asyncio.Future[Picked | None] = asyncio.get_running_loop().create_future()
        self.entry = "Search: " if searchable else ""
        """The prompt of the text field, while there is one."""
        self.takes_keys = False
        """No option is marked until it does."""
        self.is_expected = False
        """The user has just called it up."""
        self._escape = escape
        self._matching = list(range(len(options)))
        self._at = at
        self._ticked = set(ticked)
        self._shortcuts = shortcuts or {}
        """Further keys that close it, each with its hint."""

    @property
    def current(self) -> Option | None:
        return self.options[self._matching[self._at]] if self._matching else None

    @property
    def yields_to_typing(self) -> bool:
        """Whether letters that are no answer belong in the draft. Text that may be meant for an option never does."""
        may_take_text = any(option.secret for option in self.options) or (self.current and self.current.asks)
        return self.comments or not (self.is_expected or may_take_text)

    def move(self, step: int) -> None:
        if self._matching and (self.searchable or not self.entry):
            self._at = (self._at + step) % len(self._matching)

    def search(self, text: str) -> None:
        if self.searchable:
            labels = (f"{option.label} {option.detail}".casefold() for option in self.options)
            words = text.casefold().split()
            self._matching = [at for at, label in enumerate(labels) if all(word in label for word in words)]
            self._at = 0

    def press(self, key: str) -> bool:
        """False if the key means nothing here."""
        if key in self._shortcuts:
            self._close(Picked([self._matching[self._at]], key=key))
            return True
        named = (at for at, one in enumerate(self.options) if key.lower() in (str(at + 1), one.key))
        if (at := self._at if self.many and key == " " else next(named, None)) is None:
            return False
        self._at = at
        if self.many and not self.options[at].asks:
            self._ticked ^= {at}
        else:
            self.confirm("")
        return True

    def comment(self) -> None:
        if self.comments and not self.entry and self.current:
            self.entry = self.current.asks or "Comment: "

    def confirm(self, text: str) -> None:
        if not (option := self.current):
            return
        if option.asks and not self.entry:
            self.entry = option.asks
            return
        here = {self._matching[self._at]}
        self._close(Picked(sorted(self._ticked | here if option.asks else self._ticked or here), text.strip()))

    def back(self) -> None:
        if self.entry and not self.searchable and len(self.options) > 1:
            self.entry = ""
        else:
            self._close(None)

    def heading(self, columns: int) -> list[str]:
        return prose(self.title, columns, BOLD, YELLOW)

    def menu(self, columns: int, rows: int) -> list[str]:
        """The options, scrolled so that the current one is among `rows`."""
        if self.searchable:
            first = max(0, min(self._at - rows // 2, len(self._matching) - rows))
            shown = range(first, min(first + rows, len(self._matching)))
            return [fit(self._mark(at) + self._words(at), columns) for at in shown] or [paint("  Nothing matches", DIM)]
        blocks = [self._numbered(at, columns) for at in self._matching]
        if self.current and self.current.preview:
            blocks[self._at] += indent(prose(self.current.preview, columns - 7), paint("     │ ", DIM), "     │ ")
        first = 0
        while first < self._at and sum(map(len, blocks[first : self._at + 1])) > rows:
            first += 1
        return [line for block in blocks[first:] for line in block][:rows]

    def hint(self) -> str:
        if self.entry and not self.searchable:
            return f"Enter to send · Esc to {'go back' if len(self.options) > 1 else self._escape}"
        keys = [
            f"{self._at + 1:,} of {len(self._matching):,}" if self.searchable and self._matching else "",
            "Space to tick" if self.many else "",
            "Enter to choose",
            "Tab to add a comment" if self.comments else "",
        ]
        return " · ".join([*filter(None, keys), *self._shortcuts.values(), f"Esc to {self._escape}"])

    def _numbered(self, at: int, columns: int) -> list[str]:
        tick = ("☑ " if at in self._ticked else "☐ ") if self.many else ""
        number = f"{at + 1}. {tick}"
        return indent(wrap(self._words(at), columns - len(number) - 2), self._mark(at) + number)

    def _mark(self, at: int) -> str:
        return paint("❯ ", CYAN, BOLD) if at == self._at and self.takes_keys else "  "

    def _words(self, at: int) -> str:
        option = self.options[self._matching[at]]
        label = paint(one_line(option.label), *((CYAN, BOLD) if at == self._at and self.takes_keys else ()))
        return label + paint(f"  {one_line(option.detail)}".rstrip(), DIM)

    def _close(self, picked: Picked | None) -> None:
        if not self.answer.done():
            self.answer.set_result(picked)
