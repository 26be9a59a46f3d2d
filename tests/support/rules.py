"""The requests that the Messages API answers with 400. They follow its documentation, not a run against it.

    assert rejection({"model": "claude-sonnet-5-6", "max_tokens": 100, "messages": messages}) is None

What depends on an account is left out: spend limits, data retention and an organization's own limits on search.
"""

import json

import msgspec

from tests.support import history_rules, media_rules, tool_rules
from tests.support.binding import thinking_faults
from tests.support.conversation import THINKING, blocks, turns, walk
from tests.support.models import facts

VERSION = "2026-10-21"
SAMPLING = ("temperature", "top_p", "top_k")
FIELDS = {
    *("model", "max_tokens", "messages", "system", "tools", "tool_choice", "thinking", "stream", "stop_sequences"),
    *("cache_control", "container", "diagnostics", "inference_geo", "metadata", "output_config", "service_tier"),
    *("speed", *SAMPLING),
}
BETAS_OF = {
    "compaction": {"compact-2026-09-04"},
    "context_management": {"context-management-2025-06-27", "compact-2026-01-12"},
    "mcp_servers": {"mcp-client-2025-11-20"},
    "output_config.task_budget": {"task-budgets-2026-03-13"},
    "block.mcp_tool_use": {"mcp-client-2025-11-20"},
    "resumption": {"resumption-2026-10-08"},
    "server_timeout_minutes": {"resumption-2026-10-08"},
    "thinking.block_binding": {"thinking-binding-controls-2026-08-01"},
    "thinking.display.updates": {"thinking-display-updates-2026-08-18"},
    "block.compaction": {"compact-2026-09-04", "compact-2026-01-12"},
    "block.tool_addition": {"inline-tools-2026-09-15", "mid-conversation-tool-changes-2026-07-01"},
    "block.advisor_tool_result": {"advisor-tool-2026-03-01"},
    "tool.advisor_20260301": {"advisor-tool-2026-03-01"},
}
KNOWN_BETAS = set().union(*BETAS_OF.values()) | {
    "context-1m-2025-08-07",
    "fast-mode-2026-02-01",
    "interleaved-thinking-2025-05-14",
    "structured-outputs-2025-11-13",
}
BLOCK_FIELDS = {
    "text": {"text", "citations"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
    "tool_use": {"id", "name", "input", "caller", "toolset_name"},
    "server_tool_use": {"id", "name", "input", "caller"},
    "tool_result": {"tool_use_id", "content", "is_error", "status", "toolset_name"},
    "image": {"source"},
    "document": {"source", "title", "context", "citations"},
}


def rejection(body, headers=None):
    """Why the API would refuse this body (bytes or a dict), or None. Header names are in lower case."""
    try:
        body = msgspec.json.decode(body if isinstance(body, bytes) else json.dumps(body))
    except (msgspec.DecodeError, UnicodeError) as error:
        return f"The request body is not valid JSON, or has no low surrogate in string: {error}"
    try:
        return next(_faults(body, headers or {}), None)
    except (KeyError, TypeError, AttributeError) as error:
        return f"A field is missing or has the wrong type: {error!r}"


def _faults(body, headers):
    yield from _required(body)
    yield from _fields(body, {beta.strip() for beta in headers.get("anthropic-beta", "").split(",")} - {""})
    yield from _versioned(body, headers.get("anthropic-version", VERSION))
    yield from history_rules.faults(body)
    yield from thinking_faults(body)
    yield from _thinking_options(body)
    yield from _cache_markers(body)
    yield from _without_output(body)
    yield from tool_rules.faults(body)
    yield from media_rules.faults(body)


def _required(body):
    for field in ("model", "max_tokens", "messages"):
        if field not in body:
            yield f"{field}: Field required"
    if not 1 <= len(body["messages"]) <= 100_000:
        yield "messages: between 1 and 100000 messages are required"
    least, most = int(bool(body.get("stream"))), facts(body["model"]).max_tokens
    if not least <= body["max_tokens"] <= most:
        yield f"max_tokens: {body['max_tokens']} is outside {least} to {most}, the range of {body['model']}"


def _fields(body, betas):
    if unknown := betas - KNOWN_BETAS:
        yield f"Unexpected value(s) {sorted(unknown)} for the `anthropic-beta` header"
    thinking = body.get("thinking") or {}
    extra = body.keys() - FIELDS - BETAS_OF.keys()
    used = {*body, *(f"thinking.{key}" for key in thinking), f"thinking.display.{thinking.get('display')}"}
    used |= {f"output_config.{key}" for key in body.get("output_config") or {}}
    used |= {f"tool.{tool.get('type')}" for tool in body.get("tools", [])}
    for m, message in enumerate(body["messages"]):
        extra |= {f"messages.{m}.{key}" for key in message.keys() - {"role", "content"}}
    for path, block in walk(body):
        used.add(f"block.{block['type']}")
        known = BLOCK_FIELDS.get(block["type"], block.keys())
        extra |= {f"{path}.{key}" for key in block.keys() - known - {"type", "cache_control"}}
    extra |= {name for name in used & BETAS_OF.keys() if not betas & BETAS_OF[name]}
    yield from (f"{name}: Extra inputs are not permitted" for name in sorted(extra))


def _versioned(body, version):
    for field in body.keys() & SAMPLING:
        is_default = field != "top_k" and body[field] == 1
        if version == VERSION or (facts(body["model"]).version >= 4.7 and not is_default):
            yield f"{field}: not supported for this model or API version"
    for role, content in turns(body) if version == VERSION else ():
        if role == "assistant" and any(block["type"] == "document" for block in content):
            yield "A `document` block cannot be in an assistant message"
        if role == "user" and any(block["type"] == "text" and block.get("citations") for block in content):
            yield "Text in a user message cannot have `citations`"


def _thinking_options(body):
    model, thinking = facts(body["model"]), body.get("thinking") or {}
    kind, effort = thinking.get("type"), (body.get("output_config") or {}).get("effort")
    if thinking and kind not in model.thinking:
        yield f"thinking.type: {kind} is not supported for this model"
    if effort and effort not in model.efforts:
        yield f"output_config.effort: {effort} is not supported for this model"
    if kind == "disabled" and effort in ("xhigh", "max") and model.version >= 5:
        yield f"thinking.type: disabled is not supported at effort {effort}"
    if kind == "enabled" and not 1024 <= thinking["budget_tokens"] < body["max_tokens"]:
        yield "thinking.budget_tokens: must be at least 1024 and less than max_tokens"
    if tool_rules.is_forced(body) and (kind == "enabled" or not model.forced_tools):
        yield "tool_choice: `any` and `tool` are not supported for this model"


def _without_output(body):
    """Such a request only fills the cache. That it cannot be streamed is part of the range of `max_tokens`."""
    if body["max_tokens"] != 0:
        return
    if (body.get("thinking") or {}).get("type") == "enabled":
        yield "max_tokens: 0 cannot be used with extended thinking"
    if (body.get("output_config") or {}).get("format"):
        yield "max_tokens: 0 cannot be used with output_config.format"
    if tool_rules.is_forced(body):
        yield "max_tokens: 0 cannot be used with a tool_choice of `any` or `tool`"


def _cache_markers(body):
    ordered = [*body.get("tools", []), *blocks(body.get("system")), *(block for _, block in walk(body))]
    marked = [item for item in (*ordered, body) if item.get("cache_control")]
    lifetimes = [item["cache_control"].get("ttl", "5m") for item in marked]
    if len(marked) > 4:
        yield f"A maximum of 4 blocks with cache_control may be provided. Found {len(marked)}."
    if lifetimes != sorted(lifetimes):
        yield "cache_control: a ttl of 1h must not come after one of 5m"
    if body.get("cache_control") and ordered[-1].get("cache_control") and lifetimes[-1] != lifetimes[-2]:
        yield "cache_control: the top-level ttl differs from the last block's"
    if any(item.get("type") in THINKING or item.get("defer_loading") for item in marked):
        yield "cache_control cannot be set on thinking or on a deferred tool"
