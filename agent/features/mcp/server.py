"""The life of one server: connecting in the background, failing, coming back, and ending."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from agent.core.host import AskClient
from agent.features.mcp.elicitation import Elicitor
from agent.features.mcp.spec import CLOSED, Catalogue, Failure, ServerEntry, ServerSetup
from tools.base import ToolError
from tools.shell.stdio_server import Exited, start_child
from tools.text import Json, plural
from tools.workspace import Workspace

if TYPE_CHECKING:
    from agent.features.mcp.link import Link
    from agent.features.mcp.remote import Remote

T = TypeVar("T")
Status = Literal["pending", "connected", "failed", "needs-auth", "disabled"]
CLOSE_SECONDS = 1.2
SILENCE_SECONDS = 600
"""A call without a limit of its own ends after this long with neither a result nor progress."""


async def package_loaded() -> None:
    await asyncio.shield(asyncio.wrap_future(_loading()))


@cache
def _loading() -> Future[None]:
    """The import takes a second. A thread keeps the keyboard alive meanwhile, and as a daemon never delays an exit."""
    loaded: Future[None] = Future()

    def load() -> None:
        try:
            for module in (
                "agent.features.mcp.link",
                "agent.features.mcp.content",
                "anyio._backends._asyncio",
                "jsonschema",
            ):
                import_module(module)
            loaded.set_result(None)
        except Exception as error:
            loaded.set_exception(error)

    threading.Thread(target=load, daemon=True).start()
    return loaded


class Server(ServerSetup):
    def __init__(
        self,
        entry: ServerEntry,
        workspace: Workspace,
        elicitor: Elicitor,
        ask_client: AskClient | None,
        on_change: Callable[[Server], None],
    ) -> None:
        super().__init__(entry, workspace, elicitor, ask_client)
        self.status: Status = "pending" if entry.enabled else "disabled"
        self.error = ""
        self.catalogue = Catalogue()
        """It outlasts a lost connection, since calling a tool connects again."""
        self.resources: list[Json] = []
        """As last listed."""
        self._on_change = on_change
        self._call_seconds = (self.spec.timeout or workspace.number("MCP_TOOL_TIMEOUT", 0)) / 1000
        self._challenge: Any = None
        self._link: Link | None = None
        self._connection: asyncio.Task[None] | None = None
        self._requests: set[asyncio.Task[Any]] = set()
        self._ending: set[asyncio.Task[Any]] = set()
        self._settled = asyncio.Event()

    @property
    def summary(self) -> str:
        return f"connected, {plural(len(self.catalogue.tools), 'tool')}" if self.status == "connected" else self.status

    @property
    def can_log_in(self) -> bool:
        return self.spec.type in ("http", "sse")

    def start(self) -> None:
        if self.status == "pending" and not self._connection:
            self._connection = asyncio.create_task(self._connect())

    async def settled(self) -> None:
        """Until it has connected or failed, which takes MCP_TIMEOUT at most."""
        while self.status == "pending":
            self.start()
            await self._settled.wait()

    def restart(self) -> None:
        self._become("pending")
        self.start()

    def disable(self) -> None:
        self.catalogue, self.resources = Catalogue(), []
        self._become("disabled")

    async def close(self) -> None:
        self._on_change = lambda server: None
        self.disable()
        if self._ending:
            await asyncio.wait(self._ending, timeout=2 * CLOSE_SECONDS)

    async def require(self) -> Link:
        """The live connection. One that was lost gets a new try."""
        if self.status in ("failed", "needs-auth"):
            self.restart()
        await self.settled()
        if not self._link:
            raise ToolError(self.trouble)
        return self._link

    @property
    def trouble(self) -> str:
        if self.status == "needs-auth":
            return f"The MCP server {self.name} needs a login: use /mcp, or run `reins mcp login {self.name}`."
        return f"The MCP server {self.name} " + (f"failed: {self.error}" if self.error else f"is {self.status}.")

    async def call_tool(self, name: str, arguments: Json, show: Callable[[str], None] | None = None) -> Json:
        def call(link: Link, is_alive: Callable[[], None]) -> Coroutine[Any, Any, Json]:
            def progress(text: str) -> None:
                is_alive()
                if show:
                    show(f"{text[:200]}\n")

            return link.call_tool(name, arguments, progress)

        return await self._request(call, self._call_seconds)

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> Json:
        return await self._request(lambda link, _: link.get_prompt(name, arguments), self._call_seconds)

    async def read_resource(self, uri: str) -> Json:
        return await self._request(lambda link, _: link.read_resource(uri), self._call_seconds)

    async def list_resources(self) -> list[Json]:
        self.resources = await self._request(lambda link, _: link.list_resources(), self.start_seconds)
        return self.resources

    async def log_in(self, show_url: Callable[[str], object]) -> None:
        await (await self._remote()).log_in(self._challenge, show_url)

    async def log_out(self) -> None:
        await (await self._remote()).log_out()

    async def _remote(self) -> Remote:
        if not self.can_log_in:
            raise ToolError(f"The MCP server {self.name} is of type {self.spec.type}, which has no login.")
        return (await self._new_link(lambda reason: None)).remote

    async def _new_link(self, on_lost: Callable[[str], None]) -> Link:
        await package_loaded()
        from agent.features.mcp.link import Link

        return Link(self, on_lost)

    async def _request(
        self, ask: Callable[[Link, Callable[[], None]], Coroutine[Any, Any, T]], seconds: float, again: bool = True
    ) -> T:
        """It runs as a task of its own, so that neither Esc nor a time limit waits for the server to be told."""
        link, loop = await self.require(), asyncio.get_running_loop()
        deadline = loop.time() + (seconds or SILENCE_SECONDS)

        def is_alive() -> None:
            nonlocal deadline
            deadline = deadline if seconds else loop.time() + SILENCE_SECONDS

        task = asyncio.create_task(ask(link, is_alive))
        self._requests.add(task)
        try:
            while not task.done():
                if paused := link.waited_for_user_until:
                    deadline = max(deadline, paused + (seconds or SILENCE_SECONDS))
                if (left := deadline - loop.time()) <= 0:
                    limit = f"{seconds or SILENCE_SECONDS:g} s"
                    raise ToolError(f"The MCP server {self.name} gave no answer within {limit}. It may still act.")
                await asyncio.wait([task], timeout=left)
        finally:
            self._requests.discard(task)
            self._end(task)
        if not task.cancelled():
            if not (error := task.exception()):
                return task.result()
            failure = link.explain(error)
            if not failure.fatal:
                raise ToolError(f"The MCP server {self.name} reported: {failure.reason}")
            if self._connection and failure.reason == CLOSED:  # Its task is about to learn why.
                await asyncio.wait([self._connection], timeout=CLOSE_SECONDS)
            if self._link is link and failure.stale and again:
                self.restart()
                return await self._request(ask, seconds, again=False)
            if self._link is link:
                self._fail(failure)
        raise ToolError(f"{self.trouble}\nThe call did not finish, and may have run in part.")

    async def _connect(self) -> None:
        me = asyncio.current_task()

        def fail(failure: Failure | str) -> None:
            if self._connection is me:
                self._fail(Failure(failure) if isinstance(failure, str) else failure)

        late = f"it did not connect within {self.start_seconds:g} s (MCP_TIMEOUT)"
        timer = asyncio.get_running_loop().call_later(self.start_seconds, fail, late)
        try:
            if self._ending:  # The last process may hold a port or a lock.
                await asyncio.wait(self._ending)
            if not await self._serve(fail, timer, probe=self.spec.type not in ("sdk", "sse")):
                await self._serve(fail, timer, probe=False)
        except Exception as error:
            fail(str(error) or repr(error))
        finally:
            timer.cancel()

    async def _serve(self, fail: Callable[[Failure | str], None], timer: asyncio.TimerHandle, *, probe: bool) -> bool:
        """False if the server died of the probe, as some do that expect `initialize` first."""
        async with AsyncExitStack() as stack:
            child = None
            if self.spec.type == "stdio":  # It starts while the package loads.
                folder = self.entry.folder(self.spec.cwd, self.workspace.root)
                argv = [self.spec.command, *self.spec.args]
                child = await stack.enter_async_context(start_child(argv, folder, self.env | self.spec.env))
            link, greeted = await self._new_link(fail), False
            try:
                async with link.open(child, probe=probe):
                    greeted = True
                    self.catalogue = await link.catalogue()
                    timer.cancel()
                    self._link = link
                    self._become("connected")
                    await link.follow(self._take)
            except Exception as error:
                if probe and not greeted and ExceptionGroup("", [error]).subgroup(Exited):
                    return False
                fail(link.explain(error))
        return True

    def _take(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._on_change(self)

    def _fail(self, failure: Failure) -> None:
        self._challenge = failure.challenge
        unset = ", ".join(self.entry.spec.unset_variables(self.env))
        reason = f"{failure.reason} (not set: {unset})" if unset else failure.reason
        self._become("needs-auth" if failure.needs_login else "failed", reason)

    def _become(self, status: Status, error: str = "") -> None:
        if status != "connected":
            for task in (*self._requests, *filter(None, [self._connection])):
                self._end(task)
            self._link = self._connection = None
        self.status, self.error = status, error
        self._settled.set()
        self._settled.clear()
        self._on_change(self)

    def _end(self, task: asyncio.Task[Any]) -> None:
        """The second cancel cuts short a farewell that the server does not answer."""
        if not task.done() and task not in self._ending:
            self._ending.add(task)
            task.add_done_callback(self._ended)
            if task is not asyncio.current_task():
                task.cancel()
            task.get_loop().call_later(CLOSE_SECONDS, task.cancel)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._ending.discard(task)
        with suppress(asyncio.CancelledError):
            task.exception()  # Nobody waits for it any more.
