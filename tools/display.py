"""The few ways in which a call is shown to people. Front ends know these kinds, and no tool by name."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct


class Text(Struct):
    text: str
    language: str = ""
    """A syntax to highlight, or "markdown" to render."""


class Hunk(Struct, rename="camel"):
    old_start: int
    old_lines: int
    new_start: int
    new_lines: int
    lines: list[str]
    """Each starts with a space, `-` or `+`."""


class Diff(Struct):
    path: str
    hunks: list[Hunk]
    before: str | None = None
    after: str | None = None
    """The whole file, for an editor, which draws its own diff. `before` is None for a new file."""


def line_counts(*diffs: Diff) -> tuple[int, int]:
    """Added and removed."""
    signs = [line[:1] for diff in diffs for hunk in diff.hunks for line in hunk.lines]
    return signs.count("+"), signs.count("-")


class Item(Struct):
    text: str
    state: Literal["", "pending", "in_progress", "completed"] = ""
    link: str = ""
    detail: str = ""
    """Goes under it."""


class Listing(Struct):
    """Links, findings or, when the items have states, the session's checklist."""

    items: list[Item]
    is_answer: bool = False
    """It is what the user asked for, so none of it is folded away."""


class Choice(Struct):
    label: str
    description: str = ""
    preview: str | None = None


class Question(Struct, rename="camel"):
    question: str
    header: str
    options: list[Choice]
    multi_select: bool = False


class Questions(Struct):
    """Answered by approving the call with `answers`, a map from question to label, added to its input."""

    questions: list[Question]


Display = Text | Diff | Listing | Questions
