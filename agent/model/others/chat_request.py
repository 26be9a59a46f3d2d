"""A request of the Messages API, put in the form of OpenAI's Chat Completions."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from hashlib import sha256
from itertools import groupby
from typing import Literal

from agent.model.transport import ApiError
from agent.text import to_json
from tools.text import Json, text_block

CHAT_MARK = "chat:"
"""Starts the signature of reasoning that came in this format. The field that it came in follows."""
REASONING_FIELDS = ("reasoning_content", "reasoning")
LONGEST_NAME, LONGEST_ID, SHORT_ID = 64, 40, 9
SERVER_WORK_CHARACTERS = 20_000

Quirk = Literal[
    "max_completion_tokens", "no_usage", "no_effort", "no_reasoning", "no_files", "short_ids", "alternating"
]
_REFUSALS: dict[Quirk, str] = {
    "max_completion_tokens": r"use .?max_completion_tokens",
    "no_usage": r"stream_options|include_usage",
    "no_effort": r"does not support thinking",
    "no_reasoning": r"(?s)^(?!.*effort)(?=.*reasoning)(?=.*(unsupported|not permitted|unknown|unrecognized|not allow))",
    "no_files": r"content\[\]\.type|(variant|type|part):? .?file\b|invalid message format|.text. or .image_url",
    "short_ids": r"length of 9",
    "alternating": r"after role .?tool|roles must alternate",
}


def quirks_in(error: ApiError) -> set[Quirk]:
    """How a server that has refused a request wants it instead."""
    if error.status not in (400, 422, 500, 501) or error.is_overflow:  # A chat template's complaint comes as 500.
        return set()
    return {quirk for quirk, words in _REFUSALS.items() if re.search(words, str(error).lower())}


def function_name(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 9]}_{_digest(name)[:8]}"


def chat_request(body: Json, quirks: Collection[Quirk]) -> Json:
    """Fields that only Anthropic knows are left out. A deferred tool is in `body` once loaded, so it is declared."""
    system = _joined(body.get("system") or [])
    messages: list[Json] = [{"role": "system", "content": system}] if system else []
    for message in body["messages"]:
        translate = _assistant if message["role"] == "assistant" else _user
        for one in translate(message["content"], quirks):
            if "alternating" in quirks and one["role"] == "user" and messages and messages[-1]["role"] == "tool":
                messages.append({"role": "assistant", "content": "I have the results."})
            messages.append(one)
    fields = {
        "model": body["model"],
        "max_completion_tokens" if "max_completion_tokens" in quirks else "max_tokens": body["max_tokens"],
        "stream": True,
        "stream_options": None if "no_usage" in quirks else {"include_usage": True},
        "reasoning_effort": "no_effort" not in quirks and (body.get("output_config") or {}).get("effort"),
        "tools": [_function(tool) for tool in body.get("tools") or () if "input_schema" in tool],
        "messages": messages,
    }
    return {key: value for key, value in fields.items() if value}


def _function(tool: Json) -> Json:
    parameters = {"type": "object", "properties": {}} | tool["input_schema"]
    function = {"name": function_name(tool["name"]), "description": tool.get("description", "")}
    return {"type": "function", "function": function | {"parameters": parameters}}


def _assistant(content: list[Json], quirks: Collection[Quirk]) -> Iterator[Json]:
    message: Json = {"role": "assistant", "content": _words(content) or None}
    calls: dict[str, Json] = {}
    for block in content:
        if block["type"] == "tool_use":
            function = {"name": function_name(block["name"]), "arguments": to_json(block["input"]).decode()}
            calls[block["id"]] = {"id": _call_id(block["id"], quirks), "type": "function", "function": function}
    if calls:
        message["tool_calls"] = list(calls.values())
    if "no_reasoning" not in quirks:
        _return_reasoning(content, message, calls)
    if message["content"] or calls:
        yield message


def _return_reasoning(content: list[Json], message: Json, calls: dict[str, Json]) -> None:
    """Several providers refuse a call's result unless the reasoning behind it comes back as they sent it."""
    for block in content:
        match block:
            case {"type": "thinking", "signature": str(signature)} if signature.startswith(CHAT_MARK):
                if (field := signature.removeprefix(CHAT_MARK)) in REASONING_FIELDS:
                    message[field] = message.get(field, "") + block["thinking"]
            case {"type": "redacted_thinking", "data": str(data)} if data.startswith(CHAT_MARK):
                kept = json.loads(data.removeprefix(CHAT_MARK))
                if details := kept.get("reasoning_details"):
                    message.setdefault("reasoning_details", []).extend(details)
                if call := calls.get(kept.get("call")):
                    call["extra_content"] = kept["extra_content"]


def _words(content: list[Json]) -> str:
    """Citations split a sentence into blocks. What a server tool did for an earlier model is told as text."""
    paragraphs = []
    for is_text, run in groupby(content, key=lambda block: block["type"] == "text"):
        if is_text:
            paragraphs.append("".join(block["text"] for block in run))
        else:
            unspoken = ("tool_use", "thinking", "redacted_thinking")
            paragraphs += [_told(block) for block in run if block["type"] not in unspoken]
    return "\n\n".join(paragraphs)


def _told(block: Json) -> str:
    return f"[{to_json(_readable(block)).decode()[:SERVER_WORK_CHARACTERS]}]"


def _readable(value: object) -> object:
    if isinstance(value, list):
        return [_readable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "base64":
        return "left out"
    return {key: _readable(item) for key, item in value.items() if not key.startswith(("encrypted_", "cache_control"))}


def _user(content: list[Json], quirks: Collection[Quirk]) -> Iterator[Json]:
    """A tool's message can hold only text, so its pictures follow in the user's."""
    parts: list[Json] = []
    for block in content:
        if block["type"] != "tool_result":
            parts.append(_part(block, quirks))
            continue
        given, call_id = block.get("content") or [], _call_id(block["tool_use_id"], quirks)
        inner = [text_block(given)] if isinstance(given, str) else [_part(one, quirks) for one in given]
        text = _joined(inner)
        if attached := [part for part in inner if part["type"] != "text"]:
            parts += [text_block(f"Attached to the result of call {call_id}:"), *attached]
            text = f"{text}\n(Its attachments follow.)".lstrip()
        yield {"role": "tool", "tool_call_id": call_id, "content": f"Error: {text}" if block.get("is_error") else text}
    if parts:  # Many chat templates take nothing but a string.
        is_text = all(part["type"] == "text" for part in parts)
        yield {"role": "user", "content": _joined(parts) if is_text else parts}


def _part(block: Json, quirks: Collection[Quirk]) -> Json:
    match block:
        case {"type": "text", "text": text} | {"type": "document", "source": {"type": "text", "data": text}}:
            return text_block(text)
        case {"type": "tool_reference", "tool_name": name}:
            return text_block(f"Loaded {function_name(name)}.")
        case {"type": "image", "source": {"type": "url", "url": url}}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "image" | "document" as kind, "source": {"media_type": media_type, "data": data}}:
            url = f"data:{media_type};base64,{data}"
            if kind == "image":
                return {"type": "image_url", "image_url": {"url": url}}
            if "no_files" in quirks:
                return text_block("[A document was left out, because this server takes none.]")
            return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}
    return text_block(_told(block))


def _joined(parts: list[Json]) -> str:
    return "\n\n".join(part["text"] for part in parts if part["type"] == "text")


def _call_id(given: str, quirks: Collection[Quirk]) -> str:
    if "short_ids" in quirks:
        return _digest(given)[:SHORT_ID]
    return given if len(given) <= LONGEST_ID else _digest(given)[:LONGEST_ID]


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
