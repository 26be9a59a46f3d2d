"""What lint reports, and the calls that show it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from permissions import wildcard
from permissions.families import facts_of
from permissions.path_rules import PathRule
from permissions.policy import Policy
from permissions.rules import Rule
from permissions.secrets import looks_secret
from permissions.verdict import Json

Severity = Literal["error", "warning", "note"]
Kind = Literal[
    "unknown-tool", "dead", "shadowed", "duplicate", "redundant", "arbitrary-code", "secret", "space", "exact"
]

ANY = "zq7anyqz"


class Finding(Struct, frozen=True):
    kind: Kind
    severity: Severity
    """An error leaves open what was meant to be shut. A note is about tidiness alone."""
    rule: Rule
    message: str
    fix: str

    @property
    def replacement(self) -> str:
        """The rule that the fix names, if it names a whole one."""
        found = re.fullmatch(r"Change it to (\w[^…]*)\.", self.fix)
        return found[1] if found else ""


def shown(text: str) -> str:
    """A rule's text for a report, which may end up in a public build log."""
    if not looks_secret(text):
        return text
    first, space, _ = text.partition(" ")
    return f"{first} …)" if space and not looks_secret(first) else f"{text.partition('(')[0][:20]}(…)"


def rewritten(rule: Rule, spec: str) -> str:
    return shown(f"{rule.text.partition('(')[0].strip()}({spec})")


def family(rule: Rule) -> str:
    facts = facts_of(rule.tool)
    return facts.family if facts else ""


def trial(policy: Policy, rules: Iterable[Rule]) -> Policy:
    """The same folders with other rules, in the default mode."""
    return Policy(rules, root=policy.root, home=policy.home, project=policy.project, directories=policy.directories)


def witnesses(rule: Rule, policy: Policy) -> list[Json]:
    """Inputs for the rule's tool. Empty when a few calls cannot stand for the rule."""
    facts = facts_of(rule.tool)
    if facts is None or rule.spec is None or rule.field:
        return []
    match facts.family:
        case "bash" | "powershell":
            return [{"command": command} for command in _with_arguments(rule.spec)]
        case "read" | "edit":
            return [{facts.main: path} for path in _paths(rule, policy)]
        case "web":
            host = rule.spec.removeprefix("domain:")
            hosts = [host, f"*.{host}"] if host.startswith("*.") or host == "*" else [host]
            return [{"url": f"https://{f'[{one}]' if ':' in one else one.replace('*', ANY)}/"} for one in hosts]
        case "skill":
            return [
                dict(zip(("skill", "args"), text.split(" ", 1), strict=False)) for text in _with_arguments(rule.spec)
            ]
    return [{facts.main: _filled(rule.spec)}]


def _filled(pattern: str) -> str:
    return ANY.join(wildcard.pieces(pattern))


def _with_arguments(spec: str) -> list[str]:
    if spec.endswith((" *", ":*")):
        start = _filled(spec[:-2].rstrip())
        return [start, f"{start} {ANY} {ANY}"]
    return [_filled(spec)]


def _paths(rule: Rule, policy: Policy) -> list[str]:
    if any(char in (rule.spec or "") for char in "!?[\\"):
        return []
    paths = []
    for pattern in PathRule(rule, policy.book.anchors).patterns:
        for deep in ("", f"{ANY}/{ANY}"):
            names = [deep if segment == "**" else segment.replace("*", ANY) for segment in pattern.segments]
            if pattern.folders_only:
                names.append(ANY)
            paths.append(os.path.join(pattern.base or "/", *filter(None, names)))
    return list(dict.fromkeys(paths))
