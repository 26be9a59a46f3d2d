"""Colouring code with rich and Pygments, which are loaded only once there is code to colour."""

from __future__ import annotations

import os
from functools import lru_cache

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Token
from pygments.util import ClassNotFound
from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.text import Text

from agent.render.lines import BOLD, GREEN, RED
from agent.render.theme import CodeColours

LONGEST_LEXED = 8000
"""Characters. Some lexers take seconds over minified code."""


@lru_cache
def _syntax_theme(colours: CodeColours) -> ANSISyntaxTheme:
    styles = {
        Token.Comment: colours.comment,
        Token.Comment.Preproc: colours.keyword,
        Token.Keyword: colours.keyword,
        Token.Keyword.Type: colours.builtin,
        Token.Operator.Word: colours.keyword,
        Token.String: colours.string,
        Token.Number: colours.number,
        Token.Name.Builtin: colours.builtin,
        Token.Name.Class: f"{BOLD} {colours.function}",
        Token.Name.Decorator: colours.number,
        Token.Name.Function: colours.function,
        Token.Name.Tag: colours.function,
        Token.Name.Variable: colours.builtin,
        Token.Generic.Deleted: RED,
        Token.Generic.Inserted: GREEN,
        Token.Generic.Heading: BOLD,
        Token.Generic.Subheading: colours.builtin,
    }
    return ANSISyntaxTheme({tuple(kind): Style.parse(style) for kind, style in styles.items()})


def highlighted(lines: list[str], language: str, colours: CodeColours) -> list[Text]:
    code = "\n".join(lines) + "\n"
    if len(code) <= LONGEST_LEXED and (lexer := find_lexer(language)):
        text = Syntax(code, lexer, theme=_syntax_theme(colours)).highlight(code)
        if text.plain == code:  # What is shown for approval must be what runs.
            text.spans = [span for span in text.spans if span.style]
            return list(text.split(allow_blank=True))[:-1]
    return list(map(Text, lines))


@lru_cache(32)
def find_lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False, startinline=True) if language else None
    except ClassNotFound:
        return None


def language_of(path: str) -> str:
    name = os.path.basename(path).lower()
    return _languages().get(name) or _languages().get(f"*{os.path.splitext(name)[1]}", "")


@lru_cache(1)
def _languages() -> dict[str, str]:
    """By file name or `*.extension`. Pygments' own search compiles a pattern for each of some 900 names."""
    found: dict[str, str] = {}
    for _, aliases, patterns, _ in get_all_lexers(plugins=False):
        for pattern in map(str.lower, patterns if aliases else ()):
            if pattern not in found or pattern.removeprefix("*.") in aliases:
                found[pattern] = aliases[0]
    return found
