"""The conversation. It only grows, and at any moment closing its open calls makes it a valid request.

Each block is encoded once, and the same bytes go to the session file and into every later request.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from agent.core import blocks
from agent.core.session_file import STATE, SessionFile
from agent.core.transcript import Place, Record, StoredMessage
from agent.model.request import Message
from agent.model.usage import Usage
from agent.text import new_uuid
from tools.base import Result
from tools.text import Json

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
        is_users = self.role == "user" and not self.is_meta and bool(self.content)
        return is_users and blocks.outline(self.content[0]).type != "tool_result"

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


def _prompt_or_stub(record: Record) -> Record:
    """Read this way, a summary leads on to what it replaced."""
    content = _content(record.message) if record.message and record.type == "user" else []
    is_prompt = Entry("", record.type, content, record.is_meta).is_prompt
    message = record.message and StoredMessage(content if is_prompt else [])
    return replace(record, message=message, is_compact_summary=False, place=None)


def _content(message: StoredMessage) -> list[Raw]:
    if isinstance(message.content, str):
        return blocks.encoded(blocks.as_blocks(message.content))
    # Copies, because a view would keep its whole line in memory.
    return [block.copy() for block in message.content if blocks.is_sound(block)]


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


class History:
    _leaf: str | None
    entries: list[Entry]
    stored_uuids: set[str]
    """Of every message in the file, on side branches too."""
    tokens: int
    """The size of the next request: as last reported, plus an estimate of what came since."""
    revision = 0
    """Goes up whenever the conversation changes other than by growing."""
    last_revision = ""
    """What happened then."""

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
    def settled_count(self) -> int:
        """How many entries come before a step whose calls still await their results."""
        count = len(self.entries)
        while count and not self.entries[count - 1].settled:
            count -= 1
        return count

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
        return self._branch(self.settled_count)

    def rewind(self, uuid: str) -> list[Entry]:
        """Go back to just before an entry. Nothing is erased: what follows it stays in the file, on a side branch."""
        return self._branch([entry.uuid for entry in self.entries].index(uuid))

    def compacted(self) -> list[Entry]:
        """What summaries have replaced, read from the file. To spare memory, only prompts come with their content."""
        if not self.entries:
            return []
        stored, _ = current_branch(map(_prompt_or_stub, self.file.stored_records()))
        uuids = [entry.uuid for entry in stored]
        return stored[: uuids.index(self.entries[0].uuid)] if self.entries[0].uuid in uuids else []

    def return_to(self, leaf: str | None) -> None:
        """Go on from just after a compacted entry, with the conversation as it was then."""
        entries, _ = current_branch(chain(self.file.stored_records(), [Record(STATE, kind="leaf", value=leaf)]))
        self._revise(entries, "the conversation was rewound")
        self.file.remember("leaf", leaf)

    def drop(self, *kinds: str) -> None:
        """Take blocks of some kinds out of all that has been said. Thinking always goes, being bound to the rest."""
        dropped = ["thinking", *kinds]
        self.file.remember("dropped", dropped)
        for entry in self.entries:
            entry.drop(dropped)
        self._revise(self.entries, "blocks that the server would refuse were left out")

    def restart(self, content: list[Json], metadata: Json) -> None:
        """Begin again from a summary. Until its line is whole, a resume finds the conversation as it was."""
        boundary = {"type": "system", "subtype": "compact_boundary", "uuid": new_uuid(), "parentUuid": None}
        self.file.write_message(boundary | {"logicalParentUuid": self._leaf, "compactMetadata": metadata})
        self._revise([], "the conversation was compacted")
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
            self._revise(self.entries[:keep], "the conversation was rewound")
            self.file.remember("leaf", self._leaf)
        return left

    def _store(self, entry: Entry, message: Json, fields: Json) -> None:
        record = {"type": entry.role, "uuid": entry.uuid, "parentUuid": self._leaf, "message": message}
        self.file.write_message(record | ({"isMeta": True} if entry.is_meta else {}) | fields)
        self.stored_uuids.add(entry.uuid)
        self._append(entry)

    def _revise(self, entries: list[Entry], what: str) -> None:
        self.revision, self.last_revision = self.revision + 1, what
        self._rebuild(entries)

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
