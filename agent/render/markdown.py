"""Parsed Markdown as styled lines. Prose is wrapped; code stands at column 0, for the terminal to wrap.

rich draws the parts. Its own Markdown class is not used, as it drops the `<String>` of `List<String>`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode as Node
from rich import box
from rich.table import Column, Table
from rich.text import Text

from agent.render.code import highlight
from agent.render.console import draw, styled, wrapped
from agent.render.lines import BLUE, BOLD, CYAN, DIM, ITALIC, STRIKE, UNDERLINE, indent, paint, unstyled, width
from agent.text import escape_controls


def _table_unless_item(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """`- a | b` is an item in the middle of a list, and must stay one when a stream has let the earlier items go."""
    text = state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]
    return "|" in text and not re.match(r"([-*+]|\d{1,9}[.)])\s", text) and table(state, line, end, silent)


# A reference may be defined long after its use, which a stream cannot wait for. It is shown as written.
PARSER = (
    MarkdownIt("commonmark", {"html": False, "maxNesting": 100}).enable(["table", "strikethrough"]).disable("reference")
)
PARSER.block.ruler.at("table", _table_unless_item, {"alt": ["paragraph"]})
LISTS = ("bullet_list", "ordered_list")
CODE_END = paint("───", DIM)
_INLINE_STYLES = {"strong": (BOLD,), "em": (ITALIC,), "s": (STRIKE,), "link": (BLUE, UNDERLINE)}
_NARROWEST = 8
GAP = 2
"""Between the columns of a table."""
TABLE_PAGE = 100
"""Rows. A longer table begins again with its heading, so that a stream need not hold all of it to line it up."""
TABLE_PIECE = 30
"""Cells that rich draws at a time, between which keys get their turn."""
PIECE = 1500
"""Characters. A longer paragraph is laid out in pieces of about this size, between which keys get their turn."""


class Code(str):
    """A line that takes no margin, so that it can be copied."""


Spans = list[tuple[str, tuple[str, ...]]]
"""Pieces of text, each with its styles."""


class Painter:
    """Draws the text of finished blocks."""

    rows_shown = TABLE_PAGE + 1
    """Of a table's page, from its end."""

    def flow(self, spans: Spans, columns: int) -> list[str]:
        return wrapped(_text(spans), columns)


def _text(spans: Spans) -> Text:
    return Text.assemble(*((text, " ".join(styles)) for text, styles in spans))


def parse_blocks(text: str) -> list[Node]:
    """The top-level blocks. Inline markup is parsed only when a block is rendered."""
    tokens: list[Token] = []
    PARSER.block.parse(text, PARSER, {}, tokens)
    return Node(tokens).children


def render_block(node: Node, columns: int, painter: Painter) -> Iterable[str]:
    columns = max(columns, _NARROWEST)
    match node.type:
        case "paragraph":
            return _paragraph(node.children[0].content, columns, painter)
        case "heading":
            return painter.flow(_inline(node, BOLD, UNDERLINE) if node.tag == "h1" else _inline(node, BOLD), columns)
        case "fence" | "code_block":
            return [Code(line) for line in (code_start(node), *code_rows(code_lines(node), node), CODE_END)]
        case "blockquote":
            bar = paint("│ ", DIM)
            return _margin(_children(node, columns - 2, painter), bar, bar)
        case "bullet_list" | "ordered_list":
            items = enumerate(node.children, int(node.attrs.get("start", 1)))
            return (row for number, item in items for row in render_item(item, number, columns, painter))
        case "table":
            return _table(node, columns, painter)
    return [paint("─" * min(columns, 40), DIM)]


def render_item(item: Node, number: int, columns: int, painter: Painter) -> Iterator[str]:
    marker = f"{number}. " if item.info else "• "
    lines = _children(item, columns - len(marker), painter)
    first = next(lines, "")
    return _margin(chain(["", first] if isinstance(first, Code) else [first], lines), marker, " " * len(marker))


def code_lines(node: Node) -> list[str]:
    return node.content.removesuffix("\n").split("\n") if node.content else []


def code_rows(lines: list[str], block: Node) -> list[str]:
    language = re.split(r"[\s:{,]", block.info.strip().lower())[0]
    return list(map(styled, highlight(lines, language)))


def code_start(node: Node) -> str:
    return paint(f"─── {node.info.strip()}".strip(), DIM)


def _paragraph(source: str, columns: int, painter: Painter) -> Iterator[str]:
    """The last row of a piece is laid out again with the next, so that no cut shows."""
    spans: Spans = []
    at = 0
    while (end := _piece_end(source, at)) < len(source):
        spans += _spans(source[at:end])
        *rows, last = painter.flow(spans, columns)
        yield from rows
        words, rest, at = _words(spans), unstyled(last), end
        if words.rstrip().endswith(rest):
            spans = _end_of(spans, len(words) - len(words.rstrip()) + len(rest))
        else:  # Its tabs have become spaces.
            yield last
            spans, at = [], end + source[end].isspace()
    yield from painter.flow([*spans, *_spans(source[at:])], columns)


def _piece_end(source: str, start: int) -> int:
    """If it can be, at a space that is outside all markup."""
    if len(source) - start <= 4 * PIECE:
        return len(source)
    spaces = re.compile(r"(?<=[^\s\\])\s").finditer(source, start + PIECE, start + 2 * PIECE)
    for end in (space.start() for space in spaces):
        piece = source[start:end]
        is_open = any(piece.count(mark) % 2 for mark in ("`", "*", "**", "~~")) or piece.count("[") != piece.count("]")
        if not is_open and piece.rfind(" _") <= piece.rfind("_ "):
            return end
    return max(source.rfind(" ", start, start + 2 * PIECE), start + PIECE)


def _end_of(spans: Spans, length: int) -> Spans:
    kept: Spans = []
    for text, styles in reversed(spans):
        if length <= 0:
            break
        kept.insert(0, (text[-length:], styles))
        length -= len(text)
    return kept


def _children(node: Node, columns: int, painter: Painter) -> Iterator[str]:
    has_begun = False
    for child in node.children:
        if has_begun and child.type not in LISTS:
            yield ""
        for line in render_block(child, columns, painter):
            has_begun = True
            yield line


def _margin(lines: Iterable[str], first: str, rest: str) -> Iterator[str]:
    return (
        line if isinstance(line, Code) else ((rest if at else first) + line).rstrip(" ")
        for at, line in enumerate(lines)
    )


def _inline(holder: Node, *base: str) -> Spans:
    return _spans(holder.children[0].content, *base)


def _spans(source: str, *base: str) -> Spans:
    if not re.search(r"[\n\\`*_~\[<&]", source):
        return [(source, base)]
    tokens: list[Token] = []
    PARSER.inline.parse(source, PARSER, {}, tokens)
    spans: Spans = []
    opened: list[tuple[Token, int]] = []
    for token in tokens:
        if token.nesting > 0:
            opened.append((token, len(spans)))
        elif token.nesting < 0:
            opener, start = opened.pop()
            # A link never hides where it leads.
            if opener.type == "link_open" and opener.markup != "autolink":
                spans += _address(opener.attrs["href"], _words(spans[start:]))
        elif token.type.endswith("break"):
            spans.append(("\n", ()))
        elif token.type == "image":
            spans += [(f"[{token.content or 'image'}]", base), *_address(token.attrs["src"])]
        else:
            styles = [style for opener, _ in opened for style in _INLINE_STYLES[opener.type.removesuffix("_open")]]
            if token.type == "code_inline":
                styles.append(CYAN)
            # An entity can spell a control character.
            spans.append((escape_controls(token.content).replace("\n", " "), (*base, *styles)))
    return spans


def _address(target: object, shown: str = "") -> Spans:
    return [] if shown == str(target) else [(f" ({target})", (DIM,))]


def _words(spans: Spans) -> str:
    return "".join(text for text, _ in spans)


def _table(node: Node, columns: int, painter: Painter) -> Iterator[str]:
    heading, *rows = (row.children for part in node.children for row in part.children)
    head, body = [_inline(cell, BOLD) for cell in heading], [list(map(_inline, row)) for row in rows]
    on_right = ["right" in str(cell.attrs.get("style")) for cell in heading]
    for first in range(0, len(body) or 1, TABLE_PAGE):
        if first:
            yield ""
        yield from _table_page([head, *body[first : first + TABLE_PAGE]], on_right, columns, painter)


def _table_page(rows: list[list[Spans]], on_right: list[bool], columns: int, painter: Painter) -> Iterator[str]:
    """The widest columns give way first."""
    wanted = [max(width(_words(cell).expandtabs(4)) or 1 for cell in column) for column in zip(*rows, strict=True)]
    room, widest = columns - GAP * (len(wanted) - 1), min(max(wanted), columns)
    while widest >= _NARROWEST and sum(min(size, widest) for size in wanted) > room:
        widest -= 1
    sizes = [min(size, widest) for size in wanted]
    if widest < min(_NARROWEST, max(wanted)) or sum(sizes) > room:
        return _records(rows, columns, painter)
    step = max(TABLE_PIECE // len(sizes), 1)
    starts = range(max(len(rows) - painter.rows_shown, 0), len(rows), step)
    return (line for at in starts for line in _table_piece(rows[at : at + step], sizes, on_right, has_heading=not at))


def _table_piece(rows: list[list[Spans]], sizes: list[int], on_right: list[bool], *, has_heading: bool) -> list[str]:
    columns = (
        Column(_text(name), width=size, justify="right" if right else "default", overflow="fold")
        for name, size, right in zip(rows[0], sizes, on_right, strict=True)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.show_header, table.header_style, table.border_style = has_heading, "", DIM
    for row in rows[1:] if has_heading else rows:
        table.add_row(*map(_text, row))
    return draw(sum(sizes) + GAP * len(sizes), table)


def _records(rows: list[list[Spans]], columns: int, painter: Painter) -> Iterator[str]:
    """A table too wide for the window: each row becomes a list of its fields."""
    for row in rows[1:] or [[[] for _ in rows[0]]]:
        fields: list[Spans] = [[*name, (": ", ()), *cell] for name, cell in zip(rows[0], row, strict=True)]
        yield from indent((line for field in fields for line in painter.flow(field, columns - 2)), "• ")
