"""The built-in tools that deal with servers: their resources, and waiting for them."""

from __future__ import annotations

import asyncio
from itertools import accumulate
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta, Struct

from agent.features.mcp.content import Converter
from agent.features.mcp.tool import output_limit
from tools.base import Call, Result
from tools.text import Json
from tools.tool import Input, Tool
from tools.workspace import Workspace

if TYPE_CHECKING:
    from agent.features.mcp.servers import Hub


class _HubTool(Tool[Input]):
    read_only = True

    def __init__(self, workspace: Workspace, hub: Hub) -> None:
        super().__init__(workspace)
        self.hub = hub
        self.output_limit = output_limit(workspace)


class Listing(Struct):
    server: Annotated[str, Meta(description="Default: all")] = ""


class ListMcpResourcesTool(_HubTool[Listing]):
    name = "ListMcpResourcesTool"
    description = "List the documents and data that MCP servers offer. Fetch one with ReadMcpResourceTool."
    input = Listing

    def label(self, args: Listing) -> str:
        return args.server

    async def run(self, args: Listing, call: Call) -> Result:
        chosen = [self.hub.find(args.server)] if args.server else list(self.hub.servers.values())
        await asyncio.gather(*(server.settled() for server in chosen))
        if args.server:
            await chosen[0].require()
        servers = [server for server in chosen if server.catalogue.has_resources]
        lists = await asyncio.gather(*(server.list_resources() for server in servers), return_exceptions=True)
        found = [
            {key: item[key] for key in ("uri", "name", "mimeType", "description") if key in item} | {"server": one.name}
            for one, items in zip(servers, lists, strict=True)
            if isinstance(items, list)
            for item in items
        ]
        failures = [str(error) for error in lists if isinstance(error, BaseException)]
        lines = [*(msgspec.json.encode(item).decode() for item in found), *failures]
        fitting = sum(size <= self.output_limit for size in accumulate(map(len, lines)))
        text = "\n".join(lines) or "There are no resources."
        return Result(text, found[:fitting], is_error=bool(failures and not found))


class Reading(Struct):
    server: str
    uri: str


class ReadMcpResourceTool(_HubTool[Reading]):
    name = "ReadMcpResourceTool"
    description = "Fetch one resource from an MCP server. Binary content is saved to a file, and you get the path."
    input = Reading

    def complete(self, raw: Json) -> Json:
        # A server has one name in rules, however the model spelt it.
        return raw | {"server": self.hub.find(raw["server"]).name} if isinstance(raw.get("server"), str) else raw

    def label(self, args: Reading) -> str:
        return f"{args.server}:{args.uri}"

    async def run(self, args: Reading, call: Call) -> Result:
        answer = await self.hub.find(args.server).read_resource(args.uri)
        return await asyncio.to_thread(self._converted, answer["contents"])

    def _converted(self, contents: list[Json]) -> Result:
        converter, data = Converter(self.workspace), []
        for item in contents:
            about = {key: item[key] for key in ("uri", "mimeType") if key in item}
            if "text" in item:
                data.append(about | {"text": item["text"][: self.output_limit]})
            else:
                data.append(about | {"blobSavedTo": converter.save(item["blob"], item.get("mimeType", ""))})
        return Result([converter.resource(item) for item in contents], {"contents": data})


class Waiting(Struct):
    servers: Annotated[list[str], Meta(description="Default: all that are still connecting")] = []


class WaitForMcpServers(_HubTool[Waiting]):
    name = "WaitForMcpServers"
    description = "Wait for MCP servers that are still connecting. Use it when a tool that you expect is missing."
    input = Waiting

    def label(self, args: Waiting) -> str:
        return ", ".join(args.servers)

    async def run(self, args: Waiting, call: Call) -> Result:
        servers = [self.hub.find(name) for name in args.servers] or list(self.hub.servers.values())
        await asyncio.gather(*(server.settled() for server in servers))
        lines = [f"{one.name} is connected." if one.status == "connected" else one.trouble for one in servers]
        ready = all(server.status in ("connected", "disabled") for server in servers)
        data = {"ready": ready, "servers": [{"name": server.name, "status": server.status} for server in servers]}
        return Result("\n".join(lines), data)
