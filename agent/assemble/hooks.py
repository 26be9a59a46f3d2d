"""Hooks from the settings and from plugins."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.extensions.hooks.live import SessionHooks
from agent.extensions.hooks.table import HookTable

if TYPE_CHECKING:
    from agent.assemble.app import App


def wire(app: App) -> None:
    session = app.session
    table = HookTable(app.config, app.warn, bare=app.options.bare)
    for plugin in app.plugins:
        table.extend(plugin.hooks())
    session.seams.hooks = app.hooks = hooks = SessionHooks(table, session, _source(app))
    session.seams.before_turn.append(hooks.before_turn)
    session.seams.after_turn.append(hooks.after_turn)
    session.workspace.cleanup.push_async_callback(lambda: hooks.end(app.end_reason))


def _source(app: App) -> str:
    if not app.session.context.history.entries:
        return "clear" if app.follows_another else "startup"
    return "fork" if app.options.fork_session else "resume"
