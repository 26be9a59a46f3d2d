"""What Claude Code stores beside the messages: mentioned files, what hooks said, and prompts typed during a turn."""

from __future__ import annotations

from agent.core.blocks import as_blocks, note_block
from agent.model.assembly import text_of
from agent.text import to_json
from tools.text import Json

_TEXT_IS_CONTEXT = ("SessionStart", "UserPromptSubmit", "UserPromptExpansion")
_KEPT_AS_SENT = (
    "agent_mention",
    "async_hook_response",
    "compact_file_reference",
    "edited_text_file",
    "invoked_skills",
    "mcp_resource",
    "selected_lines_in_ide",
)


def attached_blocks(attachment: Json, rendered: object) -> list[Json]:
    """Empty for one that describes Claude Code's own set-up, such as its tools or its mode. We tell of ours."""
    match attachment:
        case {"type": "file", "filename": str(path), "content": {"type": str(kind), "file": dict(file)}}:
            return _file(path, kind, file)
        case {"type": "directory", "path": str(path), "content": str(names)}:
            return [note_block(f"The folder {path} was attached. It held:\n{names}")]
        case {"type": "nested_memory", "path": str(path), "content": {"content": str(text)}}:
            return [note_block(f"These instructions from {path} apply to the files that you worked on:\n{text}")]
        case {"type": "hook_success", "hookEvent": event, "content": str(text)} if event in _TEXT_IS_CONTEXT:
            return [note_block(text)] if text.strip() else []
        case {"type": "hook_additional_context", "content": list(texts)}:
            return [note_block(text) for text in texts if isinstance(text, str) and text.strip()]
        case {"type": "hook_blocking_error", "blockingError": {"blockingError": str(reason)}}:
            return [note_block(f"A hook objected: {reason}")]
        case {"type": "queued_command", "prompt": str() | list() as prompt}:
            return as_blocks(prompt if isinstance(prompt, str) else _blocks_among(prompt))
        case {"type": kind} if kind in _KEPT_AS_SENT and isinstance(rendered, list):
            contents = (message.get("content") for message in rendered if isinstance(message, dict))
            texts = [one if isinstance(one, str) else text_of(_blocks_among(one)) for one in contents]
            return [block for text in texts for block in as_blocks(text)]
    return []


def _file(path: str, kind: str, file: Json) -> list[Json]:
    heading = f"The file {path} was attached."
    match kind, file:
        case "text", {"content": str(text)}:
            return [note_block(f"{heading} From line {file.get('startLine', 1)} on, it read:\n{text}")]
        case "notebook", {"cells": list(cells)}:
            return [note_block(f"{heading} Its cells were:\n{to_json(cells).decode()}")]
        case "image", {"base64": str(data), "type": str(media_type)} if data:
            return [note_block(heading), _media("image", media_type, data)]
        case "pdf", {"base64": str(data)} if data:  # Claude Code may leave the content out.
            return [note_block(heading), _media("document", "application/pdf", data)]
    return [note_block(f"{heading} Read it if you need it.")]


def _media(kind: str, media_type: str, data: str) -> Json:
    return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}}


def _blocks_among(items: object) -> list[Json]:
    listed = items if isinstance(items, list) else []
    return [item for item in listed if isinstance(item, dict) and item.get("type") in ("text", "image", "document")]
