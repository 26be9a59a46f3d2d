"""Decides whether a tool call may run. It never prompts, and never runs a call.

Rules and a call go in; a verdict comes out, with each part of the call and the rule that decided it.
"""

from permissions.policy import Policy
from permissions.rules import Rule, RuleError, Source, parse_rule, split_rules
from permissions.verdict import MODES, Decision, Mode, Part, ShellProfile, Verdict, weakest

__all__ = [
    "MODES",
    "Decision",
    "Mode",
    "Part",
    "Policy",
    "Rule",
    "RuleError",
    "ShellProfile",
    "Source",
    "Verdict",
    "parse_rule",
    "split_rules",
    "weakest",
]
