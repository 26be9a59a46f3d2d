"""Rules, and what they make of a call."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text
from rich.tree import Tree

from agent.render.console import grid, plain
from agent.render.lines import BOLD, DIM, GREEN, RED, YELLOW
from permissions import Rule, Source, Verdict

COLOURS = {"allow": GREEN, "ask": YELLOW, "deny": RED}
_LONGEST = 160

ShowPath = Callable[[object], str]


def badge(decision: str) -> Text:
    return plain(f"{decision:5}", COLOURS[decision])


def clipped(text: str, *styles: str, limit: int = _LONGEST) -> Text:
    """The start of a call, which may be a whole script."""
    return plain(f"{text[: limit - 1]}…" if len(text) > limit else text, *styles)


def verdict_tree(verdict: Verdict, call: str, show_path: ShowPath) -> Tree:
    tree = Tree(Text(" ").join([badge(verdict.decision), clipped(call, BOLD)]))
    for part in verdict.parts:
        reason = part.reason
        if part.rule and part.rule.source.path:
            reason = reason.replace(str(part.rule.source), show_path(part.rule.source.path))
        verb = "run" if part.kind == "command" else part.kind
        explained = Text("\n").join([clipped(part.text), plain(reason, DIM)])
        tree.add(grid([(badge(part.decision), f"{verb:5}", explained)], gap=1))
    return tree


def rule_listing(rules: Iterable[Rule], show_path: ShowPath) -> list[RenderableType]:
    """Each source, with its rules under it."""
    by_source: dict[Source, list[Rule]] = {}
    for rule in rules:
        by_source.setdefault(rule.source, []).append(rule)
    parts: list[RenderableType] = []
    for source, some in by_source.items():
        heading = plain(f"{source.scope}: {show_path(source.path) if source.path else source}", BOLD)
        rows = (
            (badge(rule.behavior), Text("  ").join([plain(rule.text), plain(rule.reason or "", DIM)])) for rule in some
        )
        parts += ["", heading, Padding(grid(rows, gap=1), (0, 0, 0, 2), expand=False)]
    return parts[1:]
