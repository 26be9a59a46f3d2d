"""Syntax highlighting, in pieces small enough that a long block is never lexed twice."""

from __future__ import annotations

from rich.text import Text

SHORTEST_PIECE, LONGEST_PIECE = 12, 80


def highlight(lines: list[str], language: str) -> list[Text]:
    """The lines must be free of control characters already."""
    if not language:
        return list(map(Text, lines))
    from agent.render.lexers import highlighted

    done: list[Text] = []
    while len(done) < len(lines):
        rest = lines[len(done) : len(done) + LONGEST_PIECE]
        done += highlighted(rest[: piece_length(rest) or len(rest)], language)
    return done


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
