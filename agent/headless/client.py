"""The program that drives a stream-json run: its prompts go to the inbox, and its requests are answered."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import Callable
from functools import partial
from typing import Literal
from weakref import WeakValueDictionary

import msgspec
from msgspec import Struct

from agent import UserError
from agent.assemble import App
from agent.core.inbox import Prompt
from agent.headless.approvals import ask_client
from agent.headless.channel import Channel
from agent.headless.control import Control
from agent.headless.output import Output, complain
from agent.text import new_uuid, to_json
from tools.base import ToolError
from tools.files.images import image_block
from tools.text import Json


class Body(Struct):
    content: str | list[Json]
    role: Literal["user"] = "user"


class UserMessage(Struct):
    message: Body
    uuid: str | None = None
    client_composed: bool = False


def prompt_from(line: Json) -> Prompt:
    try:
        given = msgspec.json.decode(to_json(line), type=UserMessage)
        content = given.message.content
        content = content if isinstance(content, str) else [_checked(block) for block in content]
    except (ValueError, ToolError) as error:
        raise UserError(f"a user message on standard input is malformed: {error}") from None
    return Prompt(content, given.uuid or new_uuid(), verbatim=given.client_composed)


def _checked(block: Json) -> Json:
    match block:
        case {"type": "image", "source": {"type": "base64", "data": str(data)}}:
            return image_block(base64.b64decode(data))
        case {"type": "text", "text": str()} | {"type": "image" | "document", "source": dict()}:
            return block
        case {"type": "search_result" | "container_upload"}:
            return block
    raise ValueError(f"a prompt cannot hold this {block.get('type')} block")


class Client:
    """It outlasts any one App, because /clear opens another."""

    def __init__(self, output: Output, approves: bool) -> None:
        self.channel = Channel(output.send)
        self.ended = False
        self.failure: UserError | None = None
        self._initialization: Json | None = None
        self._answering: WeakValueDictionary[str, asyncio.Task[None]] = WeakValueDictionary()
        if approves:
            output.approver = partial(ask_client, self.channel)
        self.channel.listen()

    async def serve(self, app: App, wake: Callable[[], None]) -> None:
        """Until the input ends. Requests overlap, so that none waits for a turn or for another."""
        control = Control(self.channel, app)
        if self._initialization:
            await control.initialize(self._initialization)
        try:
            async with asyncio.TaskGroup() as requests:
                while not self.ended:
                    self._take(await self.channel.arrivals.get(), app, control, requests)
                    await asyncio.sleep(0)  # A request takes effect before the line after it does.
        finally:
            wake()

    def _take(self, line: Json | UserError | None, app: App, control: Control, requests: asyncio.TaskGroup) -> None:
        match line:
            case None | UserError():
                self.ended, self.failure = True, line
            case {"type": "user"}:
                try:
                    app.session.inbox.submit(prompt_from(line))
                except UserError as error:
                    self.ended, self.failure = True, error
            case {"type": "control_request"}:
                if isinstance(request := line.get("request"), dict) and request.get("subtype") == "initialize":
                    self._initialization = request
                self._answering[str(line.get("request_id"))] = requests.create_task(control.answer(line))
            case {"type": "control_cancel_request"}:
                if task := self._answering.get(str(line.get("request_id"))):
                    task.cancel()
            case _ if line["type"] != "keep_alive":
                complain(f"ignored an input line of the unknown type {line['type']}")
