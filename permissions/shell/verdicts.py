"""Judges a shell command, step by step."""

from __future__ import annotations

import os
import re
from functools import partial

from permissions.judge import Findings, Judge
from permissions.rules import Decision, Rule
from permissions.shell.facts import names
from permissions.shell.facts.names import BUILD_TOOLS, GIT_HISTORY, OPEN_ENDED, REHEARSALS
from permissions.shell.facts.programs import PROGRAMS
from permissions.shell.files import Files
from permissions.shell.git_setup import alias_command, names_a_program, same_repository
from permissions.shell.model import UNKNOWN, Arg, Step, program_name
from permissions.shell.patterns import CommandRule, CommandRules, NormalCommand
from permissions.shell.walker import steps_of
from permissions.verdict import Part, ShellProfile

_MAX_SUSPECTS = 50
_MAX_ALIAS_DEPTH = 3

MAX_EXACT_LENGTH = 120
_MOST_NAMED_WORDS = 5


def judge_command(judge: Judge, command: str, shell: ShellProfile | None) -> list[Part]:
    steps = steps_of(command, shell or ShellProfile(), judge.cwd, os.fspath(judge.folders.home))
    return CommandJudge(judge, command, steps).parts()


class CommandJudge:
    def __init__(self, judge: Judge, command: str, steps: list[Step]) -> None:
        self.judge, self.command, self.steps = judge, command.strip(), steps
        self.files = Files(judge, partial(self._offer, exact=True))
        self.deny, self.ask, self.allow = self._rules("deny"), self._rules("ask"), self._rules("allow")
        restrictions = self.deny.all or self.ask.all
        self.any_restriction = restrictions[0].rule if restrictions else None
        if restrictions:
            self.steps = self._with_git_aliases(steps)

    def _with_git_aliases(self, steps: list[Step], depth: int = 0) -> list[Step]:
        """Restrictions also see what an alias of git stands for."""
        found, home = [], self.judge.book.anchors.home
        for step in steps:
            found.append(step)
            if step.program == "git" and not step.usage.understood and depth < _MAX_ALIAS_DEPTH:
                behind = steps_of(line, ShellProfile(), step.cwd, home) if (line := alias_command(step, home)) else []
                for inner in behind:
                    inner.restrictions_only = inner.captured = True
                found += self._with_git_aliases(behind, depth + 1)
        return found

    def _rules(self, behavior: Decision) -> CommandRules:
        book, names = self.judge.book, self.judge.names
        rules = (rule for name in names for rule in book.patterns(name, behavior))
        return book.prepared(("commands", names, behavior), lambda: CommandRules(rules, book.anchors.home))

    def parts(self) -> list[Part]:
        denied, asked, allowed = (self._matches(rules) for rules in (self.deny, self.ask, self.allow))
        parts = []
        for step in self.steps:
            entry, offered = allowed.get(step), False
            if step.args or step.usage.opaque:
                found = self._findings(step, Findings(denied[step].rule if step in denied else None), entry)
                found.ask = asked[step].rule if step in asked else None
                part = self.judge.settle("command", step.shown, found)
                offered = bool(part.offer)
                if part.decision != "allow" or not step.restrictions_only:
                    parts.append(part)
            parts += self.files.parts(step, entry.rule if entry else None, _names_every_file(entry, step), offered)
        whole = Findings(deny=self._on_whole(self.deny), ask=self._on_whole(self.ask), free="it runs no program")
        if not parts or whole.deny or whole.ask:
            parts.append(self.judge.settle("command", self.command, whole))
        return parts

    def _on_whole(self, restrictions: CommandRules) -> Rule | None:
        return next((entry.rule for entry in restrictions.raw if entry.sees_raw(self.command)), None)

    def _matches(self, rules: CommandRules) -> dict[Step, CommandRule]:
        """The rule for each step that has one. An exact rule is preferred, since it approves more."""
        found: dict[Step, CommandRule] = {}
        for step in self.steps if rules.all else ():
            for entry in rules.near(step) if step.args else ():
                if step not in found or entry.patterns[-1].exact:
                    found |= dict.fromkeys(entry.chain(step) or (), entry)
            for entry in rules.raw if step not in found and step.source else ():
                if entry.sees_raw(step.source) and (entry.rule.is_restriction or _raw_may_allow(entry, step)):
                    found[step] = entry
        return found

    def _findings(self, step: Step, found: Findings, entry: CommandRule | None) -> Findings:
        usage = step.usage
        found.allow = entry.rule if entry else None
        if not step.captured:
            self._guard(step, found)
        if step.restrictions_only:
            found.free = "it is part of a command that is judged as written"
        elif not usage.opaque:
            found.free = step.free or self._free(step)
        if usage.opaque or usage.why:
            exact = ", and only an exact rule can allow that" if usage.status == "exact" else ", and no rule allows it"
            found.otherwise = usage.opaque or usage.why + exact
        elif step.kept:
            found.otherwise = f"no rule allows it together with {step.kept[0].shown}"
        if not found.free and not found.allow:
            found.offer = self._offer(step)
        return found

    def _offer(self, step: Step, exact: bool = False) -> str:
        return (exact_offer if exact else offer_for)(step, self.judge.working[0])

    def _free(self, step: Step) -> str:
        usage = step.usage
        if step.kept:
            return ""
        if usage.unfiltered and self.judge.book.first_restriction("read"):
            usage.needs("rule", "it prints files that no Read rule can hold back")
        if usage.status == "read-only" and usage.repository:
            if UNKNOWN in usage.repository or not same_repository(usage.repository, self.judge.working[0]):
                usage.needs("rule", "another repository's configuration can make git run programs")
            elif names_a_program(usage.repository):
                usage.needs("rule", "this repository's own configuration makes git run a program")
        if usage.status == "edits" and self.judge.mode in ("acceptEdits", "auto"):
            return f"{self.judge.mode} mode allows file commands"
        return "it is read-only" if usage.status == "read-only" else ""

    def _guard(self, step: Step, found: Findings) -> None:
        if step.usage.opaque:
            book = self.judge.book
            # What cannot be seen may hold an unknown file operand too.
            restriction = self.any_restriction or (
                None if step.args else book.first_restriction("read") or book.first_restriction("write")
            )
            if restriction:
                found.guard, found.guarded = step.usage.opaque, restriction
                return
        if step.args and self.any_restriction:
            found.guard, found.guarded = self._hidden_restriction(step)
        if handed := self.files.handed_over(step):
            found.forbidden, found.guard, found.guarded = handed.forbidden, handed.guard, handed.guarded

    def _hidden_restriction(self, step: Step) -> tuple[str, Rule | None]:
        unknown = not all(arg.known for arg in step.args)
        for entry in [*self.deny.all, *self.ask.all] if not step.args[0].known else ():
            if not entry.patterns or "/" in entry.patterns[-1].words[0]:
                return "the program's folder is known only at run time", entry.rule
        unlisted = not step.usage.understood and step.program not in PROGRAMS and step.program not in BUILD_TOOLS
        for entry in [*self.deny.near(step), *self.ask.near(step)] if unknown or unlisted else ():
            if len(entry.patterns) > 1:
                continue
            wanted = entry.patterns[0].wanted
            if unknown and wanted.may_hide_in(NormalCommand.of(step)):
                return "its subcommand is known only at run time", entry.rule
            starts = [
                i for i, arg in enumerate(step.args) if i and unlisted and program_name(arg.text) == wanted.program
            ]
            if len(starts) > _MAX_SUSPECTS or any(
                wanted.fits(NormalCommand(step.args[i:]), loosely=True) for i in starts
            ):
                return f"{step.program} may run its arguments as a command", entry.rule
        return "", None


def _names_every_file(entry: CommandRule | None, step: Step) -> bool:
    """An exact rule covers files anywhere, but not the folder of a `git -C` that it leaves out."""
    if entry and step.usage.files_for_restrictions:
        return True
    return entry is not None and entry.exact and (not step.usage.without_prefix or " -C " in entry.raw[0])


def _raw_may_allow(entry: CommandRule, step: Step) -> bool:
    """Only a star covers an unknown word, and only an exact rule covers the most dangerous forms."""
    if not step.args or step.kept:
        return False
    return all(arg.known for arg in step.args) if entry.exact else step.usage.status != "exact"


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
    if step.usage.status == "exact" or any(word.partition("=")[0] in REHEARSALS for word in words):
        return []
    forms = [*OPEN_ENDED] if all(arg.known for arg in args) else [*OPEN_ENDED, GIT_HISTORY]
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
