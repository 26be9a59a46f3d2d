"""The conversation. It only grows, and at any moment closing its open calls makes it a valid request.

Each block is encoded once, and the same bytes go to the session file and into every later request.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from agent.core import blocks
from agent.core.entries import Entry as Entry
from agent.core.entries import current_branch
from agent.core.pairing import Pairing
from agent.core.session_file import SessionFile
from agent.core.session_lines import Record
from agent.model.request import Message
from agent.model.usage import Usage
from agent.text import new_uuid
from tools.base import Json, Result

LOST_CALL = "Reins stopped before this call's result was saved. It may have run in part or in full: check first."


class History:
    _leaf: str | None
    entries: list[Entry]
    stored_uuids: set[str]
    """Of every message in the file, on side branches too."""
    tokens: int
    """The size of the next request: as last reported, plus an estimate of what came since."""

    def __init__(self, file: SessionFile, records: Iterable[Record] = ()) -> None:
        self.file = file
        branch, self.stored_uuids = current_branch(records)
        self._rebuild(branch)

    @property
    def messages(self) -> list[Message]:
        return self._pairing.messages

    @property
    def open_calls(self) -> list[str]:
        return self._pairing.open_calls

    @property
    def accepts_text(self) -> bool:
        """While a call is open, only results may follow. Anything else has to wait."""
        return not self.open_calls and not self._pairing.open_server_calls

    @property
    def has_replies(self) -> bool:
        return any(entry.role == "assistant" for entry in self.entries)

    def holds(self, *kinds: str) -> bool:
        return any(blocks.may_hold(block, kinds) for entry in self.entries for block in entry.content)

    def add_user(self, content: str | list[Json], *, uuid: str = "", is_meta: bool = False, **fields: Any) -> None:
        assert self.accepts_text
        if encoded := blocks.encoded(blocks.as_blocks(content)):
            own_uuid = uuid if uuid and uuid not in self.stored_uuids else new_uuid()
            stored = {"role": "user", "content": content if isinstance(content, str) else encoded}
            self._store(Entry(own_uuid, "user", encoded, is_meta), stored, fields)

    def add_reply(self, message: Json) -> tuple[str, Json]:
        """Store what is valid of an assistant message. Gives its uuid and the message as stored."""
        content = blocks.as_blocks(message["content"])
        while content and content[-1]["type"] in blocks.THINKING:
            content.pop()
        self._make_ids_unique([block for block in content if block["type"] == "tool_use"])
        entry = Entry(new_uuid(), "assistant", blocks.encoded(content), usage=message.get("usage"))
        if content:
            self._store(entry, message | {"content": entry.content}, {"requestId": message.get("id")})
        return entry.uuid, message | {"content": content}

    def add_result(self, call_id: str, result: Result) -> str:
        assert call_id in self.open_calls
        entry = Entry(new_uuid(), "user", blocks.encoded([blocks.result_block(call_id, result)]))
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
        for entry in self.entries:
            entry.drop(dropped)
        self._rebuild(self.entries)

    def restart(self, content: list[Json], metadata: Json) -> None:
        """Begin again from a summary. Until its line is whole, a resume finds the conversation as it was."""
        boundary = {"type": "system", "subtype": "compact_boundary", "uuid": new_uuid(), "parentUuid": None}
        self.file.write_message(boundary | {"logicalParentUuid": self._leaf, "compactMetadata": metadata})
        self._rebuild([])
        self._leaf = boundary["uuid"]
        self.add_user(content, is_meta=True, isCompactSummary=True)

    def _make_ids_unique(self, calls: list[Json]) -> None:
        """Some local servers number their calls afresh in each reply."""
        for call in calls:
            if not call["id"] or call["id"] in self._pairing.used_ids:
                call["id"] = f"toolu_{new_uuid().replace('-', '')}"
            self._pairing.used_ids.add(call["id"])

    def _branch(self, keep: int) -> list[Entry]:
        if left := self.entries[keep:]:
            self._rebuild(self.entries[:keep])
            self.file.remember("leaf", self._leaf)
        return left

    def _store(self, entry: Entry, message: Json, fields: Json) -> None:
        record = {"type": entry.role, "uuid": entry.uuid, "parentUuid": self._leaf, "message": message}
        self.file.write_message(record | ({"isMeta": True} if entry.is_meta else {}) | fields)
        self.stored_uuids.add(entry.uuid)
        self._append(entry)

    def _rebuild(self, entries: list[Entry]) -> None:
        self.entries, self.tokens, self._pairing = [], 0, Pairing()
        self._leaf = None
        for entry in entries:
            self._make_fit(entry)
            self._append(entry)

    def _make_fit(self, entry: Entry) -> None:
        """A file that lost a line may hold a result without its call, or a call without its result."""
        answered = {part.tool_use_id for part in map(blocks.outline, entry.content) if part.type == "tool_result"}
        if not answered <= set(self.open_calls):
            entry.content = []
        elif entry.content and not answered:
            for call_id in list(self.open_calls):
                lost = blocks.result_block(call_id, Result(LOST_CALL, is_error=True))
                self._append(Entry(self._leaf or "", "user", blocks.encoded([lost])))

    def _append(self, entry: Entry) -> None:
        self._leaf = entry.uuid
        if entry.content and (self.entries or entry.role == "user"):  # The user speaks first.
            self._pairing.add(entry.role, entry.content)
            self.tokens = self._tokens_after(entry)
            entry.settled = self.accepts_text
            self.entries.append(entry)

    def _tokens_after(self, entry: Entry) -> int:
        # A reply that used server tools reports the sum of all its rounds, which overstates the context.
        if entry.usage and not self._pairing.had_server_calls and (usage := Usage().add(entry.usage)).prompt_tokens:
            return usage.prompt_tokens + usage.output_tokens
        return self.tokens + sum(map(blocks.estimate_tokens, entry.content))
