"""The files that a running server has open, and what it finds wrong in them."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_to_bytes, urlsplit

import msgspec
from msgspec import Struct, field

from tools.base import ToolError
from tools.files.disk import read_bytes
from tools.files.text import readable
from tools.lsp.spec import ServerSpec
from tools.text import Json

if TYPE_CHECKING:
    from tools.lsp.connection import Connection

MAX_FILE_BYTES = 10 << 20

MOST_OPEN = 50
REQUEST_SECONDS = 30.0
PUSH_SECONDS = 5.0
QUIET_SECONDS = 0.15
"""Some servers publish twice: syntax first, then types."""


def source_of(path: Path) -> str:
    return as_sent(readable(read_bytes(path, MAX_FILE_BYTES)))


def as_sent(text: str) -> str:
    """A lone CR would end a line for the server, though not for Read."""
    return text.replace("\r\n", "\n").replace("\r", " ")


def to_protocol(text: str, line: int, character: int) -> Json:
    lines = text.removesuffix("\n").split("\n")
    if line > len(lines):
        raise ToolError(f"There is no line {line}: the file has {len(lines)}.")
    row = lines[line - 1]
    if character > len(row) + 1:
        raise ToolError(f"There is no character {character} in line {line}, which has {len(row)}: {row[:200]}")
    return {"line": line - 1, "character": len(row[: character - 1].encode("utf-16-le")) // 2}


def from_protocol(lines: list[str], position: Json) -> tuple[int, int]:
    line, units = position["line"], position["character"]
    if not 0 <= line < len(lines):
        return line + 1, units + 1
    return line + 1, len(lines[line][:units].encode("utf-16-le")[: units * 2].decode("utf-16-le", "ignore")) + 1


def path_of(uri: str) -> Path | None:
    """None for what is no file, such as a class inside an archive."""
    parts = urlsplit(uri)
    return Path(os.path.normpath(os.fsdecode(unquote_to_bytes(parts.path)))) if parts.scheme == "file" else None


class Position(Struct):
    line: int
    character: int


class Span(Struct):
    start: Position


class Diagnostic(Struct):
    range: Span
    message: str
    severity: int | None = None
    code: str | int | None = None


class Document(Struct):
    text: str
    version: int = 1
    stamp: tuple[int, int] | None = None
    """The file's change time and size when `text` was read from it."""
    diagnostics: list[Diagnostic] | None = None
    """None until the server has spoken of this version."""
    spoken: asyncio.Event = field(default_factory=asyncio.Event)


class Documents:
    def __init__(self, connection: Connection, spec: ServerSpec, capabilities: Json) -> None:
        self.connection, self._spec, self._capabilities = connection, spec, capabilities
        self.open: dict[Path, Document] = {}
        self.turn = asyncio.Lock()
        """Held while the server must see one particular text."""

    def can(self, provider: str) -> bool:
        return self._capabilities.get(provider) not in (None, False)

    async def request(self, method: str, params: Json) -> Any:
        return await self.connection.request(method, params, REQUEST_SECONDS)

    def refresh(self) -> None:
        """Catch up with changes that commands or the user have made."""
        for path in list(self.open):
            try:
                self.load(path)
            except (ToolError, OSError):
                self._close(path)

    def load(self, path: Path) -> Document:
        """Show the server the file as it is on disk."""
        status = os.stat(path)
        stamp = status.st_ctime_ns, status.st_size
        if (before := self.open.get(path)) and before.stamp == stamp:
            return before
        document = self.show(path, source_of(path))
        document.stamp = stamp
        sync = self._capabilities.get("textDocumentSync")
        if document is not before and isinstance(sync, dict) and (save := sync.get("save")) not in (None, False):
            text = {"text": document.text} if isinstance(save, dict) and save.get("includeText") else {}
            self.connection.notify("textDocument/didSave", {"textDocument": {"uri": path.as_uri()}, **text})
        return document

    def show(self, path: Path, text: str) -> Document:
        before = self.open.get(path)
        if before and before.text == text:
            return before
        self.open.pop(path, None)
        document = self.open[path] = Document(text, before.version + 1 if before else 1)
        named = {"uri": path.as_uri(), "version": document.version}
        if before:
            change = {"textDocument": named, "contentChanges": [{"text": text}]}
            self.connection.notify("textDocument/didChange", change)
        else:
            item = named | {"languageId": self._spec.language_of(path) or "", "text": text}
            self.connection.notify("textDocument/didOpen", {"textDocument": item})
        if len(self.open) > MOST_OPEN:
            self._close(next(iter(self.open)))
        return document

    async def diagnose(self, path: Path) -> None:
        """Bring an open file's diagnostics up to date, by asking for them or by waiting until they come."""
        if not (document := self.open.get(path)):
            return
        if self.can("diagnosticProvider"):
            report = await self.request("textDocument/diagnostic", {"textDocument": {"uri": path.as_uri()}})
            _take(document, report.get("items") if isinstance(report, dict) else None)
        elif document.diagnostics is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(document.spoken.wait(), PUSH_SECONDS)
                await asyncio.sleep(QUIET_SECONDS)

    def published(self, params: Json) -> None:
        path = path_of(params["uri"])
        if path and (document := self.open.get(path)) and params.get("version") in (None, document.version):
            _take(document, params["diagnostics"])

    def _close(self, path: Path) -> None:
        if self.open.pop(path, None):
            self.connection.notify("textDocument/didClose", {"textDocument": {"uri": path.as_uri()}})


def _take(document: Document, items: object) -> None:
    with suppress(msgspec.ValidationError):
        found = msgspec.convert(items, list[Diagnostic])
        document.diagnostics = [each for each in found if each.severity in (None, 1, 2)]
    document.spoken.set()
