"""The parts of plugins that belong to no other feature: their programs, and in the REPL their monitors.

`commands` installs and manages them, for `reins plugin` and `/plugin`.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from agent import UserError
from agent.core.events import Notice
from agent.core.feature import Feature
from agent.core.session import Session
from agent.definitions import enabled_identities
from agent.options import Options

if TYPE_CHECKING:
    from agent.definitions.plugin import Plugin
    from agent.features.plugins.monitors import PluginMonitors


class Plugins(Feature):
    def __init__(self, session: Session, options: Options) -> None:
        is_sideloading = options.plugin_dir or options.plugin_dir_no_mcp or options.agents or options.mcp_config
        if is_sideloading and session.config.managed("disableSideloadFlags", bool):
            raise UserError("Managed settings forbid --plugin-dir, --agents and --mcp-config (disableSideloadFlags).")
        self.all: list[Plugin] = []
        if options.plugin_dir or options.plugin_dir_no_mcp or enabled_identities(session.config, options):
            from agent.features.plugins.find import enabled_plugins

            self.all = enabled_plugins(session.config, options, session.warn)
        self._session = session
        self._monitors: PluginMonitors | None = None
        env = session.workspace.env
        if folders := [str(plugin.root / "bin") for plugin in self.all if os.path.isdir(plugin.root / "bin")]:
            # Last, so that a plugin cannot stand in for a command that the rules know.
            env["PATH"] = os.pathsep.join([*os.get_exec_path(env), *folders])

    async def start(self) -> None:
        session = self._session
        if not (self.all and session.host.watches_output and "Monitor" in session.toolbox.names()):
            return
        if session.config.hook_sources != "all":
            return
        if declared := [(plugin, entry) for plugin in self.all for entry in plugin.monitors()]:
            from agent.features.plugins.monitors import PluginMonitors

            self._monitors = PluginMonitors(session.workspace, declared, lambda text: session.host.show(Notice(text)))
            self._monitors.start()

    def start_monitors_of(self, skill: str) -> None:
        if self._monitors:
            self._monitors.start(skill)
