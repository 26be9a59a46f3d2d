"""Which tools the API is asked to run, in which versions, for a model, a platform and the user's rules."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from agent import UserError
from agent.features.server_tools.options import VERSIONS, McpServer, ServerTools, check_domains
from agent.model.catalogue import ModelInfo
from agent.model.client import Model
from agent.model.endpoint import LOCAL
from agent.options import Options
from agent.settings.load import Config
from permissions import Policy, Rule
from permissions.domains import LOOPBACK
from tools.text import Json

CLIENT_TWINS = {"web_search": "WebSearch", "web_fetch": "WebFetch"}

FIRST_FILTERING = "20260209"
"""From this version on, the web tools filter their results through code execution."""
CODE_FOR_FILTERING = "code_execution_20260120"
FIRST_VERSION_WITH = {"use_cache": "20260309", "response_inclusion": "20260318"}
BETAS = {
    "advisor_20260301": "advisor-tool-2026-03-01",
    "code_execution_20250522": "code-execution-2025-05-22",
    "mcp_toolset": "mcp-client-2025-11-20",
}
KEEP_DATA = ("code_execution", "mcp_servers")
FAMILIES = ("haiku", "sonnet", "opus", "fable")
"""Weakest first."""


class KeptOff(Exception):
    """The message says why."""


def restricted(tool: Json, policy: Policy) -> Json:
    """A tool's definition within the rules. Raises KeptOff if there is none."""
    name: str = tool["name"]
    for rule in _restrictions(policy):
        if (rule.spec is None or rule.field) and (rule.names(name) or rule.names(CLIENT_TWINS.get(name, name))):
            raise KeptOff(f"it would get around {rule}")
    if name not in CLIENT_TWINS:
        return tool
    for rule in (*policy.book.patterns("WebFetch", "deny"), *policy.book.patterns("WebFetch", "ask")):
        tool = _without_hosts(tool, rule)
    return tool


def restricted_toolset(server: McpServer, policy: Policy) -> Json:
    """The tools of a server on the MCP connector, within the rules. Raises KeptOff if they cannot be."""
    if policy.mode == "plan":
        raise KeptOff("its tools might change something, and plan mode is on")
    prefix = f"mcp__{server.name}__"
    configs = {name: {"enabled": tool.enabled} for name, tool in server.configs.items() if tool.enabled is not None}
    for rule in _restrictions(policy):
        start, star, _ = rule.tool.partition("*")
        if rule.names(prefix) or (star and (prefix.startswith(start) or start.startswith(prefix))):
            raise KeptOff(f"it would get around {rule}")
        if rule.tool.startswith(prefix):
            configs[rule.tool.removeprefix(prefix)] = {"enabled": False}
    toolset: Json = {"type": "mcp_toolset", "mcp_server_name": server.name}
    if server.default_config and server.default_config.enabled is not None:
        toolset["default_config"] = {"enabled": server.default_config.enabled}
    return toolset | {"configs": configs} if configs else toolset


def _restrictions(policy: Policy) -> list[Rule]:
    return [rule for rule in policy.rules if rule.is_restriction]


def _without_hosts(tool: Json, rule: Rule) -> Json:
    pattern = (rule.spec or "").removeprefix("domain:")
    # The API's lists have no wildcards, but an entry covers its subdomains.
    domain = pattern.rpartition("*")[2].partition(".")[2] if "*" in pattern else pattern
    if pattern in LOOPBACK or (pattern == "*" and tool["name"] == "web_search"):
        return tool  # The server cannot reach this machine, and a ban on all fetching says nothing of searching.
    if allowed := tool.get("allowed_domains"):
        if not (kept := [entry for entry in allowed if not _overlaps(entry, domain, "*" in pattern)]):
            raise KeptOff(f"each of its allowed_domains would get around {rule}")
        return tool | {"allowed_domains": kept}
    if "." not in domain:
        raise KeptOff(f"no list of blocked domains can express {rule}")
    return tool | {"blocked_domains": list(dict.fromkeys([*tool.get("blocked_domains", ()), domain]))}


def _overlaps(entry: str, domain: str, with_subdomains: bool) -> bool:
    host = entry.partition("/")[0].lower()
    return not domain or f".{domain}".endswith(f".{host}") or (with_subdomains and host.endswith(f".{domain}"))


class WantedTools(Struct):
    """What the settings and flags ask for."""

    tools: dict[str, Json]
    servers: list[McpServer]
    optional: list[str] = []
    """Tools that are left out, not refused, where they cannot be had."""


class Declared(Struct):
    """What goes into a request."""

    tools: list[Json] = []
    fields: Json = {}
    betas: list[str] = []
    warnings: list[str] = []


def wanted_from(setting: ServerTools, names: Sequence[str], advisor: str | None, advisor_setting: str) -> WantedTools:
    """`names` and `advisor` come from flags; `advisor_setting` is Claude Code's `advisorModel`."""
    if unknown := [name for name in names if name not in VERSIONS]:
        raise UserError(f"--server-tools: there is no {unknown[0]!r}. Choose from {', '.join(VERSIONS)}.")
    wanted = WantedTools({}, setting.mcp_servers if isinstance(setting.mcp_servers, list) else [])
    for name in VERSIONS:
        given = getattr(setting, name)
        if given or name in names or (name == "advisor" and advisor):
            wanted.tools[name] = msgspec.to_builtins(given) if isinstance(given, Struct) else {}
    if advisor_setting and setting.advisor is None and "advisor" not in wanted.tools:
        wanted.tools["advisor"], wanted.optional = {}, ["advisor"]
    if (options := wanted.tools.get("advisor")) is not None:
        options["model"] = advisor or options.get("model") or advisor_setting
        if not options["model"]:
            raise UserError("the advisor needs a model: give --advisor MODEL, or set serverTools.advisor.model")
    for name, options in wanted.tools.items():
        _check(name, options)
    if setting.mcp_servers is True or len({server.name for server in wanted.servers}) < len(wanted.servers):
        raise UserError("serverTools.mcp_servers must be a list of servers, each with a name of its own")
    return wanted


def declare(wanted: WantedTools, model: Model, policy: Policy, *, strict: bool = True) -> Declared:
    """With `strict`, a tool that the model or platform cannot have raises UserError. Without, it is left out."""
    declared = Declared()

    def leave_out(name: str, why: Exception) -> None:
        needed = strict and name not in wanted.optional and model.platform is not LOCAL
        if needed and isinstance(why, UserError):
            raise why
        declared.warnings.append(f"The server tool {name} is off: {why}")

    for name, options in wanted.tools.items():
        try:
            declared.tools.append(restricted(definition(name, options, model, wanted.tools), policy))
        except (UserError, KeptOff) as why:
            leave_out(name, why)
    for server in wanted.servers:
        try:
            _check_available("mcp_servers", model)
            declared.tools.append(restricted_toolset(server, policy))
        except (UserError, KeptOff) as why:
            leave_out(f"mcp__{server.name}", why)
            continue
        login = {"authorization_token": server.authorization_token} if server.authorization_token else {}
        address = {"type": "url", "name": server.name, "url": server.url}
        declared.fields.setdefault("mcp_servers", []).append(address | login)
    declared.betas = sorted({BETAS[tool["type"]] for tool in declared.tools if tool["type"] in BETAS})
    return declared


def definition(name: str, options: Json, model: Model, beside: dict[str, Json]) -> Json:
    """One tool, in the newest version that the model, the platform and the tools `beside` it accept."""
    _check_available(name, model)
    tool = {"type": f"{name}_{VERSIONS[name][-1]}", "name": name} | options
    if name in CLIENT_TWINS:
        return _web_tool(tool, "type" in options, model, beside.get("code_execution", {}).get("type"))
    if name == "advisor":
        advisor = model.provider.look_up(tool["model"])
        if advisor.name and model.info.name and _strength(advisor) < _strength(model.info):
            raise UserError(f"the advisor {advisor.id} is weaker than the main model {model.info.id}")
        tool["model"] = advisor.id
    return tool


def _check(name: str, options: Json) -> None:
    key = f"serverTools.{name}"
    # A version that is newer than those known here is taken on trust.
    family, _, date = options.get("type", f"{name}_{VERSIONS[name][0]}").rpartition("_")
    is_date = len(date) == 8 and date.isdecimal()
    if family != name or not (date in VERSIONS[name] or (is_date and date > VERSIONS[name][-1])):
        raise UserError(f"{key}.type must be one of {', '.join(f'{name}_{known}' for known in VERSIONS[name])}")
    allowed, blocked = options.get("allowed_domains"), options.get("blocked_domains")
    check_domains(allowed, blocked, where=f"{key}.", paths=name == "web_search")
    if blocked == []:
        del options["blocked_domains"]
    if "user_location" in options:
        options["user_location"]["type"] = "approximate"


def _check_available(name: str, model: Model) -> None:
    provider = model.provider
    if name in model.platform.lacks:
        raise UserError(f"{name} is not available on {model.platform.title}")
    if provider.zero_retention and name in KEEP_DATA:
        raise UserError(f"{name} is not eligible for zero data retention, and zeroDataRetention is on")


def _web_tool(tool: Json, pinned: bool, model: Model, code_version: str | None) -> Json:
    name, provider = tool["name"], model.provider
    key, old_code = f"serverTools.{name}", (code_version or CODE_FOR_FILTERING) < CODE_FOR_FILTERING
    if not pinned and (old_code or not model.info.name or "dynamic_filtering" in model.platform.lacks):
        tool["type"] = f"{name}_{VERSIONS[name][0]}"
    date = tool["type"][-8:]
    for option, first in FIRST_VERSION_WITH.items():
        if option in tool and date < first:
            raise UserError(f"{key}.{option} needs {name}_{first} or later, but the version here is {tool['type']}")
    if old_code and date >= FIRST_FILTERING:
        raise UserError(f"{key}.type: {tool['type']} needs {CODE_FOR_FILTERING} or later, not {code_version}")
    if why := _why_only_direct(model):
        if tool.get("allowed_callers", ["direct"]) != ["direct"]:
            raise UserError(f'{key}.allowed_callers can only be ["direct"], because {why}')
        if date >= FIRST_FILTERING or provider.zero_retention:
            tool["allowed_callers"] = ["direct"]
    return tool


def _why_only_direct(model: Model) -> str:
    if model.provider.zero_retention:
        return "zeroDataRetention is on"
    if "dynamic_filtering" in model.platform.lacks:
        return f"{model.platform.title} has no dynamic filtering"
    return "" if model.info.calls_from_code else f"{model.info.id} cannot call tools from code"


def _strength(model: ModelInfo) -> int:
    return FAMILIES.index(model.name.partition("-")[0])


def wanted_tools(options: Options, config: Config) -> WantedTools:
    setting, advisor = config.get("serverTools", ServerTools, ServerTools()), config.get("advisorModel", str, "")
    return wanted_from(setting, options.server_tools, options.advisor, advisor)
