"""A scripted reply in its two wire forms: one message, or a stream of events."""

import itertools
import json

from tests.support.binding import sign

_numbers = itertools.count(1)


def message(reply, body):
    """The reply as the answer to the request `body`."""
    if reply.llama:
        content = [block | {"signature": ""} if block["type"] == "thinking" else block for block in reply.content]
    else:
        content = sign(body, reply.content)
    return {
        "type": "message",
        "id": f"msg_{next(_numbers):06}",
        "role": "assistant",
        "model": body.get("model", ""),
        "content": content,
        "stop_reason": reply.stop_reason,
        "stop_sequence": None,
        "stop_details": reply.stop_details,
        "container": reply.container,
        "usage": {"cache_creation_input_tokens": 0, "cache_read_input_tokens": 0} | reply.usage,
    }


def events(reply, body):
    whole = message(reply, body)
    ending = {key: whole[key] for key in ("stop_reason", "stop_sequence", "stop_details", "container")}
    # The final counts are totals, so a client that adds them to the first ones gets a wrong sum.
    early = {key: count for key, count in whole["usage"].items() if key not in ("server_tool_use", "iterations")}
    late = {key: count for key, count in whole["usage"].items() if key != "cache_creation"}
    opening = whole | dict.fromkeys(ending) | {"content": [], "usage": early | {"output_tokens": 1}}
    middle = [event for index, block in enumerate(whole["content"]) for event in _block_events(index, block, reply)]
    if reply.llama:
        middle.sort(key=lambda event: event["type"] == "content_block_stop")
        late = {"output_tokens": late["output_tokens"]}
    else:
        middle.insert(1, {"type": "ping"})
    return [
        {"type": "message_start", "message": opening},
        *middle,
        {"type": "message_delta", "delta": ending, "usage": late},
        {"type": "message_stop"},
    ]


def sse(event):
    return f"event: {event['type']}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n".encode(
        errors="backslashreplace"
    )


def _block_events(index, block, reply):
    start, deltas = _split(block, reply.piece)
    if reply.llama:
        start = {key: value for key, value in start.items() if key != "input"}
    yield {"type": "content_block_start", "index": index, "content_block": start}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def _split(block, size):
    """How a block starts, and the deltas that complete it."""

    def pieces(kind, field, whole):
        return [{"type": kind, field: whole[at : at + size]} for at in range(0, len(whole), size)]

    match block["type"]:
        case "text":
            cited = [{"type": "citations_delta", "citation": one} for one in block.get("citations", [])]
            start = block | {"text": ""} | ({"citations": []} if cited else {})
            return start, cited + pieces("text_delta", "text", block["text"])
        case "thinking":
            signature = {"type": "signature_delta", "signature": block["signature"]}
            deltas = [*pieces("thinking_delta", "thinking", block["thinking"]), signature]
            return block | {"thinking": "", "signature": ""}, deltas
        case "tool_use" | "server_tool_use" | "mcp_tool_use":
            given = block["input"]
            source = given if isinstance(given, str) else json.dumps(given) if given else ""
            first = {"type": "input_json_delta", "partial_json": ""}
            return block | {"input": {}}, [first, *pieces("input_json_delta", "partial_json", source)]
        case "compaction":
            return block | {"content": None}, [{"type": "compaction_delta", "content": block["content"]}]
    return block, []
