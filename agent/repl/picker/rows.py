"""Drawing the picker's list and its preview."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from rich.table import Column, Table
from rich.text import Text

from agent.core.session_outline import Said
from agent.render.console import draw, plain, prose, wrapped
from agent.render.displays import render_answer
from agent.render.lines import BOLD, CYAN, DIM, UNDERLINE, fit, indent, one_line, paint, width
from agent.repl.early import MARK
from agent.repl.picker.stored import Stored
from tools.text import single_spaced

_UNITS = (("y", 365 * 86_400), ("mo", 30 * 86_400), ("d", 86_400), ("h", 3600), ("m", 60))
WIDE = 100
"""In fewer columns, only the preview says that a session is Claude Code's."""
SHORTEST_TITLE = 24
MESSAGES_TRIED = 200
"""How far the preview looks back for the last prompt."""


def listing(sessions: list[Stored], words: list[str], columns: int, chosen: Stored | None) -> list[str]:
    """One row each. The titles get all the room that the rest leaves."""
    widest = max(columns // 6, 11)
    facts = [_facts(one, columns) for one in sessions]
    used = [at for at, column in enumerate(zip(*facts, strict=True)) if any(column)]
    table = Table.grid(Column(ratio=1, no_wrap=True, overflow="ellipsis"), padding=(0, 0, 0, 2), expand=True)
    table.collapse_padding = False
    while used and columns < SHORTEST_TITLE + len(used) * widest:
        del used[0]
    for _ in used:
        table.add_column(justify="right", no_wrap=True, overflow="ellipsis", max_width=widest)
    for one, about in zip(sessions, facts, strict=True):
        title = Text.assemble("❯ " if one is chosen else "  ", _marked(one.title, words))
        title.style = f"{CYAN} {BOLD}" if one is chosen else ""
        table.add_row(title, *(plain(about[at], "" if one is chosen else DIM) for at in used))
    return draw(columns - 1, table) if sessions else []


def _facts(one: Stored, columns: int) -> tuple[str, ...]:
    maker = "Claude Code" if not one.is_ours and columns >= WIDE else ""
    return maker, "" if one.is_here else f"{Path(one.folder).name}/", one.branch, age(one.modified)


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
            laid_out = wrapped(_marked(single_spaced(text), words), columns - 6)
        else:
            laid_out = [fit(line, columns - 6) for line in render_answer(text, columns - 6) if line.strip()]
        if 0 < room < len(laid_out):
            laid_out[room - 1] += "…"
        lines += indent(laid_out[:room], f"  {paint(MARK, CYAN, BOLD)}" if said.by_user else "    ")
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


def _marked(text: str, words: list[str]) -> Text:
    marked = plain(text)
    marked.highlight_words(sorted(words, key=len, reverse=True), f"{BOLD} {UNDERLINE}", case_sensitive=False)
    return marked
