"""A server that does not know a model's way of reasoning leaves it at the start of the text. Here it becomes thinking.

It stands between <think> and </think>. Where the chat template writes the first tag, the reply has only the second.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Literal

import msgspec
from msgspec import Struct

from agent.model.others.chat_request import CHAT_MARK
from agent.model.others.events import Filter, extended, is_quoted, split_at_tag, started, stopped
from agent.model.transport import Request, Transport
from tools.text import Json

OPEN, CLOSE = "<think>", "</think>"


class _Asked(Struct):
    model: str


class TakingReasoning(Filter):
    def __init__(self, inner: Transport) -> None:
        super().__init__(inner)
        self._starts_inside: dict[str, bool] = {}

    async def stream(self, request: Request) -> AsyncGenerator[Json, None]:
        model = msgspec.json.decode(request.body, type=_Asked).model
        reply = TaggedReasoning(self._starts_inside.get(model, False))
        async with aclosing(self._inner.stream(request)) as events:
            async for event in events:
                for told in reply.feed(event):
                    self._starts_inside[model] = reply.starts_inside
                    yield told


class TaggedReasoning:
    """For one reply. Nothing waits for a closing tag: a block that began as the wrong kind starts again."""

    def __init__(self, starts_inside: bool) -> None:
        self.starts_inside = starts_inside
        """Whether the model's text begins as reasoning without a tag. The latest reply is the guess for the next."""
        self._state: Literal["before", "start", "text", "tagged", "untagged", "closed", "done"] = "before"
        self._index = 0
        """Of the first text block."""
        self._is_first = True
        self._shift = 0
        self._held = ""
        self._passed: list[str] = []

    def feed(self, event: Json) -> Iterator[Json]:
        is_watching = self._state not in ("before", "done")
        match event:
            case {"type": "content_block_start", "index": int(index), "content_block": dict(block)} if (
                self._state == "before"
            ):
                if block.get("type") == "text":
                    self._state, self._index = "start", index
                    yield from self._take(str(block.get("text") or ""))
                else:
                    self._is_first = False
                    yield event
            case {"index": self._index, "delta": {"text": str(text)}} if is_watching:
                yield from self._take(text)
            case {"index": int(index), "type": "content_block_delta" | "content_block_stop"} if index < self._index:
                yield event
            case {"index": int()} | {"type": "message_delta" | "message_stop"} if is_watching:
                yield from self._end()
                yield event
            case {"index": int(index)} if self._shift:
                yield event | {"index": index + self._shift}
            case _:
                yield event

    def _take(self, piece: str) -> Iterator[Json]:
        text, self._held = self._held + piece, ""
        if self._state == "start":
            if OPEN.startswith(start := text.lstrip()) and start != OPEN:
                self._held = text
                return
            if start.startswith(OPEN):
                self._state, text = "tagged", start.removeprefix(OPEN)
            else:
                self._state = "untagged" if self.starts_inside and self._is_first else "text"
            yield self._start("text" if self._state == "text" else "thinking")
        if self._state != "closed":
            before, rest = split_at_tag(text, CLOSE)
            yield from self._pass(before)
            if not rest.startswith(CLOSE):
                self._held = rest
                return
            if self._state != "tagged" and not self._ends_reasoning():
                self._held = rest
                yield from self._end()
                return
            self.starts_inside = self._state != "tagged"
            if self._state == "text":
                yield self._start("thinking", "".join(self._passed))
            self._state, text = "closed", rest.removeprefix(CLOSE)
        if text := text.lstrip("\n"):
            yield from self._end()
            yield stopped(self._index)
            self._shift = 1
            yield self._start("text")
            yield extended(self._index + 1, "text", text)

    def _ends_reasoning(self) -> bool:
        """An answer may also speak of the tag."""
        before = "".join(self._passed)
        is_mentioned = OPEN in before or is_quoted(before) or before.endswith((" ", '"', "'", "("))
        return self._is_first and not is_mentioned

    def _pass(self, text: str) -> Iterator[Json]:
        if text := text.lstrip("\n") if self._state == "tagged" and not self._passed else text:
            self._passed.append(text)
            yield extended(self._index, "text" if self._state == "text" else "thinking", text)

    def _end(self) -> Iterator[Json]:
        if self._state in ("start", "untagged"):  # It was an answer after all.
            self.starts_inside &= self._state == "start"
            self._state, self._held = "text", "".join([*self._passed, self._held])
            yield self._start("text")
        yield from self._pass(self._held)
        if self._state != "text":
            yield extended(self._index, "signature", CHAT_MARK)
        self._state = "done"

    def _start(self, kind: str, text: str = "") -> Json:
        signed = {"signature": ""} if kind == "thinking" else {}
        return started(self._index + self._shift, {"type": kind, kind: text} | signed)
