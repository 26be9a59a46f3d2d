"""JSON-RPC with a running server. Importing pygls takes long, so this module is loaded on a thread."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec
from cattrs import Converter
from lsprotocol.types import ResponseError
from pygls.exceptions import JsonRpcException
from pygls.protocol import JsonRPCNotification, JsonRPCProtocol, JsonRPCRequestMessage, JsonRPCResponseMessage
from pygls.server import JsonRPCServer

from tools.base import ToolError
from tools.shell.stdio_server import MESSAGE_LIMIT, TOO_LONG, Child
from tools.text import Json

STALE = (-32801, -32802)
"""The codes with which a server asks for a request to be sent again."""
RETRIES = 3

logging.getLogger("pygls").addHandler(logging.NullHandler())  # Or its warnings would land on the user's terminal.


class _Protocol(JsonRPCProtocol):
    """Carries plain JSON: real servers bend the specification in ways that the typed models would reject."""

    def take(self, message: Json) -> None:
        method, params = message.get("method"), message.get("params")
        if method is None and (error := message.get("error")):
            self._handle_response(message["id"], error=ResponseError(int(error["code"]), str(error.get("message"))))
        elif method is None:
            self.handle_message(JsonRPCResponseMessage(message["id"], self.VERSION, message.get("result")))
        elif "id" in message:
            self.handle_message(JsonRPCRequestMessage(message["id"], method, self.VERSION, params))
        elif method in self.fm.features:
            self.handle_message(JsonRPCNotification(method, self.VERSION, params))

    def _serialize_message(self, data: Any) -> Json:
        message = super()._serialize_message(data)
        return {key: value for key, value in message.items() if key != "params" or value is not None}


class Connection:
    def __init__(self, child: Child, handlers: dict[str, Callable[[Any], Any]]) -> None:
        self._child = child
        self._protocol = _Protocol(JsonRPCServer(JsonRPCProtocol, Converter), Converter())
        self._protocol.fm.features.update(handlers)
        self._protocol.set_writer(self)
        self._ids = count(1)
        self.ended = asyncio.create_task(self._listen())
        """Gives the reason. Whoever made the connection cancels it."""

    def notify(self, method: str, params: Json | None = None) -> None:
        self._protocol.notify(method, params)

    async def request(self, method: str, params: Json | None, seconds: float) -> Any:
        retries = iter(range(RETRIES))
        while True:
            try:
                return await self._ask(method, params, seconds)
            except JsonRpcException as error:
                if error.code not in STALE or next(retries, None) is None:
                    raise ToolError(f"it refused {method}: {error.message[:500]}") from None
                await asyncio.sleep(0.1)

    def write(self, data: bytes) -> None:
        pipe = self._child.input
        if pipe.is_closing():
            return
        if pipe.get_write_buffer_size() > MESSAGE_LIMIT:
            self._child.lines.set_exception(ToolError("it has stopped reading its input"))
        else:
            pipe.write(data)

    def close(self) -> None:
        self.ended.cancel()

    async def _ask(self, method: str, params: Json | None, seconds: float) -> Any:
        number = next(self._ids)
        answer = asyncio.wrap_future(self._protocol.send_request(method, params, msg_id=number))
        try:
            await asyncio.wait([answer, self.ended], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                return answer.result()
            if self.ended.done():
                raise ToolError("it was stopped" if self.ended.cancelled() else self.ended.result())
            raise ToolError(f"it gave no answer to {method} within {seconds:g} s")
        finally:
            if answer.cancel():
                self.notify("$/cancelRequest", {"id": number})

    async def _listen(self) -> str:
        try:
            while True:
                body = await self._read()
                with suppress(ValueError, LookupError, TypeError, RecursionError):  # One bad message spoils no other.
                    self._protocol.take(msgspec.json.decode(body, type=dict))
        except (ToolError, OSError) as error:
            return str(error)

    async def _read(self) -> bytes:
        length = None
        while (line := (await self._child.receive()).strip()) or length is None:
            name, _, value = line.lower().partition(b":")
            if name.endswith(b"content-length") and value.strip().isdigit():
                length = int(value[:20])
            await asyncio.sleep(0)  # Buffered lines never suspend, so a flood would hold the loop.
        if length > MESSAGE_LIMIT:
            raise ToolError(TOO_LONG)
        try:
            return await self._child.lines.readexactly(length)
        except asyncio.IncompleteReadError:
            raise ToolError("it ended in the middle of a message") from None
