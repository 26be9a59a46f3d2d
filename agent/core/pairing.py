"""Stored messages as the API wants them: roles take turns, and each result follows its call."""

from __future__ import annotations

from msgspec import Raw

from agent.core import blocks
from agent.model.request import Message


class Pairing:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.open_calls: list[str] = []
        self.open_server_calls: set[str] = set()
        self.used_ids: set[str] = set()
        self.had_server_calls = False
        """Whether any was open during the content added last."""
        self._latest_calls: list[str] = []

    def add(self, role: str, content: list[Raw]) -> None:
        if not self.messages or self.messages[-1].role != role:
            self.messages.append(Message(role, []))
        if not self.open_calls:
            self._latest_calls = []
        self.had_server_calls = bool(self.open_server_calls)
        for block in content:
            self._place(block, self.messages[-1].content)

    def _place(self, block: Raw, content: list[Raw]) -> None:
        part, position = blocks.outline(block), len(content)
        if part.type == "tool_use":
            self.open_calls.append(part.id)
            self._latest_calls.append(part.id)
            self.used_ids.add(part.id)
        elif part.type == "tool_result" and part.tool_use_id in self.open_calls:
            # Results are stored as they come, but sent in the order of the calls.
            position = self._latest_calls.index(part.tool_use_id) - self.open_calls.index(part.tool_use_id)
            self.open_calls.remove(part.tool_use_id)
        elif part.type in blocks.SERVER_CALLS:
            self.open_server_calls.add(part.id)
            self.had_server_calls = True
        else:
            self.open_server_calls.discard(part.tool_use_id)
        content.insert(position, block)
