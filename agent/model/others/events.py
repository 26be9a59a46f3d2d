"""Writing the stream events of the Messages API."""

from __future__ import annotations

import os

from agent.model.transport import Transport
from tools.text import Json


class Filter:
    """A transport around another. Its `stream` changes the events, which are the same in both formats."""

    def __init__(self, inner: Transport) -> None:
        self._inner = inner

    async def prepare(self) -> None:
        await self._inner.prepare()

    async def close(self) -> None:
        await self._inner.close()


def new_id(kind: str) -> str:
    return f"{kind}_{os.urandom(12).hex()}"


def started(index: int, block: Json) -> Json:
    return {"type": "content_block_start", "index": index, "content_block": block}


def call_started(index: int, call_id: str, name: str) -> Json:
    return started(index, {"type": "tool_use", "id": call_id, "name": name, "input": {}})


def extended(index: int, field: str, piece: str) -> Json:
    kind = "input_json_delta" if field == "partial_json" else f"{field}_delta"
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}}


def stopped(index: int) -> Json:
    return {"type": "content_block_stop", "index": index}


def split_at_tag(text: str, tag: str) -> tuple[str, str]:
    """What comes before a tag, and the rest. A start of the tag at the very end counts, as more text may follow."""
    if (at := text.find(tag)) < 0:
        at = next((at for at in range(max(len(text) - len(tag), 0), len(text)) if tag.startswith(text[at:])), len(text))
    return text[:at], text[at:]


def is_quoted(before: str) -> bool:
    """Whether what follows this Markdown is in code or in a quotation."""
    line = before.rpartition("\n")[2]
    return bool(before.count("```") % 2 or line.count("`") % 2) or line.startswith((">", "    "))
