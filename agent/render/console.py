"""Finished output, drawn by rich. Text stays text: no markup is read, and what is too long wraps and is never cut."""

from __future__ import annotations

import os
import re
import select
import shutil
import sys
import termios
import tty
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate

from rich.cells import cell_len, chop_cells
from rich.console import Console, Group, RenderableType
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Text

from agent.render.lines import one_line, unstyled
from agent.render.theme import BACKGROUND_QUERY, BACKGROUND_REPLY, THEME
from agent.text import escape_controls

_CONSOLE = Console(color_system="truecolor", markup=False, emoji=False, highlight=False, tab_size=4)
UNWRAPPED = 10**6


def plain(text: object, *styles: str) -> Text:
    """Foreign text, on one line."""
    return Text(one_line(str(text)), " ".join(styles))


def draw(columns: int, *parts: RenderableType) -> list[str]:
    """Styled lines. A string is drawn as it is, so foreign text goes through `plain` first."""
    options = _CONSOLE.options.update(width=max(columns, 2), overflow="fold")
    options.encoding = "utf-8"
    lines = (line for part in parts for line in _CONSOLE.render_lines(part, options, pad=False) or [[]])
    return [styled(line).rstrip(" ") for line in lines]


def styled(line: Text | Iterable[Segment]) -> str:
    if isinstance(line, Text):
        line = Segment.apply_style(line.render(_CONSOLE), None if line.spans else _CONSOLE.get_style(line.style))
    return "".join(style.render(text) if style else text for text, style, _ in line)


def wrapped(text: Text, columns: int) -> list[str]:
    """Broken at spaces, and inside a word only if it is longer than a row."""
    words = text.plain
    if words.isprintable() and not words.endswith(" ") and text.cell_len <= columns:
        return [styled(text)]
    rows = text.wrap(_CONSOLE, max(columns, 2), overflow="fold", tab_size=4)
    for row in rows:
        row.rstrip()
    return list(map(styled, rows))


def folded(line: Text, columns: int) -> list[str]:
    """Broken where a terminal would break it, keeping every space."""
    if line.cell_len <= columns:
        return [styled(line)]
    ends = list(accumulate(map(len, chop_cells(line.plain, max(columns, 2)))))
    return list(map(styled, line.divide(ends[:-1])))


def prose(text: str, columns: int, *styles: str) -> list[str]:
    """Foreign text of any number of lines."""
    return wrapped(Text(escape_controls(text), " ".join(styles)), columns)


def outline(text: str) -> Group:
    """Foreign text in which an indented line wraps under its own start, or after a label that two spaces set off."""
    parts: list[RenderableType] = []
    for line in escape_controls(text).split("\n"):
        if found := re.match(r" {1,24}(?:\S.{0,20}?  +)?(?=\S)", line):
            parts.append(table := grid([(found[0], line[found.end() :])], gap=0))
            table.columns[0].width = cell_len(found[0])
        else:
            parts.append(line)
    return Group(*parts)


def grid(rows: Iterable[Iterable[RenderableType]], *right: int, gap: int = 2) -> Table:
    """Cells lined up without borders. The columns numbered in `right` hold figures."""
    cells = [list(row) for row in rows]
    count = max(map(len, cells), default=0)
    columns = (Column(overflow="fold", justify="right" if at in right else "default") for at in range(count))
    table = Table.grid(*columns, padding=(0, gap, 0, 0), collapse_padding=False)
    for row in cells:
        table.add_row(*row)
    return table


def show(*parts: RenderableType) -> None:
    write_lines(draw(output_columns(), *parts))


def output_columns() -> int:
    """For a pipe nothing is wrapped, so that a line can be searched for."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else UNWRAPPED


def write_lines(lines: Iterable[str]) -> None:
    """To standard output, with their styles only if it is a terminal that wants them."""
    text = "\n".join([*lines, ""])
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        text = unstyled(text)
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def ask_background() -> None:
    """For a command that reads no keys meanwhile. Every terminal answers the second query, so none is waited out."""
    if not (THEME.follows_terminal and os.isatty(0) and os.isatty(1)):
        return
    with suppress(OSError, termios.error):
        if os.tcgetpgrp(0) != os.getpgrp():
            return
        usual, heard = termios.tcgetattr(0), ""
        try:
            tty.setcbreak(0, termios.TCSANOW)
            if not select.select([0], [], [], 0)[0]:  # What was typed ahead is for someone else to read.
                os.write(1, f"{BACKGROUND_QUERY}\x1b[c".encode())
                while not re.search(r"\x1b\[\?[\d;]*c", heard) and select.select([0], [], [], 0.5)[0]:
                    if not (data := os.read(0, 1)):
                        break
                    heard += data.decode("latin-1")
        finally:
            termios.tcsetattr(0, termios.TCSANOW, usual)
        if reply := BACKGROUND_REPLY.search(heard):
            THEME.note_background(reply[1])
