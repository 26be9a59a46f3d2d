"""Copying a Claude Code conversation into a session of ours. The original is only read."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from agent.core import blocks
from agent.core.history import LOST_CALL, History
from agent.errors import UserError
from agent.text import to_json
from tools.base import Json, Result


class Said(Struct):
    content: str | list[Json] = ""
    id: str | None = None
    model: str = ""

    @property
    def parts(self) -> list[Json]:
        """Without what would be invalid under our system prompt and tools."""
        typed = self.content if isinstance(self.content, str) else [part for part in self.content if "type" in part]
        kept = (blocks.without(Raw(to_json(part)), ("thinking", "tool_reference")) for part in blocks.as_blocks(typed))
        return [blocks.decode(part) for part in kept if part is not None]


class Line(Struct, rename="camel"):
    type: str
    uuid: str
    parent_uuid: str | None = None
    is_sidechain: bool = False
    is_meta: bool = False
    message: Said | None = None


def import_conversation(source: Path, history: History) -> None:
    """Claude Code stores one line per block, and the results of parallel calls on side branches."""
    lines = {line.uuid: line for line in _read(source) if not line.is_sidechain}
    replies: defaultdict[str, list[Json]] = defaultdict(list)
    results: dict[str, Json] = {}
    for line in lines.values():
        if line.message and line.type == "assistant" and line.message.model != "<synthetic>":
            replies[line.message.id or line.uuid] += line.message.parts
        elif line.message:
            results |= {part["tool_use_id"]: part for part in line.message.parts if "tool_use_id" in part}
    for line, said in _main_line(lines):
        if line.type == "assistant" and (content := replies.pop(said.id or line.uuid, None)) and history.entries:
            history.add_reply({"role": "assistant", "model": said.model, "content": content})
            for call_id in list(history.open_calls):
                found = results.get(call_id, {"content": LOST_CALL, "is_error": True})
                history.add_result(call_id, Result(found.get("content") or "", is_error=bool(found.get("is_error"))))
        elif line.type == "user" and (words := [part for part in said.parts if part["type"] != "tool_result"]):
            history.leave_server_calls()
            history.add_user(words, uuid=line.uuid, is_meta=line.is_meta)
    if not history.entries:
        raise UserError(f"{source} holds no conversation")


def _main_line(lines: dict[str, Line]) -> list[tuple[Line, Said]]:
    unvisited, chain = dict(lines), []
    uuid = next((line.uuid for line in reversed(lines.values()) if line.message), None)
    while line := unvisited.pop(uuid or "", None):
        if line.message:
            chain.append((line, line.message))
        uuid = line.parent_uuid
    return chain[::-1]


def _read(source: Path) -> Iterator[Line]:
    for text in source.read_bytes().removeprefix(b"\xef\xbb\xbf").split(b"\n"):
        try:
            # JavaScript may have cut an emoji in half, which only the standard library's parser lets through.
            yield msgspec.json.decode(to_json(json.loads(text.decode(errors="replace"))), type=Line)
        except (ValueError, RecursionError):
            continue
