"""The Agent and SendMessage tools."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta, Struct

from agent.features.subagents.assignment import LONGEST_REPORT, Assignment
from tools.base import Access, Call, Result
from tools.tool import Tool
from tools.workspace import Workspace

if TYPE_CHECKING:
    from agent.features.subagents.runner import SubagentRunner


class AgentTool(Tool[Assignment]):
    name = "Agent"
    description = (
        "Hand a large or independent job to a subagent with its own context. It sees only your prompt, and only you "
        "see its report. Calls in one reply run in parallel. Types: general-purpose (default); Explore (searches, "
        "read-only); Plan (designs, read-only); fork (has this conversation, runs in the background); and any that "
        "the conversation lists. You are told when a background one ends. Do small jobs yourself."
    )
    input: type[Assignment] = Assignment
    read_only = True  # The subagent's own calls are the ones that change things.
    throttled = False
    output_limit = LONGEST_REPORT

    def __init__(self, workspace: Workspace, runner: Callable[[], SubagentRunner]) -> None:
        super().__init__(workspace)
        self._runner = runner

    def label(self, args: Assignment) -> str:
        return ": ".join(filter(None, [args.name or args.subagent_type, args.description]))

    async def access(self, args: Assignment) -> Access:
        return Access(msgspec.to_builtins(args) | {"subagent_type": self._runner().kind_of(args.subagent_type)})

    async def run(self, args: Assignment, call: Call) -> Result:
        return await self._runner().assign(self.workspace, args, call.id)


class Message(Struct):
    to: Annotated[str, Meta(description='An agent\'s id or name, "main", or "*" for all that are running')]
    message: Annotated[str, Meta(pattern=r"\S")]
    summary: Annotated[str, Meta(max_length=200, description="A few words, for the user")] = ""
    notify_when_idle: Annotated[bool, Meta(description="Be told when an agent that you did not start ends")] = False


class SendMessage(Tool[Message]):
    name = "SendMessage"
    description = (
        "Send text to another agent of this session. A running one reads it at its next step. One that has ended "
        "resumes in the background with all that it knew, and you get its report when it is done."
    )
    input = Message

    def __init__(self, workspace: Workspace, runner: Callable[[], SubagentRunner]) -> None:
        super().__init__(workspace)
        self._runner = runner

    def label(self, args: Message) -> str:
        return f"{args.to}: {args.summary or args.message[:200]}"

    async def run(self, args: Message, call: Call) -> Result:
        said = await self._runner().send(self.workspace, args.to, args.message, call.id, args.notify_when_idle)
        return Result(said, {"success": True, "message": said})
