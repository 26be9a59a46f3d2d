"""What the engine is told about a call, and what it answers."""

from __future__ import annotations

from typing import Any, Literal, get_args

from msgspec import Struct

from permissions.rules import Decision as Decision
from permissions.rules import Rule

Json = dict[str, Any]
Mode = Literal["default", "acceptEdits", "plan", "dontAsk", "auto", "bypassPermissions"]
MODES: tuple[Mode, ...] = get_args(Mode)
PartKind = Literal["command", "read", "write", "fetch", "tool"]

_WEAKEST_FIRST = ("plan", "dontAsk", "default", "acceptEdits", "auto", "bypassPermissions")
_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
_REASONS_SHOWN = 3


class ShellProfile(Struct):
    """The shell that will run a command, and what its start-up files define."""

    kind: Literal["bash", "zsh"] = "bash"
    aliases: dict[str, str] = {}
    functions: dict[str, str] = {}
    """Name to body text."""
    options: frozenset[str] = frozenset()
    """The `shopt` or `setopt` names that are on. Some change what a glob reaches."""
    exported: frozenset[str] = frozenset()
    """The variables that commands inherit, besides those of this process."""


class Part(Struct, frozen=True):
    """One thing that a call does: run a command, read or write a file, fetch from a host, use a tool."""

    kind: PartKind
    text: str
    decision: Decision
    reason: str
    rule: Rule | None = None
    offer: str = ""
    """A rule that should make this part stop asking."""


class Verdict(Struct):
    decision: Decision
    parts: list[Part]
    reason: str


def weakest(*modes: Mode) -> Mode:
    """The one that lets the least run unasked."""
    return min(modes, key=_WEAKEST_FIRST.index)


def verdict_of(parts: list[Part]) -> Verdict:
    """A call takes its strictest part."""
    parts = list(dict.fromkeys(parts))
    decision = max((part.decision for part in parts), key=_STRICTNESS.__getitem__)
    reasons = [f"{_subject(part)}: {part.reason}." for part in parts if part.decision == decision]
    if len(reasons) > _REASONS_SHOWN:
        reasons[_REASONS_SHOWN:] = [f"And {len(reasons) - _REASONS_SHOWN} more."]
    return Verdict(decision, parts, " ".join(reasons))


def _subject(part: Part) -> str:
    text = " ".join(part.text[:400].split())
    text = text if len(text) <= 200 else text[:199] + "…"
    verbs = {"read": "Reading", "write": "Writing", "fetch": "Fetching from", "tool": "Using"}
    return f"Running `{text}`" if part.kind == "command" else f"{verbs[part.kind]} {text}"
