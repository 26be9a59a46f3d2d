"""Syntax highlighting, in pieces small enough that a long block is never lexed twice."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from rich.text import Text

from agent.render.theme import THEME, CodeColours

SHORTEST_PIECE, LONGEST_PIECE = 12, 80
_OWN_COLOURS = CodeColours()


def highlight(lines: Iterable[str], language: str, colours: CodeColours = _OWN_COLOURS) -> Iterator[Text]:
    """The lines must be free of control characters already."""
    return _highlight(iter(lines), language, "", colours) if language else map(Text, lines)


def highlight_excerpt(lines: Iterable[str], path: str, colours: CodeColours) -> Iterator[Text]:
    """Lines from the middle of a file, where a comment or a docstring may be open already."""
    rest = iter(lines)
    first = list(islice(rest, LONGEST_PIECE))
    found = re.search(r'"""|/\*|\*/', text := "\n".join(first))
    opener = []
    if found and not text[found.end() :].partition("\n")[0].strip():
        before = text[: found.start()].rstrip()
        if found[0] == "*/":
            opener = ["/*"]
        elif found[0] == '"""' and before and not before.endswith(tuple("=(:,frb\\")):
            opener = ['"""']
    return islice(_highlight(chain(opener, first, rest), "", path, colours), len(opener), None)


def _highlight(lines: Iterator[str], language: str, path: str, colours: CodeColours) -> Iterator[Text]:
    from agent.render.lexers import highlighted, language_of

    language = (language or language_of(path)) if THEME.highlights_syntax else ""
    rest: list[str] = []
    while rest := rest + list(islice(lines, LONGEST_PIECE - len(rest))):
        length = piece_length(rest) or len(rest)
        yield from highlighted(rest[:length], language, colours)
        del rest[:length]


def piece_length(lines: list[str]) -> int:
    """How many of the first lines can be lexed without the rest: no string or comment is open. 0 if too few came."""
    text = ""
    for number, line in enumerate(lines[:LONGEST_PIECE], 1):
        text += line
        if number == LONGEST_PIECE or (number >= SHORTEST_PIECE and _is_closed(text)):
            return number
    return 0


def _is_closed(text: str) -> bool:
    return text.rfind("/*") <= text.rfind("*/") and not any(text.count(quote) % 2 for quote in ('"""', "'''", "`"))
