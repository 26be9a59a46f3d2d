"""What a client may ask of a running session."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agent import UserError
from agent.assemble import App
from agent.commands import HEADLESS
from agent.core.context_usage import context_usage
from agent.headless.channel import Channel
from agent.headless.output import complain
from agent.model.catalogue import ALIASES
from agent.text import to_json
from tools.base import ToolError
from tools.text import Json

if TYPE_CHECKING:
    from agent.features.mcp.server import Server
    from agent.features.mcp.servers import McpServers

_FOLLOWED = {"subtype", "hooks", "skills", "agents", "forwardSubagentText", "systemPromptSnapshot"}
_ALWAYS_SO = {"excludeDynamicSections", "askWhenAutoModeCannotCheck"}
"""Our system prompt holds nothing of the user's, and auto mode asks about whatever it cannot confine."""

_HINTS = {"readOnlyHint": "readOnly", "destructiveHint": "destructive", "openWorldHint": "openWorld"}


class Control:
    def __init__(self, channel: Channel, app: App) -> None:
        self._channel = channel
        self._app = app
        self._session = app.session
        self._handlers: dict[str, Callable[[Json], Awaitable[Json]]] = {
            "initialize": self.initialize,
            "interrupt": self._interrupt,
            "set_permission_mode": self._set_permission_mode,
            "set_model": self._set_model,
            "rewind_files": self._rewind_files,
            "stop_task": self._stop_task,
            "get_context_usage": self._get_context_usage,
            **_mcp_handlers(app),
        }

    async def answer(self, message: Json) -> None:
        """Whatever happens, there is an answer: without one the client would wait a minute."""
        outcome: Json = {"subtype": "error", "error": "The request was cancelled."}
        try:
            request = message["request"]
            if not (handler := self._handlers.get(request["subtype"])):
                raise UserError(f"Reins does not know the request {request['subtype']}")
            outcome = {"subtype": "success", "response": await handler(request)}
        except (UserError, ToolError, OSError) as error:
            outcome["error"] = str(error)
        except Exception as error:
            outcome["error"] = f"The request is malformed: {error!r}"
        finally:
            response = outcome | {"request_id": message.get("request_id")}
            self._channel.send({"type": "control_response", "response": response})
        self._session.announce_mode()

    async def initialize(self, request: Json) -> Json:
        if unknown := [name for name, value in request.items() if value and name not in _FOLLOWED | _ALWAYS_SO]:
            complain(f"Reins does not know these fields of initialize, so they do not apply: {', '.join(unknown)}")
        if (keeps_prompt := request.get("systemPromptSnapshot")) is not None:
            wishes = self._session.requested
            wishes.system_asked = None if keeps_prompt else wishes.system_asked or [None, None]
        for event, groups in (request.get("hooks") or {}).items():
            for group in groups:
                self._add_hooks(event, group)
        if isinstance(names := request.get("skills"), list):
            self._app.skills.library.only = names
        self._app.subagents.catalogue.define(request.get("agents") or {}, "initialize")
        self._app.options.forward_subagent_text |= request.get("forwardSubagentText") is True
        return self._introduction()

    def _introduction(self) -> Json:
        commands = [(one.name, one.summary, one.hint) for one in HEADLESS]
        commands += [(one.name, one.description, one.argument_hint) for one in self._session.features.commands.values()]
        catalogue = self._app.subagents.catalogue
        return {
            "commands": [{"name": name, "description": about, "argumentHint": hint} for name, about, hint in commands],
            "agents": [{"name": one.name, "description": one.description} for one in catalogue.all.values()],
            "models": [{"value": name, "displayName": name.title(), "description": id} for name, id in ALIASES.items()],
            "output_style": self._app.output_style.name,
            "available_output_styles": list(self._app.output_style.available()),
            "account": {"apiKeySource": self._session.model.key_source},
            "pid": os.getpid(),
            "hooks_applied": True,
            "hook_on_failure_supported": True,
        }

    def _add_hooks(self, event: str, group: Json) -> None:
        async def call_back(callback_id: str, given: Json) -> Json:
            fields = {"callback_id": callback_id, "input": given, "tool_use_id": given.get("tool_use_id")}
            return await self._channel.request("hook_callback", **fields)

        on_failure = group.get("onFailure", "continue")
        for callback_id in group["hookCallbackIds"]:
            handler = partial(call_back, callback_id)
            self._app.hooks.add(
                event, group.get("matcher"), handler, timeout=group.get("timeout"), on_failure=on_failure
            )

    async def _interrupt(self, request: Json) -> Json:
        self._session.interrupt()
        return {"still_queued": [prompt.uuid for prompt in self._session.inbox.prompts]}

    async def _set_permission_mode(self, request: Json) -> Json:
        self._app.set_mode(request["mode"], announce=False)
        return {"mode": self._session.workspace.policy.mode}

    async def _set_model(self, request: Json) -> Json:
        self._app.set_model(request.get("model"))
        return {"model": self._session.model.info.id}

    async def _rewind_files(self, request: Json) -> Json:
        plan = await self._app.undo.plan_rewind(request["user_message_id"])
        if request.get("dry_run"):
            return {"canRewind": True, "filesChanged": [file.path for file in plan.files]}
        outcome = await self._app.undo.restore(plan)
        return {"canRewind": True, "filesChanged": outcome.restored, "filesLeft": list(outcome.left)}

    async def _stop_task(self, request: Json) -> Json:
        tasks = self._session.workspace.tasks
        await tasks.stop(tasks.find(request["task_id"]).id)
        return {}

    async def _get_context_usage(self, request: Json) -> Json:
        usage, instructions = context_usage(self._session), self._app.instructions
        return {
            "categories": [{"name": name, "tokens": n, "color": "default"} for name, n in usage.categories.items()],
            "totalTokens": usage.total,
            "maxTokens": usage.compacts_at or usage.window,
            "rawMaxTokens": usage.window,
            "percentage": round(100 * usage.total / usage.window, 1),
            "model": self._session.model.info.id,
            "isAutoCompactEnabled": usage.compacts_at is not None,
            **({"autoCompactThreshold": usage.compacts_at} if usage.compacts_at else {}),
            "memoryFiles": list(map(self._memory_file, instructions.loaded)) if instructions else [],
            "mcpTools": [self._mcp_tool(name) for name in self._session.toolbox.names() if name.startswith("mcp__")],
            "agents": [
                {"agentType": one.name, "source": one.scope, "tokens": len(one.description) // 4}
                for one in self._app.subagents.catalogue.all.values()
                if one.origin
            ],
            "gridRows": [],
        }

    def _memory_file(self, path: Path) -> Json:
        places = self._app.config.places
        is_users = path.is_relative_to(places.claude) or path.is_relative_to(places.state)
        size = path.stat().st_size if path.exists() else 0
        return {"path": path, "type": "User" if is_users else "Project", "tokens": size // 4}

    def _mcp_tool(self, name: str) -> Json:
        toolbox = self._session.toolbox
        size, is_loaded = len(to_json(toolbox.definition(name))), name in toolbox.requested or not toolbox.defers(name)
        return {"name": name, "serverName": name.split("__")[1], "tokens": size // 4, "isLoaded": is_loaded}


def _mcp_handlers(app: App) -> dict[str, Callable[[Json], Awaitable[Json]]]:
    def mcp(request: Json) -> McpServers:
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
