"""One live connection, on the `mcp` package. What it gives out is plain JSON."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from importlib import metadata
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.client._transport import Transport
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.subscriptions import SubscriptionLost
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ValidationError

from agent.features.mcp.elicitation import Elicitation
from agent.features.mcp.remote import Remote
from agent.features.mcp.spec import CLOSED, Catalogue, Failure, ServerSetup
from agent.features.mcp.streams import Relay, streams_over
from tools.base import ToolError
from tools.shell.stdio_server import Child
from tools.text import Json, as_object

MOST_ITEMS = 5000
MOST_PAGES = 200
PROBE_SECONDS = 1
RELIST_SECONDS = 0.25
_CHANGES = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)
_US = types.Implementation(name="reins", version=metadata.version("reins-agent"))

for _name in ("mcp", "client"):  # Without a handler, their tracebacks would land on the user's screen.
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Link:
    def __init__(self, server: ServerSetup, on_lost: Callable[[str], None]) -> None:
        self._open_questions = 0
        self._answered_at = 0.0
        self._server = server
        self.remote = Remote(server, on_lost)
        self._changed = asyncio.Event()
        self._probed = False
        self._client: Client

    @asynccontextmanager
    async def open(self, child: Child | None, *, probe: bool) -> AsyncIterator[None]:
        """With `probe`, it tries the newest protocol before the `initialize` handshake."""
        async with AsyncExitStack() as stack:
            transport: Transport
            if child:
                transport = streams_over(child)
            elif self._server.spec.type == "sdk":
                tasks = await stack.enter_async_context(asyncio.TaskGroup())
                relay = Relay(self._server.relay, tasks)
                transport, self._server.deliver = streams_over(relay), relay.deliver
            else:
                transport = self.remote.streams()
            client = Client(
                transport,
                mode="auto" if probe else "legacy",
                client_info=_US,
                list_roots_callback=self._roots,
                elicitation_callback=self._elicit,
                message_handler=self._notice,
                middleware=[self._forgive],
                validate_tool_results=False,
                cache=None,
            )
            self._client = await stack.enter_async_context(client)
            yield

    async def catalogue(self) -> Catalogue:
        client = self._client
        offers = client.server_capabilities
        found = Catalogue(info=_plain(client.server_info) if client.server_info else {})
        found.instructions, found.has_resources = client.instructions or "", offers.resources is not None
        # Some servers have tools without saying so, and some promise lists that they cannot give.
        with suppress(*(() if offers.tools else (MCPError,))):
            found.tools = await _every(client.list_tools, "tools")
        with suppress(MCPError, ValidationError):
            found.prompts = await _every(client.list_prompts, "prompts") if offers.prompts else []
        return found

    async def follow(self, on_change: Callable[[Catalogue], None]) -> None:
        """For as long as the connection lasts. However often the server announces a change, lists come at our pace."""
        async with asyncio.TaskGroup() as tasks:
            if self._client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                tasks.create_task(self._subscribe())
            while await self._changed.wait():
                self._changed.clear()
                with suppress(MCPError, ValidationError, TimeoutError):  # The old lists stand.
                    async with asyncio.timeout(self._server.start_seconds):
                        on_change(await self.catalogue())
                await asyncio.sleep(RELIST_SECONDS)

    async def call_tool(self, name: str, arguments: Json, on_progress: Callable[[str], None]) -> Json:
        async def progress(progress: float, total: float | None, message: str | None) -> None:
            on_progress(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

        try:
            return _plain(await self._client.call_tool(name, arguments, progress_callback=progress))
        except MCPError as error:
            if error.code != types.URL_ELICITATION_REQUIRED:
                raise
            for page in types.ElicitationRequiredErrorData.model_validate(error.data).elicitations:
                if (await self._elicit(None, page)).action != "accept":
                    raise ToolError("the call needs a visit to its page, which the user did not make") from None
        return _plain(await self._client.call_tool(name, arguments, progress_callback=progress))

    @property
    def waited_for_user_until(self) -> float:
        """On the event loop's clock. That time does not count against the server."""
        return asyncio.get_running_loop().time() if self._open_questions else self._answered_at

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> Json:
        return _plain(await self._client.get_prompt(name, arguments))

    async def list_resources(self) -> list[Json]:
        return await _every(self._client.list_resources, "resources")

    async def read_resource(self, uri: str) -> Json:
        return _plain(await self._client.read_resource(uri))

    def explain(self, error: BaseException) -> Failure:
        """In words that may go to the model, so without the URL and the headers."""
        while isinstance(error, BaseExceptionGroup):
            error = min(error.exceptions, key=lambda one: isinstance(one, MCPError))
        if isinstance(error, AuthorizationRequiredError):
            return Failure("it needs a login", needs_login=True, challenge=error.challenge, fatal=True)
        if isinstance(error, httpx2.HTTPStatusError):
            return Failure(f"it answered HTTP {error.response.status_code}", fatal=True)
        if isinstance(error, httpx2.TransportError):
            return Failure(f"it cannot be reached: {str(error) or type(error).__name__}", fatal=True)
        if isinstance(error, ConnectionClosedError) and not self.remote.refusal:
            return Failure(CLOSED, fatal=True)
        if isinstance(error, ValidationError):
            fault = error.errors()[0]
            return Failure(f"its answer is not valid MCP: {'.'.join(map(str, fault['loc']))}: {fault['msg']}")
        text = (str(error) or type(error).__name__)[:2000]
        if isinstance(error, MCPError) and (status := self.remote.refusal):
            stale = isinstance(error, SessionNotFoundError)
            is_about_call = status > 404 or error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
            return Failure(f"HTTP {status}: {text}", fatal=stale or not is_about_call, stale=stale)
        return Failure(text)

    async def _subscribe(self) -> None:
        while True:
            try:
                async with self._client.listen(
                    tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True
                ) as changes:
                    async for _ in changes:
                        self._changed.set()
                    return
            except MCPError:
                return
            except SubscriptionLost:
                await asyncio.sleep(1)
                self._changed.set()

    async def _notice(self, message: object) -> None:
        if isinstance(message, _CHANGES):
            self._changed.set()
        elif isinstance(message, types.ElicitCompleteNotification):
            self._server.elicitor.completed(self._server.name, message.params.elicitation_id)

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        asked, server = _plain(params), self._server
        details = (asked.get(key) for key in ("url", "elicitationId", "requestedSchema"))
        self._open_questions += 1
        try:
            question = Elicitation(server.name, params.message, params.mode or "form", *details)
            return types.ElicitResult.model_validate(await server.elicitor.answer(question))
        finally:
            self._open_questions -= 1
            self._answered_at = asyncio.get_running_loop().time()

    async def _roots(self, context: object) -> types.ListRootsResult:
        workspace = self._server.workspace
        folders = [workspace.root, *workspace.policy.directories]
        return types.ListRootsResult.model_validate({"roots": [{"uri": folder.as_uri()} for folder in folders]})

    async def _forgive(self, message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
        """Get along with servers that the package, left to itself, would wait for or turn down."""
        if message.method == "server/discover" and self._server.spec.type != "http" and not self._probed:
            self._probed = True  # A server that was only slow to start refuses the handshake, and is probed again.
            try:
                return await asyncio.wait_for(call_next(message), PROBE_SECONDS)
            except TimeoutError:
                raise MCPError(types.REQUEST_TIMEOUT, "no answer") from None
        result = await call_next(message)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            result["tools"] = [mended for tool in result["tools"] if (mended := _mended_tool(tool))]
        return result


def _mended_tool(tool: Any) -> Json | None:
    """One odd tool must not cost a server all the others."""
    if not isinstance(tool, dict) or not isinstance(tool.get("name"), str):
        return None
    schema, hints, meta = (as_object(tool.get(key)) for key in ("inputSchema", "annotations", "_meta"))
    for key, kind in (("properties", dict), ("required", list), ("$schema", str)):
        if not isinstance(schema.get(key), kind):
            schema.pop(key, None)
    if "properties" in schema:
        schema["properties"] = {key: as_object(one) for key, one in schema["properties"].items()}
    if "required" in schema:
        schema["required"] = [key for key in schema["required"] if isinstance(key, str)]
    return {
        "name": tool["name"],
        "description": str(tool.get("description") or tool.get("title") or ""),
        "inputSchema": schema | {"type": "object"},
        "annotations": {key: value for key, value in hints.items() if key.endswith("Hint") and isinstance(value, bool)},
        "_meta": meta,
    }


async def _every(ask: Callable[..., Awaitable[Any]], kind: str) -> list[Json]:
    items: list[Json] = []
    cursor = None
    for _ in range(MOST_PAGES):
        page = await ask(cursor=cursor)
        items += map(_plain, getattr(page, kind)[: MOST_ITEMS + 1])
        if len(items) > MOST_ITEMS and kind == "tools":
            raise ToolError(f"it has more tools than the limit of {MOST_ITEMS}")
        if page.next_cursor in (None, "", cursor) or len(items) > MOST_ITEMS:
            break
        cursor = page.next_cursor
    return items[:MOST_ITEMS]


def _plain(model: BaseModel) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
