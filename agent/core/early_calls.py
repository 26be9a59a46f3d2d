"""Starting the reads of a reply while the rest of it still streams.

Only the tool's own work is done early, unseen. Once the reply is whole, the call takes the usual path, and takes this
result if nothing that it depends on has changed. Otherwise the result is dropped, and leaves no trace.
"""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct

from agent.core.gate import Attempt, Gate
from agent.model.assembly import Assembly
from tools.base import Call, Result
from tools.registry import Toolbox
from tools.text import Json

PAUSE_SECONDS = 0.01
"""The end of a reply follows its last call at once, and then there is no time to gain."""


class StreamedCall(Struct):
    index: int
    name: str
    events: list[Json]
    is_complete: bool = False

    def block(self) -> Json:
        assembly = Assembly()
        for event in self.events:
            assembly.feed(event)
        block: Json = assembly.message()["content"][0]
        return block


class EarlyRun:
    def __init__(self, attempt: Attempt[Any], conditions: object, is_watched: bool) -> None:
        self.depends_on = attempt.tool, attempt.args, conditions
        self.seconds = 0.0
        self._output: list[str] = []
        self._show: Callable[[str], None] = self._output.append
        self._call = Call(attempt.id, (lambda text: self._show(text)) if is_watched else None, postponed=[])
        self.task = asyncio.create_task(self._run(attempt))

    async def result(self, call: Call) -> Result:
        """From here on it is the run of `call`."""
        if call.progress:
            self._show = call.progress
            if self._output:
                self._show("".join(self._output))
        result = await self.task
        for change in self._call.postponed or ():
            change()
        return result

    async def _run(self, attempt: Attempt[Any]) -> Result:
        began = time.monotonic()
        try:
            return await attempt.tool.run(attempt.args, self._call)
        finally:
            self.seconds = time.monotonic() - began


class EarlyCalls:
    """Calls start in order, and none after one that has to wait: that one may change what they would find."""

    def __init__(self, toolbox: Toolbox, gate: Gate, validate: Callable[[Json], Attempt[Any]], limit: int) -> None:
        self._toolbox = toolbox
        self._gate = gate
        self._validate = validate
        self._limit = limit
        self._is_open = False
        self._streamed: deque[StreamedCall] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._starting: asyncio.Task[None] | None = None
        self._runs: dict[str, EarlyRun] = {}
        self._tasks: list[asyncio.Task[Any]] = []

    def begin_reply(self) -> None:
        """Whatever an earlier attempt at the reply has started is void."""
        self._cancel()
        self._is_open = True

    def watch(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_start":
            if self._is_open and (block := event["content_block"])["type"] == "tool_use":
                self._streamed.append(StreamedCall(event["index"], str(block["name"]), [event]))
        elif kind == "message_start" and event["message"].get("content"):
            self._is_open = False  # These blocks come with no events of their own.
        elif self._streamed and kind in ("content_block_delta", "content_block_stop"):
            self._extend(event)

    def end_reply(self) -> None:
        """Start no more."""
        self._is_open = False
        self._streamed.clear()
        if pending := self._timer or self._starting:
            pending.cancel()
        self._timer = self._starting = None

    def take(self, attempt: Attempt[Any]) -> EarlyRun | None:
        """For a call that has been admitted."""
        run = self._runs.pop(attempt.id, None)
        return run if run and run.depends_on == (attempt.tool, attempt.args, self._conditions()) else None

    async def drop(self) -> None:
        """End the runs that no call has taken."""
        self._cancel()
        if self._tasks:
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self._tasks.clear()

    def _cancel(self) -> None:
        self.end_reply()
        self._runs.clear()
        for task in self._tasks:
            if not task.cancelling():  # A second cancel would cut its clean-up short.
                task.cancel()

    def _extend(self, event: Json) -> None:
        if call := next((call for call in reversed(self._streamed) if call.index == event.get("index")), None):
            call.events.append(event)
            call.is_complete = event["type"] == "content_block_stop"
            if call.is_complete and not (self._timer or self._starting):
                self._timer = asyncio.get_running_loop().call_later(PAUSE_SECONDS, self._wake)

    def _wake(self) -> None:
        self._timer, self._starting = None, asyncio.create_task(self._start_complete())
        self._tasks.append(self._starting)

    async def _start_complete(self) -> None:
        while self._streamed and self._streamed[0].is_complete:
            if not await self._start(self._streamed.popleft()):
                self._is_open = False
                self._streamed.clear()
        self._starting = None

    async def _start(self, call: StreamedCall) -> bool:
        if sum(not run.task.done() for run in self._runs.values()) >= self._limit:
            return False
        with suppress(Exception):  # The usual path reports what is wrong with a call.
            if not ((tool := self._toolbox.get(call.name)) and tool.starts_early):
                return False
            attempt = self._validate(call.block())
            is_free = attempt.id not in self._runs and await self._gate.is_free(attempt)
            if is_free and tool.is_repeatable(attempt.args):
                run = self._runs[attempt.id] = EarlyRun(attempt, self._conditions(), self._gate.host.watches_output)
                self._tasks.append(run.task)
                return True
        return False

    def _conditions(self) -> object:
        """What a result depends on, besides the call and the files."""
        workspace = self._gate.workspace
        return workspace.cwd, workspace.policy.mode, workspace.policy.rules, workspace.sandbox_settings()
