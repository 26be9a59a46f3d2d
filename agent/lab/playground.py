"""`try`: a scratch copy of the rules, and a verdict that follows every key. Nothing runs and nothing is saved."""

from __future__ import annotations

import sys
from argparse import Namespace

from msgspec.structs import replace
from rich.console import RenderableType

from agent.errors import UserError
from agent.lab.bench import Bench, parse_call
from agent.lab.check import explain
from agent.repl.render.console import plain
from agent.repl.render.lines import DIM, YELLOW, one_line
from agent.settings.files import Json
from agent.settings.rules import BEHAVIORS
from permissions import MODES, Rule, RuleError, parse_rule
from permissions.lint import lint
from tools.base import ToolError


class Playground:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.policy = bench.config.policy
        self.problems: list[str] = []
        """What is wrong with the rules that were edited."""
        self._saved = {_line(rule): rule for rule in self.policy.rules}
        self.text = "".join(f"{_line(rule)}\n" for rule in self.policy.rules)
        self._rules = self.policy.rules

    def edit(self, text: str) -> None:
        """Take `text` as the rules, one a line. A line that was not touched keeps its source."""
        self.text, self.problems = text, []
        lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
        originals: dict[str, list[Rule]] = {}
        for rule in self._rules:
            originals.setdefault(_line(rule), []).append(rule)
        rules: list[Rule] = []
        edited = {}
        for number, line in lines:
            if originals.get(line):
                rules.append(originals[line].pop(0))
            elif line and not line.startswith("#"):
                try:
                    rules.append(_rule(line, rules[-1] if rules else None))
                    edited[id(rules[-1])] = number
                except RuleError as error:
                    self.problems.append(f"line {number}: {error}")
        self.policy.set_rules(rules)
        for found in lint(self.policy, [rule for rule in rules if id(rule) in edited]) if edited else ():
            self.problems.append(f"line {edited[id(found.rule)]}: {found.message} {found.fix}")

    def next_mode(self) -> None:
        modes = [mode for mode in MODES if mode != "bypassPermissions" or self.bench.config.may_bypass]
        self.policy.mode = modes[(modes.index(self.policy.mode) + 1) % len(modes)]

    def answer(self, typed: str) -> tuple[Json, list[RenderableType]]:
        try:
            return explain(self.bench, parse_call(typed), self.policy)
        except (UserError, ToolError) as error:
            return {"error": str(error)}, [plain(error, DIM)]

    def changes(self) -> list[str]:
        now = dict.fromkeys(_line(rule) for rule in self.policy.rules)
        gone = [f"- {line}" for line in self._saved if line not in now]
        return gone + [f"+ {line}" for line in now if line not in self._saved]


def run(bench: Bench, args: Namespace) -> int:
    playground = Playground(bench)
    if args.json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        _answer_lines(playground, args.call)
        return 0
    from agent.lab.playground_view import application

    application(playground, args.call).run()
    if changes := playground.changes():
        print("Your changes, which were not saved:", *changes, sep="\n")
    return 0


def _answer_lines(playground: Playground, first: str) -> None:
    """Without a terminal, each line of input is a rule to add or a call to judge."""
    screen = playground.bench.screen
    if first:
        screen.report(*playground.answer(first))
    for raw in sys.stdin.buffer:
        line = raw.decode("utf-8-sig", "surrogateescape").strip()
        if line.partition(" ")[0] in BEHAVIORS:
            known = set(playground.problems)
            playground.edit(f"{playground.text}{line}\n")
            if problems := [problem for problem in playground.problems if problem not in known]:
                screen.report({"problems": problems}, [plain(problem, YELLOW) for problem in problems])
        elif line:
            screen.report(*playground.answer(line))


def _line(rule: Rule) -> str:
    return f"{rule.behavior} {one_line(rule.text.strip())}"


def _rule(line: str, above: Rule | None) -> Rule:
    word, _, text = line.partition(" ")
    for behavior in BEHAVIORS:
        if word == behavior:
            rule = parse_rule(text.strip(), behavior)
            # A `!` rule makes exceptions only within its own file, so it joins the file of the line above.
            return replace(rule, source=above.source) if above and (rule.spec or "").startswith("!") else rule
    raise RuleError("start with allow, ask or deny, as in: deny Bash(git push *)")
