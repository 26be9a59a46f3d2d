"""MCP servers. A front end calls `app.mcp.start()` to have them connect, or awaits `app.mcp.ready()`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tools.base import Json, ToolError

if TYPE_CHECKING:
    from agent.assemble.app import App


def wire(app: App) -> None:
    options = app.options
    only_flags = options.strict_mcp_config or options.bare
    if not (options.mcp_config or (not only_flags and _may_have_servers(app))):
        return
    from agent.extensions.mcp.live import Mcp
    from agent.extensions.mcp.sources import Sources

    async def ask_client(server: str, message: Json) -> Json:
        if not app.ask_client:
            raise ToolError("a server of type sdk needs a client on --input-format stream-json")
        answer: Json = (await app.ask_client("mcp_message", server_name=server, message=message))["mcp_response"]
        return answer

    sources = Sources(app.config, options.mcp_config, app.plugins, only_flags=only_flags)
    for problem in sources.problems:
        app.warn(problem.message)
    app.mcp = Mcp(app.session, app.config.places, sources)
    for server in app.mcp.servers.values():
        server.ask_client = ask_client
    app.hooks.table.call_mcp = app.mcp.call


def _may_have_servers(app: App) -> bool:
    """Cheap, since every start pays for it."""
    places, state = app.config.places, app.config.claude_state
    files = [places.state / "mcp.json", places.managed / "managed-mcp.json"]
    if app.plugins or any(map(os.path.lexists, files + [folder / ".mcp.json" for folder in places.project_folders])):
        return True
    projects = state["projects"] if isinstance(state.get("projects"), dict) else {}
    holders = [state, *(projects.get(str(folder)) for folder in (places.project, *places.project_folders))]
    return any(isinstance(holder, dict) and holder.get("mcpServers") for holder in holders)
