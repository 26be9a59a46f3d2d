"""Requests about MCP servers, hooks, skills, plugins and output styles."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from agent import UserError
from agent.assemble import App
from agent.commands import add_working_directory, on_offer
from agent.features.hooks.hook import EVENTS, Hook
from agent.features.plugins.find import enabled_plugins
from agent.headless.control.settings import source_name
from agent.headless.initialize import PluginFolder, with_plugins
from agent.model.assembly import text_of
from agent.settings.places import locate
from agent.text import escape_controls
from permissions.paths import real_path
from tools.text import Json, single_spaced

if TYPE_CHECKING:
    from agent.definitions.plugin import Plugin
    from agent.features.mcp.server import Server
    from agent.features.mcp.servers import McpServers

_HINTS = {"readOnlyHint": "readOnly", "destructiveHint": "destructive", "openWorldHint": "openWorld"}


class Busy(UserError):
    """The client asked not to disturb a turn."""


def commands(app: App) -> list[Json]:
    ours, theirs = on_offer(app.session)
    built_in = [_command(one.name, one.summary, one.hint) | {"builtin": True} for one in ours]
    return built_in + [_command(one.name, one.description, one.argument_hint) for one in theirs]


def _command(name: str, description: str, hint: str) -> Json:
    return {"name": name, "description": description, "argumentHint": hint}


def agents(app: App) -> list[Json]:
    return [
        {"name": one.name, "description": one.description} | ({"model": one.model} if one.model else {})
        for one in app.subagents.catalogue.all.values()
    ]


def has_loaded(app: App, folders: list[PluginFolder]) -> bool:
    places, roots = app.config.places, {str(plugin.root) for plugin in app.plugins}
    return all(os.path.realpath(locate(one.path, places.launch, places.home)) in roots for one in folders)


async def get_hooks_listing(app: App) -> Json:
    app.config.refresh()
    table, config = app.hooks.table, app.config
    hooks = [hook for event in EVENTS for hook in table.hooks if hook.event == event and not hook.callback]
    catalogue = [{"name": name, "summary": "", "supportsMatcher": facts.matched} for name, facts in EVENTS.items()]
    counts = Counter(hook.event for hook in hooks)
    return {
        "events": [
            event | {"hookCount": counts[name]} for name, event in zip(EVENTS, catalogue, strict=True) if counts[name]
        ],
        "hooks": [_hook(hook) | ({} if table.permits(hook) else {"disabled": True}) for hook in hooks],
        "eventCatalog": catalogue,
        "policy": {
            "disabledByPolicy": bool(config.managed("disableAllHooks", bool)),
            "managedOnly": bool(config.managed("allowManagedHooksOnly", bool)),
            "pluginOnly": config.locks("hooks"),
            "allDisabled": config.get("disableAllHooks", bool, False),
            "policyHookCount": sum(hook.origin.scope == "managed" for hook in hooks),
        },
    }


def _hook(hook: Hook) -> Json:
    handler, scope = hook.handler, hook.origin.scope
    texts = {
        "event": hook.event,
        "matcher": hook.matcher,
        "source": {"plugin": "pluginHook", "skill": "sessionHook", "agent": "sessionHook"}.get(scope)
        or source_name(scope),
        "sourceLabel": hook.origin.where,
        "type": handler.type,
        "displayText": single_spaced(handler.status_message or handler.action),
        "commandText": handler.action,
        "contentLabel": handler.type,
    }
    details = {"condition": handler.condition, "timeout": handler.timeout, "runsInBackground": handler.in_background}
    return {key: escape_controls(text) for key, text in texts.items()} | {k: v for k, v in details.items() if v}


async def register_repo_root(
    app: App, *, directory: str, reload_claude_md: bool = False, reload_skills: bool = False
) -> Json:
    """A folder that has appeared inside a working directory, such as a fresh clone."""
    workspace = app.session.workspace
    path, known = Path(real_path(workspace.path(directory))), (workspace.policy.root, *workspace.policy.directories)
    if path in known or not any(map(path.is_relative_to, known)):
        raise UserError(f"{path} has to be inside a working directory, and not be one already.")
    add_working_directory(app.session, path, "register_repo_root")
    if reload_claude_md and app.instructions and (text := app.instructions.of_folder(path)):
        app.session.context.note(text)
    if reload_skills:
        app.skills.library.refresh()
    return {"directory": path}


async def reload_skills(app: App) -> Json:
    app.skills.library.refresh()
    return {"skills": [_command(one.name, one.description, one.argument_hint) for one in app.skills.commands()]}


async def reload_output_styles(app: App) -> Json:
    return {"available_output_styles": list(app.output_style.available())}


async def reload_plugins(
    app: App,
    *,
    add_plugins: list[PluginFolder] | None = None,
    hold_on_cache_impact: bool = False,
    refuse_if_busy: bool = False,
) -> Json:
    session, options = app.session, with_plugins(app.options, add_plugins or [])
    if refuse_if_busy and (session.inbox.busy or session.inbox):
        raise Busy("A turn is running or waiting.")
    app.config.refresh()
    problems: list[str] = []
    plugins = enabled_plugins(app.config, options, problems.append)
    if _start_only_parts(plugins) != _start_only_parts(app.plugins):
        raise UserError("A plugin's language servers, workflows and bin folder load only when a session starts.")
    now, wanted = {one.name for one in _servers(app) if one.entry.scope == "plugin"}, _server_names(plugins)
    # With ToolSearch, a server's tools are deferred, and the cached tool list stays as it is.
    if (
        hold_on_cache_impact
        and now != wanted
        and session.history.has_replies
        and not session.toolbox.offers("ToolSearch")
    ):
        impact = {"mcp_servers_added": sorted(wanted - now), "mcp_servers_removed": sorted(now - wanted)}
        return _plugin_report(app, problems) | {"held": True, "cache_impact": impact | {"lsp_tool_change": None}}
    app.options.plugin_dir, app.options.plugin_dir_no_mcp = options.plugin_dir, options.plugin_dir_no_mcp
    await app.set_plugins(plugins)
    for problem in problems:
        session.warn(problem)
    return _plugin_report(app, problems)


def _start_only_parts(plugins: list[Plugin]) -> list[object]:
    parts = [(one.lsp_servers(), one.workflows(), list(one.root.glob("bin"))) for one in plugins]
    return [some for some in parts if any(some)]


def _server_names(plugins: list[Plugin]) -> set[str]:
    return {f"plugin:{plugin.name}:{name}" for plugin in plugins for name in plugin.mcp_servers()}


def _plugin_report(app: App, problems: list[str]) -> Json:
    return {
        "commands": commands(app),
        "agents": agents(app),
        "plugins": [{"name": plugin.name, "path": plugin.root} for plugin in app.plugins],
        "mcpServers": list(map(_status, _servers(app))),
        "error_count": len(problems),
    }


async def mcp_set_servers(app: App, *, servers: dict[str, Json]) -> Json:
    """They replace the client's own and those that it has set before."""
    earlier, app.options.client_servers = app.options.client_servers, servers
    await app.mcp_setup.follow(lambda name: name in earlier or name in servers)
    errors = {problem.name: problem.message for problem in (app.mcp.problems if app.mcp else ())}
    errors |= {server.name: server.error for server in _servers(app) if server.error}
    return {
        "added": [name for name in servers if name not in earlier],
        "removed": [name for name in earlier if name not in servers],
        "errors": {name: text for name, text in errors.items() if name in servers},
    }


async def mcp_status(app: App, *, live_reply: bool = False) -> Json:
    return {"mcpServers": list(map(_status, _servers(app)))}


async def mcp_reconnect(app: App, *, server_name: str) -> Json:
    await _hub(app, server_name).reconnect(server_name)
    return {}


async def mcp_toggle(app: App, *, server_name: str, enabled: bool) -> Json:
    await _hub(app, server_name).toggle(server_name, enabled)
    return {}


async def mcp_read_resource(app: App, *, server_name: str, uri: str) -> Json:
    return {"contents": (await _hub(app, server_name).find(server_name).read_resource(uri))["contents"]}


async def mcp_call(app: App, *, tool: str, arguments: Json | None = None) -> Json:
    """The client's own call, so nobody is asked. A deny rule still holds."""
    if app.mcp:
        await app.mcp.ready()
    if not (found := app.mcp and app.mcp.tool_named(tool)):
        raise UserError(f"There is no MCP tool named {tool}.")
    (server, name), arguments = found, arguments or {}
    app.config.refresh()
    if (
        app.session.workspace.policy.decide(tool, arguments, harmless=True).decision == "deny"
        or server.spec.policy(name).denies
    ):
        raise UserError(f"Permission denied: {tool} is denied by a rule, or by its server's entry.")
    answer = await server.call_tool(name, arguments)
    if answer.get("isError"):
        raise UserError(text_of(answer.get("content", [])) or f"{tool} failed.")
    return {key: answer[key] for key in ("content", "structuredContent", "_meta") if key in answer}


def provenance(app: App, tool: str) -> Json | None:
    found = app.mcp and app.mcp.tool_named(tool)
    return _origin(found[0]) if found else None


def _origin(server: Server) -> Json:
    """A file can give any server the type sdk, so only one that a flag or the client named counts as the client's."""
    entry = server.entry
    return {
        "name": server.name,
        "source": "sdk" if (entry.spec.type, entry.scope) == ("sdk", "dynamic") else entry.scope,
    }


async def mcp_message(app: App, *, server_name: str, message: Json) -> Json:
    """What a server in the client's process says unasked, such as that its tools have changed."""
    _hub(app, server_name).find(server_name).deliver(message)
    return {}


def _hub(app: App, server_name: str) -> McpServers:
    if not app.mcp:
        raise UserError(f"There is no MCP server named {server_name}.")
    return app.mcp


def _servers(app: App) -> list[Server]:
    return list(app.mcp.servers.values()) if app.mcp else []


def _status(server: Server) -> Json:
    spec = server.entry.spec  # As written, and without the variables and headers that hold secrets.
    reach: Json = {"stdio": {"command": spec.command, "args": spec.args}, "sdk": {"name": server.name}}
    config = {"type": spec.type} | reach.get(spec.type, {"url": spec.url})
    status = _origin(server) | {"status": server.status, "scope": server.entry.scope, "config": config}
    if server.error:
        status["error"] = server.error
    if server.status == "connected":
        status["serverInfo"] = {key: server.catalogue.info.get(key, "") for key in ("name", "version")}
        status["tools"] = [_tool(tool) for tool in server.catalogue.tools]
    return status


def _tool(tool: Json) -> Json:
    hints = {_HINTS[key]: value for key, value in tool.get("annotations", {}).items() if key in _HINTS}
    return {"name": tool["name"], "description": tool.get("description", "")[:300], "annotations": hints}


REQUESTS = (
    get_hooks_listing,
    register_repo_root,
    reload_skills,
    reload_output_styles,
    reload_plugins,
    mcp_set_servers,
    mcp_status,
    mcp_reconnect,
    mcp_toggle,
    mcp_read_resource,
    mcp_call,
    mcp_message,
)
