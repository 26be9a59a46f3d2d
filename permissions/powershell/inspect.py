"""Facts about a script, for the tool that runs it."""

from __future__ import annotations

from pathlib import Path
from shlex import quote

from permissions.powershell import facts
from permissions.powershell.parser import parse
from permissions.powershell.syntax import Command, Redirect
from permissions.powershell.walker import CmdletStep, steps_of
from permissions.shell import inspect as bash
from permissions.shell.model import UNKNOWN, Arg, Step
from permissions.shell.syntax import Unanalysable


def is_read_only(script: str) -> bool:
    """Whether the script surely changes nothing, not even the location."""
    steps = steps_of(script, None, UNKNOWN)
    return all(step.program not in facts.MOVES and _changes_nothing(step) for step in steps)


def exit_one_is_normal(script: str) -> bool:
    """Whether status 1 surely comes from a program for which it means "no match" or "they differ"."""
    try:
        items = parse(script)
    except (Unanalysable, RecursionError):
        return False
    if any(isinstance(item, Redirect) and item.target.text != "$null" for item in items):
        return False
    last = next((item for item in items if isinstance(item, Command) and item.last_of), None)
    while last and facts.canonical(last.name.text) in facts.PURE:  # `git diff | Select-Object -First 5`
        last = last.fed_by
    words = [word.text.replace(UNKNOWN, "x") for word in (last.name, *last.args)] if last else []
    return bool(words) and bash.exit_one_is_normal(" ".join(map(quote, words)))


def as_bash(script: str, *, cwd: Path, home: Path) -> str:
    """A Bash line that runs the same programs and deletes the same files. It is only ever analysed.

    `pwsh` stands for whatever else is not read-only.
    """
    lines = []
    for step in steps_of(script, str(cwd), str(home)):
        if step.args and not isinstance(step, CmdletStep) and not step.args[0].text.startswith("$"):
            place = Arg(step.cwd or UNKNOWN)
            lines += [] if step.free else [f"(cd {_quoted(place)}; {' '.join(map(_quoted, [*step.kept, *step.args]))})"]
        elif not _changes_nothing(step):
            removed = [touch for touch in step.usage.touches if touch.removes]
            lines += ["pwsh", *(f"rm {'-r' if touch.reach else ''} -- {_quoted(touch.arg)}" for touch in removed)]
    return "\n".join(lines) or ":"


def _quoted(arg: Arg) -> str:
    return quote(arg.text) if arg.known else "${value}"


def _changes_nothing(step: Step) -> bool:
    is_dropped_output = not (step.args or step.usage.opaque or step.usage.touches)
    return is_dropped_output or bash.changes_nothing(step)
