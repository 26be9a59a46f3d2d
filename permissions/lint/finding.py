"""What lint reports."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from permissions.rules import Rule
from permissions.secrets import looks_secret

Severity = Literal["error", "warning", "note"]
Kind = Literal[
    "unknown-tool", "dead", "shadowed", "duplicate", "redundant", "arbitrary-code", "secret", "space", "exact"
]


class Finding(Struct, frozen=True):
    kind: Kind
    severity: Severity
    """An error leaves open what was meant to be shut. A note is about tidiness alone."""
    rule: Rule
    message: str
    fix: str


def shown(text: str) -> str:
    """A rule's text for a report, which may end up in a public build log."""
    if not looks_secret(text):
        return text
    first, space, _ = text.partition(" ")
    return f"{first} …)" if space and not looks_secret(first) else f"{text.partition('(')[0][:20]}(…)"


def rewritten(rule: Rule, spec: str) -> str:
    return shown(f"{rule.text.partition('(')[0].strip()}({spec})")
