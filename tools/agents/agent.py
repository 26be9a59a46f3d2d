"""The Agent tool."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Literal, Protocol

import msgspec
from msgspec import Meta, Struct

from tools.base import Access, Call, Result, Tool
from tools.workspace import Workspace


class Assignment(Struct, omit_defaults=True):
    description: Annotated[str, Meta(description="3 to 5 words, for the user")]
    prompt: Annotated[str, Meta(pattern=r"\S")]
    subagent_type: str | None = None
    model: Annotated[str | None, Meta(description="sonnet, opus, haiku or fable")] = None
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    run_in_background: bool | None = None
    isolation: Annotated[str | None, Meta(description='"worktree" gives it its own checkout')] = None
    name: Annotated[str | None, Meta(description="For SendMessage")] = None


class Team(Protocol):
    """The subagents of a session. Each caller is known by its workspace."""

    def kind_of(self, written: str | None) -> str:
        """A type's exact name. Raises ToolError if there is no such type."""

    async def assign(self, caller: Workspace, assignment: Assignment, call_id: str) -> Result: ...

    async def send(self, caller: Workspace, to: str, message: str, call_id: str, notify: bool) -> str: ...


class Agent(Tool[Assignment]):
    name = "Agent"
    description = (
        "Hand a large or independent job to a subagent with its own context. It sees only your prompt, and only you "
        "see its report. Calls in one reply run in parallel. Types: general-purpose (default); Explore (searches, "
        "read-only); Plan (designs, read-only); fork (has this conversation, runs in the background); and any that "
        "the conversation lists. You are told when a background one ends. Do small jobs yourself."
    )
    input = Assignment
    read_only = True  # The subagent's own calls are the ones that change things.
    throttled = False
    output_limit = 32_000

    def __init__(self, workspace: Workspace, team: Callable[[], Team]) -> None:
        super().__init__(workspace)
        self._team = team

    def label(self, args: Assignment) -> str:
        return ": ".join(filter(None, [args.name or args.subagent_type, args.description]))

    async def access(self, args: Assignment) -> Access:
        return Access(msgspec.to_builtins(args) | {"subagent_type": self._team().kind_of(args.subagent_type)})

    async def run(self, args: Assignment, call: Call) -> Result:
        return await self._team().assign(self.workspace, args, call.id)
