"""The LSP tool."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from permissions.paths import real_path
from tools.base import Access, Call, Result, ToolError
from tools.concurrency import in_thread
from tools.files.disk import locate, missing
from tools.lsp.documents import Documents, from_protocol, path_of, source_of, to_protocol
from tools.lsp.server import Server, Servers
from tools.text import Json, single_spaced
from tools.tool import Tool
from tools.workspace import Workspace

MOST_RESULTS = 200
MOST_CHARACTERS = 160
KINDS = (
    "symbol", "file", "module", "namespace", "package", "class", "method", "property", "field", "constructor", "enum",
    "interface", "function", "variable", "constant", "string", "number", "boolean", "array", "object", "key", "null",
    "enum member", "struct", "event", "operator", "type parameter",
)  # fmt: skip

Name = Literal[
    "goToDefinition", "findReferences", "hover", "documentSymbol", "workspaceSymbol", "goToImplementation",
    "prepareCallHierarchy", "incomingCalls", "outgoingCalls",
]  # fmt: skip
FromOne = Annotated[int, Meta(ge=1)]


class Report:
    def __init__(self, workspace: Workspace, asked_about: Path) -> None:
        self._workspace, self._uri = workspace, asked_about.as_uri()
        self._hidden = workspace.policy.search_filter(asked_about)
        self.has_restrictions = self._hidden is not None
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
    return single_spaced(f"{kind} {symbol['name']}{inside}{detail}", MOST_CHARACTERS)


class Operation(Struct):
    method: str
    show: Callable[[Report, Any], Iterator[str]]
    at_position: bool = True
    then: str = ""
    """The request to make about each item that `method` gives."""


_PREPARE = "textDocument/prepareCallHierarchy"
OPERATIONS: dict[Name, Operation] = {
    "goToDefinition": Operation("textDocument/definition", Report.locations),
    "findReferences": Operation("textDocument/references", Report.locations),
    "hover": Operation("textDocument/hover", Report.hover),
    "documentSymbol": Operation("textDocument/documentSymbol", Report.symbols, at_position=False),
    "workspaceSymbol": Operation("workspace/symbol", Report.symbols, at_position=False),
    "goToImplementation": Operation("textDocument/implementation", Report.locations),
    "prepareCallHierarchy": Operation(_PREPARE, Report.symbols),
    "incomingCalls": Operation(_PREPARE, Report.calls, then="callHierarchy/incomingCalls"),
    "outgoingCalls": Operation(_PREPARE, Report.calls, then="callHierarchy/outgoingCalls"),
}


class LspInput(Struct, rename="camel", omit_defaults=True):
    operation: Name
    file_path: Annotated[str, Meta(description="For workspaceSymbol, any file in the language to search")]
    line: FromOne | None = None
    character: FromOne | None = None
    query: Annotated[str | None, Meta(description="For workspaceSymbol: the name, or part of it")] = None


class Lsp(Tool[LspInput]):
    name = "LSP"
    input = LspInput
    read_only = True
    output_limit = 40_000

    def __init__(self, workspace: Workspace, servers: Servers) -> None:
        super().__init__(workspace)
        self._servers = servers
        self._endings = ", ".join(sorted({e for spec in servers.specs.values() for e in spec.extension_to_language}))
        self.description = (
            "Ask a language server about code: a symbol's definition, references, type and documentation (hover), "
            "implementations, callers and callees, or the symbols of a file or of the project. Put `line` and "
            "`character` on the symbol's name; both count from 1, and a tab is one character. documentSymbol and "
            f"workspaceSymbol need neither. Results are path:line:character. It serves these files: {self._endings}"
        )

    def label(self, args: LspInput) -> str:
        place = f"{self.workspace.shown(args.file_path)}{f':{args.line}' if args.line else ''}"
        return f"{args.operation} {args.query or place}"

    async def access(self, args: LspInput) -> Access:
        return Access(msgspec.to_builtins(args) | {"filePath": str(self._path(args))})

    async def run(self, args: LspInput, call: Call) -> Result:
        operation, path = OPERATIONS[args.operation], Path(real_path(self._path(args)))
        if not os.path.exists(path):
            raise missing(self._path(args), self.workspace.cwd)
        params, server = _params(args, operation, path), self._server(path)
        report = Report(self.workspace, path)
        try:
            documents = await server.ready()
            found = await _ask(documents, operation, path, params)
            if found and args.operation == "hover" and await _is_defined_out_of_sight(documents, params, report):
                found = {"contents": "It is defined in a file that a Read rule covers, so nothing of it is shown."}
            text = await in_thread(report.text, operation.show(report, found)) if found else ""
        except ToolError as error:
            raise ToolError(f"The language server {server.name} failed: {error}. Grep and Read still work.") from None
        except (LookupError, TypeError, AttributeError, ValueError):
            raise ToolError(f"The language server {server.name} gave an answer that makes no sense.") from None
        if not text:
            hint = " Check that the position is on a symbol's name." if operation.at_position else ""
            text = f"Nothing was found.{hint}"
        counts = {"resultCount": report.count, "fileCount": len(report.files)}
        return Result(text, {"operation": args.operation, "result": text, "filePath": args.file_path, **counts})

    def _path(self, args: LspInput) -> Path:
        return locate(self.workspace.path(args.file_path))

    def _server(self, path: Path) -> Server:
        if server := self._servers.for_file(path, self.workspace.root):
            return server
        raise ToolError(f"No language server is set up for {path.name}. There are servers for: {self._endings}")


def _params(args: LspInput, operation: Operation, path: Path) -> Json:
    text = source_of(path)
    if args.operation == "workspaceSymbol":
        return {"query": args.query or ""}
    params: Json = {"textDocument": {"uri": path.as_uri()}}
    if operation.at_position:
        if args.line is None or args.character is None:
            raise ToolError(f"{args.operation} needs `line` and `character`, both counted from 1.")
        params["position"] = to_protocol(text, args.line, args.character)
    return params | {"context": {"includeDeclaration": True}} if args.operation == "findReferences" else params


async def _is_defined_out_of_sight(documents: Documents, params: Json, report: Report) -> bool:
    """A hover quotes the definition, often with its value, and does not say from which file."""
    return report.has_restrictions and report.hides_any(
        await documents.request(OPERATIONS["goToDefinition"].method, params)
    )


async def _ask(documents: Documents, operation: Operation, path: Path, params: Json) -> Any:
    async with documents.turn:
        documents.refresh()
        documents.load(path)
    found = await documents.request(operation.method, params)
    if not operation.then:
        return found
    calls = []
    for item in (found or [])[:10]:
        answers = await documents.request(operation.then, {"item": item})
        calls += [answer | {"caller": item["uri"]} for answer in answers or ()]
    return calls
