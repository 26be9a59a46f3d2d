"""Server-sent events, from bytes that may be cut anywhere."""

from __future__ import annotations

import json
from collections.abc import Iterator

from agent.model.transport import ApiError
from tools.base import Json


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
