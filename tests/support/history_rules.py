"""The API's rules for the order and pairing of messages."""

from collections import Counter

from tests.support.binding import seal
from tests.support.conversation import (
    SERVER_CALLS,
    THINKING,
    blocks,
    is_server_result,
    of_type,
    tools_by_name,
    turns,
    walk,
)
from tests.support.models import facts
from tests.support.tool_rules import is_forced

CODE_CALLS = ("bash_code_execution", "text_editor_code_execution")


def faults(body):
    merged = turns(body)
    yield from _content(body, merged)
    yield from _client_calls(body, merged)
    yield from _server_calls(body, merged)
    yield from _roles(body, merged)
    yield from _compaction(body, merged)


def _content(body, merged):
    for n, (role, content) in enumerate(merged):
        if not content and (role, n) != ("assistant", len(merged) - 1):
            yield f"messages.{n}: all messages must have non-empty content except for the final assistant message"
        if role == "assistant" and of_type(content[-1:], *THINKING):
            yield f"messages.{n}: The final block in an assistant message cannot be `thinking`"
        if of_type(content, *(("tool_result",) if role == "assistant" else ("tool_use", *THINKING))):
            yield f"messages.{n}: holds a block that cannot be in a {role} message"
    for path, block in [*(("system", block) for block in blocks(body.get("system"))), *walk(body)]:
        if block["type"] == "text" and not block["text"].strip():
            yield f"{path}: text content blocks must be non-empty and must contain non-whitespace text"
        if block["type"] == "tool_result" and block.get("is_error") and not block.get("content"):
            yield f"{path}: content cannot be empty if `is_error` is true"
        if block["type"] in ("tool_use", "server_tool_use") and not isinstance(block["input"], dict):
            yield f"{path}.input: Input should be a valid dictionary"
        pages = block["content"] if block["type"] == "web_search_tool_result" else None
        if isinstance(pages, list) and any(page["encrypted_content"] != seal(page["url"]) for page in pages):
            yield f"{path}: Invalid `encrypted_content` in search result"


def _client_calls(body, merged):
    ids = Counter(block["id"] for _, content in merged for block in of_type(content, "tool_use"))
    if repeated := [call_id for call_id, count in ids.items() if count > 1]:
        yield f"`tool_use` ids must be unique: {repeated}"
    calls = []
    for n, (_, content) in enumerate([*merged, ("user", [])]):
        results = of_type(content, "tool_result")
        asked, answered = {call["id"] for call in calls}, [result["tool_use_id"] for result in results]
        leading = {result["tool_use_id"] for result in of_type(content[: len(results)], "tool_result")}
        if unexpected := set(answered) - asked:
            yield f"messages.{n}: unexpected `tool_use_id` found in `tool_result` blocks: {sorted(unexpected)}"
        if len(answered) > len(set(answered)):
            yield f"messages.{n}: each `tool_use` must have a single result"
        if missing := sorted(asked - leading):
            yield f"messages.{n}: `tool_use` ids were found without `tool_result` blocks immediately after: {missing}"
        if n == len(merged) - 1 and any((call.get("caller") or {}).get("tool_id") for call in calls):
            inner = [block for result in results for block in blocks(result.get("content"))]
            if not body.get("container") or results != content or inner != of_type(inner, "text"):
                yield f"messages.{n}: a call made from code needs `container` and text-only `tool_result` blocks"
        calls = of_type(content, "tool_use")


def _server_calls(body, merged):
    pending = {}
    for n, (role, content) in enumerate(merged):
        for block in content:
            if block["type"] in SERVER_CALLS:
                pending[block["id"]] = block.get("server_name") or block["name"]
            elif is_server_result(block):
                if not pending.pop(block["tool_use_id"], None):
                    yield f"messages.{n}: unexpected `tool_use_id` found in `{block['type']}` blocks"
            elif pending and role != "assistant" and block["type"] != "tool_result":
                name = next(iter(pending.values()))
                yield f"`{name}` tool use was found without a corresponding `{name}_tool_result` block"
    offered = set(tools_by_name(body))
    if offered & {"web_search", "web_fetch"}:
        offered.add("code_execution")  # The newer web tools bring their own.
    for name in pending.values():
        if ("code_execution" if name in CODE_CALLS else name) not in offered:
            yield f"A `{name}` call is pending, but no `{name}` tool was provided"


def _roles(body, merged):
    model, roles = facts(body["model"]), [role for role, _ in merged]
    for n, role in enumerate(roles):
        if role not in ("user", "assistant", *(["system"] if model.system_messages else [])):
            yield f"messages.{n}: role {role!r} is not supported for this model"
        if role == "system":
            follows = n and (roles[n - 1] == "user" or is_server_result(merged[n - 1][1][-1]))
            if not follows or roles[n + 1 : n + 2] == ["user"]:
                yield f"messages.{n}: a system message must follow a user turn and precede an assistant turn"
    role, content = merged[-1]
    paused = any(block["type"] in (*SERVER_CALLS, "compaction") or is_server_result(block) for block in content)
    if role == "assistant" and model.version >= 4.6 and not (paused or body.keys() & {"compaction", "resumption"}):
        yield "This model does not support assistant message prefill. The conversation must end with a user message."


def _compaction(body, merged):
    every = [block for _, content in merged for block in content]
    for n, block in enumerate(every):
        signature = block.get("signature") if block["type"] == "compaction" else None
        if signature and (n or merged[0][0] != "assistant" or not signature.startswith(seal(block["content"]))):
            yield "A signed `compaction` block must be unaltered, and come once, first"
    if "compaction" in body:
        formatted = (body.get("output_config") or {}).get("format")
        if body.keys() & {"context_management", "stop_sequences"} or formatted or is_forced(body):
            yield "`compaction` cannot go with context_management, stop_sequences, a format or a forced tool_choice"
        if len(of_type(every, *SERVER_CALLS)) > sum(map(is_server_result, every)):
            yield "`compaction` cannot summarize an unfinished turn"
