"""Small models write their calls as text. A reply that is plainly such a call becomes one.

Plainly means that the reply ends in calls in <tool_call> tags, or is nothing but the JSON of calls to declared tools.
A call that is quoted, or that more words follow, stays text.
"""

from __future__ import annotations

import ast
import json
import re
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, suppress
from warnings import catch_warnings

import msgspec
from msgspec import Struct

from agent.model.assembly import Assembly, parse_input
from agent.model.others.events import Filter, call_started, extended, is_quoted, new_id, split_at_tag, stopped
from agent.model.transport import Request
from tools.text import Json

OPEN, CLOSE = "<tool_call>", "</tool_call>"
_FENCE = "```json"
_JSON = json.JSONDecoder(strict=False)  # They put real line breaks into strings.
_GAP = re.compile(r"[\s,;]*")
_ARGUMENT_KEYS = ("arguments", "parameters", "input")

Schemas = Mapping[str, Json]
"""The input schema of each declared tool."""


class WrittenCall(Struct):
    name: str
    arguments: str
    """JSON, unless the model got that wrong."""


class _Declared(Struct):
    tools: list[Json] = []


class TakingWrittenCalls(Filter):
    async def stream(self, request: Request) -> AsyncGenerator[Json, None]:
        tools = msgspec.json.decode(request.body, type=_Declared).tools
        reply = _Reply({tool["name"]: tool["input_schema"] for tool in tools if "input_schema" in tool})
        async with aclosing(self._inner.stream(request)) as events:
            async for event in events:
                for told in reply.feed(event) if tools else [event]:
                    yield told


class _Reply:
    """Text that may be a call is held back until the reply ends. All other text streams as usual."""

    def __init__(self, schemas: Schemas) -> None:
        self._schemas = schemas
        self._has_calls = False
        self._next_index = 0
        self._index: int | None = None
        """Of the text block that is being watched."""
        self._has_stopped = False
        self._shown: list[str] = []
        self._held: list[str] = []
        self._holds_all = False
        self._later: list[Json] = []
        """The events of proper calls that follow written ones. They wait, so that the order is kept."""

    def feed(self, event: Json) -> Iterator[Json]:
        match event:
            case {"index": int(index)} if self._later and index != self._index:
                self._later.append(event)
            case {"type": "content_block_start", "content_block": {"type": "tool_use"}} if self._calls():
                self._later.append(event)
            case {"type": "content_block_start", "index": int(index), "content_block": {"type": kind}}:
                if index == self._index:  # It starts again, since what it held was reasoning.
                    self._shown, self._held = [], []
                yield from self._release()
                self._next_index = max(self._next_index, index + 1)
                self._has_calls |= kind == "tool_use"
                if kind == "text" and not self._has_calls:
                    self._index = index
                yield event
            case {"type": "content_block_delta", "index": int(index), "delta": {"text": str(text)}} if (
                index == self._index
            ):
                if shown := self._let_through(text):
                    yield extended(index, "text", shown)
            case {"type": "content_block_stop", "index": int(index)} if index == self._index:
                self._has_stopped = True
            case {"type": "message_delta", "delta": {"stop_reason": "end_turn" | "tool_use"} as delta} if (
                calls := self._calls()
            ):
                yield from self._as_calls(calls)
                yield event | {"delta": delta | {"stop_reason": "tool_use"}}
            case {"type": "message_delta" | "message_stop"}:
                yield from self._release()
                yield from self._let_later_through(0)
                yield event
            case _:
                yield event

    def _as_calls(self, calls: list[WrittenCall]) -> Iterator[Json]:
        """A call that was both written and made properly runs once."""
        later = Assembly()
        for event in self._later:
            later.feed(event)
        made = [(block.get("name"), block.get("input")) for block in later.message()["content"]]
        calls = [call for call in calls if (call.name, parse_input(call.arguments)) not in made]
        self._held, self._has_stopped = [], True
        yield from self._release()
        for index, call in enumerate(calls, self._next_index):
            yield call_started(index, new_id("toolu"), call.name)
            yield extended(index, "partial_json", call.arguments)
            yield stopped(index)
        yield from self._let_later_through(len(calls))

    def _let_later_through(self, shift: int) -> list[Json]:
        events, self._later = self._later, []
        return [event | {"index": event["index"] + shift} for event in events]

    def _let_through(self, piece: str) -> str:
        self._held.append(piece)
        if self._holds_all:
            return ""
        text = "".join(self._held)
        if not self._shown:
            start = text.lstrip()
            inner = start.removeprefix(_FENCE).removeprefix("```").lstrip().removeprefix("[").lstrip()
            self._holds_all = inner.startswith("{")
            if self._holds_all or not inner or _FENCE.startswith(start):
                return ""
        shown, rest = split_at_tag(text, OPEN)
        self._held, self._holds_all = [rest], rest.startswith(OPEN)
        if shown:
            self._shown.append(shown)
        return shown

    def _calls(self) -> list[WrittenCall]:
        held, shown = "".join(self._held).strip(), "".join(self._shown)
        if not held.startswith(OPEN):
            return [] if shown else bare_calls(held, self._schemas)
        return [] if is_quoted(shown) else tagged_calls(held, self._schemas)

    def _release(self) -> Iterator[Json]:
        if self._index is not None:
            if held := "".join(self._held):
                yield extended(self._index, "text", held)
            if self._has_stopped:
                yield stopped(self._index)
        self._index, self._held, self._has_stopped, self._holds_all = None, [], False, False


def bare_calls(text: str, schemas: Schemas) -> list[WrittenCall]:
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].removeprefix("json")
    calls, end = _json_calls(text, 0)
    if end < len(text):
        calls = _python_call(text)
    return calls if all(call.name in schemas for call in calls) else []


def tagged_calls(text: str, schemas: Schemas) -> list[WrittenCall]:
    """In tags, a wrong name or broken JSON is a call too, so that the model is told what is wrong with it."""
    found: list[WrittenCall] = []
    at = 0
    while text.startswith(OPEN, at):
        calls, end = _json_calls(text, start := at + len(OPEN))
        if not (calls and (end == len(text) or text.startswith((OPEN, CLOSE), end))):
            if (end := text.find(CLOSE, start)) < 0:
                return []
            if not (calls := _python_call(text[start:end]) or _other_call(text[start:end].strip(), schemas)):
                return []
        found += calls
        at = _after_gap(text, end + len(CLOSE) if text.startswith(CLOSE, end) else end)
    return found if at == len(text) else []


def _after_gap(text: str, at: int) -> int:
    return gap.end() if (gap := _GAP.match(text, at)) else at


def _json_calls(text: str, at: int) -> tuple[list[WrittenCall], int]:
    """The calls that follow each other from a position, and where they end."""
    found: list[WrittenCall] = []
    with suppress(ValueError, RecursionError):
        while True:
            value, end = _JSON.raw_decode(text, at := _after_gap(text, at))
            found += [_call_in(one) for one in (value if isinstance(value, list) else [value])]
            at = end
    return found, at


def _python_call(text: str) -> list[WrittenCall]:
    """They slip into Python's `False` and single quotes. The text is read as a literal, and never run."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), catch_warnings(action="ignore"):
        return [_call_in(ast.literal_eval(text.strip()))]
    return []


def _call_in(value: object) -> WrittenCall:
    """Raises ValueError for any other JSON, such as a tool's definition."""
    match value:
        case {"function": dict(inner)}:
            return _call_in(inner)
        case {"name": str(name), **rest} if len(keys := list(rest.keys() - {"id", "type"})) == 1:
            arguments = _JSON.decode(given) if isinstance(given := rest[keys[0]], str) else given
            if keys[0] in _ARGUMENT_KEYS and isinstance(arguments, dict):
                return WrittenCall(name, json.dumps(arguments))
    raise ValueError("not a call")


def _other_call(text: str, schemas: Schemas) -> list[WrittenCall]:
    if broken := re.match(r'\{\s*"name"\s*:\s*"([\w-]+)"\s*,\s*"(?:arguments|parameters|input)"\s*:', text):
        return [WrittenCall(broken[1], f"({text})")]  # That is never JSON, so no guess at it runs.
    if not (function := re.fullmatch(r"(?s)<function=([\w-]+)>(.*)</function>", text)):  # Qwen's form.
        return []
    arguments, fields = {}, schemas.get(function[1], {}).get("properties", {})
    *parameters, rest = function[2].split("</parameter>")
    for written in parameters:
        if not (parameter := re.fullmatch(r"(?s)\s*<parameter=([\w-]+)>\n?(.*)", written)):
            return []
        arguments[parameter[1]] = _typed(parameter[2].removesuffix("\n"), fields.get(parameter[1]))
    return [] if rest.strip() else [WrittenCall(function[1], json.dumps(arguments))]


def _typed(text: str, schema: object) -> object:
    kinds = [one.get("type", "string") for one in schema.get("anyOf", [schema])] if isinstance(schema, dict) else []
    if kinds and not any("string" in kind for kind in kinds):
        with suppress(ValueError, RecursionError):
            return json.loads(text.lower() if text in ("True", "False") else text)
    return text
