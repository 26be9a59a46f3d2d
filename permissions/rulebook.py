"""The rules in force, sorted by what they apply to. Each group is prepared on first use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from permissions import wildcard
from permissions.families import facts_of
from permissions.path_rules import Anchors, PathRules
from permissions.rules import Decision, Rule
from permissions.verdict import Json

Access = Literal["read", "write"]
Prepared = TypeVar("Prepared")


class Rulebook:
    def __init__(self, rules: tuple[Rule, ...], anchors: Anchors) -> None:
        self.rules = rules
        self.anchors = anchors
        self._prepared: dict[object, Any] = {}

    def prepared(self, key: object, build: Callable[[], Prepared]) -> Prepared:
        if key not in self._prepared:
            self._prepared[key] = build()
        found: Prepared = self._prepared[key]
        return found

    def for_tool(self, tool: str, behavior: Decision) -> tuple[list[Rule], list[Rule]]:
        """The rules that name this tool: those on the whole call or one field, and those with a pattern."""

        def build() -> tuple[list[Rule], list[Rule]]:
            rules = [rule for rule in self.rules if rule.behavior == behavior and rule.names(tool)]
            return [r for r in rules if r.spec is None or r.field], [r for r in rules if r.spec and not r.field]

        return self.prepared((tool, behavior), build)

    def on_call(self, tool: str, behavior: Decision, input: Json) -> Rule | None:
        """A rule that covers the whole call. One that names a field comes before a bare one."""
        rules = self.for_tool(tool, behavior)[0]
        by_field = (rule for rule in rules if rule.field and _field_matches(rule, input.get(rule.field)))
        return next(by_field, None) or next((rule for rule in rules if not rule.field), None)

    def patterns(self, tool: str, behavior: Decision) -> list[Rule]:
        return self.for_tool(tool, behavior)[1]

    def restrictions(self, access: Access, behavior: Decision) -> PathRules:
        """A Read deny blocks writes too."""
        families = ("read",) if access == "read" else ("edit", "read") if behavior == "deny" else ("edit",)
        return self.prepared(
            ("paths", access, behavior),
            lambda: PathRules(
                (r for r in self.rules if r.behavior == behavior and _family(r) in families), self.anchors
            ),
        )

    def first_restriction(self, access: Access) -> Rule | None:
        entries = (entry for behavior in ("deny", "ask") for entry in self.restrictions(access, behavior).entries)
        return next((entry.rule for entry in entries if not entry.exempts), None)

    def grants(self, access: Access, tool: str) -> PathRules:
        """An Edit allow grants reads too. An allow that names another file tool is for that tool only."""
        tools = ("Edit", "Read", tool) if access == "read" else ("Edit", tool)
        return self.prepared(
            ("grants", access, tool),
            lambda: PathRules(
                (r for r in self.rules if not r.is_restriction and r.tool in tools and _family(r)), self.anchors
            ),
        )


def _family(rule: Rule) -> str:
    """`read` or `edit` for a rule about paths. Bare rules other than Read and Edit are about their tool alone."""
    facts = facts_of(rule.tool)
    if facts is None or rule.field or (rule.spec is None and rule.tool not in ("Read", "Edit")):
        return ""
    return facts.family if facts.family in ("read", "edit") else ""


def _field_matches(rule: Rule, value: object) -> bool:
    if isinstance(value, bool):
        return wildcard.matches((rule.spec or "").lower(), str(value).lower())
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return isinstance(value, str | int | float) and wildcard.matches(rule.spec or "", str(value))
