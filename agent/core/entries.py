"""Stored messages, and finding the ones that make up the conversation among a session file's records."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from msgspec import Raw, Struct

from agent.core import blocks
from agent.core.session_file import STATE
from agent.core.session_lines import Place, Record, StoredMessage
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


class _Link(Struct):
    """A message's place in the tree, without its content."""

    parent: _Link | None
    source: Place | Record
    drops_before: int
    """How many times blocks had been dropped when it was stored. Only later drops apply to it."""


def current_branch(records: Iterable[Record]) -> tuple[list[Entry], set[str]]:
    """The entries from the start, or from the last compaction, to the newest leaf, and the uuid of every message."""
    links: dict[str, _Link] = {}
    drops: list[list[str]] = []
    leaf = None

    def known_or_leaf(uuid: object) -> _Link | None:
        """A link to a line that was lost leads to the one before it."""
        return None if uuid is None else links.get(str(uuid), leaf)

    for record in records:
        if record.type == STATE and record.kind == "leaf":
            leaf = known_or_leaf(record.value)
        elif record.type == STATE and record.kind == "dropped" and isinstance(record.value, list):
            drops.append([str(kind) for kind in record.value])
        elif record.type in ("user", "assistant") and record.uuid and record.message and record.uuid not in links:
            parent = None if record.is_compact_summary else known_or_leaf(record.parent_uuid)
            leaf = links[record.uuid] = _Link(parent, record.place or record, len(drops))
    branch = []
    while leaf:
        branch.append(_entry(leaf, drops))
        leaf = leaf.parent
    return branch[::-1], set(links)


def _entry(link: _Link, drops: list[list[str]]) -> Entry:
    record = link.source.record() if isinstance(link.source, Place) else link.source
    message = record.message or StoredMessage()
    entry = Entry(record.uuid or "", record.type, _content(message), record.is_meta, message.usage)
    for kinds in drops[link.drops_before :]:
        entry.drop(kinds)
    return entry


def _content(message: StoredMessage) -> list[Raw]:
    if isinstance(message.content, str):
        return blocks.encoded(blocks.as_blocks(message.content))
    # Copies, because a view would keep its whole line in memory.
    return [block.copy() for block in message.content if blocks.is_sound(block)]
