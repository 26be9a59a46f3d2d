"""Glob patterns as people write them, with braces, as one regular expression. A bad pattern raises ValueError."""

from __future__ import annotations

import re
from collections.abc import Iterable

from permissions.globs import expand_braces, expression


def compile_globs(patterns: Iterable[str]) -> re.Pattern[str]:
    """Its `fullmatch` takes the whole path of a file, from where the patterns count."""
    return re.compile(_any_of(_tidy(f"/{choice}") for choice in _choices(patterns)))


def compile_names(patterns: Iterable[str]) -> re.Pattern[str]:
    """The same, where a bare name may stand in any folder and `folder/` means all within."""
    lines = list(map(_tidy, _choices(patterns)))
    folders = _any_of(line for line in lines if line.endswith("/"))
    return re.compile(f"{_any_of(lines)}|{folders}(?s:.*)")


def compile_filter(patterns: Iterable[str], base: str) -> re.Pattern[str]:
    """For absolute paths under `base`, as .gitignore reads its lines: a folder covers all within it."""
    lines = list(map(_tidy, _choices(patterns)))
    wanted = _any_of([line for line in lines if not line.startswith("!")] or ["**"])
    unwanted = _any_of(line for line in lines if line.startswith("!"))
    return re.compile(f"{re.escape(base.rstrip('/'))}/(?!{unwanted}){wanted}(?s:.*)")


def _choices(patterns: Iterable[str]) -> list[str]:
    choices = [choice for pattern in patterns for choice in expand_braces(pattern)]
    # Web frameworks name folders `[id]`, so brackets also match as they are spelled.
    return choices + [re.sub(r"(?<!\\)\[", r"\\[", choice) for choice in choices if "[" in choice]


def _tidy(glob: str) -> str:
    """Without `.` as a folder, or doubled slashes. `./a` becomes `/a`, which counts from the top."""
    return re.sub(r"/(?:\.?/)+", "/", re.sub(r"^(!?)\./", r"\1/", glob))


def _any_of(lines: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(expression, lines)) or '(?!)'})"
