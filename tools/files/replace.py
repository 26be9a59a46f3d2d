"""Exact replacement of text. The one freedom: an LF also stands for the file's own line ending."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, cycle, islice
from operator import add

from tools.base import ToolError
from tools.files.change import check_size
from tools.files.text import newline_of, with_newline

LISTED_MATCHES = 10


def replace(text: str, old: str, new: str, everywhere: bool) -> tuple[str, int]:
    """The new text, and how many places changed."""
    # An `old` that spells out a CRLF shows that its writer knows the endings, so both strings are taken as they are.
    if "\r" in text and "\r\n" not in old and (crlf := text.count("\r\n")):
        if crlf < text.count("\n"):
            return _replace_in_mixed(text, old, new, everywhere)
        old, new = with_newline(old, "\r\n"), with_newline(new, "\r\n")
    elif "\r" in text and "\r" not in old and "\n" not in text:
        old, new = with_newline(old, "\r"), with_newline(new, "\r")
    _check_matches(text, old, everywhere)
    count = text.count(old) if everywhere else 1
    check_size(len(text) + count * (len(new) - len(old)))
    return text.replace(old, new, count), count


def _starts(text: str, old: str) -> Iterator[int]:
    """Where `old` starts. Matches that overlap count too: either one could be meant."""
    at = -1
    while (at := text.find(old, at + 1)) >= 0:
        yield at


def _replace_in_mixed(text: str, old: str, new: str, everywhere: bool) -> tuple[str, int]:
    flat = with_newline(text, "\n")
    _check_matches(flat, old, everywhere)
    check_size(len(text) + flat.count(old) * (len(new) - len(old)))
    endings, usual = re.findall(r"\r?\n", text), newline_of(text)
    lines, spanned = with_newline(new, "\n").split("\n"), old.count("\n")
    parts, row = [], 0
    for index, between in enumerate(flat.split(old, -1 if everywhere else 1)):
        if index:  # New lines end as the lines that they replace did, and further ones as the last line touched.
            parts.append(_joined(lines, endings[row : row + (spanned or 1)] or [usual]))
            row += spanned
        kept = between.split("\n")
        parts.append(_joined(kept, endings[row : row + len(kept) - 1]))
        row += len(kept) - 1
    return "".join(parts), len(parts) // 2


def _joined(lines: list[str], endings: list[str]) -> str:
    """The last of `endings` serves for all further lines."""
    return "".join(map(add, lines[:-1], chain(endings, cycle(endings[-1:])))) + lines[-1]


def _check_matches(text: str, old: str, everywhere: bool) -> None:
    found = list(islice(_starts(text, old), 1 if everywhere else LISTED_MATCHES + 1))
    if not found:
        from tools.files.nearest import explain_miss

        raise ToolError(explain_miss(text, old))
    if len(found) > 1:
        count = f"more than {LISTED_MATCHES}" if len(found) > LISTED_MATCHES else len(found)
        lines = ", ".join(dict.fromkeys(str(text.count("\n", 0, at) + 1) for at in found[:LISTED_MATCHES]))
        raise ToolError(
            f"old_string occurs {count} times (line {lines}), so nothing was changed. "
            "Add surrounding text until it is unique, or set replace_all to change every one."
        )
