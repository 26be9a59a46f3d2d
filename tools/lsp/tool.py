"""The LSP tool."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from permissions.paths import real_path
from tools.base import Access, Call, Json, Result, Tool, ToolError
from tools.files.disk import locate, missing
from tools.lsp.documents import Documents
from tools.lsp.positions import source_of, to_protocol
from tools.lsp.report import Report
from tools.lsp.server import Server, Servers
from tools.threads import in_thread
from tools.workspace import Workspace

Name = Literal[
    "goToDefinition", "findReferences", "hover", "documentSymbol", "workspaceSymbol", "goToImplementation",
    "prepareCallHierarchy", "incomingCalls", "outgoingCalls",
]  # fmt: skip
FromOne = Annotated[int, Meta(ge=1)]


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
    return report.has_limits and report.hides_any(await documents.request(OPERATIONS["goToDefinition"].method, params))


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
