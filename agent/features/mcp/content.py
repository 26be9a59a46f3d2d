"""What a server sends, as blocks for the model. Decoding images is slow: call these off the event loop."""

from __future__ import annotations

import base64
import hashlib
import mimetypes
import zlib
from typing import Any

import msgspec

from tools.base import ToolError
from tools.files.images import image_block
from tools.text import Json, text_block
from tools.workspace import Workspace

MOST_IMAGES = 20
_PNG = b"\x89PNG\r\n\x1a\n"


class Converter:
    """For one result. Binary content that is not a usable image goes to a file, and the model gets its path."""

    def __init__(self, workspace: Workspace, images: int = MOST_IMAGES) -> None:
        self._workspace = workspace
        self._images_left = images

    def result(self, result: Json) -> list[Json]:
        blocks = [self.block(item) for item in result.get("content", ())]
        texts = [item["text"] for item in result.get("content", ()) if item["type"] == "text"]
        if (data := result.get("structuredContent")) is not None and not _is_repeated(data, texts):
            blocks.append(text_block(msgspec.json.encode(data).decode()))
        return blocks

    def block(self, item: Json) -> Json:
        match item["type"]:
            case "text":
                return text_block(item["text"])
            case "resource":
                return self.resource(item["resource"])
            case "resource_link":
                return text_block(f"Resource {item['name']} is at {item['uri']} {item.get('description', '')}".strip())
        return self._binary(item.get("data", ""), item.get("mimeType", ""), item["type"] == "image")

    def resource(self, contents: Json) -> Json:
        if "text" in contents:
            return text_block(f"Resource {contents['uri']}:\n{contents['text']}")
        kind = contents.get("mimeType", "")
        return self._binary(contents["blob"], kind, kind.startswith("image/"))

    def save(self, encoded: str, kind: str) -> str:
        data = _decoded(encoded)
        suffix = mimetypes.guess_extension(kind.partition(";")[0].strip()) or ".bin"
        path = self._workspace.output_file(f"mcp-{hashlib.sha256(data).hexdigest()[:16]}{suffix}")
        path.write_bytes(data)
        return str(path)

    def _binary(self, encoded: str, kind: str, is_image: bool) -> Json:
        trouble = ""
        if is_image and self._images_left:
            self._images_left -= 1
            try:
                return image_block(_without_damaged_notes(_decoded(encoded)))
            except ToolError as error:
                trouble = f"{error} "
        try:
            return text_block(f"{trouble}The {kind or 'binary'} content is saved in {self.save(encoded, kind)}")
        except (ToolError, OSError) as error:
            return text_block(f"Some {kind or 'binary'} content was left out: {error}")


def _is_repeated(data: Any, texts: list[str]) -> bool:
    """Servers should send the same data as text too, and the model need not pay for it twice."""
    values = list(map(_json_or_text, texts))
    if isinstance(data, dict) and data.keys() == {"result"} and texts:  # How the official package wraps a non-object.
        return data in values or data["result"] in (*texts, *values, texts, values)
    return data in values


def _json_or_text(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text


def _decoded(encoded: str) -> bytes:
    data = encoded.rpartition(",")[2]  # Some send a `data:` URL, and some the alphabet for URLs.
    try:
        return base64.b64decode(data.replace("-", "+").replace("_", "/") + "==")
    except ValueError:
        raise ToolError("It is not valid base64.") from None


def _without_damaged_notes(image: bytes) -> bytes:
    """Browsers pass over an optional PNG chunk with a wrong checksum, so such images get shipped. Pillow refuses."""
    if not image.startswith(_PNG):
        return image
    kept, at = [_PNG], len(_PNG)
    while chunk := image[at : at + 12 + int.from_bytes(image[at : at + 4])]:
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        at += len(chunk)
    return b"".join(kept)
