"""The events in the body of a successful response.

A stream was asked for, but a gateway may send a whole message, an error or a login page, under any content type.
"""

from __future__ import annotations

import json
from codecs import BOM_UTF8
from collections.abc import Iterator

from agent.model.transport import ApiError, gist
from tools.text import Json

HANG_UP_SECONDS = 1
"""Reading past the end of the message frees the connection, but is not worth a long wait."""
LAST_EVENT_SECONDS = 5
"""After the stop reason only token counts can follow, and some gateways never send `message_stop`."""
START_BYTES = 65_536


class EventParser:
    """An event is given as soon as its data is whole, since some gateways leave out the blank line that ends it."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._ended_in_return = False
        self._name = ""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[Json]:
        """The events that this chunk completes."""
        for line in self._lines(chunk):
            if line.startswith(b"data:"):
                self._data.append(line[5:])
                if len(self._data) == 1 and (event := _decode(self._data[0])) is not None:
                    yield self._named(event)
            elif not line or line.startswith(b"event:"):
                if line and not self._name and self._data:  # The name may follow its data.
                    self._name = _name_in(line)
                    continue
                yield from self._end_event()
                self._name = _name_in(line)

    def finish(self) -> Iterator[Json]:
        """A last event that lacks its line ending. One that was cut short is no event."""
        if (line := b"".join(self._unfinished)).startswith(b"data:"):
            self._data.append(line[5:])
        if (event := _decode(b"\n".join(self._data))) is not None:
            yield self._named(event)

    def _lines(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        rest = chunk.removeprefix(b"\n") if self._ended_in_return else chunk
        self._ended_in_return = chunk.endswith(b"\r")
        lines = rest.splitlines()
        last = b"" if chunk.endswith((b"\r", b"\n")) else lines.pop()
        if lines:
            lines[0], self._unfinished = b"".join([*self._unfinished, lines[0]]), []
        self._unfinished.append(last)
        return lines

    def _end_event(self) -> Iterator[Json]:
        payload, self._data = b"\n".join(self._data).strip(), []
        if not payload or payload == b"[DONE]" or self._name == "ping":
            return
        if (event := _decode(payload)) is not None:
            yield self._named(event)
        elif self._name == "error":
            yield {"type": "error", "error": payload.decode(errors="replace")}
        else:
            raise ApiError.garbled(f"the stream held something other than an event: {payload[:80]!r}")

    def _named(self, event: Json) -> Json:
        name, self._name, self._data = self._name, "", []
        if name == "error" and "error" not in event:
            return {"type": name, "error": event}
        return event if "type" in event or not name else {"type": name} | event


def _name_in(line: bytes) -> str:
    return line[6:].strip().decode(errors="replace")


def _decode(payload: bytes) -> Json | None:
    try:
        event = json.loads(payload.decode(errors="replace"))  # Unlike msgspec, it lets half an emoji through.
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) else None


class BodyReader:
    def __init__(self, stall_seconds: float) -> None:
        self.timeout = stall_seconds
        """How many seconds the next piece is worth waiting for."""
        self._stall_seconds = stall_seconds
        self._parser = EventParser()
        self._kept = bytearray()
        """All of a JSON body, or the start of any other until it has given an event."""
        self._first_byte = b""
        self._had_events = False

    def feed(self, piece: bytes) -> Iterator[Json]:
        if not self._first_byte:
            start = (bytes(self._kept) + piece).lstrip()
            if BOM_UTF8.startswith(start):
                self._kept[:] = start
                return
            piece = start.removeprefix(BOM_UTF8).lstrip()
            self._first_byte, self._kept = piece[:1], bytearray()
        if self._is_json or (not self._had_events and len(self._kept) < START_BYTES):
            self._kept += piece
        if not self._is_json:
            for value in self._parser.feed(piece):
                yield from self._events_of(value)

    def finish(self) -> Iterator[Json]:
        """What is left once the whole body is in."""
        text = self._kept.decode(errors="replace")
        for value in _json_values(text) if self._is_json else self._parser.finish():
            yield from self._events_of(value)
        if not self._first_byte:  # A proxy does that when its own connection breaks, which may not happen again.
            raise ApiError.garbled("the server answered with an empty body")
        if not self._had_events and text and not text.startswith((":", "event:", "data:", "id:", "retry:")):
            raise _not_a_reply(text)

    @property
    def _is_json(self) -> bool:
        return self._first_byte in (b"{", b"[")

    def _events_of(self, value: Json) -> Iterator[Json]:
        kind = value.get("type")
        if kind == "error" or value.get("error"):
            if self._is_json and not self._had_events:
                raise _whole_error(value)
            yield value | {"type": "error"}
        elif isinstance(value.get("content"), list) and (kind == "message" or value.get("role") == "assistant"):
            yield from _as_stream(value)
        elif "choices" in value:
            raise ApiError.final("the server answers in OpenAI's format. Name it in `providers`, or give --local")
        elif kind:
            self._adjust_patience(value)
            yield value
            if not str(kind).startswith(("message_", "content_block_", "ping")):
                return  # It may be a new kind of event, or the `type` of a gateway's own error object.
        else:
            return
        self._had_events = True

    def _adjust_patience(self, event: Json) -> None:
        match event:
            case {"type": "content_block_start"}:
                self.timeout = self._stall_seconds
            case {"type": "message_delta", "delta": {"stop_reason": str()}}:
                self.timeout = min(LAST_EVENT_SECONDS, self._stall_seconds)
            case {"type": "message_stop"}:
                self.timeout = HANG_UP_SECONDS


def _whole_error(value: Json) -> ApiError:
    """Gateways call any failure an `api_error`, and under status 200 each attempt may be billed."""
    error = ApiError.from_body(value)
    if error.status == 500:
        error.most_retries = 0
    return error


def _not_a_reply(text: str) -> ApiError:
    advice = "Check ANTHROPIC_BASE_URL, and whether a gateway or proxy wants you to log in"
    return ApiError.final(f"the server sent something other than a reply ({gist(text)}). {advice}")


def _json_values(text: str) -> list[Json]:
    """One object, a list of them, or one on each line."""
    for written in (text, "[" + ",".join(filter(str.strip, text.split("\n"))) + "]"):
        try:
            parsed = json.loads(written)
        except (ValueError, RecursionError):
            continue
        return [value for value in (parsed if isinstance(parsed, list) else [parsed]) if isinstance(value, dict)]
    raise ApiError.garbled(f"the reply is not valid JSON ({gist(text)})")


def _as_stream(message: Json) -> Iterator[Json]:
    """Front ends show what is streamed, so a whole message is told in the usual events."""
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        start, delta = block, None
        match block:
            case {"type": "text" | "thinking" as kind} if kind in block:
                start, delta = block | {kind: ""}, {"type": f"{kind}_delta", kind: block[kind]}
            case {"type": "tool_use", "input": dict(given)}:
                start, delta = block | {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(given)}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        if delta:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {key: message.get(key) for key in ("stop_reason", "stop_sequence")}
    yield {"type": "message_delta", "delta": ending, "usage": message.get("usage") or {}}
    yield {"type": "message_stop"}
