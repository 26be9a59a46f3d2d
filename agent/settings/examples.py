"""Testing a rule against the examples written beside it."""

from __future__ import annotations

from agent.settings.files import Json
from agent.settings.places import Places
from permissions import Policy, Rule, RuleError

_MAIN_FIELDS = {
    "Agent": "subagent_type",
    "Bash": "command",
    "Edit": "file_path",
    "Glob": "path",
    "Grep": "path",
    "Monitor": "command",
    "MultiEdit": "file_path",
    "NotebookEdit": "notebook_path",
    "PowerShell": "command",
    "Read": "file_path",
    "Skill": "skill",
    "Task": "subagent_type",
    "WebFetch": "url",
    "WebSearch": "query",
    "Write": "file_path",
}


def main_field(tool: str) -> str | None:
    return _MAIN_FIELDS.get(tool)


def check_examples(rule: Rule, match: list[str | Json], not_match: list[str | Json], places: Places) -> None:
    policy = Policy([rule], root=places.launch, home=places.home, project=places.checkout)
    for examples, expected in ((match, True), (not_match, False)):
        for example in examples:
            if _matches(policy, rule, example) != expected:
                raise RuleError(f"it {'does not match' if expected else 'matches'} its example {example!r}")


def _matches(policy: Policy, rule: Rule, example: str | Json) -> bool:
    if isinstance(example, str):
        if not (field := main_field(rule.tool)):
            raise RuleError(f"write its example {example!r} as an object, the tool's input")
        example = {field: example}
    verdict = policy.decide(rule.tool, example)
    return verdict.decision == rule.behavior and any(part.rule is not None for part in verdict.parts)
