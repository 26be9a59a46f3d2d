"""Rules that another rule makes pointless."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from msgspec.structs import replace

from permissions.lint.finding import ANY, Finding, family, shown, trial, witnesses
from permissions.policy import Policy
from permissions.rules import Rule
from permissions.verdict import Json

_STRICTER = {"allow": ("deny", "ask"), "ask": ("deny",), "deny": ()}


def overlap_findings(policy: Policy, wanted: set[int]) -> list[Finding]:
    """`wanted` holds the ids of the rules to report on."""
    findings = []
    # In a list with `!` rules, order matters and a repeat may be meant.
    ordered = {(rule.behavior, rule.source) for rule in policy.rules if _exempts(rule)}
    unique: dict[object, Rule] = {}
    for rule in policy.rules:
        key = (rule.behavior, rule.source, rule.tool, rule.field, rule.spec)
        if key in unique and id(rule) in wanted and (rule.behavior, rule.source) not in ordered:
            findings.append(Finding("duplicate", "warning", rule, "The same list has it already.", "Remove it."))
        else:
            unique.setdefault(key, rule)

    index = _Index(_without_exceptions(policy.rules, {id(rule) for rule in unique.values()}))
    gone: set[int] = set()
    # From the last, and never counting on a rule that is to go: of two equal rules, one must stay.
    for rule in (rule for rule in reversed(unique.values()) if id(rule) in wanted):
        inputs = witnesses(rule, policy)
        others = [other for other in index.near(rule, inputs) if other is not rule and id(other) not in gone]
        if finding := _shadowed(rule, inputs, others, policy) or _redundant(rule, inputs, others, policy):
            findings.append(finding)
            gone.add(id(rule))
    return findings


def _shadowed(rule: Rule, inputs: list[Json], others: list[Rule], policy: Policy) -> Finding | None:
    for behavior in _STRICTER[rule.behavior]:
        stricter = [other for other in others if other.behavior == behavior]
        if behavior == "ask":  # Only as a deny does a Read restriction reach writes.
            stricter = [other for other in stricter if family(other) == family(rule) or other.spec is None]
        if winner := _covering(rule, inputs, stricter, policy):
            place = "" if winner.source == rule.source else f" from {winner.source}"
            message = f"It never applies: the {behavior} rule {shown(winner.text)}{place} covers it all, and wins."
            fix = f"Remove it, or narrow the {behavior} rule. A more specific rule makes no exception."
            return Finding("shadowed", "warning", rule, message, fix)
    return None


def _redundant(rule: Rule, inputs: list[Json], others: list[Rule], policy: Policy) -> Finding | None:
    """Only within one list: another file may not be there for everyone who uses this one."""
    peers = [other for other in others if (other.behavior, other.source) == (rule.behavior, rule.source)]
    if rule.is_restriction:
        peers = [other for other in peers if other.tool == rule.tool or other.spec is None]
    if family(rule) == "bash" and rule.spec and rule.spec.endswith(":*") and " " in rule.spec[:-2].strip():
        inputs = [*inputs, {"command": f"{rule.spec[:-2].rstrip()}:{ANY}"}]
    if not (wider := _covering(rule, inputs, peers, policy)):
        return None
    fix = "Remove it, unless Claude Code reads this file too: it matches deny or ask rules more literally."
    message = f"{shown(wider.text)} covers it already."
    return Finding("redundant", "note", rule, message, fix if rule.is_restriction else "Remove it.")


def _covering(rule: Rule, inputs: list[Json], others: list[Rule], policy: Policy) -> Rule | None:
    """One of `others` that matches every call that `rule` does."""
    for other in others:
        if other.spec is None and _names_all(other, rule):
            return other
    for other in sorted(others, key=lambda other: len(other.text)) if inputs else ():  # The widest, most often.
        # An ask can also come from a guard, or from no rule at all. A denial can only come from a match.
        tested = replace(other, behavior="deny") if other.is_restriction else other
        alone = trial(policy, [tested])
        verdicts = (alone.decide(rule.tool, input) for input in inputs)
        if all(v.decision == tested.behavior and any(part.rule for part in v.parts) for v in verdicts):
            return other
    return None


def _names_all(bare: Rule, rule: Rule) -> bool:
    is_server = rule.tool.startswith("mcp__") and "__" not in rule.tool[5:] and "*" not in rule.tool
    tool = f"{rule.tool}__{ANY}" if is_server else rule.tool.replace("*", ANY)
    if family(rule) in ("read", "edit") and rule.spec is None and rule.tool != bare.tool:
        return bare.tool.lower() == family(rule) and not rule.is_restriction
    return bare.names(tool) and not (rule.spec or "").startswith("!")


def _exempts(rule: Rule) -> bool:
    return family(rule) in ("read", "edit") and (rule.spec or "").startswith("!")


def _without_exceptions(rules: tuple[Rule, ...], wanted: set[int]) -> list[Rule]:
    """The rules that hold as written: a path restriction with a `!` rule after it may have holes."""
    holed = set()
    whole = []
    for rule in reversed(rules):
        if _exempts(rule):
            holed.add((rule.behavior, rule.source))
        elif id(rule) in wanted and not (family(rule) in ("read", "edit") and (rule.behavior, rule.source) in holed):
            whole.append(rule)
    return whole[::-1]


class _Index:
    """Finds the few rules that could cover another, so that the engine need not try every pair."""

    def __init__(self, rules: list[Rule]) -> None:
        self._by_rarest: dict[str, list[tuple[int, Rule, list[str]]]] = defaultdict(list)
        fragments = [_fragments(rule) for rule in rules]
        counts = Counter(piece for some in fragments for piece in some)
        for number, (rule, some) in enumerate(zip(rules, fragments, strict=True)):
            self._by_rarest[min(some, key=counts.__getitem__, default="")].append((number, rule, some))
        self._lengths = {len(piece) for piece in self._by_rarest}

    def near(self, rule: Rule, inputs: list[Json]) -> list[Rule]:
        text = " ".join([rule.tool, *(value for input in inputs[-1:] for value in input.values())]).lower()
        keys = {text[start : start + length] for length in self._lengths for start in range(len(text))}
        entries = (entry for key in keys for entry in self._by_rarest.get(key, ()))
        return [other for _, other, fragments in sorted(entries) if all(piece in text for piece in fragments)]


def _fragments(rule: Rule) -> list[str]:
    """Text that any matching call spells out. Flags have synonyms, so they are left out."""
    if rule.spec is None or rule.field:
        pattern = "" if family(rule) in ("read", "edit") else rule.tool
    else:
        pattern = re.sub(r"\[[^\]]{0,99}\]|(?<!\S)[-+]\S*", " ", rule.spec.removeprefix("domain:"))
    return re.findall(r"\w{1,40}", pattern.lower())
