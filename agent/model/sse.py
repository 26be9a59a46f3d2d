"""Server-sent events, from bytes that may be cut anywhere."""

from __future__ import annotations

import json
from collections.abc import Iterator

from agent.model.transport import ApiError
from tools.base import Json


class EventParser:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[Json]:
        """The events that this chunk completes."""
        for line in self._lines(chunk):
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif not line and self._data:
                payload, self._data = b"\n".join(self._data).strip(), []
                if payload and payload != b"[DONE]":
                    yield _decode(payload)

    def _lines(self, chunk: bytes) -> list[bytes]:
        *ended, rest = chunk.split(b"\n")
        if ended:
            ended[0], self._unfinished = b"".join([*self._unfinished, ended[0]]), []
        self._unfinished.append(rest)
        return [line.removesuffix(b"\r") for line in ended]


def _decode(payload: bytes) -> Json:
    try:
        event = json.loads(payload.decode(errors="replace"))  # Unlike msgspec, it lets half an emoji through.
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict):
        raise ApiError(f"the stream held something other than an event: {payload[:80]!r}")
    return event
