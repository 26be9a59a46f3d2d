"""The SendMessage tool."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct

from tools.agents.agent import Team
from tools.base import Call, Result, Tool
from tools.workspace import Workspace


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

    def __init__(self, workspace: Workspace, team: Callable[[], Team]) -> None:
        super().__init__(workspace)
        self._team = team

    def label(self, args: Message) -> str:
        return f"{args.to}: {args.summary or args.message[:200]}"

    async def run(self, args: Message, call: Call) -> Result:
        said = await self._team().send(self.workspace, args.to, args.message, call.id, args.notify_when_idle)
        return Result(said, {"success": True, "message": said})
