"""Server-sent events, from bytes that may be cut anywhere."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from agent.model.transport import ApiError
from tools.base import Json


def parse_events(chunks: Iterable[bytes]) -> Iterator[Json]:
    data: list[bytes] = []
    for line in _lines(chunks):
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif not line and data:
            payload = b"\n".join(data).strip()
            data.clear()
            if payload and payload != b"[DONE]":
                yield _decode(payload)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    for chunk in chunks:
        *ended, rest = chunk.split(b"\n")
        for line in ended:
            yield b"".join([*unfinished, line]).removesuffix(b"\r")
            unfinished.clear()
        unfinished.append(rest)


def _decode(payload: bytes) -> Json:
    try:
        event = json.loads(payload.decode(errors="replace"))  # Unlike msgspec, it lets half an emoji through.
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict):
        raise ApiError(f"the stream held something other than an event: {payload[:80]!r}")
    return event
