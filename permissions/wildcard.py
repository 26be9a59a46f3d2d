"""Patterns whose only special character is `*`. Matching never backtracks."""

from __future__ import annotations

from collections.abc import Sequence

ESCAPABLE = "()*\\"


def pieces(pattern: str) -> list[str]:
    """The literal text between the stars."""
    if "\\" not in pattern:
        return pattern.split("*")
    found, index = [""], 0
    while index < len(pattern):
        char = pattern[index]
        index += 1
        if char == "\\" and index < len(pattern) and pattern[index] in ESCAPABLE:
            found[-1] += pattern[index]
            index += 1
        elif char == "*":
            found.append("")
        else:
            found[-1] += char
    return found


def covered(literals: Sequence[str], text: str) -> list[tuple[int, int]] | None:
    """The spans of `text` that the stars between `literals` cover, or None if it does not match."""
    if len(literals) == 1:
        return [] if text == literals[0] else None
    position, end = len(literals[0]), len(text) - len(literals[-1])
    if position > end or not text.startswith(literals[0]) or not text.endswith(literals[-1]):
        return None
    spans = []
    for literal in literals[1:-1]:
        start = text.find(literal, position, end)
        if start < 0:
            return None
        spans.append((position, start))
        position = start + len(literal)
    return [*spans, (position, end)]


def matches(pattern: str, text: str) -> bool:
    return covered(pieces(pattern), text) is not None


def escape(text: str) -> str:
    return "".join("\\" + char if char in ESCAPABLE else char for char in text)
