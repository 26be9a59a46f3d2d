"""Gitignore-style globs as regular expressions that cannot run away.

Every `*` and `**` but the last commits to its first fit, in an atomic group. That loses no match, because the next
star can take up whatever is left, and it keeps the work proportional to pattern length times text length.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_TOKEN = r"(?s)\\.|\[[!^]?+\]?+(?:\[:[a-z]{1,6}:\]|\\.|[^\]]){0,200}+\]|."
_MEMBER = r"(?s)\[:([a-z]+):\]|\\?(.)(?:-\\?(.))?"


def is_literal(glob: str) -> bool:
    return not any(char in glob for char in "*?[\\")


def escape(text: str) -> str:
    return text if is_literal(text) else "".join("\\" + char if char in "*?[]\\" else char for char in text)


def longest_literal(glob: str) -> str:
    """Text that every match must contain: a cheap test before a pattern is compiled."""
    plain = glob.partition("[")[0].partition("\\")[0]
    return max(plain.replace("?", "*").replace("/", "*").split("*"), key=len)


def name_regex(glob: str) -> str:
    """For one path segment."""
    runs = [""]
    for token in re.findall(_TOKEN, glob):
        if token == "*":
            runs.append("")
        elif token == "?":
            runs[-1] += "[^/]"
        else:
            runs[-1] += _bracket(token[1:-1]) if token[0] == "[" and len(token) > 1 else re.escape(token[-1])
    if len(runs) == 1:
        return runs[0]
    return runs[0] + "".join(f"(?>[^/]*?{run})" for run in runs[1:-1] if run) + f"[^/]*{runs[-1]}"


def path_regex(segments: Sequence[str], whole: bool = False) -> str:
    """For a relative path that ends in `/`. Unless `whole`, its start is enough: a directory covers its contents."""
    runs = [""]
    for segment in segments:
        if segment == "**":
            runs.append("")
        else:
            runs[-1] += f"(?>{name_regex(segment)}/)"
    runs[-1] += r"\Z" if whole else ""
    return runs[0] + "".join(f"(?>(?:[^/]*+/)*?{run})" for run in runs[1:] if run)


@lru_cache(maxsize=256)
def name_pattern(glob: str, fold: bool = False) -> re.Pattern[str]:
    return re.compile(name_regex(glob), re.IGNORECASE if fold else 0)


def name_matches(glob: str, name: str, fold: bool = False) -> bool:
    return name_pattern(glob, fold).fullmatch(name) is not None


def _bracket(body: str) -> str:
    negated = body.startswith(("!", "^"))
    members = ""
    for named, low, high in re.findall(_MEMBER, body[negated:]):
        if named:
            members += _CLASSES.get(named, r"\w")
        elif not high:
            members += re.escape(low)
        elif low <= high:
            members += f"{re.escape(low)}-{re.escape(high)}"
    if negated:
        return f"[^/{members}]"
    return f"(?!/)[{members}]" if members else "(?!)"
