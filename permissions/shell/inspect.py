"""Facts about a command line, for the tool that runs it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from permissions.shell.facts.programs import ANSWER_WITH_ONE, PROGRAMS
from permissions.shell.model import Step
from permissions.shell.options import read_options
from permissions.shell.syntax import Sequence, Simple, Unanalysable
from permissions.shell.walker import parsed, steps_of
from permissions.verdict import ShellProfile

_VIEWERS = ("cat", "head", "tail", "sed", "grep", "egrep", "fgrep")
_CANNOT_FAIL = ("echo", "true", ":", "pwd")


def viewed_file(command: str, shell: ShellProfile | None = None) -> str | None:
    """The one file of a lone cat, head, tail, sed -n or grep, with no pipe or redirect. It may start with `~`."""
    body = _body(command, shell)
    if len(body) != 1 or len(body[0].commands) != 1 or body[0].operator != ";":
        return None
    node = body[0].commands[0]
    if not isinstance(node, Simple) or node.redirects or not node.words or node.words[0].source not in _VIEWERS:
        return None
    step, *others = steps_of(command, shell or ShellProfile(), None, "~")
    if others or step.usage.status != "read-only" or len(step.usage.touches) != 1:
        return None
    if step.program == "sed" and not read_options(step.args[1:], PROGRAMS["sed"].syntax).first("-n --quiet --silent"):
        return None
    touch = step.usage.touches[0]
    return touch.arg.text if touch.arg.known and not touch.reach else None


def exit_one_is_normal(command: str, shell: ShellProfile | None = None) -> bool:
    """Whether status 1 surely comes from a program for which it means "no match" or "they differ"."""
    body, profile = _body(command, shell), shell or ShellProfile()
    if not body or body[-1].operator != ";" or "pipefail" in command or "set -e" in command:
        return False
    for index in reversed(range(len(body))):
        if "pipefail" in profile.options and len(body[index].commands) > 1:
            return False
        name = _last_program(body[index : index + 1], profile)
        if name not in ANSWER_WITH_ONE and (index == len(body) - 1 or name not in _CANNOT_FAIL):
            return False
        if not index or body[index - 1].operator != "&&":
            break
    return True


def is_read_only(command: str, shell: ShellProfile | None = None) -> bool:
    """Whether the command surely changes nothing."""
    return all(map(changes_nothing, steps_of(command, shell or ShellProfile(), None, "~")))


def may_write(command: str, shell: ShellProfile | None = None) -> bool:
    """Unlike `is_read_only`, this does not mind a `cd`."""
    return not all(map(_writes_nothing, steps_of(command, shell or ShellProfile(), None, "~")))


def operands(command: str, shell: ShellProfile | None, *, cwd: Path, home: Path) -> Iterator[tuple[str, list[Path]]]:
    """Each program, with every word and input file of its that could be a path."""
    for step in steps_of(command, shell or ShellProfile(), str(cwd), str(home)):
        args = [*(touch.arg for touch in step.usage.touches if touch.access == "read"), *step.args[1:]]
        words = (arg.text.rpartition("=")[2] if arg.text.startswith("-") else arg.text for arg in args if arg.known)
        yield step.program, [Path(step.cwd or cwd, word) for word in words if word]


def commands(
    command: str, shell: ShellProfile | None = None, *, cwd: Path, home: Path
) -> list[tuple[list[str | None], Path | None]]:
    """The expanded words and the directory of every program that may run. None is unknown."""
    steps = steps_of(command, shell or ShellProfile(), str(cwd), str(home))
    return [
        ([arg.text if arg.known else None for arg in step.args], Path(step.cwd) if step.cwd else None)
        for step in steps
        if step.args and not step.free
    ]


def _body(command: str, shell: ShellProfile | None) -> Sequence:
    try:
        return parsed(command, shell or ShellProfile())
    except (Unanalysable, RecursionError):
        return []


def _last_program(body: Sequence, profile: ShellProfile) -> str:
    node = body[0].commands[-1]
    if body[0].negated or any(each.target.source not in ("/dev/null", "1", "2") for each in node.redirects):
        return ""  # A redirect that fails gives status 1 too.
    if not isinstance(node, Simple):
        return "[[" if node.kind == "test" else ""
    words = [word.source for word in node.words]
    if words[:1] != ["git"]:
        return words[0].rpartition("/")[2] if words and words[0] not in profile.functions else ""
    rest = words[1:]
    while rest and rest[0] in ("--no-pager", "-C"):
        rest = rest[2:] if rest[0] == "-C" else rest[1:]
    return " ".join(["git", *rest[:1]])


def changes_nothing(step: Step) -> bool:
    moves = step.program in ("cd", "pushd", "popd")  # Later commands would start somewhere else.
    return _writes_nothing(step) and not moves


def _writes_nothing(step: Step) -> bool:
    writes = any(touch.access == "write" and touch.arg.text != "/dev/null" for touch in step.usage.touches)
    harmless = bool(step.free) or (step.usage.status == "read-only" and not step.kept)
    return harmless and not (writes or step.usage.opaque)
