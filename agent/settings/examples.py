"""Testing a rule against the examples written beside it."""

from __future__ import annotations

from msgspec.structs import replace

from agent.settings.files import Json
from agent.settings.places import Places
from permissions import Policy, Rule, RuleError
from permissions.families import facts_of


def input_for(tool: str, text: str) -> Json | None:
    """The input that `Tool(text)` stands for. None if the tool has no main field."""
    if tool == "WebFetch":
        return {"url": f"https://{text.removeprefix('domain:')}" if "://" not in text else text}
    if tool == "Skill":
        return dict(zip(("skill", "args"), text.split(maxsplit=1), strict=False))
    if tool == "WebSearch":
        return {"query": text}
    facts = facts_of(tool)
    return {facts.main: text} if facts and facts.main else None


def check_examples(rule: Rule, match: list[str | Json], not_match: list[str | Json], places: Places) -> None:
    # An ask can also come from a guard, or from no rule at all. A denial can only come from a match.
    tested = replace(rule, behavior="deny") if rule.is_limit else rule
    policy = Policy([tested], root=places.launch, home=places.home, project=places.checkout)
    for example in match:
        if policy.decide(rule.tool, _input(rule, example)).decision != tested.behavior:
            raise RuleError(f"it does not match its example {example!r}")
    for example in not_match:
        verdict = policy.decide(rule.tool, _input(rule, example))
        if verdict.decision == tested.behavior and any(part.rule for part in verdict.parts):
            raise RuleError(f"it matches its example {example!r}")


def _input(rule: Rule, example: str | Json) -> Json:
    input = input_for(rule.tool, example) if isinstance(example, str) else example
    if input is None:
        raise RuleError(f"write its example {example!r} as an object, the tool's input")
    return input
