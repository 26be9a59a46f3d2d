"""What a client may ask of a running session. Each request is a function, whose keywords are the request's fields."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable
from functools import partial
from inspect import Parameter, signature
from typing import Any, Literal, get_type_hints

import msgspec

from agent import COMPATIBLE_VERSION, UserError
from agent.assemble import App
from agent.core.feature import Feature
from agent.core.host import Approval
from agent.core.tally import Tally
from agent.features.mcp.elicitation import FrontEnd
from agent.headless.channel import Channel
from agent.headless.control import conversation, extensions, settings
from agent.headless.initialize import HookGroup, Initialize
from agent.headless.messages import usage_by_model
from tools.base import ToolError
from tools.search.file_index import FileIndex
from tools.text import Json

Handler = Callable[..., Awaitable[Json]]

HANDLERS: dict[str, Handler] = {
    handler.__name__: handler for handler in (*conversation.REQUESTS, *extensions.REQUESTS, *settings.REQUESTS)
}
MOST_PATHS = 15


def respond(channel: Channel, message: Json, outcome: Json) -> None:
    channel.send({"type": "control_response", "response": outcome | {"request_id": message.get("request_id")}})


class Control(Feature):
    def __init__(
        self,
        channel: Channel,
        app: App,
        launched: Initialize | None,
        earlier: Control | None,
        emit: Callable[[Json], None],
        front_end: FrontEnd,
    ) -> None:
        """After /clear, an `earlier` one hands on what its client has set up."""
        self._channel = channel
        self._app = app
        self._launched = launched
        self._emit, self._front_end = emit, front_end
        self.tally: Tally = earlier.tally if earlier else Tally()
        self._paths = FileIndex(app.session.workspace)
        own: tuple[Handler, ...] = (self.get_usage, self.file_suggestions, self.set_mcp_permission_mode_override)
        self._handlers = HANDLERS | {handler.__name__: handler for handler in own}
        self._commands: list[Json] | None = earlier._commands if earlier else None
        """As the client last heard of them."""
        self._in_force: Initialize | None = None
        self.failure: UserError | None = None
        """Why the `initialize` of the first line failed. No prompt may run without its hooks and agents."""
        if earlier and earlier._in_force:
            self._set_up(earlier._in_force)

    async def answer(self, message: Json) -> None:
        """Whatever happens, there is an answer: without one the client would wait a minute."""
        outcome: Json = {"subtype": "error", "error": "The request was cancelled."}
        try:
            request = message["request"]
            if (name := request["subtype"]) == "initialize":
                response = self._initialize(request)
            elif handler := self._handlers.get(name):
                response = await handler(self._app, **_arguments(handler, request))
            else:
                raise UserError(f"Reins does not support the request {name}.")
            self._announce_commands()  # First, so that the client's list is fresh once its call returns.
            outcome = {"subtype": "success", "response": response}
        except (UserError, ToolError, OSError) as error:
            outcome["error"] = str(error)
            if isinstance(error, extensions.Busy):
                outcome["error_code"] = "reload_plugins_busy"
        except Exception as error:
            outcome["error"] = f"The request is malformed: {error!r}"
        finally:
            respond(self._channel, message, outcome)
        self._app.session.announce_mode()

    def before_request(self) -> None:
        self._announce_commands()

    def _announce_commands(self) -> None:
        if self._commands is not None and (now := extensions.commands(self._app)) != self._commands:
            self._commands = now
            self._emit({"type": "system", "subtype": "commands_changed", "commands": now})

    def particulars(self, approval: Approval) -> Json:
        """What a client may go by if it answers for its user. Each is left out where it does not apply."""
        fields = {
            "agent_id": approval.agent_id,
            "mcp_server": extensions.provenance(self._app, approval.tool),
            "matched_ask_rule": settings.ask_rule_of(approval.verdict),
        }
        return {name: value for name, value in fields.items() if value}

    async def get_usage(self, app: App, *, skip_behaviors: bool = False) -> Json:
        """All but the session's figures are about a claude.ai plan."""
        ledger = app.session.model.provider.ledger
        session = {"total_cost_usd": ledger.dollars, "model_usage": usage_by_model(ledger)} | self.tally.totals
        no_plan = dict.fromkeys(("subscription_type", "rate_limits", "behaviors"))
        return {"session": session, "rate_limits_available": False, **no_plan}

    async def file_suggestions(self, app: App, *, query: str) -> Json:
        paths = await self._paths.find(query, MOST_PATHS)
        return {"suggestions": [{"path": path} for path in paths], "cwd": app.session.workspace.cwd}

    async def set_mcp_permission_mode_override(
        self, app: App, *, server_name: str, mode: Literal["default", "auto"] | None
    ) -> Json:
        """Auto mode asks about an MCP tool just as the default mode does, so the two are the same here."""
        if mode:
            self._front_end.not_bypassed.add(server_name)
        else:
            self._front_end.not_bypassed.discard(server_name)
        if app.mcp and server_name in app.mcp.servers:
            return {}
        return {"warning": f"There is no MCP server named {server_name} yet."}

    def _initialize(self, request: Json) -> Json:
        app = self._app
        try:
            asked = Initialize.read(request)
            asked.check_is_in_force(self._launched or Initialize())
            if late := [name for name in asked.sdk_mcp_servers if name not in app.options.client_servers]:
                raise UserError(f"initialize: it is too late for the MCP server {late[0]}. Send mcp_set_servers.")
            self._set_up(asked)
        except UserError as error:
            if self._launched and not self._in_force:
                self.failure = error
            raise
        self._commands = extensions.commands(app)
        return {
            "commands": self._commands,
            "agents": extensions.agents(app),
            "models": settings.models(app),
            "output_style": app.output_style.name,
            "available_output_styles": list(app.output_style.available()),
            "account": {"apiKeySource": app.session.model.key_source},
            "pid": os.getpid(),
            "claude_code_version": COMPATIBLE_VERSION,
            "hooks_applied": True,
            "hook_on_failure_supported": True,
            **({"settings_applied": True} if asked.settings else {}),
            **({"mcp_servers_applied": True} if asked.mcp_servers else {}),
            **({"plugins_applied": extensions.has_loaded(app, asked.plugins)} if asked.plugins else {}),
        }

    def _set_up(self, asked: Initialize) -> None:
        app = self._app
        for name, fields in asked.agents.items():
            if fields.get("observer"):
                raise UserError(f"initialize: Reins does not support observer, of the agent {name}.")
        app.subagents.catalogue.define(asked.agents, "initialize")
        if asked.hooks is not None:
            self._replace_hooks(asked.hooks)
        elif self._in_force:
            asked.hooks = self._in_force.hooks
        if asked.skills is not None and not app.options.disable_slash_commands:
            app.skills.library.only = asked.skills
        app.options.forward_subagent_text |= asked.forward_subagent_text
        app.options.prompt_suggestions |= asked.prompt_suggestions
        self._in_force = asked

    def _replace_hooks(self, events: dict[str, list[HookGroup]]) -> None:
        """If one is faulty, the earlier ones stay."""
        hooks = self._app.hooks
        earlier = hooks.table.of_scope("callback")
        try:
            for event, groups in events.items():
                for group in groups:
                    for callback_id in group.hook_callback_ids:
                        handler = partial(self._call_back, callback_id)
                        hooks.add(event, group.matcher, handler, timeout=group.timeout, on_failure=group.on_failure)
        except UserError as error:
            hooks.table.retire(*hooks.table.of_scope("callback")[len(earlier) :])
            raise UserError(f"initialize: a hook for {event}: {error}") from None
        hooks.table.retire(*earlier)

    async def _call_back(self, callback_id: str, given: Json) -> Json:
        fields = {"callback_id": callback_id, "input": given, "tool_use_id": given.get("tool_use_id")}
        return await self._channel.request("hook_callback", **fields)


def _arguments(handler: Handler, request: Json) -> dict[str, Any]:
    """The fields, checked against the handler's keywords. One that it lacks is refused, unless it says nothing."""
    name, kinds, arguments = request["subtype"], get_type_hints(handler), {}
    keywords = {key: one for key, one in signature(handler).parameters.items() if one.kind is Parameter.KEYWORD_ONLY}
    for field, value in request.items():
        if (key := re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", field)) in keywords:
            try:
                arguments[key] = msgspec.convert(value, kinds[key])
            except msgspec.ValidationError as error:
                raise UserError(f"{name}: invalid `{field}`: {error}") from None
        elif value and field != "subtype":
            raise UserError(f"{name}: Reins does not support the field `{field}`.")
    if missing := [key for key, one in keywords.items() if one.default is Parameter.empty and key not in arguments]:
        raise UserError(f"{name} needs `{missing[0]}`.")
    return arguments
