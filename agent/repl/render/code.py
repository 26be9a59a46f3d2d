"""Syntax highlighting, in pieces small enough that a long block is never lexed twice."""

from __future__ import annotations

from functools import lru_cache

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Token, _TokenType
from pygments.util import ClassNotFound

from agent.repl.render.lines import BLUE, BOLD, CYAN, DIM, GREEN, MAGENTA, RED, YELLOW, paint

SHORTEST_PIECE, LONGEST_PIECE = 12, 80
LONGEST_LEXED = 8000
"""Characters. Some lexers take seconds over minified code."""

_STYLES = {
    Token.Comment: (DIM,),
    Token.Comment.Preproc: (MAGENTA,),
    Token.Keyword: (MAGENTA,),
    Token.Keyword.Type: (CYAN,),
    Token.Operator.Word: (MAGENTA,),
    Token.String: (GREEN,),
    Token.Number: (YELLOW,),
    Token.Name.Builtin: (CYAN,),
    Token.Name.Class: (BLUE, BOLD),
    Token.Name.Decorator: (YELLOW,),
    Token.Name.Function: (BLUE,),
    Token.Name.Tag: (BLUE,),
    Token.Name.Variable: (CYAN,),
    Token.Generic.Deleted: (RED,),
    Token.Generic.Inserted: (GREEN,),
    Token.Generic.Heading: (BOLD,),
    Token.Generic.Subheading: (CYAN,),
}


def highlight(lines: list[str], language: str) -> list[str]:
    """The lines must be harmless already."""
    done: list[str] = []
    while len(done) < len(lines):
        rest = lines[len(done) : len(done) + LONGEST_PIECE]
        done += _highlighted(rest[: piece_length(rest) or len(rest)], language)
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


def _highlighted(lines: list[str], language: str) -> list[str]:
    text, lexer = "\n".join(lines) + "\n", find_lexer(language)
    if not lexer or len(text) > LONGEST_LEXED:
        return lines
    tokens = [(_style(kind), words) for kind, words in lexer.get_tokens(text)]
    if "".join(words for _, words in tokens) != text:  # What is shown for approval must be what runs.
        return lines
    painted = ("\n".join(paint(part, *style) for part in words.split("\n")) for style, words in tokens)
    return "".join(painted).split("\n")[:-1]


@lru_cache(32)
def find_lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False, startinline=True) if language else None
    except ClassNotFound:
        return None


@lru_cache(256)
def _style(kind: _TokenType) -> tuple[int, ...]:
    return _STYLES.get(kind) or (_style(kind.parent) if kind.parent is not None else ())
