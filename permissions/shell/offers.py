"""The rule that "don't ask again" would save for one command. It never allows anything worse than that command."""

from __future__ import annotations

import os
import re

from permissions.shell.facts import names, routine
from permissions.shell.facts.programs import PROGRAMS
from permissions.shell.model import Arg, Step

MAX_EXACT_LENGTH = 120
_MOST_NAMED_WORDS = 3


def offer_for(step: Step, root: str) -> str:
    """A routine command with any arguments; any other exactly as it is, or nothing."""
    if not step.args or step.usage.opaque:
        return ""
    named = _open_ended(step)
    return _rule([*step.kept, *named], " *") if named else exact_offer(step, root)


def exact_offer(step: Step, root: str) -> str:
    """Empty where the same words could do something else another time. `root` is the launch directory."""
    if not step.args or step.usage.opaque or _takes_orders(step) or writes_from_elsewhere(step, root):
        return ""
    return _rule([*step.kept, *step.args], "")


def writes_from_elsewhere(step: Step, root: str) -> bool:
    """After `cd build`, `rm -r src` is not the command that it is in the launch directory."""
    relative = any(touch.access == "write" and not touch.arg.text.startswith("/") for touch in step.usage.touches)
    return relative and (step.cwd is None or os.path.realpath(step.cwd) != root)


def _open_ended(step: Step) -> list[Arg]:
    """The first words, if they may be followed by any others."""
    args = step.usage.without_prefix or step.args
    words = [arg.text for arg in args]
    if step.usage.status == "exact" or any(word.partition("=")[0] in routine.REHEARSALS for word in words):
        return []
    forms = [*routine.OPEN_ENDED] if all(arg.known for arg in args) else [*routine.OPEN_ENDED, routine.GIT_HISTORY]
    # After a wrapper or an assignment, a rule needs a subcommand too: `sudo mkdir *` is no routine.
    for count in range(2 if step.kept else 1, _MOST_NAMED_WORDS + 1):
        if any(re.fullmatch(form, " ".join(words[:count])) for form in forms):
            return args[:count]
    return []


def _takes_orders(step: Step) -> bool:
    """Whether what it does may come from its input, as in `psql < a.sql`. A rule cannot hold that."""
    if not step.has_input or step.program in PROGRAMS:
        return "<<" in step.source
    words = [arg.text for arg in step.args]
    names_its_code = any(not word.startswith("-") for word in words[1:]) and "-" not in words
    return "<<" in step.source or not (step.program.rstrip("0123456789.") in names.INTERPRETERS and names_its_code)


def _rule(args: list[Arg], ending: str) -> str:
    text = " ".join(map(_written, args))
    return f"Bash({text}{ending})" if all(arg.known for arg in args) and len(text) <= MAX_EXACT_LENGTH else ""


def _written(arg: Arg) -> str:
    name, equals, value = arg.text.partition("=") if re.match(r"\w+=", arg.text) else ("", "", arg.text)
    if not re.fullmatch(r"[\w@%+=:,./*^-]+", value):
        value = "'" + value.replace("'", "'\"'\"'") + "'"
    return name + equals + value.replace("\\", "\\\\").replace("*", "\\*")
