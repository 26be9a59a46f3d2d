"""Copying a Claude Code conversation into a session of ours. The original is only read."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from agent import UserError
from agent.core import blocks
from agent.core.history import LOST_CALL, History
from agent.core.imported_attachments import attached_blocks
from agent.core.transcript import LineReader, Place, decode_line
from agent.text import to_json
from tools.base import Result
from tools.text import Json


class Said(Struct):
    content: str | list[Json] = ""
    id: str | None = None
    model: str = ""

    @property
    def parts(self) -> list[Json]:
        """Without what would be invalid under our system prompt and tools."""
        typed = self.content if isinstance(self.content, str) else [part for part in self.content if "type" in part]
        kept = (blocks.without(Raw(to_json(part)), ("thinking", "tool_reference")) for part in blocks.as_blocks(typed))
        return [blocks.decode(part) for part in kept if part is not None]


class Kept(Struct, rename="camel"):
    """The earlier lines that a compaction keeps word for word: a list, or in older files a stretch of the chain."""

    anchor_uuid: str
    """The line that they now follow."""
    uuids: list[str] = []
    head_uuid: str = ""
    tail_uuid: str = ""

    def among(self, links: dict[str, Link]) -> list[str]:
        if self.uuids:
            return [uuid for uuid in dict.fromkeys(self.uuids) if uuid in links]
        unvisited, backwards = dict(links), [self.tail_uuid]
        while link := unvisited.pop(backwards[-1], None):
            if backwards[-1] == self.head_uuid:
                return backwards[::-1]
            backwards.append(link.parent or "")
        return []


class Compaction(Struct, rename="camel"):
    preserved_messages: Kept | None = None
    preserved_segment: Kept | None = None


class ImportedLine(Struct, rename="camel"):
    type: str
    uuid: str
    parent_uuid: str | None = None
    is_sidechain: bool = False
    is_meta: bool = False
    message: Said | None = None
    attachment: Any = None
    rendered: Any = None
    """The attachment as it was sent."""
    compact_metadata: Compaction | None = None


class Link(Struct):
    """What ties a line to the others, without its content."""

    place: Place
    parent: str | None
    is_message: bool
    reply: str | None
    """The id of the model's reply that it is part of."""
    answers: tuple[str, ...]
    """The ids of the calls whose results it holds."""
    is_attachment: bool
    about: str
    """For an attachment, the id of the call that it belongs to."""


def import_conversation(source: Path, history: History) -> None:
    """Claude Code stores one line per block, and the results of parallel calls on side branches."""
    links = _links(source)
    main_line = _main_line(links)
    wanted = {link.reply for link in main_line}
    replies: defaultdict[str | None, list[Link]] = defaultdict(list)
    for link in links.values():
        if link.reply and link.reply in wanted:
            replies[link.reply].append(link)
    results = {call_id: link for link in links.values() for call_id in link.answers}
    on_main_line = set(map(id, main_line))
    aside: defaultdict[str, list[Link]] = defaultdict(list)
    for link in links.values():
        if link.about and id(link) not in on_main_line:
            aside[link.about].append(link)
    for link in main_line:
        if link.reply in replies and history.entries:
            calls = _add_reply([_said(part) for part in replies.pop(link.reply)], results, history)
            for attachment in (attachment for call_id in calls for attachment in aside.pop(call_id, [])):
                _add_words(attachment, history)
        elif not link.reply:
            _add_words(link, history)
    if not history.entries:
        raise UserError(f"{source} holds no conversation")


def _add_words(link: Link, history: History) -> None:
    match line := decode_line(link.place.read(), ImportedLine):
        case ImportedLine(type="user", message=Said() as said):
            words, is_meta = [part for part in said.parts if part["type"] != "tool_result"], line.is_meta
        case ImportedLine(attachment=dict(attachment)):
            words, is_meta = attached_blocks(attachment, line.rendered), attachment.get("commandMode") != "prompt"
        case _:
            return
    if words:
        history.leave_server_calls()
        history.add_user(words, uuid=line.uuid, is_meta=is_meta)


def _add_reply(pieces: list[Said], results: dict[str, Link], history: History) -> list[str]:
    """Gives the ids of its calls."""
    content = [part for said in pieces for part in said.parts]
    history.add_reply({"role": "assistant", "model": pieces[0].model, "content": content})
    calls = list(history.open_calls)
    for call_id in calls:
        parts = _said(results[call_id]).parts if call_id in results else []
        answers = (part for part in parts if part.get("tool_use_id") == call_id)
        found: Json = next(answers, {"content": LOST_CALL, "is_error": True})
        history.add_result(call_id, Result(found.get("content") or "", is_error=bool(found.get("is_error"))))
    return calls


def _main_line(links: dict[str, Link]) -> list[Link]:
    """From the last compaction, which has no parent, to the newest message and what is attached to it."""
    unvisited, chain = dict(links), []
    uuid = next((uuid for uuid, link in reversed(links.items()) if link.is_message), None)
    for later, candidate in links.items():
        if uuid and candidate.parent == uuid and not candidate.is_message:
            uuid = later
    while link := unvisited.pop(uuid or "", None):
        if link.is_message or link.is_attachment:
            chain.append(link)
        uuid = link.parent
    return chain[::-1]


def _links(source: Path) -> dict[str, Link]:
    """In the order of the file, except that the lines which a compaction keeps move to behind their anchor."""
    links: dict[str, Link] = {}
    kept: Kept | None = None
    last_kept: dict[str | None, str] = {}
    for place, line in LineReader(source).decoded(ImportedLine):
        if not line or line.is_sidechain:
            continue
        link = links[line.uuid] = _link(place, line)
        link.parent = last_kept.get(link.parent, link.parent)
        if compaction := line.compact_metadata:
            kept = compaction.preserved_messages or compaction.preserved_segment
        if kept and kept.anchor_uuid == line.uuid:
            before = line.uuid
            for uuid in kept.among(links):
                links[uuid] = replace(links.pop(uuid), parent=before)
                before = last_kept[line.uuid] = uuid
    return links


def _link(place: Place, line: ImportedLine) -> Link:
    said = line.message or Said()
    is_reply = line.type == "assistant" and line.message and said.model != "<synthetic>"
    parts = [] if is_reply or isinstance(said.content, str) else said.content
    answers = tuple(str(part["tool_use_id"]) for part in parts if "tool_use_id" in part)
    reply = (said.id or line.uuid) if is_reply else None
    is_message, is_attachment = line.message is not None, isinstance(line.attachment, dict)
    about = str(line.attachment.get("toolUseID") or "") if is_attachment else ""
    return Link(place, line.parent_uuid, is_message, reply, answers, is_attachment, about)


def _said(link: Link) -> Said:
    line = decode_line(link.place.read(), ImportedLine)
    return line.message if line and line.message else Said()
