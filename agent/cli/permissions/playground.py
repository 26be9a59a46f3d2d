"""`try`: a scratch copy of the rules, and a verdict that follows every key. Nothing runs and nothing is saved."""

from __future__ import annotations

import sys
from argparse import Namespace

from msgspec.structs import replace
from prompt_toolkit import ANSI, Application
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.key_binding.bindings.focus import focus_next
from prompt_toolkit.layout import AnyContainer, Dimension, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.widgets import Frame, TextArea
from rich.console import RenderableType

from agent import UserError
from agent.cli.permissions.calls import explain
from agent.cli.permissions.evaluator import Evaluator, parse_call
from agent.render.console import draw, plain
from agent.render.lines import DIM, YELLOW, one_line
from agent.settings.rules import BEHAVIORS
from permissions import MODES, Rule, RuleError, parse_rule
from permissions.lint import lint
from tools.base import ToolError
from tools.text import Json

_KEYS = " Tab call/rules   Shift+Tab mode   Enter next call   Up earlier call   Esc leave"


class Playground:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.policy = evaluator.config.policy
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
        modes = [mode for mode in MODES if mode != "bypassPermissions" or self.evaluator.config.may_bypass]
        self.policy.mode = modes[(modes.index(self.policy.mode) + 1) % len(modes)]

    def answer(self, typed: str) -> tuple[Json, list[RenderableType]]:
        try:
            return explain(self.evaluator, parse_call(typed), self.policy)
        except (UserError, ToolError) as error:
            return {"error": str(error)}, [plain(error, DIM)]

    def changes(self) -> list[str]:
        now = dict.fromkeys(_line(rule) for rule in self.policy.rules)
        gone = [f"- {line}" for line in self._saved if line not in now]
        return gone + [f"+ {line}" for line in now if line not in self._saved]


def try_rules(evaluator: Evaluator, args: Namespace) -> int:
    playground = Playground(evaluator)
    if args.json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        _answer_lines(playground, args.call)
        return 0
    application(playground, args.call).run()
    if changes := playground.changes():
        print("Your changes, which were not saved:", *changes, sep="\n")
    return 0


def _answer_lines(playground: Playground, first: str) -> None:
    """Without a terminal, each line of input is a rule to add or a call to judge."""
    screen = playground.evaluator.screen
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


def application(playground: Playground, first_call: str) -> Application[None]:
    call = TextArea(first_call, multiline=False, prompt="> ", accept_handler=lambda _: False)
    rules = TextArea(playground.text, line_numbers=True, scrollbar=True, height=Dimension(min=3, weight=2, preferred=3))
    for area in (call, rules):
        area.buffer.cursor_position = len(area.text)
    rules.buffer.on_text_changed += lambda buffer: playground.edit(buffer.text)

    def verdict() -> ANSI:
        problems = [plain(problem, YELLOW) for problem in playground.problems[:3]]
        return ANSI("\n".join(draw(app.output.get_size().columns - 3, *problems, *playground.answer(call.text)[1])))

    keys = KeyBindings()
    keys.add("tab")(focus_next)
    keys.add("s-tab")(lambda _: playground.next_mode())
    for key in ("escape", "c-c", "c-d"):
        keys.add(key)(lambda event: event.app.exit())

    shown = Window(FormattedTextControl(verdict), wrap_lines=True, height=Dimension(min=3, weight=3, preferred=3))
    panes: list[AnyContainer] = [
        Frame(call, "A command, or a call such as Read(.env)"),
        Frame(shown, lambda: f"Verdict in {playground.policy.mode} mode"),
        Frame(rules, "Rules, such as: deny Bash(git push *)"),
        Window(FormattedTextControl(_KEYS), height=1, style="reverse"),
    ]
    app: Application[None] = Application(Layout(HSplit(panes), call), key_bindings=keys, full_screen=True)
    app.ttimeoutlen = app.timeoutlen = 0.05
    return app
