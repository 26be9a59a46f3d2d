"""Tells one agent of the errors and warnings that its edits have brought about."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from permissions.paths import real_path
from tools.base import Result, ToolError
from tools.files.disk import file_size
from tools.lsp.documents import MAX_FILE_BYTES, Diagnostic, Document, Documents, as_sent, from_protocol
from tools.lsp.server import Server, Servers
from tools.text import replace_surrogates, single_spaced
from tools.workspace import Workspace

WAIT_SECONDS = 2.0
MOST_SHOWN = 20
MOST_CHARACTERS = 400

Key = tuple[int | None, str | int | None, str]
"""A diagnostic without its position, which every edit above it changes."""


class Edited(Struct):
    documents: Documents
    known: Counter[tuple[Key, str]]
    """What was there before or has been told, each with the text of its line."""
    seen: list[Diagnostic] | None = None


class Watch:
    def __init__(self, servers: Servers, workspace: Workspace, warn: Callable[[str], None]) -> None:
        self.servers, self._workspace, self._warn = servers, workspace, warn
        servers.join(workspace)
        self._edited: dict[Path, Edited] = {}
        self._checks: dict[asyncio.Task[None], Server] = {}
        self._warned: set[str] = set()

    def for_agent(self, workspace: Workspace, warn: Callable[[str], None]) -> Watch:
        return Watch(self.servers, workspace, warn)

    async def after_call(self, result: Result) -> str:
        """Waits briefly, and not at all for a server that is behind. What comes later is `news`."""
        if not result.written:
            return ""
        original = result.data.get("originalFile") if isinstance(result.data, dict) else None
        behind, awaited = set(self._checks.values()), []
        for written in result.written:
            path = Path(real_path(written))
            server = self.servers.for_file(path, self._workspace.root)
            if server and server.spec.diagnostics and not self._is_hidden(path):
                check = asyncio.create_task(self._check(server, path, original))
                self._checks[check] = server
                check.add_done_callback(self._checks.pop)
                awaited += [] if server in behind else [check]
        if awaited:
            await asyncio.wait(awaited, timeout=WAIT_SECONDS)
        return self.news()

    def news(self) -> str:
        lines = [line for path, edited in self._edited.items() for line in self._new_in(path, edited)]
        if len(lines) > MOST_SHOWN:
            lines[MOST_SHOWN:] = [f"And {len(lines) - MOST_SHOWN} more."]
        return "\n".join(["The language server reports new problems:", *lines]) if lines else ""

    async def close(self) -> None:
        for check in self._checks:
            check.cancel()
        await asyncio.gather(*self._checks, return_exceptions=True)

    async def _check(self, server: Server, path: Path, original: object) -> None:
        try:
            if file_size(path) > MAX_FILE_BYTES:
                return
            documents = await server.ready()
            async with documents.turn:
                if path not in self._edited or self._edited[path].documents is not documents:
                    known = await _before(documents, path, original)
                    documents.load(path)
                    self._edited[path] = Edited(documents, known)
                documents.refresh()
                documents.load(path)
            await documents.diagnose(path)
            if documents.can("diagnosticProvider"):  # An edit can break the files that were edited before it.
                for other in [other for other in self._edited if other != path]:
                    await documents.diagnose(other)
        except (ToolError, OSError) as error:
            if server.name not in self._warned:
                self._warned.add(server.name)
                self._warn(f"No diagnostics from the language server {server.name}: {error}")

    def _new_in(self, path: Path, edited: Edited) -> Iterator[str]:
        document = edited.documents.open.get(path)
        if not document or document.diagnostics is None or document.diagnostics is edited.seen:
            return
        edited.seen, lines = document.diagnostics, document.text.split("\n")
        new = _unknown(document.diagnostics, lines, edited.known)
        edited.known = _tally(document)
        for each in [] if self._is_hidden(path) else sorted(new, key=lambda each: each.severity or 1):
            line, column = from_protocol(lines, asdict(each.range.start))
            kind, code = "warning" if each.severity == 2 else "error", f" [{each.code}]" if each.code else ""
            message = single_spaced(f"{each.message}{code}", MOST_CHARACTERS)
            yield f"{self._workspace.shown(path)}:{line}:{column}: {kind}: {message}"

    def _is_hidden(self, path: Path) -> bool:
        hidden = self._workspace.policy.search_filter()
        return bool(hidden and hidden(str(path)))


async def _before(documents: Documents, path: Path, original: object) -> Counter[tuple[Key, str]]:
    """What was wrong before the first edit."""
    if not isinstance(original, str) or not original:
        return Counter()
    document = documents.show(path, as_sent(replace_surrogates(original)))
    await documents.diagnose(path)
    return _tally(document)


def _tally(document: Document) -> Counter[tuple[Key, str]]:
    lines = document.text.split("\n")
    return Counter(_mark(each, lines) for each in document.diagnostics or ())


def _mark(each: Diagnostic, lines: list[str]) -> tuple[Key, str]:
    line = each.range.start.line
    return (each.severity, each.code, each.message), lines[line][:200].strip() if 0 <= line < len(lines) else ""


def _unknown(found: list[Diagnostic], lines: list[str], known: Counter[tuple[Key, str]]) -> list[Diagnostic]:
    """Pairs each with a known one: first on a line that reads the same, then on any. The rest are new."""
    left, unpaired = known.copy(), []
    for each in found:
        mark = _mark(each, lines)
        left[mark] -= 1
        if left[mark] < 0:
            unpaired.append(each)
    anywhere, new = Counter(key for key, _ in left.elements()), []
    for each in unpaired:
        key, _ = _mark(each, lines)
        anywhere[key] -= 1
        if anywhere[key] < 0:
            new.append(each)
    return new
