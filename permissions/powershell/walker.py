"""Turns a script into the steps that rules judge. Programs go through the analysis that Bash commands get."""

from __future__ import annotations

import base64
import os
import re
from contextlib import suppress
from pathlib import Path
from shlex import quote

from permissions.powershell import facts
from permissions.powershell.cmdlets import Place, usage_of
from permissions.powershell.parser import parse
from permissions.powershell.syntax import Assignment, Command, Effect, Item, Redirect, Word
from permissions.shell import inspect as bash
from permissions.shell.facts.names import is_safe_variable
from permissions.shell.model import UNKNOWN, Arg, Step, Touch, Usage
from permissions.shell.syntax import Unanalysable
from permissions.shell.walker import steps_of as bash_steps
from permissions.verdict import ShellProfile

_MAX_INNER_SCRIPTS = 8
_UNSEEN = "it can run code that the command does not show"


class CmdletStep(Step, eq=False):
    """Its first word is the cmdlet's canonical name."""


def steps_of(script: str, cwd: str | None, home: str) -> list[Step]:
    walker = _Walker(Place(cwd, home))
    walker.script(script)
    return walker.steps


class _Walker:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.steps: list[Step] = []
        self._scripts = 0
        self._has_removed = False
        self._streams: dict[Command, Arg | None] = {}
        """The files that a command's output stands for. None for plain text."""

    def script(self, text: str) -> None:
        self._scripts += 1
        try:
            if self._scripts > _MAX_INNER_SCRIPTS:
                raise Unanalysable("it holds too many scripts")
            items = parse(text, self.place.home)
            moves = [item for item in items if isinstance(item, Command) and _may_move(item)]
            deferred = any(isinstance(item, Command) and item.deferred for item in items)
            if moves and (deferred or not all(move.certain for move in moves)):
                self.place.cwd = None
            for item in items:
                self._item(item)
        except (Unanalysable, RecursionError) as error:
            why = error if isinstance(error, Unanalysable) else "it nests too deeply"
            self._add([], Usage(opaque=f"the command cannot be analysed ({why})"), text)
            self._suspects(text)

    def _add(self, args: list[Arg], usage: Usage, source: str) -> Step:
        self.steps.append(Step(args, self.place.cwd, usage, source))
        return self.steps[-1]

    def _suspects(self, text: str) -> None:
        """Whatever looks like a command in a script that could not be parsed. It only counts against restrictions."""
        for piece in re.split(r"[;|&\r\n(){}]", text[:20_000].replace(UNKNOWN, "")):
            if words := re.sub("[\"'`]", "", piece).split():
                self._add([Arg(word) for word in words], Usage(), piece).restrictions_only = True

    def _item(self, item: Item) -> None:
        if isinstance(item, Effect):
            self._add([], Usage(opaque=item.why), item.source)
        elif isinstance(item, Redirect):
            files = [] if item.target.source.lower() == "$null" else self.place.matching(item.target.text, True)
            self._add([], Usage(touches=[Touch("write", file) for file in files]), item.target.source)
        elif isinstance(item, Assignment):
            usage = Usage("read-only") if is_safe_variable(item.name) else Usage(why="it changes what programs do")
            self._add([Arg(f"$env:{item.name}"), Arg("="), Arg(UNKNOWN, "…")], usage, item.source)
        else:
            self._command(item)

    def _command(self, command: Command) -> None:
        name, first = facts.canonical(command.name.text), len(self.steps)
        if command.name.is_block:
            return  # Its commands have been seen.
        if UNKNOWN in name or (re.search(r"[*?\[]", name) and name != "?"):
            self._add([], Usage(opaque="the command's name is known only at run time"), command.source)
        elif facts.is_cmdlet(name):
            self._cmdlet(name, command)
        else:
            self._program(command.name.text, command.args, command.piped, command.source)
            self._streams[command] = None if not _may_move(command) else Arg(UNKNOWN, "the piped files")
        writes = (touch for step in self.steps[first:] for touch in step.usage.touches if touch.access == "write")
        self._has_removed |= any(touch.removes or touch.reach for touch in writes)
        if _may_move(command):
            self.place.cwd = self._destination(name) if command.certain and self.place.cwd else None

    def _destination(self, name: str) -> str | None:
        touches = self.steps[-1].usage.touches if name in ("set-location", "push-location") else []
        is_sure = len(touches) == 1 and touches[0].arg.known and touches[0].arg.source not in ("-", "+")
        path = touches[0].arg.text if is_sure else ""
        # A script goes on after a move that failed. And after a link, cmdlets and programs disagree about `..`.
        can_enter = os.access(f"{path}/.", os.X_OK) and not self._has_removed
        return path if path and can_enter and os.path.realpath(path) == path else None

    def _cmdlet(self, name: str, command: Command) -> None:
        usage = self._usage(name, command)
        if usage.opaque:
            usage.status = "exact"
        args = [Arg(name), *(Arg(word.text, word.source, tainted=True) for word in command.args)]
        step = CmdletStep(args, self.place.cwd, usage, command.source, has_input=command.piped)
        self.steps.append(step)
        values = [word for word in command.args if not word.parameter]
        if name == "invoke-expression" and len(values) == 1 and UNKNOWN not in values[0].text and not command.piped:
            self.script(values[0].text)
        elif name == "start-process" and values:
            pieces = [piece for word in values[1:] for item in word.items or [word] for piece in item.text.split()]
            self._program(values[0].text, [Word(piece, piece, quoted=True) for piece in pieces], False, command.source)

    def _usage(self, name: str, command: Command) -> Usage:
        unknown = Arg(UNKNOWN, "the piped files")
        given = self._streams.get(command.fed_by, unknown) if command.fed_by else unknown
        if any(re.fullmatch(facts.SETS_VARIABLE, word.parameter.lower()) for word in command.args):
            return Usage(opaque="it sets a variable, which can change what later commands do")
        if name in facts.GIVE_TEXT:
            self._streams[command] = None
        if name in facts.CMDLETS:
            piped = (given if name == "select-string" else given or unknown) if command.piped else None
            usage = usage_of(name, command.args, self.place, piped)
            if usage.lists:
                self._streams[command] = Arg(UNKNOWN, "the listed files", listing=usage.lists)
            return usage
        if name in facts.FILTERS and command.piped:
            self._streams[command] = given
        if name in facts.RUN_BLOCKS:
            return Usage("read-only") if all(map(_is_shown_block, command.args)) else Usage(opaque=_UNSEEN)
        if name.endswith("-path") and any(word.parameter.lower().startswith("r") for word in command.args):
            return Usage(why="with -Resolve it lists files", understood=False)
        if name in facts.OPAQUE:
            return Usage(opaque=_UNSEEN)
        return Usage("read-only") if name in facts.PURE else Usage(understood=False)

    def _program(self, name: str, args: list[Word], piped: bool, source: str) -> None:
        name = "mkdir" if name.lower() == "md" else name.replace("\\", "/")
        words = [quote(name), *(word for arg in args for word in self._for_bash(arg))]
        line = (": | " if piped else "") + " ".join(words)
        steps = bash_steps(line, ShellProfile(), self.place.cwd, self.place.home)[piped:]
        for step in steps:
            step.source = source if step.source == " ".join(words) else step.source
        self.steps += steps
        if re.fullmatch(r"(?i)(?:.*/)?(?:pwsh|powershell)(?:\.exe)?", name):
            self._inner_shell(args)

    def _for_bash(self, word: Word) -> list[str]:
        """What a program is given. PowerShell expands `~` and wildcards in a word that starts without a quote."""
        text = word.text
        if UNKNOWN in text or text in ("$null", "$true", "$false"):
            pieces = text.split(UNKNOWN) if UNKNOWN in text else ["", ""]
            return ["${value}".join(quote(piece) if piece else "" for piece in pieces)]
        if word.items and (re.search(r"[\s*?\[~'\"]", word.source)):
            return ["${value}", *(piece for item in word.items for piece in self._for_bash(item))]
        if word.quoted or word.parameter:
            return [quote(text)]
        text = self.place.home + text[1:] if text == "~" or text.startswith("~/") else text
        if not re.search(r"[*?\[]", text) or text.startswith("-") or re.match("[^/]*:", text):
            return ["${value}" if UNKNOWN in text else quote(text)]
        found = self.place.matching(text)
        if not all(file.known for file in found):
            return ["${value}"]
        if text.rpartition("/")[2] == "*" and len(found) > 1:  # Bash's guards know this one by its star.
            return [f"{quote(text[:-1]) if text[:-1] else ''}*", *self._relative(found, text)]
        return self._relative(found, text) if os.path.lexists(found[0].text) or found[1:] else [quote(text)]

    def _relative(self, files: list[Arg], pattern: str) -> list[str]:
        cwd = None if pattern.startswith("/") else self.place.cwd
        return [quote(os.path.relpath(file.text, cwd) if cwd else file.text) for file in files]

    def _inner_shell(self, args: list[Word]) -> None:
        cwd = self.place.cwd
        for index, word in enumerate(args):
            flag, rest = word.text.lower().lstrip("-") if word.text[:1] == "-" else "", args[index + 1 :]
            if flag and ("workingdirectory".startswith(flag) or flag == "wd"):
                self.place.cwd = None
            elif flag and rest and "command".startswith(flag):
                self.script(" ".join(each.text for each in rest))
            elif flag and rest and ("encodedcommand".startswith(flag) or flag == "ec"):
                with suppress(ValueError):
                    self.script(base64.b64decode(rest[0].text).decode("utf-16-le"))
        self.place.cwd = cwd


def _is_shown_block(word: Word) -> bool:
    """A bare name would be a method, which ForEach-Object calls."""
    return word.is_block or (word.parameter.lower() in facts.BLOCK_PARAMETERS and not word.items)


def _may_move(command: Command) -> bool:
    """A script runs in the session itself, and so may change its location."""
    name = facts.canonical(command.name.text)
    return name in facts.MOVES or name.endswith(".ps1") or name == "invoke-expression"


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
