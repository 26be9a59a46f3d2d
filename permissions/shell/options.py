"""Separates a program's options from its operands."""

from __future__ import annotations

from functools import cache

from msgspec import Struct

from permissions.shell.model import Arg


class Syntax(Struct, frozen=True):
    """How a program reads its options. Lists of flags are separated by spaces."""

    valued: str = ""
    """Flags that take a value."""
    attached: str = ""
    """Short flags whose value, if any, is the rest of the word."""
    paired: str = ""
    """Flags that take two values."""
    others: str = ""
    """Flags without a value that matter, so that their abbreviations are recognised."""
    clusters: bool = True
    """False where `-abc` is one flag."""


class Options(Struct):
    flags: list[tuple[str, Arg | None]] = []
    operands: list[Arg] = []
    leading: int = 0
    """How many of the flags come before the first operand."""

    def first(self, names: str) -> str:
        """The first of these flags that was given, or an empty string."""
        wanted = flag_set(names)
        return next((flag for flag, _ in self.flags if flag in wanted), "")

    def values(self, names: str) -> list[Arg]:
        wanted = flag_set(names)
        return [value for flag, value in self.flags if flag in wanted and value is not None]


@cache
def flag_set(names: str) -> frozenset[str]:
    return frozenset(names.split())


def read_options(args: list[Arg], syntax: Syntax, stop: bool = False) -> Options:
    """With `stop`, everything from the first operand on is an operand, as for a wrapper."""
    found = Options()
    rest = args[::-1]
    while rest:
        arg = rest.pop()
        if arg.text == "--":
            found.flags.append(("--", None))
            break
        if not arg.text.startswith("-") or arg.text == "-":
            found.operands.append(arg)
            if stop:
                break
        elif arg.text.startswith("--") or not syntax.clusters:
            _long(arg, rest, syntax, found)
        else:
            _cluster(arg, rest, syntax, found)
        if not found.operands:
            found.leading = len(found.flags)
    found.operands += rest[::-1]
    return found


def _long(arg: Arg, rest: list[Arg], syntax: Syntax, found: Options) -> None:
    flag, equals, text = arg.text.partition("=")
    value = arg.with_text(text) if equals else None
    if flag in flag_set(syntax.paired):
        del rest[-1:]
    if not equals and rest and (flag in flag_set(syntax.valued) or flag in flag_set(syntax.paired)):
        value = rest.pop()
    # An abbreviation counts as every flag that it could be. Its value, if apart, is then seen as an operand.
    listed = flag_set(f"{syntax.valued} {syntax.others}")
    meant = [] if flag in listed or not flag.startswith("--") else sorted(f for f in listed if f.startswith(flag))
    found.flags += [(name, value) for name in meant or [flag]]


def _cluster(arg: Arg, rest: list[Arg], syntax: Syntax, found: Options) -> None:
    valued, attached = flag_set(syntax.valued), flag_set(syntax.attached)
    for index, letter in enumerate(arg.text[1:], 2):
        flag = f"-{letter}"
        if flag in valued or flag in attached:
            tail = arg.text[index:]
            found.flags.append((flag, arg.with_text(tail) if tail else rest.pop() if rest and flag in valued else None))
            return
        found.flags.append((flag, None))
