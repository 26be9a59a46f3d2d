"""Colouring code with rich and Pygments, which are loaded only once there is code to colour."""

from __future__ import annotations

from functools import lru_cache

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Token
from pygments.util import ClassNotFound
from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.text import Text

from agent.render.lines import BLUE, CYAN, GREEN, MAGENTA, RED, YELLOW

LONGEST_LEXED = 8000
"""Characters. Some lexers take seconds over minified code."""


_STYLES = {
    Token.Comment: Style(dim=True),
    Token.Comment.Preproc: Style(color=MAGENTA),
    Token.Keyword: Style(color=MAGENTA),
    Token.Keyword.Type: Style(color=CYAN),
    Token.Operator.Word: Style(color=MAGENTA),
    Token.String: Style(color=GREEN),
    Token.Number: Style(color=YELLOW),
    Token.Name.Builtin: Style(color=CYAN),
    Token.Name.Class: Style(color=BLUE, bold=True),
    Token.Name.Decorator: Style(color=YELLOW),
    Token.Name.Function: Style(color=BLUE),
    Token.Name.Tag: Style(color=BLUE),
    Token.Name.Variable: Style(color=CYAN),
    Token.Generic.Deleted: Style(color=RED),
    Token.Generic.Inserted: Style(color=GREEN),
    Token.Generic.Heading: Style(bold=True),
    Token.Generic.Subheading: Style(color=CYAN),
}


_THEME = ANSISyntaxTheme({tuple(kind): style for kind, style in _STYLES.items()})


def highlighted(lines: list[str], language: str) -> list[Text]:
    code = "\n".join(lines) + "\n"
    if len(code) <= LONGEST_LEXED and (lexer := find_lexer(language)):
        text = Syntax(code, lexer, theme=_THEME).highlight(code)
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
