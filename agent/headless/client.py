"""The program that drives a stream-json run: its prompts go to the inbox, and its requests are answered."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from weakref import WeakValueDictionary

from agent.assemble.app import App
from agent.errors import UserError
from agent.headless.approvals import ask_client
from agent.headless.channel import Channel
from agent.headless.control import Control
from agent.headless.output import Output, complain
from agent.headless.user_message import prompt_from
from tools.base import Json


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
