"""MessageDisplay: a reply's text passes through the hooks on its way to the user. The history keeps the original."""

from __future__ import annotations

import asyncio

from agent.core.events import Retrying, Streamed
from agent.core.hooks import HookEvent
from agent.core.session import Session
from agent.text import new_uuid
from tools.text import Json, text_block


class MessageDisplay(HookEvent):
    turn_id: str
    message_id: str
    index: int
    final: bool
    delta: str


class DisplayFilter:
    """For one request. Someone who watches gets batches of whole lines, and a program gets the message at once."""

    def __init__(self, session: Session, turn_id: str) -> None:
        self._session = session
        self._turn_id = turn_id
        self._is_live = session.host.watches_output
        self._arrivals = asyncio.Queue[Streamed | Retrying | None]()
        self._begin()
        self._passing = asyncio.create_task(self._pass_on())

    def show(self, event: Streamed | Retrying) -> None:
        self._arrivals.put_nowait(event)

    async def finish(self) -> None:
        self._arrivals.put_nowait(None)
        await self._passing

    async def close(self) -> None:
        self._passing.cancel()
        await asyncio.wait([self._passing])

    def shown(self, content: list[Json]) -> list[Json]:
        """The message's blocks, with the hooks' text in place of its own."""
        if not self._is_changed:
            return content
        first = next((at for at, block in enumerate(content) if block["type"] == "text"), len(content))
        others = [block for block in content[first:] if block["type"] != "text"]
        return [*content[:first], text_block("".join(self._shown)), *others]

    def _begin(self) -> None:
        self._message_id = new_uuid()
        self._shown: list[str] = []
        """One text for each batch."""
        self._is_changed = False
        self._waiting = ""
        self._block = 0
        """The index of the block that the waiting text began in."""
        self._held: list[Streamed] = []
        """The events that came after the waiting text."""

    async def _pass_on(self) -> None:
        while event := await self._arrivals.get():
            if isinstance(event, Retrying):
                self._begin()
                self._session.host.show(event)
            else:
                await self._take(event)
            if self._is_live and self._arrivals.empty() and (end := self._waiting.rfind("\n") + 1):
                await self._send(end)
        if self._waiting or self._shown:
            await self._send(len(self._waiting), final=True)

    async def _take(self, event: Streamed) -> None:
        match event.event:
            case {"delta": {"type": "text_delta", "text": str(text)}}:
                self._add(text, event)
            case {"content_block": {"type": "text", "text": str(text)} as block} if text:
                self._show_in_order(Streamed(event.event | {"content_block": block | {"text": ""}}))
                self._add(text, event)
            case {"content_block": {"type": kind}} if kind != "text" and self._is_live and self._waiting:
                await self._send(len(self._waiting))  # A call may take minutes to write.
                self._show_in_order(event)
            case _:
                self._show_in_order(event)

    def _add(self, text: str, event: Streamed) -> None:
        if not self._waiting:
            self._block = event.event.get("index", 0)
        self._waiting += text

    def _show_in_order(self, event: Streamed) -> None:
        if self._waiting:
            self._held.append(event)
        else:
            self._session.host.show(event)

    async def _send(self, length: int, *, final: bool = False) -> None:
        delta, self._waiting = self._waiting[:length], self._waiting[length:]
        event = MessageDisplay(self._turn_id, self._message_id, len(self._shown), final, delta)
        said = (await self._session.hooks.fire(event)).extra.get("displayContent")
        self._shown.append(text := said if isinstance(said, str) else delta)
        self._is_changed |= text != delta
        show = self._session.host.show
        if text:
            words = {"type": "text_delta", "text": text}
            show(Streamed({"type": "content_block_delta", "index": self._block, "delta": words}))
        while self._held and not self._waiting:
            show(self._held.pop(0))
