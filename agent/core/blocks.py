"""Content blocks: making them valid, and looking at stored ones without decoding them whole."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import partial

import msgspec
from msgspec import Raw, Struct

from agent.text import to_json
from tools.base import Result
from tools.text import Json, text_block

THINKING = ("thinking", "redacted_thinking")
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
TOKENS_PER_PICTURE = 2500


class Outline(Struct):
    """The part of a block that pairs calls with results."""

    type: str = ""
    id: str = ""
    tool_use_id: str = ""


outline = partial(msgspec.json.decode, type=Outline)
decode = msgspec.json.Decoder(Json).decode


def encoded(content: list[Json]) -> list[Raw]:
    return [Raw(to_json(block)) for block in content]


def calls_in(content: list[Raw]) -> list[Json]:
    return [decode(block) for block in content if outline(block).type == "tool_use"]


def is_sound(stored: Raw) -> bool:
    """Whether a block read from a file has what we rely on."""
    try:
        kind = outline(stored).type
        return bool(decode(stored)["text"].strip() if kind == "text" else kind)
    except (ValueError, KeyError, AttributeError):
        return False


def note_block(text: str) -> Json:
    """Text from Reins itself, set apart from the user's words. Output that it quotes can neither end nor open one."""
    contained = re.sub(r"(?i)<(?=\s*+/?\s*+system-reminder)", "&lt;", text)
    return text_block(f"<system-reminder>\n{contained}\n</system-reminder>")


def as_blocks(content: str | list[Json]) -> list[Json]:
    """Content as blocks, without blank text (which the API refuses) or cache marks (which are ours to place)."""
    blocks = [text_block(content)] if isinstance(content, str) else content
    return [
        {key: value for key, value in block.items() if key != "cache_control"}
        for block in blocks
        if block["type"] != "text" or block.get("text", "").strip()
    ]


def result_block(call_id: str, result: Result) -> Json:
    content = result.content if isinstance(result.content, str) else as_blocks(result.content)
    if not (content.strip() if isinstance(content, str) else content):
        content = "(failed without a message)" if result.is_error else "(no output)"
    block = {"type": "tool_result", "tool_use_id": call_id, "content": content}
    return block | {"is_error": True} if result.is_error else block


def is_server_work(block: Json) -> bool:
    return block["type"] in SERVER_CALLS or "tool_use_id" in block or bool(block.get("citations"))


def may_hold(block: Raw, kinds: Collection[str]) -> bool:
    """Whether the block, or one inside it, may be of one of these kinds. Within text, the quotes would be escaped."""
    return any(b'"%s"' % kind.encode() in bytes(block) for kind in kinds)


def without(block: Raw, kinds: Collection[str]) -> Raw | None:
    """A block with `kinds` taken out: thinking vanishes, and anything else leaves a line of text in its place."""
    kind = outline(block).type
    if kind in THINKING:
        return None if "thinking" in kinds else block
    if not may_hold(block, kinds):
        return block

    def replaced(part: Json) -> Json:
        if part.get("type") in kinds:
            return text_block(f"Loaded {part['tool_name']}." if "tool_name" in part else f"[{part['type']} removed]")
        if part.get("type") == "tool_result" and isinstance(part.get("content"), list):
            return part | {"content": [replaced(inner) for inner in part["content"]]}
        return part

    return Raw(msgspec.json.encode(replaced(decode(block))))


def estimate_tokens(block: Raw) -> int:
    pictures = bytes(block).count(b'"type":"base64"') if len(block) > 4 * TOKENS_PER_PICTURE else 0
    return pictures * TOKENS_PER_PICTURE or len(block) // 4
