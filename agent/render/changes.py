"""The files that a turn changed, as a receipt lists them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Annotated

from msgspec import Meta, Struct
from rich.cells import cell_len
from rich.text import Text

from agent.render.console import draw, grid, plain, wrapped
from agent.render.diffs import count_summary
from agent.render.displays import more
from agent.render.lines import BOLD, CYAN, DIM, YELLOW, indented, paint, width
from tools.text import plural

FILES_SHOWN = 15


class ShownFile(Struct, array_like=True):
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
    files: Annotated[list[ShownFile], Meta(min_length=1)]
    counted: int
    """In how many files at most the lines were counted."""
    facts: str
    records: list[int] = []
    """The ids under which undo keeps the changes, for a review in a later run."""

    def rows(self, columns: int, *, whole: bool = False, hint: str = "") -> Iterator[str]:
        files, bar = self.files, paint("▌ ", CYAN)
        changed = (f"{plural(len(files), 'file')} changed", BOLD)
        title = Text.assemble(changed, totals(files, self.counted), plain(f" · {self.facts}{hint}", DIM))
        shown = files if whole or len(files) <= FILES_SHOWN + 1 else files[:FILES_SHOWN]
        rows = chain(wrapped(title, columns - 2), _listed(shown, columns - 2), more(len(files) - len(shown), "file"))
        return indented(rows, bar, bar)


def totals(files: list[ShownFile], counted: int) -> Text:
    """The lines added and removed, to follow a title."""
    if not (summary := count_summary(sum(file.added for file in files), sum(file.removed for file in files))):
        return summary
    return Text.assemble("  ", summary, (f" in the first {counted}" if len(files) > counted else "", DIM))


def _listed(files: list[ShownFile], columns: int) -> Iterator[str]:
    """Lined up as one table, but drawn a few rows at a time, as a command may have changed thousands."""
    room = path_room(files, columns)
    for first in range(0, len(files), FILES_SHOWN):
        some = files[first : first + FILES_SHOWN]
        table = grid(((plain(file.action, DIM), plain(file.path), remarks(file)) for file in some), gap=1)
        table.columns[1].width = room + 1
        yield from draw(columns, table)


def path_room(files: list[ShownFile], columns: int) -> int:
    """For the column of paths, beside what was done and the remarks."""
    left = columns - len("changed ") - 2 - max(remarks(file).cell_len for file in files[: FILES_SHOWN + 1])
    return min(max(cell_len(file.path) for file in files), max(left, columns // 2))


def remarks(file: ShownFile) -> Text:
    doubt = Text("may be yours" if file.is_doubted else "", YELLOW)
    return Text("  ").join(filter(None, [count_summary(file.added, file.removed), plain(file.detail, DIM), doubt]))


def end_of_path(path: str, columns: int) -> str:
    """A path's end says the most."""
    if width(path) <= columns:
        return path
    end = path[-max(columns - 1, 1) :]
    while len(end) > 1 and width(end) >= columns:
        end = end[1:]
    return f"…{end}"
