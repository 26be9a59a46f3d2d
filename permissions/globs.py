"""Globs: gitignore-style patterns through pathspec, and the shell's patterns for names through fnmatch.

Under a deny rule a missed match is a hole, and a repository's .gitignore is foreign input. So this module guards
pathspec's traps:

- Many stars take exponential time. Here every star but the last commits to its first fit, which loses no match,
  because the next star can take up whatever is left.
- `**` stops at a newline in a name, and a name may end in one.
- Its faster back ends fail on names that are not UTF-8, so only its regular expressions are used.
- It knows no `[[:digit:]]`, lets `[!a]` match a slash, and drops a pattern whose bracket is never closed.
"""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

MAX_ALTERNATIVES = 256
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
_ANY_FOLDERS, _INNER_FOLDERS = "(?:.+/)?", "(?:/.+)?/"
"""How pathspec writes `**`, at the start and further on."""
_STAR_BEFORE_STAR = r"\[\^/\]\*((?:\[\^/\](?!\*)|[^/])*?)(?=\[\^/\]\*)"


class Pattern:
    """One line of a .gitignore. Paths are relative to the folder that it counts from."""

    def __init__(self, line: str, fold: bool = False) -> None:
        self.negated = line.startswith("!")
        self._regex = re.compile(expression(line), re.IGNORECASE if fold else 0)

    def names(self, path: str, is_folder: bool = False) -> bool:
        """Whether it matches this very path."""
        return self._regex.fullmatch(f"{path}/" if is_folder else path) is not None

    def covers(self, path: str, is_folder: bool = False) -> bool:
        """Whether it matches the path, or a folder above it."""
        return self._regex.match(f"{path}/" if is_folder else path) is not None


def expression(line: str) -> str:
    """A regular expression for a gitignore line. It takes the slash after a folder's name, and may stop there."""
    # pathspec would count the folder itself among what is inside it.
    line = re.sub(r"(?<=/\*\*)(?=/?\Z)", "/*", line)
    return f"(?s:{_with_own_brackets(line, _translated)})"


def _translated(line: str) -> str:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    if line in ("!", "!/") or not (regex := GitIgnoreSpecPattern.pattern_to_regex(line)[0]):
        return "(?!)"
    regex = regex[1:] if regex.startswith("^") else f".*{regex}"
    regex = regex.replace("(?P<ps_d>/)", "/").replace("(?:/|$)", r"(?:/|\Z)")
    regex = re.sub(_STAR_BEFORE_STAR, r"(?>[^/]*?\1)", regex.replace(_INNER_FOLDERS, f"/{_ANY_FOLDERS}"))
    first, *runs = regex.split(_ANY_FOLDERS)
    committed = [f"(?>(?:[^/]*+/)*?{run})" for run in runs[:-1]]
    return "".join([first, *committed, *(f"(?:.*/)?{run}" for run in runs[-1:])])


def _with_own_brackets(glob: str, translate: Callable[[str], str]) -> str:
    """Neither library reads brackets, escapes and blanks as a shell and git do, so a NUL stands in for each of them."""
    held = []

    def hold(token: str) -> str:
        if len(token) == 1 and token not in "[\\\0" and not token.isspace():
            return token
        held.append(_bracket(token[1:-1]) if token[0] == "[" and len(token) > 1 else re.escape(token[-1]))
        return "\0"

    names = ("".join(map(hold, re.findall(_TOKEN, name))) for name in glob.split("/"))
    first, *rest = translate("/".join(names)).split("\0")
    return first + "".join(own + text for own, text in zip(held, rest, strict=False))


def is_literal(glob: str) -> bool:
    return not any(char in glob for char in "*?[\\")


def escape(text: str) -> str:
    return text if is_literal(text) else "".join("\\" + char if char in "*?[]\\" else char for char in text)


def longest_literal(glob: str) -> str:
    """Text that every match must contain: a cheap test before a pattern is compiled."""
    plain = glob.partition("[")[0].partition("\\")[0]
    return max(plain.replace("?", "*").replace("/", "*").split("*"), key=len)


@lru_cache(maxsize=256)
def name_pattern(glob: str, fold: bool = False) -> re.Pattern[str]:
    return re.compile(_with_own_brackets(glob, fnmatch.translate), re.IGNORECASE if fold else 0)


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
