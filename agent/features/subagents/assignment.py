"""What one agent hands to another."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from agent.core.session import Session
from tools.text import Json

LONGEST_REPORT = 32_000


class Assignment(Struct, omit_defaults=True):
    description: Annotated[str, Meta(description="3 to 5 words, for the user")]
    prompt: Annotated[str, Meta(pattern=r"\S")]
    subagent_type: str | None = None
    model: Annotated[str | None, Meta(description="sonnet, opus, haiku or fable")] = None
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    run_in_background: bool | None = None
    isolation: Annotated[str | None, Meta(description='"worktree" gives it its own checkout')] = None
    name: Annotated[str | None, Meta(description="For SendMessage")] = None


class SkillAssignment(Assignment):
    """A skill's file has chosen its model."""


ConnectServers = Callable[[Session, list[Json], Callable[[str], None]], Awaitable[None]]
"""Gives a session MCP servers of its own. Takes their entries, and where to report a problem."""
