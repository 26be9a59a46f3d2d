"""MCP in the control protocol and in `system/init`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from agent.errors import UserError
from tools.base import Json

if TYPE_CHECKING:
    from agent.assemble.app import App
    from agent.extensions.mcp.live import Mcp
    from tools.mcp.server import Server

_HINTS = {"readOnlyHint": "readOnly", "destructiveHint": "destructive", "openWorldHint": "openWorld"}


def init_fields(app: App) -> Json:
    fields = {"mcp_servers": [{"name": server.name, "status": server.status} for server in _servers(app)]}
    if not (app.mcp and app.mcp.problems):
        return fields
    errors = [{"name": one.name, "type": "invalid_config", "message": one.message} for one in app.mcp.problems]
    return fields | {"mcp_server_errors": errors}


def handlers(app: App) -> dict[str, Callable[[Json], Awaitable[Json]]]:
    def mcp(request: Json) -> Mcp:
        if not app.mcp:
            raise UserError(f"There is no MCP server named {request['serverName']}.")
        return app.mcp

    async def status(request: Json) -> Json:
        return {"mcpServers": [_status(server) for server in _servers(app)]}

    async def reconnect(request: Json) -> Json:
        await mcp(request).reconnect(request["serverName"])
        return {}

    async def toggle(request: Json) -> Json:
        if not isinstance(request.get("enabled"), bool):
            raise UserError("mcp_toggle needs `enabled`, as true or false.")
        await mcp(request).toggle(request["serverName"], request["enabled"])
        return {}

    return {"mcp_status": status, "mcp_reconnect": reconnect, "mcp_toggle": toggle}


def _servers(app: App) -> list[Server]:
    return list(app.mcp.servers.values()) if app.mcp else []


def _status(server: Server) -> Json:
    spec = server.entry.spec  # As written, and without the variables and headers that hold secrets.
    reach: Json = {"stdio": {"command": spec.command, "args": spec.args}, "sdk": {"name": server.name}}
    config = {"type": spec.type} | reach.get(spec.type, {"url": spec.url})
    status: Json = {"name": server.name, "status": server.status, "scope": server.entry.scope, "config": config}
    if server.error:
        status["error"] = server.error
    if server.status == "connected":
        status["serverInfo"] = {key: server.catalogue.info.get(key, "") for key in ("name", "version")}
        status["tools"] = [_tool(tool) for tool in server.catalogue.tools]
    return status


def _tool(tool: Json) -> Json:
    hints = {_HINTS[key]: value for key, value in tool.get("annotations", {}).items() if key in _HINTS}
    return {"name": tool["name"], "description": tool.get("description", "")[:300], "annotations": hints}
