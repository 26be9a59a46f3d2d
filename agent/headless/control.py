"""What a client may ask of a running session."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from functools import partial

from agent.assemble import output_style
from agent.assemble.app import App
from agent.core.context_usage import context_usage
from agent.errors import UserError
from agent.headless import mcp_requests
from agent.headless.channel import Channel
from agent.model.catalogue import ALIASES
from tools.base import Json, ToolError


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
            **mcp_requests.handlers(app),
        }

    async def answer(self, message: Json) -> None:
        response: Json = {"request_id": message.get("request_id")}
        try:
            request = message["request"]
            if not (handler := self._handlers.get(request["subtype"])):
                raise UserError(f"Reins does not know the request {request['subtype']}")
            response |= {"subtype": "success", "response": await handler(request)}
        except (UserError, ToolError, OSError) as error:
            response |= {"subtype": "error", "error": str(error)}
        except Exception as error:  # Left unanswered, the client would wait a minute.
            response |= {"subtype": "error", "error": f"The request is malformed: {error!r}"}
        self._channel.send({"type": "control_response", "response": response})
        self._session.announce_mode()

    async def initialize(self, request: Json) -> Json:
        for event, groups in (request.get("hooks") or {}).items():
            for group in groups:
                self._add_hooks(event, group)
        if isinstance(names := request.get("skills"), list):
            self._app.skills.only = names
        catalogue = self._app.agents.catalogue
        catalogue.define(request.get("agents") or {}, "initialize")
        self._app.options.forward_subagent_text |= request.get("forwardSubagentText") is True
        commands = [
            {"name": command.name, "description": command.description, "argumentHint": command.argument_hint}
            for command in self._session.seams.commands.values()
        ]
        return {
            "commands": commands,
            "agents": [{"name": one.name, "description": one.description} for one in catalogue.all.values()],
            "models": [{"value": name, "displayName": name.title(), "description": id} for name, id in ALIASES.items()],
            "output_style": self._app.output_style,
            "available_output_styles": list(output_style.available(self._app)),
            "account": {"apiKeySource": self._session.model.provider.key_source},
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
            "memoryFiles": [{"path": path} for path in instructions.loaded] if instructions else [],
            "mcpTools": [{"name": name} for name in self._session.toolbox.names() if name.startswith("mcp__")],
            "agents": [],
            "gridRows": [],
        }
