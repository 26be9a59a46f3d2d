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
from tools.text import plural

_UNITS = (("year", 365 * 86_400), ("month", 30 * 86_400), ("day", 86_400), ("hour", 3600), ("min", 60))
MESSAGES_TRIED = 200
"""How far the preview looks back for the last prompt."""


def table(sessions: list[Stored], chosen: Stored | None, words: list[str], columns: int) -> list[str]:
    """The title gets the room that the other columns leave."""
    facts = [
        [fit(one_line(fact), max(columns // 5, 11)) for fact in (_origin(one), one.branch, age(one.modified))]
        for one in sessions
    ]
    widths = [max(map(width, column)) for column in zip(*facts, strict=True)]
    rows = []
    for one, cells in zip(sessions, facts, strict=True):
        about = "".join(f"  {pad(cell, size)}" for cell, size in zip(cells, widths, strict=True) if size)
        room = max(columns - width(about) - 3, min(24, columns - 3))
        title = pad(fit(_marked(one.title, words), room), room)
        row = paint(f"❯ {title}", CYAN, BOLD) + about if one is chosen else f"  {title}{paint(about, DIM)}"
        rows.append(fit(row, columns))
    return rows


def preview(one: Stored, passages: list[Said], words: list[str], columns: int, rows: int) -> list[str]:
    """What a search found in it, or else how it ended."""
    shown = passages[: max(rows // 2, 1)] or _last_exchange(one)
    where = "" if one.is_here else f" · {one.folder}"
    heading = fit(f"── {'Found' if passages else 'Last said'} · {one.id[:8]}{one_line(where)} ", columns - 1)
    lines = [paint(heading + "─" * (columns - 1 - width(heading)), DIM)]
    for number, said in enumerate(shown):
        room = (rows - len(lines)) // (len(shown) - number)
        wrapped = wrap(_marked(" ".join(said.text[: columns * rows].split()), words), columns - 5)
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
            return f"{count} min ago" if unit == "min" else f"{plural(count, unit)} ago"
    return "just now"


def _origin(one: Stored) -> str:
    project = "" if one.is_here else f"{Path(one.folder).name}/"
    return project or ("" if one.is_ours else "Claude Code")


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
