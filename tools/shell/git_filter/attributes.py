"""Read denies as the lines of a git attributes file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

DENIED = "reins-denied"
"""The attribute that every denied path has."""


class Deny(NamedTuple):
    """One pattern of a Read deny."""

    group: int
    """An exemption lifts only the earlier patterns of its own group."""
    exempts: bool
    base: str
    segments: list[str]
    folders_only: bool


def attribute_lines(denies: Iterable[Deny], tops: Iterable[str]) -> list[str]:
    """Marks what is denied when paths count from any of `tops`. Patterns also cover files that only history has."""
    lines = []
    for deny in denies:
        for segments in (segments for top in tops for segments in _seen_from(top, deny)):
            glob = "".join(f"/{segment}" for segment in segments)
            globs = [f"{glob}/**"] if deny.folders_only or not segments else [glob, f"{glob}/**"]
            lines += [f"{_quoted(one)} {'-' if deny.exempts else ''}{DENIED}-{deny.group}" for one in globs]
    return list(reversed(dict.fromkeys(reversed(lines))))


def macro_lines(denies: Iterable[Deny], effect: str) -> list[str]:
    """Gives every marked path the attributes in `effect`."""
    return [f"[attr]{DENIED}-{group} {DENIED} {effect}" for group in sorted({deny.group for deny in denies})]


def path_line(path: str, group: int) -> str:
    return f"{_quoted('/' + _escaped(path))} {DENIED}-{group}"


def _seen_from(top: str, deny: Deny) -> Iterator[list[str]]:
    """What is left of a pattern below the folder `top`. Nothing left means that it covers all of it."""
    names = [name for name in top.split("/") if name]
    base = [name for name in deny.base.split("/") if name]
    if base[: len(names)] != names[: len(base)]:
        return
    rests = [[*map(_escaped, base[len(names) :]), *deny.segments]]
    for name in names[len(base) :]:
        rests = [list(rest) for rest in dict.fromkeys(tuple(rest) for old in rests for rest in _after(name, old))]
    yield from rests


def _after(name: str, segments: list[str]) -> Iterator[list[str]]:
    if not segments:
        yield segments
    elif segments[0] == "**":
        yield segments
        if segments[1:]:
            yield from _after(name, segments[1:])
    elif fnmatchcase(name, segments[0].replace("[^", "[!")) or _escaped(name) == segments[0]:
        yield segments[1:]


def _escaped(name: str) -> str:
    return "".join(f"\\{char}" if char in "*?[]\\" else char for char in name)


def _quoted(glob: str) -> str:
    return '"' + "".join(f"\\{ord(char):03o}" if char in '"\\' or char < " " else char for char in glob) + '"'
