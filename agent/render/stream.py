"""Markdown that arrives in pieces. Whatever later text can no longer change is rendered once and let go."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain

from markdown_it.tree import SyntaxTreeNode as Node

from agent.render.code import LONGEST_PIECE, piece_length
from agent.render.lines import paint, wrap
from agent.render.markdown import (
    CODE_END,
    LISTS,
    TABLE_PAGE,
    Painter,
    Spans,
    code_lines,
    code_rows,
    code_start,
    parse_blocks,
    render_block,
    render_item,
)
from agent.text import escape_controls

SHORTEST_STEP = 30
"""Lines that are parsed at a time."""
LONG_BLOCK = 6000
"""Characters. An open block past this is previewed as plain text, and parsed again only as it grows by a quarter."""


def render_markdown(text: str, columns: int) -> list[str]:
    return list(MarkdownStream().feed(text, columns, is_last=True))


class _QuickPainter(Painter):
    """For the open block, which is drawn in every frame."""

    rows_shown = 40

    def flow(self, spans: Spans, columns: int) -> list[str]:
        text = "".join(paint(words, *styles) for words, styles in spans)
        return [row for line in text.split("\n") for row in wrap(line, columns)]


class MarkdownStream:
    """The unit is a top-level block, an item of a top-level list, or a piece of a long code block or table."""

    def __init__(self) -> None:
        self._lines = ""
        """Whole lines that are not rendered yet. Only these decide anything, as half a line can still change kind."""
        self._partial = ""
        self._parse_at = 1
        self._started = False
        self._in_code = False
        """The first pending block is a fence whose start has been given out."""
        self._list = ""
        """The marker of the list that the last unit was an item of."""
        self._spaced = False
        self._number = 0
        self._painter = Painter()

    def add(self, text: str) -> None:
        whole, newline, rest = text.rpartition("\n")
        if newline:
            self._lines += escape_controls(self._partial + whole + newline)
            self._partial = ""
        self._partial += rest

    def feed(self, text: str, columns: int, *, is_last: bool = False) -> Iterator[str]:
        """Add text, and give the lines that become final."""
        return (line for line in self.steps(text, columns, is_last=is_last) if line is not None)

    def steps(self, text: str, columns: int, *, is_last: bool = False) -> Iterator[str | None]:
        """The same, with None where work has given no line yet. However long the text, each step is little work."""
        lines, at = text.split("\n"), 0
        while at < len(lines):
            # Just enough to fill a table's page, so that few of its rows are parsed twice.
            end = at + max(TABLE_PAGE + 4 - self._lines.count("\n"), SHORTEST_STEP)
            self.add("\n".join(lines[at:end]) + ("\n" if end < len(lines) else ""))
            yield from self._settled(columns)
            yield None
            at = end
        if is_last:
            yield from self._rest(columns)

    def take(self, columns: int) -> list[str]:
        """The lines that are final."""
        return list(self._settled(columns))

    def _settled(self, columns: int) -> Iterator[str]:
        if len(self._lines) < self._parse_at:
            return
        source, units = self._lines.split("\n"), self._units()
        for unit in units[:-1]:
            yield from self._render(unit, source, columns)
        if units:
            source = source[_span(units[-1])[0] :]
            yield from chain(self._take_code(units[-1], source), self._take_rows(units[-1], source, columns))
            self._lines = "\n".join(source)
        size = len(self._lines)
        self._parse_at = size + (size // 4 if size > LONG_BLOCK else 1)

    def preview(self, columns: int) -> list[str]:
        """The rest, as it would look if the text ended here."""
        if len(self._lines) + len(self._partial) <= LONG_BLOCK:
            rest = copy(self)
            rest._painter = _QuickPainter()
            return rest.finish(columns)
        end = (self._lines[-LONG_BLOCK:] + escape_controls(self._partial[-LONG_BLOCK:]))[-LONG_BLOCK // 3 :]
        return [row for line in end.split("\n") for row in wrap(line, columns)]

    def finish(self, columns: int) -> list[str]:
        return list(self._rest(columns))

    def _rest(self, columns: int) -> Iterator[str]:
        if self._partial:
            self.add("\n")
        source = self._lines.split("\n")
        for unit in self._units():
            yield from self._render(unit, source, columns)
        self._lines = ""

    def _units(self) -> list[Node]:
        return [
            unit for node in parse_blocks(self._lines) for unit in (node.children if node.type in LISTS else [node])
        ]

    def _render(self, unit: Node, source: list[str], columns: int) -> Iterable[str]:
        if self._in_code:
            self._in_code = False
            return [*code_rows(code_lines(unit), unit), CODE_END]
        if unit.type != "list_item":
            return chain(self._gap(""), render_block(unit, columns, self._painter))
        written, goes_on = int(unit.info or 0), unit.markup == self._list
        self._number = max(written, self._number + 1) if goes_on else written
        lines = chain(self._gap(unit.markup), render_item(unit, self._number, columns, self._painter))
        self._spaced = not source[_span(unit)[1] - 1].strip()
        return lines

    def _gap(self, marker: str) -> list[str]:
        is_tight = marker and marker == self._list and not self._spaced
        gap = [""] if self._started and not is_tight else []
        self._started, self._list = True, marker
        return gap

    def _take_code(self, unit: Node, source: list[str]) -> list[str]:
        """Give out the settled pieces of a fence, and take them out of `source`, which begins with its first line."""
        if unit.type != "fence":
            return []
        code, taken = code_lines(unit), 0
        while length := piece_length(code[taken : taken + LONGEST_PIECE]):
            taken += length
        if not taken:
            return []
        start = [] if self._in_code else [*self._gap(""), code_start(unit)]
        self._in_code = True
        del source[1 : 1 + taken]
        return start + code_rows(code[:taken], unit)

    def _take_rows(self, unit: Node, source: list[str], columns: int) -> Iterable[str]:
        """The same for the full pages of a table. Its two lines of heading stay, with at least one row."""
        start, end = _span(unit)
        if unit.type != "table" or (taken := (end - start - 3) // TABLE_PAGE * TABLE_PAGE) <= 0:
            return []
        del unit.children[1].children[taken:], source[2 : 2 + taken]
        return chain(self._gap(""), render_block(unit, columns, self._painter))


def _span(unit: Node) -> tuple[int, int]:
    assert unit.map
    return unit.map


def warm_up() -> None:
    """Pay for the first use of the parser and the usual lexers."""
    render_markdown("# a\n- *b* `c`\n```python\nd\n```\n```bash\ne\n```", 80)
