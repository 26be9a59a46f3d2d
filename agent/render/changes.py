"""The files that a turn changed, as a receipt lists them."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from agent.render.diffs import count_summary
from agent.render.displays import more
from agent.render.lines import BOLD, CYAN, DIM, YELLOW, fit, indent, one_line, pad, paint, width, wrap
from tools.text import plural

FILES_SHOWN = 15


class Tally(Struct, array_like=True):
    path: str
    action: str
    detail: str
    is_doubted: bool
    """Someone else may have changed it."""
    added: int
    removed: int


class ShownReceipt(Struct):
    """It is stored with the conversation, as undo's snapshots expire."""

    after: str
    """The uuid of the turn's last message."""
    files: Annotated[list[Tally], Meta(min_length=1)]
    counted: int
    """In how many files at most the lines were counted."""
    facts: str

    def rows(self, columns: int, *, whole: bool = False, hint: str = "") -> list[str]:
        files = self.files
        facts = paint(f" · {one_line(self.facts)}{hint}", DIM)
        title = paint(f"{plural(len(files), 'file')} changed", BOLD) + totals(files, self.counted) + facts
        shown = files if whole or len(files) <= FILES_SHOWN + 1 else files[:FILES_SHOWN]
        rows = [*wrap(title, columns - 2), *file_rows(shown, columns - 2), *more(len(files) - len(shown), "file")]
        return indent(rows, paint("▌ ", CYAN), paint("▌ ", CYAN))


def totals(files: list[Tally], counted: int) -> str:
    """The lines added and removed, to follow a title."""
    if not (summary := count_summary(sum(file.added for file in files), sum(file.removed for file in files))):
        return ""
    scope = paint(f" in the first {counted}", DIM) if len(files) > counted else ""
    return f"  {summary}{scope}"


def file_rows(files: list[Tally], columns: int) -> list[str]:
    """What was done, to which path, and the lines added and removed, lined up."""
    notes = list(map(_notes, files))
    room = max(columns - 10 - max(map(width, notes)), columns // 2)
    names = [end_of_path(one_line(file.path), room) for file in files]
    widest = max(map(width, names))
    rows = zip(files, names, notes, strict=True)
    lines = (f"{paint(one_line(file.action), DIM)} {pad(name, widest)}  {note}" for file, name, note in rows)
    return [fit(line.rstrip(), columns) for line in lines]


def _notes(file: Tally) -> str:
    counts = count_summary(file.added, file.removed)
    doubt = paint("may be yours", YELLOW) if file.is_doubted else ""
    return "  ".join(filter(None, [counts, paint(one_line(file.detail), DIM), doubt]))


def end_of_path(path: str, columns: int) -> str:
    """A path's end says the most."""
    if width(path) <= columns:
        return path
    end = path[-max(columns - 1, 1) :]
    while len(end) > 1 and width(end) >= columns:
        end = end[1:]
    return f"…{end}"
