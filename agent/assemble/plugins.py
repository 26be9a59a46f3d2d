"""Plugins, from --plugin-dir and the `enabledPlugins` setting. Each feature takes its own parts from them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent.assemble.app import App


def wire(app: App) -> None:
    switches = {} if app.options.bare else app.config.get("enabledPlugins", dict[str, Any], {})
    enabled = [identity for identity, is_on in switches.items() if is_on and is_on != "false"]
    if not (enabled or app.options.plugin_dir):
        return
    from agent.extensions.plugins.find import find_plugins

    app.plugins = find_plugins(app.config, app.options.plugin_dir, enabled, app.warn)
    env = app.session.workspace.env
    if folders := [str(plugin.root / "bin") for plugin in app.plugins if os.path.isdir(plugin.root / "bin")]:
        # Last, so that a plugin cannot stand in for a command that the rules know.
        env["PATH"] = os.pathsep.join([*os.get_exec_path(env), *folders])
