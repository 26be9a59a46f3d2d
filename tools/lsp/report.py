"""A server's answers as short text, without the files that Read limits keep from the model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tools.base import Json, ToolError
from tools.lsp.positions import from_protocol, path_of, source_of
from tools.workspace import Workspace

MOST_RESULTS = 200
MOST_CHARACTERS = 160
KINDS = (
    "symbol", "file", "module", "namespace", "package", "class", "method", "property", "field", "constructor", "enum",
    "interface", "function", "variable", "constant", "string", "number", "boolean", "array", "object", "key", "null",
    "enum member", "struct", "event", "operator", "type parameter",
)  # fmt: skip


class Report:
    def __init__(self, workspace: Workspace, asked_about: Path) -> None:
        self._workspace, self._uri = workspace, asked_about.as_uri()
        self._hidden = workspace.policy.search_filter(asked_about)
        self.has_limits = self._hidden is not None
        self._sources: dict[Path, list[str]] = {}
        self.count = 0
        self.files: set[str] = set()

    def text(self, lines: Iterable[str]) -> str:
        shown = list(lines)
        if self.count > len(shown) >= MOST_RESULTS:
            shown.append(f"And {self.count - MOST_RESULTS} more.")
        return "\n".join(shown)

    def locations(self, found: Any) -> Iterator[str]:
        for each in found if isinstance(found, list) else [found]:
            uri, span = each.get("targetUri") or each["uri"], each.get("targetSelectionRange") or each["range"]
            if self._admits(uri):
                yield f"{self._place(uri, span)}{self._excerpt(uri, span)}"

    def hover(self, found: Json) -> Iterator[str]:
        contents = found["contents"]
        for piece in contents if isinstance(contents, list) else [contents]:
            if text := (piece if isinstance(piece, str) else piece["value"]).strip():
                self.count = 1
                yield text

    def symbols(self, found: list[Json], depth: int = 0) -> Iterator[str]:
        for each in found:
            where = each.get("location") or each
            uri, span = where.get("uri", self._uri), where.get("selectionRange") or where.get("range")
            if self._admits(uri):
                place = self._place(uri, span) if "uri" in where else self._position(uri, where["selectionRange"])
                yield f"{'  ' * depth}{place}: {_described(each)}"
            yield from self.symbols(each.get("children") or [], depth + 1)

    def calls(self, found: list[Json]) -> Iterator[str]:
        """The calls lie in the caller's file, which for outgoing ones is the function that was asked about."""
        for each in found:
            item = each.get("from") or each["to"]
            caller = item["uri"] if "from" in each else each["caller"]
            if not self._is_hidden(caller) and self._admits(item["uri"]):
                sites = ", ".join(self._place(caller, span) for span in each["fromRanges"][:10])
                place = self._place(item["uri"], item["selectionRange"])
                yield f"{place}: {_described(item)}" + (f", with the call at {sites}" if sites else "")

    def hides_any(self, locations: Any) -> bool:
        listed = locations if isinstance(locations, list) else [locations] if locations else []
        return any(self._is_hidden(each.get("targetUri") or each["uri"]) for each in listed)

    def _admits(self, uri: str) -> bool:
        if self._is_hidden(uri):
            return False
        self.count += 1
        self.files.add(uri)
        return self.count <= MOST_RESULTS

    def _is_hidden(self, uri: str) -> bool:
        return bool(self._hidden and (path := path_of(uri)) and self._hidden(str(path)))

    def _place(self, uri: str, span: Json | None) -> str:
        name = self._workspace.shown(path_of(uri) or uri)
        return f"{name}:{self._position(uri, span)}" if span else name

    def _position(self, uri: str, span: Json) -> str:
        return "{}:{}".format(*from_protocol(self._lines(uri), span["start"]))

    def _excerpt(self, uri: str, span: Json) -> str:
        """Only from files that Read could open without asking."""
        path, lines, line = path_of(uri), self._lines(uri), span["start"]["line"]
        is_free = path and 0 <= line < len(lines) and self._workspace.policy.is_working(path)
        return f": {lines[line].strip()[:MOST_CHARACTERS]}" if is_free else ""

    def _lines(self, uri: str) -> list[str]:
        if (path := path_of(uri)) is None:
            return []
        if path not in self._sources:
            try:
                self._sources[path] = source_of(path).split("\n")
            except (ToolError, OSError):
                self._sources[path] = []
        return self._sources[path]


def _described(symbol: Json) -> str:
    kind = KINDS[symbol["kind"]] if 0 < symbol["kind"] < len(KINDS) else KINDS[0]
    inside = f" in {symbol['containerName']}" if symbol.get("containerName") else ""
    detail = f" ({symbol['detail']})" if symbol.get("detail") else ""
    return " ".join(f"{kind} {symbol['name']}{inside}{detail}"[:MOST_CHARACTERS].split())
