"""Glob patterns as people write them: `*`, `?`, `**`, classes and braces."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import pairwise

from permissions.globs import name_regex, path_regex

MAX_ALTERNATIVES = 256


def expand_braces(pattern: str) -> list[str]:
    """Raises ValueError past MAX_ALTERNATIVES. Braces without a comma are plain text, as in a shell."""
    done, pending = [], [pattern]
    while pending:
        text = pending.pop()
        if cuts := _first_group(text):
            choices = [text[a + 1 : b] for a, b in pairwise(cuts)]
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
    return re.compile(_any_of(patterns), re.DOTALL)


def compile_filter(patterns: Iterable[str], base: str) -> re.Pattern[str]:
    """The same for absolute paths under `base`, as .gitignore reads its lines: a folder covers all within it."""
    choices = [choice for pattern in patterns for choice in expand_braces(pattern)]
    wanted = [at_any_depth(choice) for choice in choices if not choice.startswith("!")]
    unwanted = [at_any_depth(choice[1:]) for choice in choices if choice.startswith("!")]
    start, within = re.escape(base.rstrip("/") + "/"), r"(?:/.*)?\Z"
    return re.compile(f"{start}(?!{_any_of(unwanted)}{within}){_any_of(wanted or ['**'])}{within}", re.DOTALL)


def at_any_depth(pattern: str) -> str:
    """A filter as .gitignore reads it: a bare name may stand in any folder, and `folder/` means all within."""
    rooted = pattern.removeprefix("./").lstrip("/") if "/" in pattern.rstrip("/") else f"**/{pattern}"
    return rooted + "**" if rooted.endswith("/") else rooted


def _any_of(patterns: Iterable[str]) -> str:
    choices = [choice for pattern in patterns for choice in expand_braces(pattern)]
    # Web frameworks name folders `[id]`, so brackets also match as they are spelled.
    choices += [re.sub(r"(?<!\\)\[", r"\\[", choice) for choice in choices if "[" in choice]
    return f"(?:{'|'.join(map(_expression, choices)) or '(?!)'})"


def _expression(pattern: str) -> str:
    names = [name for name in re.sub("//+", "/", pattern).split("/") if name != "."]
    if "**" not in names:
        return "/".join(map(name_regex, names))
    last = len(names) - names[::-1].index("**")
    return path_regex(names[:last]) + "(?:.*/)?" + "/".join(map(name_regex, names[last:] or ["*"]))
