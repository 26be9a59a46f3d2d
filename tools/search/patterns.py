"""Glob patterns as people write them: `*`, `?`, `**`, classes and braces."""

from __future__ import annotations

import re
from collections.abc import Iterable

MAX_ALTERNATIVES = 256
TOKEN = re.compile(r"\\.|\[[!^]?+\]?+[^\]]*\]|\*+|.", re.DOTALL)


def expand_braces(pattern: str) -> list[str]:
    """Raises ValueError past MAX_ALTERNATIVES. Braces without a comma are plain text, as in a shell."""
    done, pending = [], [pattern]
    while pending:
        text = pending.pop()
        if cuts := _first_group(text):
            choices = [text[a + 1 : b] for a, b in zip(cuts, cuts[1:], strict=False)]
            pending += [text[: cuts[0]] + choice + text[cuts[-1] + 1 :] for choice in reversed(choices)]
        else:
            done.append(text)
        if len(done) + len(pending) > MAX_ALTERNATIVES:
            raise ValueError(f"its braces give more than {MAX_ALTERNATIVES} alternatives")
    return list(dict.fromkeys(done))


def _first_group(text: str) -> list[int]:
    """The places of the brace, commas and brace of the first group to close."""
    groups: list[list[int]] = []
    for mark in re.finditer(r"\\.|[{,}]", text):
        if mark[0] == "{":
            groups.append([mark.start()])
        elif groups and mark[0] == ",":
            groups[-1].append(mark.start())
        elif groups and mark[0] == "}" and len(cuts := groups.pop()) > 1:
            return [*cuts, mark.start()]
    return []


def compile_globs(patterns: Iterable[str]) -> re.Pattern[str]:
    """One expression whose `fullmatch` takes a whole path. Raises ValueError for a bad pattern."""
    choices = [_path_expression(choice) for pattern in patterns for choice in expand_braces(pattern)]
    try:
        return re.compile("|".join(choices) or "(?!)", re.DOTALL)
    except re.error as error:
        raise ValueError(error.msg) from None


def at_any_depth(pattern: str) -> str:
    """A filter as .gitignore reads it: a bare name may stand in any folder, and `folder/` means all within."""
    rooted = pattern.removeprefix("./").lstrip("/") if "/" in pattern.rstrip("/") else f"**/{pattern}"
    return rooted + "**" if rooted.endswith("/") else rooted


def _path_expression(pattern: str) -> str:
    *folders, name = re.sub(r"(?<![^/])(\*\*/)+", "**/", re.sub("//+", "/", pattern)).split("/")
    way = ["(?:.*/)?" if folder == "**" else _name_expression(folder) + "/" for folder in folders if folder != "."]
    return "".join(way) + (".+" if name == "**" else _name_expression(name))


def _name_expression(name: str) -> str:
    runs = [""]
    for token in TOKEN.findall(name):
        if token[0] == "*":
            runs.append("")
        else:
            runs[-1] += _token_expression(token)
    if len(runs) == 1:
        return runs[0]
    # Taking each middle run at its first chance is always right, and keeps `*a*a*a*b` from backtracking for ever.
    return runs[0] + "".join(f"(?>[^/]*?{run})" for run in runs[1:-1]) + "[^/]*" + runs[-1]


def _token_expression(token: str) -> str:
    if token == "?":
        return "[^/]"
    if token[0] != "[" or len(token) == 1:
        return re.escape(token[-1])
    negated = token[1] in "!^"
    members = re.sub(r"(.)(?:-(.))?", _class_member, token[1 + negated : -1], flags=re.DOTALL)
    # Web frameworks name folders `[id]`, so a class also matches its own spelling.
    if not members:
        return re.escape(token)
    return f"(?:{re.escape(token)}|(?!/)[{'^' * negated}{members}])"


def _class_member(match: re.Match[str]) -> str:
    low, high = match.groups()
    return "" if high and high < low else re.escape(low) + (f"-{re.escape(high)}" if high else "")
