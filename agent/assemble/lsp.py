"""Language servers, from the `lspServers` setting and from plugins. Without one, nothing is loaded."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import msgspec

from tools.registry import lazily

if TYPE_CHECKING:
    from agent.assemble.app import App
    from agent.core.session import Session
    from tools.lsp.server import Servers
    from tools.workspace import Workspace

NEEDED = "set up a language server, with a plugin or the lspServers setting"


def wire(app: App) -> None:
    session = app.session
    declared = {} if app.options.bare else dict(app.config.get("lspServers", dict[str, Any], {}))
    for plugin in app.plugins:
        for name, entry in plugin.lsp_servers().items():
            env = entry.get("env", {})
            declared[f"{plugin.name}:{name}"] = entry | {
                "env": plugin.variables | env if isinstance(env, dict) else env
            }
    servers = _servers(app, declared) if declared else None
    session.toolbox.add("LSP", lazily("tools.lsp.tool:Lsp", servers), unavailable="" if servers else NEEDED)
    if servers:
        session.workspace.shared(_running).append(servers)
        join(app, session)


def join(app: App, session: Session) -> None:
    """Every agent uses the same servers, and hears of its own edits."""
    for servers in app.session.workspace.shared(_running):
        from tools.lsp.diagnostics import Watch

        servers.join(session.workspace)
        watch = Watch(servers, session.workspace, app.warn)
        session.seams.after_call.append(watch.after_call)
        session.seams.reminders.append(watch.news)
        session.workspace.cleanup.push_async_callback(watch.close)


def _running(workspace: Workspace) -> list[Servers]:
    return []


def _servers(app: App, declared: dict[str, Any]) -> Servers | None:
    from tools.lsp.server import Servers
    from tools.lsp.spec import ServerSpec

    specs = {}
    for name, entry in declared.items():
        try:
            specs[name] = msgspec.convert(entry, ServerSpec)
        except msgspec.ValidationError as error:
            app.warn(f"Skipped the language server {name}: {error}")
    return Servers(specs, app.session.workspace.env) if specs else None
