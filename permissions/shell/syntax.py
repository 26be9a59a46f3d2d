"""The tree that a command line parses into."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

Dialect = Literal["bash", "zsh", "sh"]

MAX_LENGTH = 256 * 1024
MAX_NESTING = 64


class Unanalysable(Exception):
    """The command is malformed, past a limit, or uses syntax on which shells disagree."""


class Text(Struct):
    text: str
    quoted: bool


class Parameter(Struct):
    """`$name` or `${...}`."""

    name: str
    quoted: bool
    plain: bool = True
    """The result is the variable's value, unchanged."""
    counts: bool = False
    assigns: bool = False
    evaluates: bool = False
    """The value is itself expanded, as in `${!name}` and `${name@P}`."""
    inner: list[Piece] = []


class Substitution(Struct):
    body: Sequence
    quoted: bool
    opener: str = "$("


class Arithmetic(Struct):
    inner: list[Piece]


class Word(Struct):
    pieces: list[Piece]
    source: str


class Assignment(Struct):
    name: str
    value: Word
    source: str
    plain: bool = True
    """False for arrays, their elements and `+=`."""


class Redirect(Struct):
    descriptor: str
    operator: str
    target: Word
    """For a heredoc, its body."""


class Simple(Struct):
    assignments: list[Assignment]
    words: list[Word]
    redirects: list[Redirect]
    source: str


class Compound(Struct):
    kind: Literal["group", "subshell", "if", "while", "for", "case", "function", "test", "arithmetic"]
    bodies: list[Sequence] = []
    """For `if`: conditions and branches in turn, then the `else` branch. For `while`: condition and body."""
    words: list[Word] = []
    name: str = ""
    redirects: list[Redirect] = []


class Pipeline(Struct):
    commands: list[Simple | Compound]
    negated: bool = False
    operator: str = ";"
    """What follows it: `;`, `&`, `&&` or `||`."""


Piece = Text | Parameter | Substitution | Arithmetic
Sequence = list[Pipeline]
