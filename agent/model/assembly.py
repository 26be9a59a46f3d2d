"""Putting a streamed message back together."""

from __future__ import annotations

import json
from collections import defaultdict
from itertools import groupby

import msgspec
from msgspec import Struct

from agent.model.transport import ApiError
from tools.text import Json, replace_surrogates

UNPARSED = "unparsed_json"
"""The only key of a call's input when the model's JSON was cut off or invalid."""

_FIELD_OF_DELTA = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
    "compaction_delta": "content",
}


class _Message(Struct):
    """The fields that the loop relies on. They are only checked against this: what is kept is what came."""

    stop_reason: str | None = None
    stop_details: Json | None = None
    container: Json | None = None
    usage: Json = {}


class _Block(Struct):
    type: str
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    id: str | int = ""
    tool_use_id: str = ""
    caller: Json | None = None
    citations: list[Json] | None = None


class Assembly:
    """Blocks are tracked by index, because some servers interleave them. Unknown kinds are kept as they came."""

    def __init__(self) -> None:
        self.complete = False
        """True from the stop reason on, since some gateways end the stream there."""
        self._message: Json = {"role": "assistant", "usage": {}}
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    @property
    def heading(self) -> Json:
        """The message without its content."""
        return self._message

    @property
    def usage(self) -> Json:
        usage: Json = self._message["usage"]
        return usage

    def feed(self, event: Json) -> None:
        try:
            self._apply(event)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            raise ApiError.garbled(f"the stream held a malformed {event.get('type')} event") from None

    def message(self) -> Json:
        """The message so far."""
        blocks = {index: dict(block) for index, block in sorted(self._blocks.items())}
        for (index, field), pieces in self._pieces.items():
            whole = replace_surrogates("".join(pieces))
            if field != "partial_json":
                blocks[index][field] = f"{blocks[index].get(field) or ''}{whole}"
            elif whole.strip():
                blocks[index]["input"] = parse_input(whole)
        return self._message | {"content": list(blocks.values())}

    def _apply(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "content_block_start":
                self._start(int(event["index"]), {**event["content_block"]})
                self.complete = False
            case "message_start":
                self._update(event["message"] | {"usage": {**(event["message"].get("usage") or {})}})
                for index, block in enumerate(event["message"].get("content") or ()):
                    self._start(index, {**block})
            case "message_delta":
                self._update({key: value for key, value in event["delta"].items() if value is not None})
                self.usage.update({key: n for key, n in (event.get("usage") or {}).items() if n is not None})
                self.complete |= bool(event["delta"].get("stop_reason"))
            case "message_stop":
                self.complete = True
            case "error":
                error = ApiError.from_body(event)
                # An error of no known kind is a refusal if it comes first, and may be a mishap if it comes midway.
                raise ApiError.garbled(str(error)) if error.status == 200 and self._blocks else error

    def _update(self, fields: Json) -> None:
        msgspec.convert(fields, _Message)
        self._message |= fields

    def _start(self, index: int, block: Json) -> None:
        if (kind := msgspec.convert(block, _Block).type) in ("", "tool_result"):
            raise ValueError("no reply holds such a block")
        if kind == "text":
            block["text"] = block.get("text") or ""
        if kind.endswith("tool_use"):
            block |= {
                "id": replace_surrogates(str(block["id"])),
                "name": str(block["name"]),
                "input": {**(block.get("input") or {})},
            }
        if index in self._blocks:  # Text that turns out to be reasoning starts again, and so does the reverse.
            self._pieces.pop((index, "thinking" if kind == "text" else "text"), None)
        self._blocks[index] = block

    def _extend(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        if field := _FIELD_OF_DELTA.get(delta["type"]):
            self._pieces[index, field].append(str(delta[field] or ""))
        elif delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), {**delta["citation"]}]


def parse_input(text: str) -> Json:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {UNPARSED: text}


def text_of(content: str | list[Json]) -> str:
    """The words of a message's content. Citations split a sentence into blocks; any other block ends a paragraph."""
    if isinstance(content, str):
        return content
    runs = groupby(content, key=lambda block: block.get("type") == "text")
    texts = ("".join(block.get("text", "") for block in run) for is_text, run in runs if is_text)
    return "\n\n".join(filter(None, texts))
