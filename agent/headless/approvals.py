"""Approvals without a terminal: the ruling that a client or an MCP tool gives, and asking such a tool for one."""

from __future__ import annotations

from typing import Literal

import msgspec
from msgspec import Struct

from agent.core.host import Answer, Approval
from agent.core.session import Session
from tools.base import Call, ToolError
from tools.text import Json


class Ruling(Struct, rename="camel"):
    behavior: Literal["allow", "deny"]
    message: str = ""
    interrupt: bool = False
    updated_input: Json | None = None
    updated_permissions: list[Json] | None = None

    @property
    def answer(self) -> Answer:
        updates = self.updated_permissions or []
        return Answer(self.behavior == "allow", self.message, self.updated_input or None, updates, self.interrupt)


async def ask_tool(session: Session, name: str, approval: Approval) -> Answer:
    await session.toolbox.wait_for_arrivals(lambda: session.toolbox.offers(name))
    try:
        if not (tool := session.toolbox.get(name)):
            raise ToolError("no connected server has that tool")
        question = {"tool_name": approval.tool, "input": approval.input, "tool_use_id": approval.call_id}
        result = await tool.run(tool.parse(question), Call(f"{approval.call_id}-approval"))
        return msgspec.json.decode(result.text, type=Ruling).answer
    except (ToolError, ValueError) as error:
        return Answer(False, f"No valid answer came from {name}: {error}")
