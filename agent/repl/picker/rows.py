"""Drawing the picker's list and its preview."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from agent.core.session_outline import Said
from agent.render.console import prose
from agent.render.displays import render_answer
from agent.render.lines import BOLD, CYAN, DIM, UNDERLINE, fit, indent, one_line, pad, paint, width, wrap
from agent.repl.early import MARK
from agent.repl.picker.stored import Stored

_UNITS = (("y", 365 * 86_400), ("mo", 30 * 86_400), ("d", 86_400), ("h", 3600), ("m", 60))
WIDE = 100
"""In fewer columns, only the preview says that a session is Claude Code's."""
MESSAGES_TRIED = 200
"""How far the preview looks back for the last prompt."""


def row(one: Stored, words: list[str], columns: int, *, is_chosen: bool) -> str:
    """The title gets all the room that the rest leaves."""
    project = "" if one.is_here else f"{Path(one.folder).name}/"
    maker = "Claude Code" if not one.is_ours and columns >= WIDE else ""
    facts = [fit(one_line(fact), max(columns // 6, 11)) for fact in (maker, project, one.branch) if fact]
    about = "".join(f"  {fact}" for fact in [*facts, f"{age(one.modified):>8}"])
    room = max(columns - width(about) - 3, min(24, columns - 3))
    title = pad(fit(_marked(one.title, words), room), room)
    return fit(paint(f"❯ {title}", CYAN, BOLD) + about if is_chosen else f"  {title}{paint(about, DIM)}", columns)


def preview(one: Stored, passages: list[Said], words: list[str], columns: int, rows: int) -> list[str]:
    """What a search found in it, or else how it ended."""
    shown = passages[: max(rows // 2, 1)] or _last_exchange(one)
    facts = [
        "Found" if passages else "Last said",
        "" if one.is_ours else "in Claude Code",
        "" if one.is_here else one.folder,
        one.branch,
        one.id[:8],
    ]
    heading = fit(f"── {one_line(' · '.join(filter(None, facts)))} ", columns - 1)
    lines = [paint(heading + "─" * (columns - 1 - width(heading)), DIM)]
    for number, said in enumerate(shown):
        text, room = said.text[: columns * rows], (rows - len(lines)) // (len(shown) - number)
        if passages or said.by_user:
            wrapped = wrap(_marked(" ".join(text.split()), words), columns - 6)
        else:
            wrapped = [fit(line, columns - 6) for line in render_answer(text, columns - 6) if line.strip()]
        if 0 < room < len(wrapped):
            wrapped[room - 1] += "…"
        lines += indent(wrapped[:room], f"  {paint(MARK, CYAN, BOLD)}" if said.by_user else "    ")
    return lines


def conversation_from_end(one: Stored, columns: int) -> Iterator[str]:
    """Its rows, the last one first."""
    for said in one.said_from_end():
        if said.by_user:
            rows = indent(prose(said.text, columns - 2, BOLD), paint(MARK, CYAN, BOLD))
        else:
            rows = list(render_answer(said.text, columns))
        yield from reversed(["", *rows])


def age(moment: float) -> str:
    seconds = time.time() - moment
    for unit, size in _UNITS:
        if count := max(int(seconds // size), 0):
            return f"{count}{unit} ago"
    return "just now"


def _last_exchange(one: Stored) -> list[Said]:
    answer: list[Said] = []
    for said in islice(one.said_from_end(), MESSAGES_TRIED):
        if said.by_user:
            return [said, *answer]
        answer = answer or [said]
    return answer


def _marked(text: str, words: list[str]) -> str:
    if not words:
        return one_line(text)
    pattern = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.sub(pattern, lambda found: paint(found[0], BOLD, UNDERLINE), one_line(text), flags=re.IGNORECASE)
