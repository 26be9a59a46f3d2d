"""The ceiling on what a routine may do."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from permissions import Mode, Rule, weakest
from tools.base import Json, ToolError

Limit = TypeVar("Limit", int, float)


class Powers(Struct, kw_only=True):
    """What a session may do, which is the most that its routines may."""

    cwd: Path
    mode: Mode
    rules: list[Rule]
    directories: list[Path]
    tools: list[str] | None
    trusted: bool
    max_turns: int | None
    budget: float | None
    """Dollars, for all runs together."""
    setup: Json
    """Options that have no weaker or stronger, such as the sandbox's settings."""

    def within(self, other: Powers) -> Powers:
        """Only what both may do."""
        if self.cwd != other.cwd:
            raise ToolError(f"This routine works in {self.cwd}. Change or run it from a session there.")
        if self.setup != other.setup:
            raise ToolError(
                "This routine was made under other settings or flags than this session's. Create a new one."
            )
        mode = weakest(self.mode, other.mode)
        if mode != "auto" and "auto" in (self.mode, other.mode):
            raise ToolError(f"Auto mode keeps commands in the sandbox and {mode} mode does not. Create a new routine.")
        both = [rule for rule in self.rules if rule.is_limit or rule in other.rules]
        tools = other.tools if self.tools is None else self.tools
        return replace(
            self,
            mode=mode,
            rules=both + [rule for rule in other.rules if rule.is_limit and rule not in both],
            directories=[folder for folder in self.directories if folder in other.directories],
            tools=tools and [name for name in tools if other.tools is None or name in other.tools],
            trusted=self.trusted and other.trusted,
            max_turns=least(self.max_turns, other.max_turns),
            budget=least(self.budget, other.budget),
        )


def least(*limits: Limit | None) -> Limit | None:
    """None means no limit."""
    return min((limit for limit in limits if limit is not None), default=None)
