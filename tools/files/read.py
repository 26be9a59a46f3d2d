"""The Read tool."""

import asyncio
import re
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from permissions.paths import real_path
from tools.base import Access, Call, Result, ToolError
from tools.files.disk import MAX_BYTES, by_size, file_size, locate, missing, open_file, read_bytes
from tools.files.paging import NotText, read_text
from tools.files.seen import digest_of
from tools.text import Json
from tools.tool import Tool

MAX_TOKENS = 25_000
BYTES_PER_TOKEN = 4
LARGE_FACTOR = 4
IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".ico", ".avif", ".heic", ".ppm", ".pgm")
SIGNATURES = {".pdf": b"%PDF-", ".png": b"\x89PNG", ".jpg": b"\xff\xd8\xff", ".gif": b"GIF8", ".webp": b"RIFF....WEBP"}


class ReadInput(Struct):
    file_path: Annotated[str, Meta(description="Absolute path")]
    offset: Annotated[int, Meta(ge=0, description="First line (notebook: cell), from 1")] | None = None
    limit: Annotated[int, Meta(ge=1, description="Number of lines")] | None = None
    pages: Annotated[str, Meta(description='PDF pages, such as "1-5"; at most 20')] | None = None
    allow_large: Annotated[bool, Meta(description="Allow a page four times as long")] = False


class Read(Tool[ReadInput]):
    name = "Read"
    description = (
        "Read a file. Text comes as numbered lines: the number, a tab, then the line. A long file gives its first "
        "page; use offset and limit for the rest. Also shows images, PDFs (over 10 pages, give pages) and Jupyter "
        "notebooks. Not for directories."
    )
    input = ReadInput
    read_only = True
    starts_early = True
    output_limit = sys.maxsize  # Read pages by itself, and a saved copy could only be read with Read.

    def parse(self, raw: Json) -> ReadInput:
        return super().parse(raw | {"pages": str(raw["pages"])} if type(raw.get("pages")) is int else raw)

    def label(self, args: ReadInput) -> str:
        return self.workspace.shown(args.file_path)

    async def access(self, args: ReadInput) -> Access:
        return Access(msgspec.to_builtins(args) | {"file_path": str(self._target(args))})

    async def run(self, args: ReadInput, call: Call) -> Result:
        path = self._target(args)
        unsaved = await self.workspace.buffers.unsaved(real_path(path)) if self.workspace.buffers else None
        try:
            size = file_size(path) if unsaved is None else len(unsaved)
        except (FileNotFoundError, NotADirectoryError):
            raise missing(path, self.workspace.cwd) from None
        result, digest = await self._view(args, path, size, unsaved)
        if size <= MAX_BYTES:
            call.if_delivered(partial(self.workspace.seen.record, real_path(path), digest))
        result.read = [path]
        return result

    def _target(self, args: ReadInput) -> Path:
        return locate(self.workspace.path(args.file_path))

    async def _view(self, args: ReadInput, path: Path, size: int, unsaved: bytes | None) -> tuple[Result, str]:
        """What the model sees, and the digest of the bytes that it came from."""
        usual = min(MAX_TOKENS, self.workspace.context_window // 4)
        tokens = self.workspace.number("CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS", usual)
        budget = tokens * BYTES_PER_TOKEN * (LARGE_FACTOR if args.allow_large else 1)
        suffix = path.suffix.lower()
        if suffix not in (*IMAGES, ".pdf", ".ipynb"):
            try:
                return await read_text(path, size, args.offset, args.limit, budget, unsaved)
            except NotText:
                if not (suffix := _suffix_by_signature(path)):
                    raise
        data = await by_size(size, read_bytes, path) if unsaved is None else unsaved
        from tools.files import formats

        if suffix == ".ipynb":
            try:
                result = await asyncio.to_thread(formats.notebook, path, data, args.offset, args.limit, budget)
            except ToolError as error:  # As text it can be repaired, say after a merge conflict.
                result, digest = await read_text(path, size, args.offset, args.limit, budget, unsaved)
                result.content = f"[{error} It is shown as plain text.]\n{result.text}"
                return result, digest
        elif suffix == ".pdf":
            result = await formats.pdf(path, data, args.pages, budget)
        else:
            result = await asyncio.to_thread(formats.image, path, data)
        return result, await by_size(size, digest_of, data)


def _suffix_by_signature(path: Path) -> str:
    """Downloads and uploads often lack their extension."""
    with open_file(path) as file:
        head = file.read(12)
    return next((suffix for suffix, signature in SIGNATURES.items() if re.match(signature, head, re.DOTALL)), "")
