"""The instructions of the skills and commands that a conversation has used. They outlast a compaction word for word."""

from __future__ import annotations

from msgspec import Struct

from agent.core.history import History
from agent.model.assembly import text_of
from tools.base import Json
from tools.workspace import Workspace

KIND = "instructions_used"
MOST_EACH, MOST_IN_ALL = 20_000, 100_000
"""In characters."""
RECOGNISED_BY = 200
HEADING = (
    "These skills and commands were used before the summary, oldest first. "
    "They still apply to whatever is left of their work. Do not repeat what is done."
)


class _Used(Struct):
    name: str
    text: str


def record(workspace: Workspace, name: str, text: str) -> None:
    """One character over the limit is kept, to show that there was more."""
    used = {"name": name, "text": text.strip()[: MOST_EACH + 1]}
    if used["text"] and [used] != workspace.journal.recall(KIND)[-1:]:
        workspace.journal.remember(KIND, used)


def restored(history: History, carried: list[Json], window: int) -> list[str]:
    """The newest get the room first. One that was rewound, is yet to be read or is `carried` anyway is left out."""
    if not (records := history.file.recall(KIND, _Used)):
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
    return [HEADING, *reversed(texts.values())] if any(texts.values()) else []


def _plain(text: str) -> str:
    """Without the escape that a note may have put in."""
    return text.replace("&lt;", "<")
