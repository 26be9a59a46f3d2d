"""The user's permission rules, applied to tools that the API runs.

Nobody can be asked about such a call, so an ask rule counts as a deny. Where a tool's options cannot say exactly what
a rule says, more is kept out, never less.
"""

from __future__ import annotations

from agent.model.server_options import McpServer
from permissions import Policy, Rule
from tools.base import Json

CLIENT_TWINS = {"web_search": "WebSearch", "web_fetch": "WebFetch"}


class KeptOff(Exception):
    """The message says why."""


def limited(tool: Json, policy: Policy) -> Json:
    """A tool's definition within the rules. Raises KeptOff if there is none."""
    name: str = tool["name"]
    for rule in _limits(policy):
        if (rule.spec is None or rule.field) and (rule.names(name) or rule.names(CLIENT_TWINS.get(name, name))):
            raise KeptOff(f"it would get around {rule}")
    if name not in CLIENT_TWINS:
        return tool
    for rule in (*policy.book.patterns("WebFetch", "deny"), *policy.book.patterns("WebFetch", "ask")):
        tool = _without_hosts(tool, rule)
    return tool


def limited_toolset(server: McpServer, policy: Policy) -> Json:
    """The tools of a server on the MCP connector, within the rules. Raises KeptOff if they cannot be."""
    if policy.mode == "plan":
        raise KeptOff("its tools might change something, and plan mode is on")
    prefix = f"mcp__{server.name}__"
    configs = {name: {"enabled": tool.enabled} for name, tool in server.configs.items() if tool.enabled is not None}
    for rule in _limits(policy):
        start, star, _ = rule.tool.partition("*")
        if rule.names(prefix) or (star and (prefix.startswith(start) or start.startswith(prefix))):
            raise KeptOff(f"it would get around {rule}")
        if rule.tool.startswith(prefix):
            configs[rule.tool.removeprefix(prefix)] = {"enabled": False}
    toolset: Json = {"type": "mcp_toolset", "mcp_server_name": server.name}
    if server.default_config and server.default_config.enabled is not None:
        toolset["default_config"] = {"enabled": server.default_config.enabled}
    return toolset | {"configs": configs} if configs else toolset


def _limits(policy: Policy) -> list[Rule]:
    return [rule for rule in policy.rules if rule.is_limit]


def _without_hosts(tool: Json, rule: Rule) -> Json:
    pattern = (rule.spec or "").removeprefix("domain:")
    # The API's lists have no wildcards, but an entry covers its subdomains.
    domain = pattern.rpartition("*")[2].partition(".")[2] if "*" in pattern else pattern
    if pattern in ("localhost", "127.0.0.1", "::1") or (pattern == "*" and tool["name"] == "web_search"):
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
