"""The conversation. It only grows, and at any moment closing its open calls makes it a valid request.

Each block is encoded once, and the same bytes go to the session file and into every later request.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from msgspec import Raw, Struct

from agent.core import blocks
from agent.core.session_file import STATE, Record, SessionFile
from agent.model.request import Message
from agent.model.usage import Usage
from agent.text import new_uuid, to_json
from tools.base import Json, Result

LOST_CALL = "Reins stopped before this call's result was saved. It may have run in part or in full: check first."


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


class History:
    def __init__(self, file: SessionFile, records: Collection[Record] = ()) -> None:
        self.file = file
        self._leaf: str | None = None
        self._rebuild(_current_branch(records))

    @property
    def accepts_text(self) -> bool:
        """While a call is open, only results may follow. Anything else has to wait."""
        return not self.open_calls and not self.open_server_calls

    def add_user(self, content: str | list[Json], *, uuid: str = "", is_meta: bool = False, **fields: Any) -> None:
        assert self.accepts_text
        if encoded := [Raw(to_json(block)) for block in blocks.as_blocks(content)]:
            stored = {"role": "user", "content": content if isinstance(content, str) else encoded}
            self._store(Entry(uuid or new_uuid(), "user", encoded, is_meta), stored, fields)

    def add_reply(self, message: Json) -> tuple[str, Json]:
        """Store what is valid of an assistant message. Gives its uuid and the message as stored."""
        content = blocks.as_blocks(message["content"])
        while content and content[-1]["type"] in blocks.THINKING:
            content.pop()
        for block in content:
            if block["type"] == "tool_use":
                if block["id"] in self._call_ids:  # Some local servers number their calls afresh in each reply.
                    block["id"] = f"toolu_{new_uuid().replace('-', '')}"
                self._call_ids.add(block["id"])
        entry = Entry(new_uuid(), "assistant", [Raw(to_json(block)) for block in content], usage=message.get("usage"))
        if content:
            self._store(entry, message | {"content": entry.content}, {"requestId": message.get("id")})
        return entry.uuid, message | {"content": content}

    def add_result(self, call_id: str, result: Result) -> str:
        assert call_id in self.open_calls
        entry = Entry(new_uuid(), "user", [Raw(to_json(blocks.result_block(call_id, result)))])
        self._store(entry, {"role": "user", "content": entry.content}, {"toolUseResult": result.data})
        return entry.uuid

    def close_calls(self, reason: str) -> None:
        for call_id in list(self.open_calls):
            self.add_result(call_id, Result(reason, reason, is_error=True))

    def leave_server_calls(self) -> list[Entry]:
        """Go back to before a turn that waits on a server call. Gives the entries left on the side branch."""
        keep = len(self.entries)
        while keep and not self.entries[keep - 1].settled:
            keep -= 1
        return self._branch(keep)

    def rewind(self, uuid: str) -> list[Entry]:
        """Go back to just before an entry. Nothing is erased: what follows it stays in the file, on a side branch."""
        return self._branch([entry.uuid for entry in self.entries].index(uuid))

    def drop(self, *kinds: str) -> None:
        """Take blocks of some kinds out of all that has been said. Thinking always goes, being bound to the rest."""
        dropped = ["thinking", *kinds]
        self.file.remember("dropped", dropped)
        self._rebuild([_without(entry, dropped) for entry in self.entries])

    def restart(self, content: list[Json], metadata: Json) -> None:
        """Begin again from a summary. Until its line is whole, a resume finds the conversation as it was."""
        boundary = {"type": "system", "subtype": "compact_boundary", "uuid": new_uuid(), "parentUuid": None}
        self.file.write_message(boundary | {"logicalParentUuid": self._leaf, "compactMetadata": metadata})
        self._rebuild([])
        self._leaf = boundary["uuid"]
        self.add_user(content, is_meta=True, isCompactSummary=True)

    def _branch(self, keep: int) -> list[Entry]:
        left = self.entries[keep:]
        if left:
            self._rebuild(self.entries[:keep])
            self.file.remember("leaf", self._leaf)
        return left

    def _store(self, entry: Entry, message: Json, fields: Json) -> None:
        record = {"type": entry.role, "uuid": entry.uuid, "parentUuid": self._leaf, "message": message}
        self.file.write_message(record | ({"isMeta": True} if entry.is_meta else {}) | fields)
        self._append(entry)

    def _rebuild(self, entries: list[Entry]) -> None:
        self.entries: list[Entry] = []
        self.messages: list[Message] = []
        self.open_calls: list[str] = []
        self.open_server_calls: set[str] = set()
        self.tokens = 0
        """The size of the next request: as last reported, plus an estimate of what came since."""
        self._call_ids: set[str] = set()
        self._call_order: list[str] = []
        self._leaf = None
        for entry in entries:
            self._append(self._repaired(entry))

    def _repaired(self, entry: Entry) -> Entry:
        """A file that lost a line may hold a result without its call, or a call without its result."""
        answered = [part.tool_use_id for part in map(blocks.outline, entry.content) if part.type == "tool_result"]
        if not answered and entry.content:
            for call_id in list(self.open_calls):
                lost = Raw(to_json(blocks.result_block(call_id, Result(LOST_CALL, is_error=True))))
                self._append(Entry(self._leaf or "", "user", [lost]))
        elif not set(answered) <= set(self.open_calls):
            entry.content = []
        return entry

    def _append(self, entry: Entry) -> None:
        self._leaf = entry.uuid
        if not entry.content or not (self.entries or entry.role == "user"):
            return
        if not self.messages or self.messages[-1].role != entry.role:
            self.messages.append(Message(entry.role, []))
            self._call_order = self._call_order if entry.role == "user" else []
        ran_on_server = bool(self.open_server_calls)
        for block in entry.content:
            self._place(block, self.messages[-1].content)
            self.tokens += blocks.estimate_tokens(block)
            ran_on_server |= bool(self.open_server_calls)
        # A reply that used server tools reports the sum of all its rounds, which overstates the context.
        if entry.usage and not ran_on_server and (usage := Usage().add(entry.usage)).prompt_tokens:
            self.tokens = usage.prompt_tokens + usage.output_tokens
        entry.settled = self.accepts_text
        self.entries.append(entry)

    def _place(self, block: Raw, content: list[Raw]) -> None:
        part, position = blocks.outline(block), len(content)
        if part.type == "tool_use":
            self.open_calls.append(part.id)
            self._call_order.append(part.id)
            self._call_ids.add(part.id)
        elif part.type in blocks.SERVER_CALLS:
            self.open_server_calls.add(part.id)
        elif part.type == "tool_result":
            # Results are stored as they come, but sent in the order of the calls.
            position = self._call_order.index(part.tool_use_id) - self.open_calls.index(part.tool_use_id)
            self.open_calls.remove(part.tool_use_id)
        else:
            self.open_server_calls.discard(part.tool_use_id)
        content.insert(position, block)


def _without(entry: Entry, kinds: Collection[str]) -> Entry:
    entry.content = [kept for block in entry.content if (kept := blocks.without(block, kinds)) is not None]
    return entry


def _current_branch(records: Collection[Record]) -> list[Entry]:
    """The entries from the newest leaf back to the start, or to the last compaction."""
    entries: dict[str, Entry] = {}
    parents: dict[str, str | None] = {}
    leaf = None
    for record in records:
        if record.type == STATE and record.kind == "leaf":
            leaf = record.value if record.value is None or record.value in entries else leaf
        elif record.type == STATE and record.kind == "dropped":
            for entry in entries.values():
                _without(entry, record.value)
        elif record.type in ("user", "assistant") and record.uuid and record.message and record.uuid not in entries:
            parent = record.parent_uuid if record.parent_uuid is None or record.parent_uuid in entries else leaf
            parents[record.uuid] = None if record.is_compact_summary else parent
            content = record.message.content
            if isinstance(content, str):
                content = [Raw(to_json(block)) for block in blocks.as_blocks(content)]
            owned = [block.copy() for block in content]  # A view would keep its whole line in memory.
            entries[record.uuid] = Entry(record.uuid, record.type, owned, record.is_meta, record.message.usage)
            leaf = record.uuid
    branch = []
    while leaf:
        branch.append(entries[leaf])
        leaf = parents[leaf]
    return branch[::-1]
