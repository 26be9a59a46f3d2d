"""Replacing a long conversation with a summary of it, and with the instructions that are still in use."""

from __future__ import annotations

import re

import msgspec
from msgspec import Struct

from agent.core import blocks
from agent.core.history import Entry, History
from agent.model.assembly import text_of
from agent.model.client import Model
from agent.model.request import Conversation, Message
from agent.model.transport import ApiError
from agent.text import shorten, to_json
from tools.text import Json, text_block
from tools.workspace import Workspace

REQUEST = """\
This conversation is about to be replaced by your summary of it, and the work will go on from that summary alone. \
Call no tool. Write down:
- what the user wants, with every constraint and correction they gave
- what has been done and learned: files, commands, errors, decisions and the reasons for them
- what is left to do, and exactly where the work stands now
Keep paths, names and figures exact. Leave out what no longer matters."""
SUMMARISER = "You summarise a coding session so that it can be continued."
_INTRO = "The conversation so far has been replaced by this summary. All of it is in"
VERBATIM = blocks.note_block("The user's latest message follows, word for word.")
CHARACTERS_PER_TOKEN = 2.5
"""On the low side, so that a summary request fits even when the text is dense."""

_IN_USE = "instructions_used"
MOST_EACH, MOST_IN_ALL = 20_000, 100_000
"""In characters."""
RECOGNISED_BY = 200
_IN_USE_HEADING = (
    "These skills and commands were used before the summary, oldest first. "
    "They still apply to whatever is left of their work. Do not repeat what is done."
)


class Timing(Struct):
    """When a conversation is compacted."""

    allowed: bool = True
    automatic: bool = True
    window: int | None = None
    """Stands in for the model's window, where it is smaller."""
    percent: int | None = None
    trusts_unknown_window: bool = True
    """False waits for the server's refusal, with a model that the catalogue lacks."""

    def window_of(self, model: Model) -> int:
        return min(model.info.context_window, self.window or model.info.context_window)

    def threshold(self, model: Model) -> int | None:
        """The size in tokens at which to compact, leaving room for a reply and for one more large result."""
        if not (self.automatic and (model.info.name or self.trusts_unknown_window)):
            return None
        window = self.window_of(model)
        usual = window - min(window // 4, 50_000)
        return min(usual, window * self.percent // 100) if self.percent else usual


async def summarise(model: Model, history: History, conversation: Conversation | None, focus: str) -> str:
    """With a `conversation`, the request extends it and so is read from the cache. Without, it is made to fit."""
    request = f"{REQUEST}\n\nThe user adds: {focus}" if focus else REQUEST
    if conversation and history.accepts_text:
        try:
            if summary := _summary_in(await model.send(extended(conversation, [text_block(request)]))):
                return summary
        except ApiError as error:
            if not error.is_overflow:
                raise
    room = int(min(history.tokens, model.info.context_window // 2) * CHARACTERS_PER_TOKEN) + 4000
    while True:
        text = f"<conversation>\n{transcript(history.entries, room)}\n</conversation>\n\n{request}"
        try:
            if summary := _summary_in(await model.send(Conversation.single(SUMMARISER, text))):
                return summary
            raise ApiError.final("the model gave no summary")
        except ApiError as error:
            if not error.is_overflow or room < 2000:
                raise
            room //= 2


def carried_over(summary: str, history: History) -> list[Json]:
    """The summary and the user's latest words. If those have no reply yet, also the files or skill that they named."""
    content = [blocks.note_block(f"{_INTRO} {history.file.path}\n\n{summary}")]
    latest = _since_latest_words(history.entries)
    words = [block for entry in latest if entry.is_prompt for block in entry.decoded()]
    if words:  # The next compaction may come before the user speaks again.
        history.file.remember("latest_words", words)
    if latest and all(entry.role == "user" for entry in latest):
        kept = [block for entry in latest for block in entry.decoded()]
    else:
        kept = history.file.latest("latest_words", [], list[Json])
    return [*content, VERBATIM, *kept] if kept else content


def summary_of(entry: Entry) -> str:
    """Of the message that a compaction left, the summary alone. The rest is meant for the model."""
    text = text_of(entry.decoded())
    found = re.search(rf"{re.escape(_INTRO)} [^\n]*\n\n(.*?)\n</system-reminder>", text, re.DOTALL)
    return found[1] if found else text


def withdraw_prompts(history: History) -> bool:
    """Where even a summary leaves no room, what the user said has to go, or every later request would fail too."""
    if prompt := next((entry for entry in history.entries if entry.is_prompt), None):
        history.rewind(prompt.uuid)
        return True
    opening = history.entries[0].decoded() if history.entries else []
    if VERBATIM in opening:
        history.file.remember("latest_words", [])
        history.restart(opening[: opening.index(VERBATIM)], {"trigger": "auto", "preTokens": history.tokens})
    return VERBATIM in opening


def _since_latest_words(entries: list[Entry]) -> list[Entry]:
    """From the newest prompt on, or from an earlier one if no reply came between them."""
    start = len(entries)
    for index in reversed(range(len(entries))):
        if entries[index].is_prompt:
            start = index
        elif start < len(entries) and entries[index].role == "assistant":
            break
    return entries[start:]


def transcript(entries: list[Entry], room: int) -> str:
    """The conversation as text of at most `room` characters. Old tool output is shed first."""
    lines = [line for entry in entries for block in entry.decoded() if (line := _line(entry, block))]
    excess = sum(len(text) + 1 for text, _ in lines) - room
    kept = []
    for text, is_output in lines:
        short = shorten(text, max(200, len(text) - excess)) if is_output and excess > 0 else text
        excess -= len(text) - len(short)
        kept.append(short)
    return shorten("\n".join(kept), room)


def _line(entry: Entry, block: Json) -> tuple[str, bool] | None:
    kind = block["type"]
    if kind == "text":
        return f"[{'note' if entry.is_meta else entry.role}] {block['text']}", False
    if kind.endswith("tool_use"):
        return f"[call] {block['name']} {to_json(block['input']).decode()}", True
    if kind.endswith("tool_result"):
        content = block.get("content") or ""
        return f"[result] {text_of(content) if kind == 'tool_result' else to_json(content).decode()}", True
    return None


def extended(conversation: Conversation, content: list[Json]) -> Conversation:
    """With a message that is not stored."""
    question = Message("user", blocks.encoded(content))
    return msgspec.structs.replace(conversation, messages=[*conversation.messages, question])


def _summary_in(reply: Json) -> str:
    return text_of(reply["content"]).strip() if reply.get("stop_reason") in ("end_turn", "stop_sequence") else ""


class _Used(Struct):
    name: str
    text: str


def record_instructions(workspace: Workspace, name: str, text: str) -> None:
    """One character over the limit is kept, to show that there was more."""
    used = {"name": name, "text": text.strip()[: MOST_EACH + 1]}
    if used["text"] and [used] != workspace.journal.recall(_IN_USE)[-1:]:
        workspace.journal.remember(_IN_USE, used)


def instructions_in_use(history: History, carried: list[Json], window: int) -> list[str]:
    """The newest get the room first. One that was rewound, is yet to be read or is `carried` anyway is left out."""
    if not (records := history.file.recall(_IN_USE, _Used)):
        return []
    said = _plain("\n".join(text_of(entry.decoded()) for entry in history.entries if entry.is_meta))
    kept, room = text_of(carried[1:]), min(MOST_IN_ALL, window // 2)
    most_each = min(MOST_EACH, room // 2)
    texts: dict[str, str] = {}
    for used in reversed(records):
        if used.name in texts or _plain(used.text)[:RECOGNISED_BY] not in said:
            continue
        if used.text in kept:
            texts[used.name] = ""
        elif (size := min(len(used.text), most_each)) > room:
            texts[used.name] = f"/{used.name} was used too, but there is no room for it here."
        else:
            rest = "\n[The rest is left out. Load it again if you need it.]" if size < len(used.text) else ""
            texts[used.name] = f"/{used.name}:\n{used.text[:size]}{rest}"
            room -= size
    return [_IN_USE_HEADING, *reversed(texts.values())] if any(texts.values()) else []


def _plain(text: str) -> str:
    """Without the escape that a note may have put in."""
    return text.replace("&lt;", "<")
