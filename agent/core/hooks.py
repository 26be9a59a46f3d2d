"""Where extensions get a say in the loop."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from tools.base import Json


class HookOutcome(Struct):
    """What the handlers of one event said, taken together."""

    blocked: str | None = None
    """The reason, if one of them blocked: by exit code 2, a "block" decision or a denial."""
    stop: str | None = None
    """The reason, if one of them ended the run."""
    permission: Literal["allow", "ask"] | None = None
    context: list[str] = []
    """Text for the model."""
    input: Json | None = None
    """Replaces the tool's input."""
    output: Any = None
    """Replaces the tool's output."""
    updates: list[Json] = []
    """Permission updates."""
    extra: Json = {}
    """The other fields of `hookSpecificOutput`."""


class Hooks:
    """No hooks at all. `agent.extensions.hooks` has the kind that runs handlers."""

    async def fire(self, event: str, subject: str = "", /, **fields: Any) -> HookOutcome:
        """`subject` is what matchers are tested against; `fields` join the handler's input."""
        return HookOutcome()
