"""All the servers of a workspace, and keeping its toolbox in step with them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

from tools.base import Call, Json, Result, ToolError
from tools.mcp.server import Server
from tools.mcp.spec import Entry, plain_name, qualified_name
from tools.registry import Toolbox, lazily
from tools.workspace import Workspace


class Hub:
    """Nothing connects until `start`, or until something needs a server."""

    def __init__(self, workspace: Workspace, entries: Iterable[Entry]) -> None:
        self.workspace = workspace
        self.servers = {entry.name: Server(entry, workspace) for entry in entries}
        self._toolbox = workspace.shared(Toolbox)
        self._declared: dict[tuple[str, str], str] = {}
        """The toolbox's name for each tool of each server. It never passes to another tool."""
        self._listed: dict[str, list[Json]] = {}
        self._stirred = asyncio.Event()
        for server in self.servers.values():
            server.on_change = self.changed
        self._toolbox.arriving.append(self.ready)
        workspace.cleanup.push_async_callback(self.close)
        if self.servers and not self._toolbox.offers("ToolSearch"):
            self._offer_builtin("WaitForMcpServers")

    def start(self) -> None:
        for server in self.servers.values():
            server.start()

    async def ready(self, enough: Callable[[], object] = lambda: False) -> None:
        """Until each server has connected or failed, or until those that have are `enough`."""
        self.start()
        while any(server.status == "pending" for server in self.servers.values()) and not enough():
            await self._stirred.wait()

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self.servers.values()))
        self._stirred.set()

    def find(self, name: str) -> Server:
        for server in self.servers.values():
            if plain_name(server.name) == plain_name(name):
                return server
        raise ToolError(f"There is no MCP server named {name}. The servers are: {', '.join(self.servers) or 'none'}.")

    async def call(self, server: str, tool: str, arguments: Json) -> Result:
        """A call that the user's own configuration makes, such as a hook's. No rule is asked."""
        from tools.mcp.tool import call_tool

        return await call_tool(self.workspace, self.find(server), tool, arguments, Call(""))

    async def reconnect(self, name: str) -> None:
        server = self.find(name)
        if server.status == "disabled":
            raise ToolError(server.trouble)
        server.restart()
        await server.require()

    def changed(self, server: Server) -> None:
        self._stirred.set()
        self._stirred.clear()
        if (tools := server.catalogue.tools) != self._listed.get(server.name, []):
            self._listed[server.name] = tools
            self._offer(server)
        if server.catalogue.has_resources:
            self._offer_builtin("ListMcpResourcesTool")
            self._offer_builtin("ReadMcpResourceTool")

    def _offer(self, server: Server) -> None:
        from tools.mcp.schemas import fitted_name
        from tools.mcp.tool import McpTool

        toolbox = self._toolbox
        for (owner, _), name in self._declared.items():
            if owner == server.name:
                toolbox.offered[name].unavailable = f"the MCP server {owner} to offer it again"
        # Where two names come out the same, the tool that is really called so keeps it.
        for tool in sorted(server.catalogue.tools, key=lambda tool: plain_name(tool["name"]) != tool["name"]):
            key = server.name, tool["name"]
            if key not in self._declared:
                self._declared[key] = fitted_name(qualified_name(*key), toolbox.offered, "/".join(key))
            name = self._declared[key]
            make = partial(McpTool, server=server, listed=tool, declared_as=name)
            upfront = server.spec.always_load or tool.get("_meta", {}).get("anthropic/alwaysLoad") is True
            toolbox.add(name, make, deferred=not upfront, builtin=False)

    def _offer_builtin(self, name: str) -> None:
        if name not in self._toolbox.offered:
            self._toolbox.add(name, lazily(f"tools.mcp.resources:{name}", self))
            # Once --tools has had its say, it counts as a server's tool, which may join a conversation late.
            self._toolbox.offered[name].builtin = not self._toolbox.chosen(name)
