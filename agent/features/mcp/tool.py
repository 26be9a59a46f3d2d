"""A server's tool, as one of ours."""

from __future__ import annotations

import asyncio
import json
from functools import cached_property

from agent.features.mcp.content import Converter
from agent.features.mcp.elicitation import FrontEnd
from agent.features.mcp.schemas import api_schema, decoded
from agent.features.mcp.server import Server
from agent.features.mcp.spec import qualified_name
from tools.base import Access, Call, Result, ToolError
from tools.display import Display, Text
from tools.text import Json, text_block
from tools.tool import Tool
from tools.workspace import Workspace

LONGEST_DESCRIPTION = 2048
CHARACTERS_PER_TOKEN = 4


def output_limit(workspace: Workspace) -> int:
    return workspace.number("MAX_MCP_OUTPUT_TOKENS", 25_000) * CHARACTERS_PER_TOKEN


class McpTool(Tool[Json]):
    def __init__(
        self, workspace: Workspace, server: Server, listed: Json, declared_as: str, front_end: FrontEnd
    ) -> None:
        super().__init__(workspace)
        self.name = qualified_name(server.name, listed["name"])
        """Rules and hooks see this, even where the API's limits made `declared_as` differ."""
        self.description = listed.get("description", "")[:LONGEST_DESCRIPTION]
        self.read_only = listed.get("annotations", {}).get("readOnlyHint", False)
        self.output_limit = output_limit(workspace)
        self._server = server
        self._listed = listed
        self._declared_as = declared_as
        self._not_bypassed = front_end.not_bypassed

    @cached_property
    def _schema(self) -> tuple[Json, dict[str, str]]:
        return api_schema(self._listed["inputSchema"])

    def schema(self) -> Json:
        return self._schema[0]

    def complete(self, raw: Json) -> Json:
        schema, own_names = self._schema
        return {own_names.get(key, key): value for key, value in decoded(raw, schema).items()}

    def parse(self, raw: Json) -> Json:
        return raw  # The server validates.

    def label(self, args: Json) -> str:
        return ", ".join(f"{key}: {value}" for key, value in args.items())[:200]

    async def access(self, args: Json) -> Access:
        if self._declared_as != self.name and self.workspace.policy.hides(self._declared_as):
            raise ToolError(f"Permission denied: a rule denies {self._declared_as}.")
        server = self._server
        if (policy := server.spec.policy(self._listed["name"])).denies:
            raise ToolError(f"Permission denied: the entry of the MCP server {server.name} denies this tool.")
        if policy.asks:
            return Access(args, must_ask=f"the entry of the MCP server {server.name} asks for each call of this tool")
        is_granted = policy.permission_policy == "always_allow" and server.entry.scope == "dynamic"
        if server.name in self._not_bypassed and not is_granted and self._runs_only_by_bypass():
            return Access(args, must_ask=f"the client keeps bypass mode from covering the MCP server {server.name}")
        return Access(args, needs_no_approval=is_granted)

    def _runs_only_by_bypass(self) -> bool:
        policy = self.workspace.policy
        is_allowed = any(rule.behavior == "allow" and not rule.spec and rule.names(self.name) for rule in policy.rules)
        return policy.mode == "bypassPermissions" and not is_allowed

    async def preview(self, args: Json) -> Display | None:
        return Text(json.dumps(args, indent=2, ensure_ascii=False), "json") if args else None

    async def run(self, args: Json, call: Call) -> Result:
        return await call_tool(self.workspace, self._server, self._listed["name"], args, call)


async def call_tool(workspace: Workspace, server: Server, name: str, arguments: Json, call: Call) -> Result:
    answer = await server.call_tool(name, arguments, call.progress)
    convert = Converter(workspace).result
    only_text = all(item["type"] == "text" for item in answer.get("content", ()))
    blocks = convert(answer) if only_text else await asyncio.to_thread(convert, answer)
    result = Result(blocks, is_error=answer.get("isError", False))
    if all(block["type"] == "text" for block in blocks):
        result.content = result.text
    result.data = _brief(blocks, output_limit(workspace))
    return result


def _brief(blocks: list[Json], room: int) -> list[Json]:
    """For scripts, whose lines have a limit too: no more text than the model may get, and no second copy of images."""
    brief = []
    for block in blocks:
        if block["type"] == "image":
            brief.append({"type": "image", "mimeType": block["source"]["media_type"]})
        elif room > 0:
            brief.append(text_block(block["text"][:room]))
            room -= len(block["text"]) + 8
    return brief
