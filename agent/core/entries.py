"""Stored messages, and finding the ones that make up the conversation among a session file's records."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from msgspec import Raw, Struct

from agent.core import blocks
from agent.core.session_file import STATE, Record, StoredMessage
from tools.base import Json


class Entry(Struct):
    """One stored message."""

    uuid: str
    role: str
    content: list[Raw]
    is_meta: bool = False
    """Written by Reins, not by the user."""
    usage: Json | None = None
    settled: bool = True
    """No call of any kind awaits its result after this entry."""

    def decoded(self) -> list[Json]:
        return [blocks.decode(block) for block in self.content]

    @property
    def is_prompt(self) -> bool:
        return self.role == "user" and not self.is_meta and blocks.outline(self.content[0]).type != "tool_result"

    def drop(self, kinds: Collection[str]) -> None:
        self.content = [kept for block in self.content if (kept := blocks.without(block, kinds)) is not None]


def current_branch(records: Iterable[Record]) -> list[Entry]:
    """The entries from the start, or from the last compaction, to the newest leaf."""
    entries: dict[str, Entry] = {}
    parents: dict[str, str | None] = {}
    leaf = None

    def known_or_leaf(uuid: object) -> str | None:
        """A link to a line that was lost leads to the one before it."""
        return uuid if uuid is None or (isinstance(uuid, str) and uuid in entries) else leaf

    for record in records:
        if record.type == STATE and record.kind == "leaf":
            leaf = known_or_leaf(record.value)
        elif record.type == STATE and record.kind == "dropped" and isinstance(record.value, list):
            for entry in entries.values():
                entry.drop([str(kind) for kind in record.value])
        elif record.type in ("user", "assistant") and record.uuid and record.message and record.uuid not in entries:
            parents[record.uuid] = None if record.is_compact_summary else known_or_leaf(record.parent_uuid)
            content = _content(record.message)
            entries[record.uuid] = Entry(record.uuid, record.type, content, record.is_meta, record.message.usage)
            leaf = record.uuid
    branch = []
    while leaf:
        branch.append(entries[leaf])
        leaf = parents[leaf]
    return branch[::-1]


def _content(message: StoredMessage) -> list[Raw]:
    if isinstance(message.content, str):
        return blocks.encoded(blocks.as_blocks(message.content))
    # Copies, because a view would keep its whole line in memory.
    return [block.copy() for block in message.content if blocks.is_sound(block)]
