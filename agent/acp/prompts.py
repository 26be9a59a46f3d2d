"""From the blocks that an editor sends to a prompt."""

from __future__ import annotations

import asyncio
import base64
import binascii
import re
from urllib.parse import unquote, urlsplit

from acp import schema
from msgspec.structs import replace

from agent import UserError
from agent.core.blocks import as_blocks, note_block
from agent.core.feature import Feature
from agent.core.inbox import Prompt
from agent.core.session import Session
from tools.files.images import image_block
from tools.text import Json, fenced, text_block

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


class Attachments(Feature):
    """What came with a prompt follows it, as a mentioned file does. So no `@` or `/` in it counts as the user's."""

    def __init__(self) -> None:
        self.waiting: dict[str, list[Json]] = {}

    async def on_prompt(self, prompt: Prompt) -> list[Json]:
        return self.waiting.pop(prompt.uuid, [])


async def prompt_from(blocks: list[Block], session: Session) -> tuple[Prompt, list[Json]]:
    """The prompt, and its attachments."""
    words, images, attached = "", [], []
    for block in blocks:
        if isinstance(block, schema.TextContentBlock):
            words = _joined(words, block.text)
        elif isinstance(block, schema.ResourceContentBlock):
            path, lines = _place(block.uri)
            words = _joined(words, _mention(path + lines) if path else block.uri)  # Read then runs, under the rules.
        elif isinstance(block, schema.EmbeddedResourceContentBlock):
            path, lines = _place(block.resource.uri)
            words = _joined(words, name := f"{path}{lines}" if path else block.resource.uri)
            if path and _is_denied(path, session):
                attached += [note_block(f"The editor attached {name}, but a deny rule keeps it from you.")]
            else:
                attached += [note_block(f"The user attached {name}:"), await _resource(block.resource, name)]
        elif isinstance(block, schema.ImageContentBlock):
            images.append(await _image(block.data))
        else:
            raise UserError("Reins cannot listen to audio.")
    return Prompt([*as_blocks(words), *images], joins_turn=True), attached


def _is_denied(path: str, session: Session) -> bool:
    session.config.refresh()
    workspace = session.workspace
    return workspace.policy.decide("Read", {"file_path": path}, cwd=workspace.cwd).decision == "deny"


def with_text(prompt: Prompt, text: str) -> Prompt:
    images = [block for block in as_blocks(prompt.content) if block["type"] != "text"]
    return replace(prompt, content=[text_block(text), *images])


def _joined(words: str, more: str) -> str:
    return f"{words} {more}" if words[-1:].strip() and more[:1].strip() else words + more


def _mention(name: str) -> str:
    return "@" + name.replace(" ", "\\ ") if '"' in name else f'@"{name}"'


def _place(uri: str) -> tuple[str, str]:
    """The path of a `file:` URI, and its lines as a mention has them. Editors write `#L3:9` and `#L3-L9`."""
    if not uri.startswith(("file:///", "file://localhost/")):
        return "", ""
    parts = urlsplit(uri)
    lines = re.fullmatch(r"L(\d+)(?:[:-]L?(\d+))?", parts.fragment)
    return unquote(parts.path), f"#L{lines[1]}-{lines[2] or lines[1]}" if lines else ""


async def _resource(resource: schema.TextResourceContents | schema.BlobResourceContents, name: str) -> Json:
    if isinstance(resource, schema.TextResourceContents):
        return text_block(fenced(resource.text))
    kind = resource.mime_type or "an unknown type"
    if kind.startswith("image/"):
        return await _image(resource.blob)
    if kind == "application/pdf":
        return {"type": "document", "source": {"type": "base64", "media_type": kind, "data": resource.blob}}
    raise UserError(f"{name} is of {kind}. Reins takes text, images and PDFs.")


async def _image(encoded: str) -> Json:
    try:
        return await asyncio.to_thread(image_block, base64.b64decode(encoded))
    except binascii.Error:
        raise UserError("An image in the prompt is not valid base64.") from None
