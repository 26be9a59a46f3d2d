"""Copying a Claude Code conversation into a session of ours. The original is only read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec import Raw, Struct

from agent import UserError
from agent.core import blocks
from agent.core.history import LOST_CALL, History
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


class ImportedLine(Struct, rename="camel"):
    type: str
    uuid: str
    parent_uuid: str | None = None
    is_sidechain: bool = False
    is_meta: bool = False
    message: Said | None = None


class Link(Struct):
    """What ties a line to the others, without its content."""

    place: Place
    parent: str | None
    is_message: bool
    reply: str | None
    """The id of the model's reply that it is part of."""
    answers: tuple[str, ...]
    """The ids of the calls whose results it holds."""


def import_conversation(source: Path, history: History) -> None:
    """Claude Code stores one line per block, and the results of parallel calls on side branches."""
    links = dict(_links(source))
    main_line = _main_line(links)
    wanted = {link.reply for link in main_line}
    replies: defaultdict[str | None, list[Link]] = defaultdict(list)
    for link in links.values():
        if link.reply and link.reply in wanted:
            replies[link.reply].append(link)
    results = {call_id: link for link in links.values() for call_id in link.answers}
    for link in main_line:
        if link.reply in replies and history.entries:
            _add_reply([_said(part) for part in replies.pop(link.reply)], results, history)
        elif not link.reply and (line := decode_line(link.place.read(), ImportedLine)) and line.type == "user":
            _add_words(line, history)
    if not history.entries:
        raise UserError(f"{source} holds no conversation")


def _add_words(line: ImportedLine, history: History) -> None:
    if line.message and (words := [part for part in line.message.parts if part["type"] != "tool_result"]):
        history.leave_server_calls()
        history.add_user(words, uuid=line.uuid, is_meta=line.is_meta)


def _add_reply(pieces: list[Said], results: dict[str, Link], history: History) -> None:
    content = [part for said in pieces for part in said.parts]
    history.add_reply({"role": "assistant", "model": pieces[0].model, "content": content})
    for call_id in list(history.open_calls):
        parts = _said(results[call_id]).parts if call_id in results else []
        answers = (part for part in parts if part.get("tool_use_id") == call_id)
        found: Json = next(answers, {"content": LOST_CALL, "is_error": True})
        history.add_result(call_id, Result(found.get("content") or "", is_error=bool(found.get("is_error"))))


def _main_line(links: dict[str, Link]) -> list[Link]:
    """From the last compaction, which has no parent, to the newest message."""
    unvisited, chain = dict(links), []
    uuid = next((uuid for uuid, link in reversed(links.items()) if link.is_message), None)
    while link := unvisited.pop(uuid or "", None):
        if link.is_message:
            chain.append(link)
        uuid = link.parent
    return chain[::-1]


def _links(source: Path) -> Iterator[tuple[str, Link]]:
    for place, line in LineReader(source).decoded(ImportedLine):
        if line and not line.is_sidechain:
            said = line.message or Said()
            is_reply = line.type == "assistant" and line.message and said.model != "<synthetic>"
            parts = [] if is_reply or isinstance(said.content, str) else said.content
            answers = tuple(str(part["tool_use_id"]) for part in parts if "tool_use_id" in part)
            reply = (said.id or line.uuid) if is_reply else None
            yield line.uuid, Link(place, line.parent_uuid, line.message is not None, reply, answers)


def _said(link: Link) -> Said:
    line = decode_line(link.place.read(), ImportedLine)
    return line.message if line and line.message else Said()
