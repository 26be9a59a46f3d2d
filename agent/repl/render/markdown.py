"""Parsed Markdown as styled lines. Prose is wrapped; code stands at column 0, for the terminal to wrap."""

from __future__ import annotations

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode as Node

from agent.repl.render.code import highlight
from agent.repl.render.lines import BLUE, BOLD, CYAN, DIM, ITALIC, STRIKE, UNDERLINE, indent, pad, paint, width, wrap
from agent.text import harmless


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
TABLE_PAGE = 100
"""Rows. A longer table begins again with its heading, so that a stream need not hold all of it to line it up."""


class Code(str):
    """A line that takes no margin, so that it can be copied."""


def parse_blocks(text: str) -> list[Node]:
    """The top-level blocks. Inline markup is parsed only when a block is rendered."""
    tokens: list[Token] = []
    PARSER.block.parse(text, PARSER, {}, tokens)
    return Node(tokens).children


def render_block(node: Node, columns: int) -> list[str]:
    columns = max(columns, _NARROWEST)
    match node.type:
        case "paragraph":
            return _flow(_inline(node), columns)
        case "heading":
            return _flow(_inline(node), columns, *((BOLD, UNDERLINE) if node.tag == "h1" else (BOLD,)))
        case "fence" | "code_block":
            body = highlight(code_lines(node), language_of(node))
            return [Code(line) for line in (code_start(node), *body, CODE_END)]
        case "blockquote":
            bar = paint("│ ", DIM)
            return _margin(_children(node, columns - 2), bar, bar)
        case "bullet_list" | "ordered_list":
            first = int(node.attrs.get("start", 1))
            return [row for at, item in enumerate(node.children) for row in render_item(item, first + at, columns)]
        case "table":
            return _table(node, columns)
    return [paint("─" * min(columns, 40), DIM)]


def render_item(item: Node, number: int, columns: int) -> list[str]:
    marker = f"{number}. " if item.info else "• "
    lines = _children(item, columns - len(marker))
    return _margin(["", *lines] if not lines or isinstance(lines[0], Code) else lines, marker, " " * len(marker))


def code_lines(node: Node) -> list[str]:
    return node.content.removesuffix("\n").split("\n") if node.content else []


def language_of(node: Node) -> str:
    return re.split(r"[\s:{,]", node.info.strip().lower())[0]


def code_start(node: Node) -> str:
    return paint(f"─── {node.info.strip()}".strip(), DIM)


def _children(node: Node, columns: int) -> list[str]:
    lines: list[str] = []
    for child in node.children:
        if lines and child.type not in LISTS:
            lines.append("")
        lines += render_block(child, columns)
    return lines


def _margin(lines: list[str], first: str, rest: str) -> list[str]:
    return [
        line if isinstance(line, Code) else ((rest if at else first) + line).rstrip(" ")
        for at, line in enumerate(lines)
    ]


def _flow(text: str, columns: int, *styles: int) -> list[str]:
    return [row for line in text.split("\n") for row in wrap(paint(line, *styles), columns)]


def _inline(holder: Node) -> str:
    source = holder.children[0].content
    if not re.search(r"[\n\\`*_~\[<&]", source):
        return source
    tokens: list[Token] = []
    PARSER.inline.parse(source, PARSER, {}, tokens)
    parts: list[str] = []
    opened: list[tuple[Token, int]] = []
    for token in tokens:
        if token.nesting > 0:
            opened.append((token, len(parts)))
        elif token.nesting < 0:
            opener, start = opened.pop()
            if opener.type == "link_open":
                parts.append(_address(opener.attrs["href"], "".join(parts[start:]), opener.markup))
        elif token.type.endswith("break"):
            parts.append("\n")
        elif token.type == "image":
            parts.append(f"[{token.content or 'image'}]{_address(token.attrs['src'])}")
        else:
            styles = [style for opener, _ in opened for style in _INLINE_STYLES[opener.type.removesuffix("_open")]]
            text = harmless(token.content).replace("\n", " ")  # An entity can spell a control character.
            parts.append(paint(text, *styles, *([CYAN] if token.type == "code_inline" else [])))
    return "".join(parts)


def _address(target: object, shown: str = "", markup: str = "") -> str:
    """A link never hides where it leads."""
    is_plain = markup == "autolink" or shown == paint(str(target), *_INLINE_STYLES["link"])
    return "" if is_plain else paint(f" ({target})", DIM)


def _table(node: Node, columns: int) -> list[str]:
    head, *body = ([_inline(cell) for cell in row.children] for part in node.children for row in part.children)
    head = [paint(cell, BOLD) for cell in head]
    on_right = ["right" in str(cell.attrs.get("style")) for cell in node.children[0].children[0].children]
    pages = (body[first : first + TABLE_PAGE] for first in range(0, len(body) or 1, TABLE_PAGE))
    return [line for page in pages for line in ["", *_table_page([head, *page], on_right, columns)]][1:]


def _table_page(rows: list[list[str]], on_right: list[bool], columns: int) -> list[str]:
    sizes = [max(map(width, column)) for column in zip(*rows, strict=True)]
    room, widest = columns - 2 * (len(sizes) - 1), min(max(sizes), columns)
    while widest >= _NARROWEST and sum(min(size, widest) for size in sizes) > room:
        widest -= 1
    sizes = [min(size, widest) for size in sizes]
    if (widest < _NARROWEST and widest < max(width(cell) for row in rows for cell in row)) or sum(sizes) > room:
        return _records(rows, columns)
    head, *body = (_table_row(row, sizes, on_right) for row in rows)
    return [*head, paint("  ".join("─" * size for size in sizes), DIM), *(line for row in body for line in row)]


def _table_row(cells: list[str], sizes: list[int], on_right: list[bool]) -> list[str]:
    wrapped = [wrap(cell, size) for cell, size in zip(cells, sizes, strict=True)]
    height = max(map(len, wrapped))
    filled = [
        [" " * (size - width(line)) + line if right else pad(line, size) for line in lines + [""] * height]
        for lines, size, right in zip(wrapped, sizes, on_right, strict=True)
    ]
    return ["  ".join(cell[at] for cell in filled).rstrip() for at in range(height)]


def _records(rows: list[list[str]], columns: int) -> list[str]:
    """A table too wide for the window: each row becomes a list of its fields."""
    lines: list[str] = []
    for row in rows[1:] or [[""] * len(rows[0])]:
        fields = (f"{name}: {cell}" for name, cell in zip(rows[0], row, strict=True))
        lines += indent((line for field in fields for line in wrap(field, columns - 2)), "• ")
    return lines
