"""A strict, scripted server of OpenAI's Chat Completions on loopback.

A request must fit the `openai` package's types, with no field that they lack, and keep the rules that OpenAI
documents. The chunks that `reply` makes fit that package's types too.
"""

import json
import re
from collections.abc import Iterable
from functools import cache
from types import NoneType, UnionType
from typing import Literal, Required, Union, get_args, get_origin

from openai.types.chat import ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from typing_extensions import get_type_hints, is_typeddict

from tests.support.fake_api import FakeApi
from tests.support.replies import Response

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


@cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)


def fits(value, kind, extras):
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Required:
        return fits(value, inner[0], extras)
    if origin in (Union, UnionType):
        return any(fits(value, one, extras) for one in inner)
    if origin is Literal:
        return value in inner
    if origin in (Iterable, list):
        return isinstance(value, list) and all(fits(item, inner[0], extras) for item in value)
    if is_typeddict(kind):
        fields = _fields(kind)
        return (
            isinstance(value, dict)
            and all(name in value for name, hint in fields.items() if get_origin(hint) is Required)
            and all(fits(item, fields[key], extras) if key in fields else key in extras for key, item in value.items())
        )
    return value is None if kind is NoneType else isinstance(value, (int, float) if kind is float else origin or kind)


def rejection(body, extras=()):
    if not fits(body, CompletionCreateParamsStreaming, extras):
        return "The request does not fit the types."
    if "tools" in body and not 0 < len(body["tools"]) <= 128:
        return "Invalid 'tools': expected an array of 1 to 128 items."
    for function in (tool["function"] for tool in body.get("tools", ())):
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", function["name"]):
            return "Invalid 'tools[].function.name'."
        if function["parameters"].get("type") != "object" or "properties" not in function["parameters"]:
            return f"Invalid schema for function '{function['name']}'."
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'."
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            break
        calls = message.get("tool_calls")
        if calls == [] or (message.get("content") is None and not calls):
            return "Invalid 'messages[]': expected content, or at least one call."
        waiting = [call["id"] for call in calls or ()]
        if any(len(call["id"]) > 40 or len(call["function"]["name"]) > 64 for call in calls or ()):
            return "Invalid 'messages[].tool_calls[]': string too long."
    return "An assistant message with 'tool_calls' must be followed by a tool message for each." if waiting else None


def chunk(delta=None, finish=None, **others):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    heading = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return heading | {"choices": choices} | others


def stream(*chunks):
    text = "".join(f"data: {json.dumps(one)}\n\n" for one in chunks) + "data: [DONE]\n\n"
    return Response(text.encode(), headers={"content-type": "text/event-stream"})


def pieces(text, size=3):
    return [text[at : at + size] for at in range(0, len(text), size)]


def reply(text="", *calls, reasoning="", finish=None, usage=USAGE):
    """Each call is an id, a name and the arguments."""
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in pieces(reasoning)]
    deltas += [{"content": piece} for piece in pieces(text)]
    for index, (call_id, name, arguments) in enumerate(calls):
        start = {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
        rest = [{"index": index, "function": {"arguments": piece}} for piece in pieces(json.dumps(arguments))]
        deltas += [{"tool_calls": [one]} for one in (start, *rest)]
    chunks = [*map(chunk, deltas), chunk({}, finish or ("tool_calls" if calls else "stop"))]
    chunks += [chunk(usage=usage)] if usage else []
    for one in chunks:
        ChatCompletionChunk.model_validate(one, strict=True)
    return stream(*chunks)


def refusal(message, status=400, code=None):
    return Response({"error": {"message": message, "type": "invalid_request_error", "code": code}}, status)


class FakeChat(FakeApi):
    def __init__(self):
        super().__init__()
        self.extras = ()
        """The fields that this server takes beyond OpenAI's."""
        self._routes.clear()
        self.route("POST", "/v1/chat/completions", self.answer)

    def answer(self, request):
        self.requests.append(request)
        why = rejection(request.body, self.extras) or (not self.replies and "No reply is scripted.")
        if why:
            self.rejections.append(f"{why} {request.raw[-2000:]}")
            return refusal(why)
        answer = self.replies.popleft()
        return reply(answer) if isinstance(answer, str) else answer
