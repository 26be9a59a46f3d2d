"""Standard input as stream-json, and the requests that we send to the program at the other end."""

from __future__ import annotations

import asyncio
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

from agent import UserError
from agent.text import new_uuid
from tools.text import Json

LINE_LIMIT = 32 * 1024 * 1024


class ClientError(Exception):
    """The client answered with an error, or can no longer answer."""


class Channel:
    def __init__(self, send: Callable[[Json], None]) -> None:
        self.send = send
        self.arrivals: asyncio.Queue[Json | UserError | None] = asyncio.Queue()
        """Prompts and requests; then None at the end of input, or the error that ended it."""
        self._awaited: dict[str, asyncio.Future[Json]] = {}
        self._ended = False
        self._lines = _read_lines()

    def peek(self) -> Json | UserError | None:
        """Wait for the first line, which still arrives after `listen`."""
        first = next(self._lines)
        self._lines = chain([first], self._lines)
        return first

    def listen(self) -> None:
        loop = asyncio.get_running_loop()

        def read() -> None:
            with suppress(RuntimeError):  # The event loop has closed.
                for item in self._lines:
                    loop.call_soon_threadsafe(self._receive, item)

        threading.Thread(target=read, daemon=True).start()

    async def request(self, subtype: str, **fields: object) -> Json:
        if self._ended:
            raise ClientError("the client has closed its input")
        request_id = new_uuid()
        answer: asyncio.Future[Json] = asyncio.Future()
        self._awaited[request_id] = answer
        self.send({"type": "control_request", "request_id": request_id, "request": {"subtype": subtype, **fields}})
        try:
            return await answer
        except asyncio.CancelledError:
            self.send({"type": "control_cancel_request", "request_id": request_id})
            raise
        finally:
            del self._awaited[request_id]

    def _receive(self, item: Json | UserError | None) -> None:
        if isinstance(item, dict) and item["type"] == "control_response":
            return self._settle(item.get("response"))
        if not isinstance(item, dict):
            self._ended = True
            for request_id in self._awaited:
                self._settle({"request_id": request_id, "error": "the client has closed its input"})
        return self.arrivals.put_nowait(item)

    def _settle(self, response: object) -> None:
        if not isinstance(response, dict) or not (answer := self._awaited.get(str(response.get("request_id")))):
            return
        if answer.done():
            return
        if response.get("subtype") == "success" and isinstance(body := response.get("response") or {}, dict):
            answer.set_result(body)
        else:
            answer.set_exception(ClientError(str(response.get("error", "the client's answer was malformed"))))


def _read_lines() -> Iterator[Json | UserError | None]:
    ending = None
    try:
        with open(0, "rb", closefd=False) as source:  # Not sys.stdin, whose lock Python wants at exit.
            for number, line in enumerate(iter(lambda: source.readline(LINE_LIMIT + 1), b""), 1):
                if line.strip():
                    yield parse_line(line, number)
    except (UserError, OSError) as error:
        ending = UserError(str(error))
    yield ending


def parse_line(line: bytes, number: int) -> Json:
    if len(line) > LINE_LIMIT:
        raise UserError(f"input line {number} is over the limit of 32 MB")
    try:
        message = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UserError(f"input line {number} is not JSON: {error}") from None
    if not isinstance(message, dict) or not isinstance(message.get("type"), str):
        raise UserError(f"input line {number} is not an object with a type")
    return message
