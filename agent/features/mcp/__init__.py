"""MCP servers. Without one, nothing more of this is loaded."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from agent import UserError
from agent.core.feature import Feature
from agent.core.session import Session
from agent.options import Options
from agent.settings.load import Config
from tools.base import Result
from tools.text import Json

if TYPE_CHECKING:
    from agent.definitions.plugin import Plugin
    from agent.features.mcp.elicitation import FrontEnd
    from agent.features.mcp.servers import McpServers


class Mcp(Feature):
    """Makes the `servers`, a feature of their own, once one may be configured."""

    def __init__(
        self,
        session: Session,
        options: Options,
        plugins: Sequence[Plugin],
        front_end: FrontEnd | None,
        earlier: Mcp | None,
    ) -> None:
        self._session, self._options, self._plugins, self._front_end = session, options, plugins, front_end
        self._switches: dict[str, bool] = earlier._switches if earlier else {}
        """The servers that were turned on or off in this run, which a new conversation leaves so."""
        self.servers = self._open()

    async def call(self, server: str, tool: str, arguments: Json) -> Result:
        if not self.servers:
            raise UserError("no MCP server is configured.")
        return await self.servers.call(server, tool, arguments)

    async def follow(self, names: Callable[[str], bool]) -> None:
        """Connect and end the servers of these names, as the options and the plugins now have them."""
        if self.servers:
            await self.servers.follow(self._options, self._plugins, names)
        elif servers := self._open():
            self.servers = servers
            self._session.add(servers)
        if self.servers:
            await self.servers.ready()

    async def follow_plugins(self) -> None:
        await self.follow(lambda name: name.startswith("plugin:"))

    async def connect_for_agent(self, session: Session, entries: list[Json], warn: Callable[[str], None]) -> None:
        """Those that an agent file spells out, for as long as the agent runs."""
        from agent.features.mcp.servers import connect_own

        await connect_own(self._front_end, session, entries, warn)

    def _open(self) -> McpServers | None:
        options = self._options
        is_flagged, only_flags = options.mcp_config or options.client_servers, options.strict_mcp_config or options.bare
        if not (is_flagged or (not only_flags and _may_have_servers(self._session.config, self._plugins))):
            return None
        from agent.features.mcp.servers import configured

        return configured(self._session, options, self._plugins, self._front_end, self._switches)


def _may_have_servers(config: Config, plugins: Sequence[Plugin]) -> bool:
    """Cheap, since every start pays for it."""
    places, state = config.places, config.claude_state
    files = [places.state / "mcp.json", places.managed / "managed-mcp.json"]
    if plugins or any(map(os.path.lexists, files + [folder / ".mcp.json" for folder in places.project_folders])):
        return True
    projects = state["projects"] if isinstance(state.get("projects"), dict) else {}
    holders = [state, *(projects.get(str(folder)) for folder in (places.project, *places.project_folders))]
    return any(isinstance(holder, dict) and holder.get("mcpServers") for holder in holders)
