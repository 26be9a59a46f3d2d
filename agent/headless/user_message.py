"""A stream-json user message, checked before any of it can enter the history."""

from __future__ import annotations

import base64
from typing import Literal

import msgspec
from msgspec import Struct

from agent.core.seams import Prompt
from agent.errors import UserError
from agent.text import new_uuid, to_json
from tools.base import Json, ToolError


class Body(Struct):
    content: str | list[Json]
    role: Literal["user"] = "user"


class UserMessage(Struct):
    message: Body
    uuid: str | None = None
    client_composed: bool = False


def prompt_from(line: Json) -> Prompt:
    try:
        given = msgspec.json.decode(to_json(line), type=UserMessage)
        content = given.message.content
        content = content if isinstance(content, str) else [_checked(block) for block in content]
    except (ValueError, ToolError) as error:
        raise UserError(f"a user message on standard input is malformed: {error}") from None
    return Prompt(content, given.uuid or new_uuid(), verbatim=given.client_composed)


def _checked(block: Json) -> Json:
    match block:
        case {"type": "image", "source": {"type": "base64", "data": str(data)}}:
            from tools.files.images import image_block

            return image_block(base64.b64decode(data))
        case {"type": "text", "text": str()} | {"type": "image" | "document", "source": dict()}:
            return block
        case {"type": "search_result" | "container_upload"}:
            return block
    raise ValueError(f"a prompt cannot hold this {block.get('type')} block")
