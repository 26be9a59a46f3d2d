"""The rule that "don't ask again" would save for one command."""

from __future__ import annotations

import re

from permissions.shell.facts import names
from permissions.shell.facts.programs import PROGRAMS
from permissions.shell.model import Arg, Step

_MAX_EXACT_LENGTH = 120
_SUBCOMMAND = r"[A-Za-z][\w:-]*"


def offer_for(step: Step) -> str:
    """A program and its subcommand, with any arguments. Programs that can do anything get an exact rule, or none."""
    if not step.args or step.usage.opaque:
        return ""
    args = step.usage.without_prefix or step.args
    words = [arg.text for arg in args]
    risky = step.program in ("rm", "export", *names.NETWORK_CLIENTS) or names.runs_arbitrary_code(words)
    named = _named_words(step.program, words)
    # `git -c x` or `npm --prefix x` would leave only the program's name, which covers every subcommand.
    too_wide = named == 1 and len(words) > 1 and step.program in names.VALUED_FLAGS
    exact = risky or too_wide or step.usage.status == "exact" or "=" in words[0] or (step.kept and named == 1)
    kept = [*step.kept, *(args if exact else args[:named])]
    text = " ".join(map(_written, kept))
    if not all(arg.known for arg in kept) or len(text) > _MAX_EXACT_LENGTH or (exact and "<<" in step.source):
        return ""
    return f"Bash({text})" if exact else f"Bash({text} *)"


def _named_words(program: str, words: list[str]) -> int:
    if (program in PROGRAMS and program != "git") or not words[1:] or not re.fullmatch(_SUBCOMMAND, words[1]):
        return 1
    two_levels = program in names.TWO_LEVEL_COMMANDS or f"{program} {words[1]}" in names.TWO_LEVEL_COMMANDS
    return 3 if two_levels and words[2:] and re.fullmatch(_SUBCOMMAND, words[2]) else 2


def _written(arg: Arg) -> str:
    name, equals, value = arg.text.partition("=") if re.match(r"\w+=", arg.text) else ("", "", arg.text)
    if not re.fullmatch(r"[\w@%+=:,./*^-]+", value):
        value = "'" + value.replace("'", "'\"'\"'") + "'"
    return name + equals + value.replace("\\", "\\\\").replace("*", "\\*")
