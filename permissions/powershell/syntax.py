"""What the parser makes of a script: a flat list, in the order in which things run."""

from __future__ import annotations

from msgspec import Struct


class Word(Struct):
    text: str
    """With UNKNOWN for whatever is known only at run time."""
    source: str
    quoted: bool = False
    is_block: bool = False
    parameter: str = ""
    """The name in `-Name` or `-Name:value`."""
    items: list[Word] = []
    """The members of `a,b`, or of the value after a parameter's colon."""


class Command(Struct, eq=False):
    name: Word
    args: list[Word]
    source: str
    piped: bool = False
    fed_by: Command | None = None
    """The command before it in a pipeline."""
    certain: bool = True
    """It runs exactly once, in its turn, and in the main runspace."""
    deferred: bool = False
    """It stands in a script block that is kept as a value."""
    last_of: bool = False
    """A failing status of the whole script can only be its own."""


class Redirect(Struct):
    target: Word


class Assignment(Struct):
    """To an environment variable."""

    name: str
    source: str


class Effect(Struct):
    """Code that may do anything, though it is no command."""

    why: str
    source: str


Item = Command | Redirect | Assignment | Effect
