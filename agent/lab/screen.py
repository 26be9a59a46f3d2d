"""How the lab writes: plain lines for people, JSON for scripts. Text from files and commands stays text."""

from __future__ import annotations

import os
import sys
from typing import Any

from agent.settings.files import Json
from agent.settings.places import Places
from agent.text import harmless, to_json
from permissions import Rule, Source, Verdict

_CODES = {"allow": 32, "ask": 33, "deny": 31, "error": 31, "warning": 33, "note": 36, "dim": 2, "bold": 1}
_LONGEST = 160


def one_line(text: str, limit: int | None = None) -> str:
    if limit and len(text) > limit:
        text = text[: limit - 1] + "…"
    return harmless(text).replace("\n", "↵").replace("\t", " ")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def rule_json(rule: Rule) -> Json:
    source = rule.source
    return {
        "text": rule.text,
        "behavior": rule.behavior,
        "scope": source.scope,
        "file": source.path,
        "reason": rule.reason,
    }


def verdict_json(verdict: Verdict) -> Json:
    parts = [
        {
            "kind": part.kind,
            "text": part.text,
            "decision": part.decision,
            "reason": part.reason,
            "rule": part.rule and rule_json(part.rule),
        }
        for part in verdict.parts
    ]
    return {"decision": verdict.decision, "reason": verdict.reason, "parts": parts}


def warn(message: str) -> None:
    print(f"reins: {one_line(message)}", file=sys.stderr)


def _wrapped(reason: str) -> list[str]:
    if not sys.stdout.isatty():
        return [reason]
    import shutil
    import textwrap

    return textwrap.wrap(reason, max(30, shutil.get_terminal_size().columns - 18), break_on_hyphens=False)


class Screen:
    def __init__(self, places: Places, as_json: bool) -> None:
        self.as_json = as_json
        self.colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._places = places

    def report(self, data: Any, lines: list[str]) -> None:
        output = to_json(data) if self.as_json else "\n".join(lines).encode()
        sys.stdout.buffer.write(output + b"\n")
        sys.stdout.buffer.flush()

    def paint(self, style: str, text: str) -> str:
        text = one_line(text)
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self.colour else text

    def badge(self, decision: str) -> str:
        return self.paint(decision, f"{decision:5}")

    def path(self, path: object) -> str:
        text = str(path).removeprefix(f"{self._places.launch}/")
        return text.replace(str(self._places.home), "~", 1) if text.startswith(f"{self._places.home}/") else text

    def source(self, source: Source) -> str:
        return self.path(source.path) if source.path else str(source)

    def tree(self, verdict: Verdict) -> list[str]:
        lines = []
        for part in verdict.parts:
            branch, stem = ("└─", "  ") if part is verdict.parts[-1] else ("├─", "│ ")
            reason = part.reason
            if part.rule and part.rule.source.path:
                reason = reason.replace(str(part.rule.source), self.source(part.rule.source))
            verb = "run" if part.kind == "command" else part.kind
            lines.append(f"{branch} {self.badge(part.decision)} {verb:5} {one_line(part.text, _LONGEST)}")
            lines += [f"{stem} {'':11} {self.paint('dim', line)}" for line in _wrapped(one_line(reason))]
        return lines

    def headline(self, decision: str, label: str) -> str:
        return f"{self.badge(decision)} {self.paint('bold', one_line(label, _LONGEST))}"
