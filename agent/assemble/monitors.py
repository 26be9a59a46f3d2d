"""The Monitor tool, and in the REPL the monitors that plugins declare."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.core.events import Notice
from tools.registry import lazily

if TYPE_CHECKING:
    from agent.assemble.app import App

OFF_SWITCH = "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"


def wire(app: App) -> None:
    session = app.session
    host, workspace = session.host, session.workspace

    def show(text: str) -> None:
        host.show(Notice(text))

    session.toolbox.add(
        "Monitor",
        lazily("tools.monitor.tool:Monitor", show if host.watches_output else None),
        unavailable=f"unset {OFF_SWITCH}" * workspace.switch(OFF_SWITCH),
    )
    if not (app.plugins and host.watches_output and "Monitor" in session.toolbox.names()):
        return
    if any(app.config.get(key, bool, False) for key in ("disableAllHooks", "allowManagedHooksOnly")):
        return
    if entries := [(plugin, entry) for plugin in app.plugins for entry in plugin.monitors()]:
        from agent.extensions.plugins.monitors import PluginMonitors

        monitors = PluginMonitors(workspace, entries, show)
        app.skills.on_use = monitors.start
        monitors.start()
