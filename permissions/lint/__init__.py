"""Finds rules that do not do what their author meant. Where it can, it asks the engine instead of guessing."""

from __future__ import annotations

from collections.abc import Sequence

from permissions.lint.effect import effect_findings
from permissions.lint.finding import Finding, Severity, shown
from permissions.lint.overlap import overlap_findings
from permissions.lint.spelling import spelling_findings
from permissions.policy import Policy
from permissions.rules import Rule

__all__ = ["Finding", "Severity", "lint", "shown"]


def lint(policy: Policy, only: Sequence[Rule] | None = None) -> list[Finding]:
    """The findings on a policy's rules, or on `only` some of them, in the order of the rules."""
    rules = policy.rules if only is None else only
    findings = overlap_findings(policy, {id(rule) for rule in rules})
    idle = {id(finding.rule) for finding in findings}
    for rule in rules:
        misspelt = list(spelling_findings(rule, policy))
        findings += misspelt
        if id(rule) not in idle and not any(finding.kind == "dead" for finding in misspelt):
            findings += effect_findings(rule, policy)
    position = {id(rule): number for number, rule in enumerate(policy.rules)}
    return sorted(findings, key=lambda finding: position[id(finding.rule)])
