"""Styled lines: plain strings that hold colour codes and no other escape. These build the rows of every frame.

Only the terminal's own palette is used, so the user's theme, light or dark, decides what is legible.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import lru_cache
from itertools import tee

from rich.cells import cell_len

from agent.text import escape_controls

# Styles go by rich's names for them.
BOLD, DIM, ITALIC, UNDERLINE, REVERSE, STRIKE = "bold", "dim", "italic", "underline", "reverse", "strike"
RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN = _COLOURS = "red", "green", "yellow", "blue", "magenta", "cyan"
_NUMBERS = {BOLD: 1, DIM: 2, ITALIC: 3, UNDERLINE: 4, REVERSE: 7, STRIKE: 9} | {
    c: n for n, c in enumerate(_COLOURS, 31)
}
RESET = "\x1b[0m"
_CODE = r"\x1b\[[\d;]*m"
_SYMBOL = r"[^\w\x00-\x7f]"
_GLYPH = f"[\U0001f1e6-\U0001f1ff]{{2}}|.(?:\ufe0f|\u200d{_SYMBOL})*"
"""A flag, an emoji with its parts, or one character."""

Render = Callable[[int], Iterable[str]]
"""From a width to styled lines. Whatever may be long gives them one by one, so that it can be drawn in slices."""


def cached(render: Render) -> Render:
    """Each line is drawn once, when it is first asked for, until the width changes."""
    start = lru_cache(1)(lambda columns: tee(render(columns), 1)[0])
    return lambda columns: copy(start(columns))


def paint(text: str, *styles: str) -> str:
    """`text` is one line that is harmless already. It may hold styles of its own."""
    if not text or not styles:
        return text
    start = "".join(f"\x1b[{_NUMBERS[style]}m" for style in styles)
    return start + text.replace(RESET, RESET + start) + RESET


def unstyled(text: str) -> str:
    return re.sub(_CODE, "", text)


def width(line: str) -> int:
    text = unstyled(line) if "\x1b" in line else line
    if "\u200d" in text:  # rich counts nothing for what follows a joiner, which is right only within an emoji.
        text = re.sub(f"\u200d(?!{_SYMBOL})", "", text)
    return cell_len(text.expandtabs())


def colourless(text: str) -> str:
    """Bold, dim and the like stay."""

    def without_colours(code: re.Match[str]) -> str:
        kept = re.sub(r";(?:[34]8;5;\d+|[34]8;2(?:;\d+){3}|[349]\d|10\d)(?!\d)", "", f";{code[0][2:-1]}")
        return f"\x1b[{kept[1:]}m" if kept else ""

    return re.sub(_CODE, without_colours, text)


def only_styles(line: str) -> str:
    """A line from the user's own script: its colours take effect, and nothing else does."""
    parts = re.split(f"({_CODE})", re.sub(r"\x1b\]8;[^\x07\x1b]*(?:\x07|\x1b\\)", "", line))
    return "".join(part if at % 2 else one_line(part) for at, part in enumerate(parts)) + RESET


def one_line(text: str) -> str:
    """Foreign text, made harmless and kept to one line."""
    return escape_controls(text).replace("\n", " ↵ ").replace("\t", " ")


def fit(line: str, columns: int) -> str:
    if width(line := line.replace("\t", "    ")) <= columns:
        return line
    return _self_contained([next(_pieces(line, max(columns - 1, 0)))])[0] + "…"


def pad(line: str, columns: int) -> str:
    return line + " " * (columns - width(line))


def indent(lines: Iterable[str], first: str, rest: str | None = None) -> list[str]:
    return list(indented(lines, first, rest))


def indented(lines: Iterable[str], first: str, rest: str | None = None) -> Iterator[str]:
    rest = " " * width(first) if rest is None else rest
    return ((rest if number else first) + line for number, line in enumerate(lines))


def wrap(line: str, columns: int) -> list[str]:
    """Break at spaces, and inside a word only if it is longer than a row."""
    line, columns = line.expandtabs(4), max(columns, 2)
    if width(line) <= columns:
        return [line]
    rows: list[str] = []
    used = columns
    for word in line.split(" "):
        size = width(word)
        if used + 1 + size <= columns:
            rows[-1] += f" {word}"
            used += 1 + size
        elif rows and size > len(word) + 2 and used + 2 < columns:  # Chinese and Japanese break anywhere.
            rows[-1:] = _pieces(f"{rows[-1]} {word}", columns)
            used = width(rows[-1])
        else:
            rows += _pieces(word, columns) if size > columns else [word]
            used = width(rows[-1])
    return _self_contained(rows)


def fold(line: str, columns: int) -> list[str]:
    """Break where a terminal would, keeping every space."""
    line = line.replace("\t", "    ")
    return [line] if width(line) <= columns else _self_contained(_pieces(line, max(columns, 2)))


def _pieces(text: str, columns: int) -> Iterator[str]:
    start = used = 0
    for found in re.finditer(f"{_CODE}|{_GLYPH}", text):
        size = width(found[0])
        if used + size > columns:
            yield text[start : found.start()]
            start, used = found.start(), 0
        used += size
    yield text[start:]


def _self_contained(rows: Iterable[str]) -> list[str]:
    """End a style at the end of each row, and take it up again on the next."""
    done, carried = [], ""
    for row in rows:
        row = carried + row
        carried = "".join(re.findall(_CODE, row.rpartition(RESET)[2]))
        done.append(row + RESET if carried else row)
    return done
