"""How the lab writes: tables and trees for people, JSON for scripts. Text from files and commands stays text."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from rich.console import RenderableType

from agent.render.console import show
from agent.render.lines import one_line
from agent.settings.places import Places
from agent.text import to_json
from permissions import Rule, Verdict
from tools.text import Json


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


class Screen:
    def __init__(self, places: Places, as_json: bool) -> None:
        self.as_json = as_json
        self._places = places

    def report(self, data: Any, parts: Iterable[RenderableType]) -> None:
        if self.as_json:
            sys.stdout.buffer.write(to_json(data) + b"\n")
            sys.stdout.buffer.flush()
        else:
            show(*parts)

    def path(self, path: object) -> str:
        text = str(path).removeprefix(f"{self._places.launch}/")
        return text.replace(str(self._places.home), "~", 1) if text.startswith(f"{self._places.home}/") else text
