"""MCP servers. Without one, nothing more of this is loaded."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from agent.core.session import Session
from agent.options import Options
from agent.settings.load import Config
from tools.text import Json

if TYPE_CHECKING:
    from agent.definitions.plugin import Plugin
    from agent.features.mcp.elicitation import FrontEnd
    from agent.features.mcp.servers import McpServers


def open_servers(
    session: Session, options: Options, plugins: Sequence[Plugin], front_end: FrontEnd | None
) -> McpServers | None:
    only_flags = options.strict_mcp_config or options.bare
    if not (
        options.mcp_config or options.client_servers or (not only_flags and _may_have_servers(session.config, plugins))
    ):
        return None
    from agent.features.mcp.servers import configured

    return configured(session, options, plugins, front_end)


async def connect_agents_servers(
    front_end: FrontEnd | None, session: Session, entries: list[Json], warn: Callable[[str], None]
) -> None:
    """Those that an agent file spells out, for as long as the agent runs."""
    from agent.features.mcp.servers import connect_own

    await connect_own(front_end, session, entries, warn)


def _may_have_servers(config: Config, plugins: Sequence[Plugin]) -> bool:
    """Cheap, since every start pays for it."""
    places, state = config.places, config.claude_state
    files = [places.state / "mcp.json", places.managed / "managed-mcp.json"]
    if plugins or any(map(os.path.lexists, files + [folder / ".mcp.json" for folder in places.project_folders])):
        return True
    projects = state["projects"] if isinstance(state.get("projects"), dict) else {}
    holders = [state, *(projects.get(str(folder)) for folder in (places.project, *places.project_folders))]
    return any(isinstance(holder, dict) and holder.get("mcpServers") for holder in holders)
