"""The API's rules for tool definitions and strict schemas."""

import re

from tests.support.conversation import references, walk
from tests.support.models import facts

BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
CUSTOM_FIELDS = {
    *("type", "name", "description", "input_schema", "input_examples", "strict"),
    *("cache_control", "defer_loading", "eager_input_streaming", "allowed_callers"),
}
STRENGTH = ("haiku", "sonnet", "opus", "fable")


def is_forced(body):
    return (body.get("tool_choice") or {}).get("type") in ("any", "tool")


def faults(body):
    tools = [tool for tool in body.get("tools", []) if tool.get("type") != "mcp_toolset"]
    toolsets = [tool["mcp_server_name"] for tool in body.get("tools", []) if tool.get("type") == "mcp_toolset"]
    if sorted(toolsets) != sorted(server["name"] for server in body.get("mcp_servers", [])):
        yield "mcp_servers: each server needs exactly one `mcp_toolset`, and each of those a server"
    names = [tool["name"] for tool in tools]
    if len(set(names)) < len(names):
        yield "tools: Tool names must be unique."
    if tools and all(tool.get("defer_loading") for tool in tools):
        yield "tools: At least one tool must not be deferred."
    for tool in tools:
        check = _custom if tool.get("type") in (None, "custom") else _server
        yield from (f"tools.{tool['name']}: {fault}" for fault in check(tool, body))
    for path, block in walk(body):
        if block["type"] == "tool_addition" and "definition" in block["tool"]:
            names.append(block["tool"]["definition"]["name"])
        yield from (f"{path}: Tool reference {name!r} not found" for name in references(block) if name not in names)
    yield from _strict(body)


def _custom(tool, body):
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]):
        yield "name: String should match pattern '^[a-zA-Z0-9_-]{1,64}$'"
    if tool["input_schema"].get("type") != "object":
        yield "input_schema.type: Input should be 'object'"
    if tool["input_schema"].keys() & {"oneOf", "allOf", "anyOf"}:
        yield "input_schema does not support oneOf, allOf, or anyOf at the top level"
    yield from (f"{key}: Extra inputs are not permitted" for key in tool.keys() - CUSTOM_FIELDS)


def _server(tool, body):
    allowed, blocked = tool.get("allowed_domains"), tool.get("blocked_domains")
    if allowed is not None and blocked is not None:
        yield "allowed_domains and blocked_domains cannot both be given"
    for domain in allowed or blocked or ():
        if "://" in domain or "*" in domain.partition("/")[0]:
            yield f"{domain!r} must have no scheme, and no wildcard in its host"
    family, _, date = tool["type"].rpartition("_")
    if family in ("web_search", "web_fetch") and date >= "20260209":
        if any(other.get("name") == "code_execution" and other["type"][-8:] < "20260120" for other in body["tools"]):
            yield "needs code_execution_20260120 or later"
        if facts(body["model"]).version < 4.6 and tool.get("allowed_callers") != ["direct"]:
            yield 'this model has no dynamic filtering; set allowed_callers to ["direct"]'
    if family == "advisor" and _strength(tool["model"]) < _strength(body["model"]):
        yield "the advisor cannot be weaker than the main model"


def _strength(model):
    return next((rank for rank, family in enumerate(STRENGTH) if family in model), 0)


def _strict(body):
    schemas = [tool["input_schema"] for tool in body.get("tools", []) if tool.get("strict")]
    if len(schemas) > 20:
        yield "tools: at most 20 may be strict"
    if output := (body.get("output_config") or {}).get("format"):
        schemas.append(output["schema"])
        if any(
            block["type"] == "document" and (block.get("citations") or {}).get("enabled") for _, block in walk(body)
        ):
            yield "output_config.format cannot be used with citations"
    unsupported = BOUNDS | ({"nullable"} if facts(body["model"]).version >= 5.6 else set())
    nodes = [node for schema in schemas for node in _nodes(schema, schema, ("#",))]
    for node in nodes:
        if "$ref" in node:
            yield f"A strict schema cannot have the recursive or external $ref {node['$ref']!r}"
        if node.keys() & unsupported or node.get("minItems", 0) > 1:
            yield f"A strict schema has an unsupported keyword: {node}"
        if node.get("type") == "object" and node.get("additionalProperties") is not False:
            yield "Every object of a strict schema needs `additionalProperties: false`"
    optional = sum(len(node.get("properties", {}).keys() - set(node.get("required", ()))) for node in nodes)
    unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes)
    if optional > 24 or unions > 16:
        yield "Strict schemas allow 24 optional and 16 union parameters in all"


def _nodes(node, root, trail):
    """Every subschema, with references followed. One that cannot be followed is given as it is."""
    target = node.get("$ref", "")
    if target.startswith("#/") and target not in trail:
        found = root
        for key in target.split("/")[1:]:
            found = found[key]
        yield from _nodes(found, root, (*trail, target))
        return
    yield node
    children = [*node.get("properties", {}).values(), *node.get("anyOf", ()), *node.get("allOf", ()), node.get("items")]
    for child in children:
        if isinstance(child, dict):
            yield from _nodes(child, root, trail)
