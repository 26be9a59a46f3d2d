"""The life of one language server: started on first use, restarted after a crash, and ended with the session."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from tools.base import ToolError
from tools.concurrency import in_thread
from tools.lsp.documents import Documents
from tools.lsp.spec import ServerSpec
from tools.shell.stdio_server import start_child
from tools.text import Json
from tools.variables import fill_variables
from tools.workspace import Workspace

if TYPE_CHECKING:
    from tools.lsp.connection import Connection

CAPABILITIES = {
    "general": {"positionEncodings": ["utf-16"]},
    "workspace": {"configuration": True, "workspaceFolders": True, "symbol": {}},
    "textDocument": {
        "synchronization": {"didSave": True},
        "publishDiagnostics": {"versionSupport": True},
        "diagnostic": {},
        "hover": {"contentFormat": ["markdown", "plaintext"]},
        "definition": {"linkSupport": True},
        "implementation": {"linkSupport": True},
        "references": {},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "callHierarchy": {},
    },
}
ACKNOWLEDGED = (
    "client/registerCapability",
    "client/unregisterCapability",
    "window/showMessageRequest",
    "window/workDoneProgress/create",
    "workspace/diagnostic/refresh",
)


class Server:
    def __init__(self, name: str, spec: ServerSpec, root: Path, env: dict[str, str]) -> None:
        self.name, self.spec, self._env = name, spec, env
        self.folder = Path(os.path.realpath(root / spec.workspace_folder))
        self._documents: Documents | None = None
        self._life: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()
        """The latest start has succeeded or failed."""
        self._restarts = 0
        self._failure = ""

    async def ready(self) -> Documents:
        """A cancelled wait leaves the server starting, for the next call."""
        if self._life and not self._life.done() and self._failure:
            await asyncio.wait([self._life])
        if self._life is None or self._life.done():
            if self._life and (not self.spec.restart_on_crash or self._restarts >= self.spec.max_restarts):
                raise ToolError(f"{self._failure}; it is not started again in this session")
            self._restarts += self._life is not None
            self._settled, self._failure = asyncio.Event(), ""
            self._life = asyncio.create_task(self._live())
        await self._settled.wait()
        if self._documents is None:
            raise ToolError(self._failure)
        return self._documents

    async def close(self) -> None:
        if self._life is None:
            return
        try:
            if self._documents:
                with suppress(ToolError):
                    await self._documents.connection.request("shutdown", None, self.spec.shutdown_timeout / 1000)
            if self._documents:
                self._documents.connection.notify("exit")
        finally:
            if not self._failure:  # Otherwise it is ending already.
                self._life.cancel()
            await asyncio.wait([self._life])

    async def _live(self) -> None:
        argv = [fill_variables(word, self._env) for word in (self.spec.command, *self.spec.args)]
        env = self._env | {name: fill_variables(text, self._env) for name, text in self.spec.env.items()}
        try:
            async with start_child(argv, self.folder, env) as child:
                module = await in_thread(import_module, "tools.lsp.connection")
                await self._serve(module.Connection(child, self._handlers()))
        except (ToolError, OSError) as error:
            self._end(str(error))
        finally:
            self._end("it was stopped")

    async def _serve(self, connection: Connection) -> None:
        try:
            reply = await connection.request("initialize", self._greeting(), self.spec.startup_timeout / 1000)
            if not isinstance(reply, dict) or not isinstance(reply.get("capabilities"), dict):
                raise ToolError("its answer to initialize names no capabilities")
            connection.notify("initialized", {})
            if self.spec.settings is not None:
                connection.notify("workspace/didChangeConfiguration", {"settings": self.spec.settings})
            self._documents = Documents(connection, self.spec, reply["capabilities"])
            self._settled.set()
            self._end(await connection.ended)
        except ToolError as error:
            self._end(str(error))
        finally:
            connection.close()

    def _end(self, why: str) -> None:
        self._documents, self._failure = None, self._failure or why
        self._settled.set()

    @property
    def _folders(self) -> list[Json]:
        return [{"uri": self.folder.as_uri(), "name": self.folder.name}]

    def _greeting(self) -> Json:
        options = self.spec.initialization_options
        return {
            "processId": os.getpid(),
            "clientInfo": {"name": "reins"},
            "rootPath": str(self.folder),
            "rootUri": self.folder.as_uri(),
            "workspaceFolders": self._folders,
            "capabilities": CAPABILITIES,
            "initializationOptions": {} if options is None else options,
        }

    def _published(self, params: Json) -> None:
        if self._documents:
            self._documents.published(params)

    def _handlers(self) -> dict[str, Callable[[Any], Any]]:
        return dict.fromkeys(ACKNOWLEDGED, lambda _: None) | {
            "textDocument/publishDiagnostics": self._published,
            "workspace/configuration": lambda params: [self.spec.section(i.get("section")) for i in params["items"]],
            "workspace/workspaceFolders": lambda _: self._folders,
            "workspace/applyEdit": lambda _: {"applied": False},
        }


class Servers:
    """Shared by a session and its subagents. Each root, such as a worktree, gets processes of its own."""

    def __init__(self, specs: dict[str, ServerSpec], env: dict[str, str]) -> None:
        self.specs, self._env = specs, env
        self._made: dict[tuple[str, Path], Server] = {}
        self._users: list[Workspace] = []

    @classmethod
    def declared(cls, entries: Json, env: dict[str, str], warn: Callable[[str], None]) -> Servers | None:
        """None if no entry can be used."""
        specs = {}
        for name, entry in entries.items():
            try:
                specs[name] = msgspec.convert(entry, ServerSpec)
            except msgspec.ValidationError as error:
                warn(f"Skipped the language server {name}: {error}")
        return cls(specs, env) if specs else None

    def for_file(self, path: Path, root: Path) -> Server | None:
        name = next((name for name, spec in self.specs.items() if spec.language_of(path)), None)
        return None if name is None else self.named(name, root)

    def named(self, name: str, root: Path) -> Server:
        if (name, root) not in self._made:
            self._made[name, root] = Server(name, self.specs[name], root, self._env)
        return self._made[name, root]

    def join(self, workspace: Workspace) -> None:
        self._users.append(workspace)
        workspace.cleanup.push_async_callback(self._leave, workspace)

    async def _leave(self, workspace: Workspace) -> None:
        """A workflow may go through a thousand worktrees, so a root's servers end with its last agent."""
        self._users.remove(workspace)
        roots = {user.root for user in self._users}
        await asyncio.gather(*[self._made.pop(key).close() for key in list(self._made) if key[1] not in roots])
