"""Judges a script as a Bash command is judged, with rules that know aliases, letter case and parameters."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from permissions import wildcard
from permissions.judge import Judge
from permissions.powershell import facts
from permissions.powershell.parser import parse
from permissions.powershell.syntax import Command
from permissions.powershell.walker import CmdletStep, steps_of
from permissions.rules import Decision, Rule
from permissions.shell.model import Arg, Step, base_name
from permissions.shell.patterns import STAR, CommandRule, CommandRules, Pattern
from permissions.shell.syntax import Unanalysable
from permissions.shell.verdicts import MAX_EXACT_LENGTH, CommandJudge, writes_from_elsewhere
from permissions.verdict import Part

_PROGRAM_FLAGS = {"-recurse": r"-[a-z]*r[a-z]*|--recursive", "-force": r"-[a-z]*f[a-z]*|--force"}
"""How rm and cp spell the parameters of their cmdlets."""


def judge_powershell(judge: Judge, script: str) -> list[Part]:
    return _Script(judge, script, steps_of(script, judge.cwd, os.fspath(judge.folders.home))).parts()


class _Script(CommandJudge):
    def _rules(self, behavior: Decision) -> CommandRules:
        book = self.judge.book
        return book.prepared(("scripts", behavior), lambda: _Rules(book.patterns("PowerShell", behavior)))

    def _offer(self, step: Step, exact: bool = False) -> str:
        if not isinstance(step, CmdletStep):
            return super()._offer(step, exact).replace("Bash(", "PowerShell(", 1)
        if not exact and step.usage.status != "exact" and step.program.startswith(facts.LOOKING_VERBS):
            return f"PowerShell({step.program.title()} *)"
        # What is piped in, or held in a variable, may be anything the next time.
        varies = step.has_input or not all(arg.known for arg in step.args)
        if varies or step.usage.opaque or writes_from_elsewhere(step, self.judge.working[0]):
            return ""
        return f"PowerShell({wildcard.escape(step.source)})" if len(step.source) <= MAX_EXACT_LENGTH else ""


class _Rule(CommandRule):
    def __init__(self, rule: Rule) -> None:
        spec = rule.spec or ""
        suffix = spec.endswith(":*") and len(spec) > 2
        body = spec[:-2].rstrip() if suffix else spec
        self.rule, self.exact, self.operators = rule, len(wildcard.pieces(spec)) == 1, []
        self.raw = [text.lower() for text in ([f"{body} *", body] if suffix else [spec, spec.removesuffix(" *")])]
        words = _words(body)
        self.patterns = [Pattern(words, suffix)] if words else []
        self._words_folded = [facts.kin(words[0]), *map(str.lower, words[1:])] if words else []
        self._folded = Pattern(self._words_folded, suffix) if words else None

    def sees_raw(self, text: str) -> bool:
        return super().sees_raw(text.lower())

    def chain(self, step: Step) -> list[Step] | None:
        """A program's own arguments keep their case in an allow rule: `-d` is not `-D`."""
        if not self._folded:
            return None
        is_restriction, is_cmdlet = self.rule.is_restriction, isinstance(step, CmdletStep)
        name = facts.kin(base_name(step.args[0].text).removesuffix(".exe") if is_restriction else step.args[0].text)
        folded = Step([Arg(name), *(a.with_text(a.text.lower()) for a in step.args[1:])], step.cwd, step.usage)
        folded.kept = step.kept
        may_fold = (
            is_restriction
            or is_cmdlet
            or (step.args[0].text in facts.KIN and self.patterns[0].words[0] not in facts.KIN)
        )
        fits = not is_cmdlet and self._fits(self.patterns[0], step)
        if not fits and may_fold:
            fits = self._fits_folded(self._folded, folded)
        return [step] if fits else None

    def _fits_folded(self, pattern: Pattern, step: Step) -> bool:
        if not self.rule.is_restriction or not facts.is_cmdlet(step.program):
            return self._fits(pattern, step)
        name, *wanted = self._words_folded
        given = [piece for arg in step.args[1:] for piece in _pieces(arg.text)]
        if pattern.covers(" ".join(arg.text for arg in step.args)):
            return True
        # Parameters come in any order and may be shortened, and -Path need not be spelled.
        wanted = [word for word in wanted if word not in ("*", "-path", "-literalpath")]
        is_enough = not pattern.exact or len([w for w in given if w not in ("-path", "-literalpath")]) == len(wanted)
        return name == step.program and is_enough and all(any(_means(g, w) for g in given) for w in wanted)


class _Rules(CommandRules):
    def __init__(self, rules: Iterable[Rule]) -> None:
        self.all = [_Rule(rule) for rule in rules]
        self.raw = [entry for entry in self.all if not entry.patterns]

    def near(self, step: Step) -> list[CommandRule]:
        return [entry for entry in self.all if entry.patterns]


def _words(spec: str) -> list[str]:
    """Empty for a rule that can only be compared with raw text."""
    text = re.sub(r"\\([()*\\])", lambda found: found[1].replace("*", STAR), spec)
    if not re.search(r"['\"`;|&<>(){}]", text):
        return text.split()
    with suppress(Unanalysable):
        if len(items := parse(text)) == 1 and isinstance(command := items[0], Command):
            words = [word.text for word in (command.name, *command.args)]
            return words if all(Arg(word).known for word in words) else []
    return []


def _pieces(word: str) -> list[str]:
    return word.replace(":", ",", 1).split(",") if re.match(r"-\w+:", word) else word.split(",")


def _means(given: str, wanted: str) -> bool:
    if wanted.startswith("-") and given.startswith("-") and len(given) > 1:
        flags = _PROGRAM_FLAGS.get(wanted)
        is_flag = bool(flags and (len(given) <= 4 or given[1] == "-") and re.fullmatch(flags, given))
        return is_flag or wanted.startswith(given) or given.startswith(wanted) or wildcard.matches(wanted, given)
    given, wanted = given.replace("\\", "/"), wanted.replace("\\", "/")
    return wildcard.matches(wanted, given) or wildcard.matches(os.path.normpath(wanted), os.path.normpath(given))
