"""A client's `initialize` request. Much of it shapes the session, so it is read before the session is opened."""

from __future__ import annotations

from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent import UserError
from agent.options import Options
from agent.text import to_json
from tools.text import Json

CACHE_BOUNDARY = "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__"
"""A client may put this between the parts of its system prompt. It is not meant for the model."""

NEED_NOTHING = {
    "subtype",
    "agentProgressSummaries",  # Every task_progress message has a summary.
    "askWhenAutoModeCannotCheck",  # Auto mode asks about whatever it cannot confine.
    "excludeDynamicSections",  # Our system prompt holds nothing of the user's.
    "perTaskStopAffordance",  # An interrupt spares background tasks.
    "sdkMcpServerManifests",  # A cache of what the servers say when they are asked.
    "sdkMcpServerManifestsOrigin",
    "supportedDialogKinds",  # We open no such dialog.
}


class PluginFolder(Struct, rename="camel", forbid_unknown_fields=True, tag="local"):
    path: str
    skip_mcp_discovery: bool = False


class Launch(Struct, rename="camel"):
    """The fields that cannot change once the session is open."""

    system_prompt: str | list[str] | None = None
    append_system_prompt: str | None = None
    json_schema: Json | None = None
    system_prompt_snapshot: bool | None = None
    plan_mode_instructions: str = ""
    tool_aliases: dict[str, str] = {}
    title: str = ""
    plugins: list[PluginFolder] = []
    mcp_servers: Json = {}
    settings: Json = {}

    def applied_to(self, options: Options) -> Options:
        options = with_plugins(options, self.plugins)
        if (parts := self.system_prompt) is not None:
            parts = [parts] if isinstance(parts, str) else parts
            text = "\n\n".join(part for part in parts if part and part != CACHE_BOUNDARY)
            # The client sends an empty prompt when it was given none, and a flag among its `extraArgs` says more.
            if text or (options.system_prompt, options.system_prompt_file) == (None, None):
                options.system_prompt, options.system_prompt_file = text, None
        if self.append_system_prompt:
            options.append_system_prompt, options.append_system_prompt_file = self.append_system_prompt, None
        if self.system_prompt_snapshot is not None:
            options.system_prompt_snapshot = self.system_prompt_snapshot
        if self.json_schema is not None:
            options.json_schema = to_json(self.json_schema).decode()
        if self.title and not (options.resume or options.continue_latest):
            options.name = self.title
        if self.mcp_servers:
            options.mcp_config = [*options.mcp_config, to_json({"mcpServers": self.mcp_servers}).decode()]
        if self.settings:
            if options.settings:
                raise UserError("initialize: `settings` and --settings cannot both be given.")
            options.settings = to_json(self.settings).decode()
        options.plan_mode_instructions = self.plan_mode_instructions or options.plan_mode_instructions
        options.tool_aliases = options.tool_aliases | self.tool_aliases
        return options

    def check_is_in_force(self, launched: Launch) -> None:
        for name, written in zip(Launch.__struct_fields__, Launch.__struct_encode_fields__, strict=True):
            if getattr(self, name) not in (getattr(Launch(), name), getattr(launched, name)):
                raise UserError(f"initialize: `{written}` is read only from the first line of input.")


class HookGroup(Struct, rename="camel", forbid_unknown_fields=True):
    hook_callback_ids: list[str]
    matcher: str | None = None
    timeout: float | None = None
    on_failure: Literal["continue", "block"] = "continue"


class Initialize(Launch, rename="camel", forbid_unknown_fields=True):
    hooks: dict[str, list[HookGroup]] | None = None
    agents: dict[str, Json] = {}
    skills: list[str] | None = None
    sdk_mcp_servers: list[str] = []
    sdk_mcp_server_configs: dict[str, Json] = {}
    forward_subagent_text: bool = False
    prompt_suggestions: bool = False

    @classmethod
    def read(cls, request: Json) -> Initialize:
        """Raises UserError. To pass over a field would be to run something other than what was asked for."""
        given = {name: value for name, value in request.items() if value is not None and name not in NEED_NOTHING}
        known = {name: value for name, value in given.items() if name in cls.__struct_encode_fields__}
        if unknown := [name for name, value in given.items() if value and name not in known]:
            raise UserError(f"initialize: Reins does not support {', '.join(unknown)}.")
        try:
            return msgspec.convert(known, cls)
        except msgspec.ValidationError as error:
            raise UserError(f"initialize: {error}") from None

    def applied_to(self, options: Options) -> Options:
        options = super().applied_to(options)
        options.client_servers = self.own_servers
        return options

    @property
    def own_servers(self) -> Json:
        """Those that run in the client's process."""
        return {name: self.sdk_mcp_server_configs.get(name, {}) | {"type": "sdk"} for name in self.sdk_mcp_servers}


def with_plugins(options: Options, plugins: list[PluginFolder]) -> Options:
    whole = [plugin.path for plugin in plugins if not plugin.skip_mcp_discovery]
    no_mcp = [plugin.path for plugin in plugins if plugin.skip_mcp_discovery]
    return replace(options, plugin_dir=options.plugin_dir + whole, plugin_dir_no_mcp=options.plugin_dir_no_mcp + no_mcp)
