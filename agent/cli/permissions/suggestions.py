"""`suggest`: the few narrow rules that would have removed most prompts."""

from __future__ import annotations

import re
from argparse import Namespace
from collections import Counter

from rich.console import RenderableType
from rich.text import Text

from agent import UserError
from agent.cli.permissions.evaluator import Evaluator
from agent.cli.permissions.past_calls import PastCall, PastCalls
from agent.cli.permissions.screen import warn
from agent.render.console import grid, plain
from agent.render.lines import BOLD, DIM, one_line
from agent.render.verdicts import clipped
from agent.settings.audit import Suggestion
from agent.settings.updates import apply_updates, rules_update
from permissions import Policy, Verdict, parse_rule
from permissions.lint.effect import escape_of
from tools.text import plural

# One prompt is a fair price for these, however often they were approved.
_LASTING = (
    r"(?i)(?<![a-z])(push|publish|deploy|release|apply|destroy|delete|drop|reset|clean|merge|rm|kill|sudo|install)"
    r"(?![a-z])"
)
_FEWEST_PROMPTS = 2
_CANDIDATES = 100


class Advisor:
    def __init__(self, evaluator: Evaluator, past: PastCalls, path_rules: bool = True) -> None:
        self.evaluator = evaluator
        self.past = past
        self._path_rules = path_rules
        policies = past.policies(evaluator.config.policy)
        verdicts = [(one, evaluator.decide(one.call, policies[one.root])) for one in past.calls]
        self.asking = [one for one, verdict in verdicts if verdict.decision == "ask"]
        self.denied: list[tuple[PastCall, Verdict]] = [pair for pair in verdicts if pair[1].decision == "deny"]
        self._offers = {id(one): {part.offer for part in verdict.parts if part.offer} for one, verdict in verdicts}
        self.left_out: dict[str, str] = {}
        self._declined = [one for one in self.asking if one.declined]

    def choose(self, limit: int) -> list[Suggestion]:
        """Greedy: each round takes what removes most prompts per rule, and the engine counts what really went."""
        needs = self._needs_of_each()
        suggestions: list[Suggestion] = []
        chosen: list[str] = []
        refused: set[frozenset[str]] = set()
        remaining = self.asking
        while True:
            wanted: Counter[frozenset[str]] = Counter()
            for one in remaining:
                wanted[needs[id(one)].difference(chosen)] += one.times
            usable = (rules for rules, _ in wanted.most_common() if rules not in refused)
            options = [rules for rules in usable if 0 < len(rules) <= limit - len(chosen)][:_CANDIDATES]
            gains = {rules: sum(n for some, n in wanted.items() if some and some <= rules) for rules in options}
            options = [rules for rules in options if gains[rules] >= _FEWEST_PROMPTS]
            if not options:
                return suggestions
            best = max(options, key=lambda rules: gains[rules] / len(rules))
            refused.add(best)
            if not self._is_safe(sorted(best), chosen):
                continue
            near = [one for one in remaining if any(_may_cover(rule, one) for rule in best)]
            freed = set(map(id, near)) - set(map(id, self._asking(near, [*chosen, *best])))
            still = [one for one in remaining if id(one) not in freed]
            if gone := [one for one in near if id(one) in freed]:
                example = max(gone, key=lambda one: one.times).call.label
                suggestions.append(Suggestion(sorted(best), sum(one.times for one in gone), example))
                chosen, remaining = [*chosen, *sorted(best)], still

    def _needs_of_each(self) -> dict[int, frozenset[str]]:
        """Only offers that recur can become a suggestion, so the engine need not confirm the others."""
        policies = self.past.policies(self.evaluator.config.policy)
        times: Counter[str] = Counter()
        for one in self.asking:
            times.update(dict.fromkeys(self._offers[id(one)], one.times))
        needs = {}
        for one in self.asking:
            offers = self._offers[id(one)]
            recur = all(times[offer] >= _FEWEST_PROMPTS or offer.startswith("Edit(") for offer in offers)
            usable = recur and (self._path_rules or not any(offer.startswith("Edit(") for offer in offers))
            needs[id(one)] = self._needs(one, policies[one.root]) if offers and usable else frozenset()
        return needs

    def _needs(self, one: PastCall, policy: Policy) -> frozenset[str]:
        """A rule for one file seldom helps twice, so a write in a project folder stands for that folder."""
        inside = re.escape(f"Edit(/{one.root}/")
        offers = self.evaluator.rules_to_save(one.call, policy)
        offers = [re.sub(rf"^{inside}([^/]+)/.*", r"Edit(/\1/**)", offer) for offer in offers]
        return frozenset(re.sub(f"^{inside}", "Edit(/", offer) for offer in offers)

    def _is_safe(self, rules: list[str], chosen: list[str]) -> bool:
        for text in rules:
            if escape_of(parse_rule(text, "allow"), self.evaluator.config.policy):
                self.left_out[text] = "it would let any code run"
            elif text.startswith(("Bash", "PowerShell", "mcp__")) and re.search(_LASTING, text):
                self.left_out[text] = "what it does is hard to take back"
        if any(text in self.left_out for text in rules):
            return False
        if len(self._asking(self._declined, chosen + rules)) < len(self._declined):
            self.left_out[" + ".join(rules)] = "it would allow a call that you declined"
            return False
        return True

    def _asking(self, calls: list[PastCall], more: list[str]) -> list[PastCall]:
        policy = self.evaluator.config.policy
        saved = policy.rules
        policy.set_rules([*saved, *(parse_rule(text, "allow") for text in more)])
        policies = self.past.policies(policy)
        asking = [one for one in calls if self.evaluator.decide(one.call, policies[one.root]).decision == "ask"]
        policy.set_rules(saved)
        return asking


def _may_cover(rule: str, one: PastCall) -> bool:
    """A quick look at the text, which spares the engine most calls."""
    if not rule.startswith("Bash("):
        return True
    words = re.findall(r"[\w-]+", rule.removeprefix("Bash("))
    command = str(one.call.input.get("command"))
    return "/" in rule or all(word in command for word in words[:2])


def suggest(evaluator: Evaluator, args: Namespace) -> int:
    if args.limit < 1:
        raise UserError("--limit must be 1 or more.")
    config, screen = evaluator.config, evaluator.screen
    past = PastCalls.named(args.paths, config.places, config.policy)
    advisor = Advisor(evaluator, past)
    suggestions = advisor.choose(args.limit)
    prompts = sum(one.times for one in advisor.asking)
    removed = sum(suggestion.prompts_removed for suggestion in suggestions)
    rules = [text for suggestion in suggestions for text in suggestion.rules]

    lines: list[RenderableType] = [f"{past.summary}; {prompts:,} would ask under the rules in force.", ""]
    if suggestions:
        lines.append(grid([("prompts", "rule"), *map(_row, suggestions)], 0))
    lines += [f"Left out {one_line(text)}: {why}." for text, why in advisor.left_out.items()]
    if not rules:
        lines.append("No narrow rule would remove more than one prompt.")
    else:
        lines += ["", f"{plural(len(rules), 'rule')} would remove {removed:,} of {plural(prompts, 'prompt')}."]
        if not args.save:
            lines.append("Add --save to keep them in .claude/settings.local.json.")
        elif notes := apply_updates(config, [rules_update("addRules", rules, "allow", "localSettings")]):
            warn(notes[0].removesuffix(" The change lasts until exit."))
        else:
            lines.append("Saved to .claude/settings.local.json.")
    data = {"calls": past.total, "prompts": prompts, "prompts_removed": removed, "rules": rules}
    screen.report(data | {"suggestions": suggestions, "left_out": advisor.left_out}, lines)
    return 0


def _row(suggestion: Suggestion) -> tuple[str, Text]:
    rules, example = plain(" + ".join(suggestion.rules), BOLD), clipped(f"as in {suggestion.example}", DIM, limit=106)
    return f"{suggestion.prompts_removed:,}", Text("\n").join([rules, example])
