"""Diffs, with syntax colour, tinted rows and the changed words marked. Rows are drawn only as they are asked for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import accumulate, groupby

from rich.cells import cell_len, chop_cells
from rich.text import Text

from agent.render.code import highlight_excerpt
from agent.render.console import UNWRAPPED, styled
from agent.render.lines import DIM, GREEN, ITALIC, RED, REVERSE, paint
from agent.render.theme import THEME, Palette, Tint
from agent.text import escape_controls
from tools.display import Diff, Hunk, line_counts
from tools.files.diff import shared_length

ROWS_A_LINE = 4
"""In a brief diff, a longer line is cut down to the part where it changes."""
CANDIDATES = 4
"""How many added lines are tried as the new form of a removed one."""
MOST_WORDS = 200
"""Comparing takes time with the square of this. A longer stretch that differs is marked whole."""
_WORD = re.compile(r"\w+|\s+|.")

Marks = list[tuple[int, int]]


def diff_summary(*diffs: Diff) -> str:
    return styled(count_summary(*line_counts(*diffs))) or paint("no change", DIM)


def count_summary(added: int, removed: int) -> Text:
    counts = (("+", added, GREEN), ("-", removed, RED))
    return Text(" ").join(Text(f"{sign}{count}", style) for sign, count, style in counts if count)


def diff_rows(diff: Diff, columns: int, hunks: Iterable[Hunk] | None = None) -> Iterator[str]:
    """Nothing is cut. With `hunks`, only those of the diff are drawn."""
    return (row for rows in diff_lines(diff, columns, hunks) for row in rows)


def diff_lines(
    diff: Diff, columns: int, hunks: Iterable[Hunk] | None = None, *, brief: bool = False
) -> Iterator[list[str]]:
    """The rows of each line, and of each gap between two hunks."""
    ends = (max(hunk.old_start + hunk.old_lines, hunk.new_start + hunk.new_lines) for hunk in diff.hunks[-1:])
    digits, palette = len(str(max(ends, default=2) - 1)), THEME.palette
    room = max(columns - digits - 3, 2)
    for at, hunk in enumerate(diff.hunks if hunks is None else hunks):
        if at:
            yield [paint("⋮".rjust(digits), DIM)]
        for number, sign, text, marks in _hunk_lines(hunk, diff.path, palette):
            tint = {"+": palette.added, "-": palette.removed}.get(sign)
            if tint:
                text = _tinted(text, marks, tint, palette)
            if brief and len(text) > ROWS_A_LINE * room:
                text = _around(text, marks[0][0] if marks else 0, room)
            rows = enumerate(_wrapped(text, room))
            yield [_row(("" if wrapped else number).rjust(digits), sign, row, tint, columns) for wrapped, row in rows]


def _wrapped(text: Text, room: int) -> Iterable[Text]:
    """Every space is kept. A row ends after one where that leaves little of it empty."""
    line, ends, at = text.plain, [], 0
    while cell_len(ahead := line[at : at + 2 * room]) > room or at + len(ahead) < len(line):
        row = chop_cells(ahead, room)[0]
        at += row.rfind(" ", len(row) * 2 // 3) + 1 or max(len(row), 1)
        ends.append(at)
    return text.divide(ends) if ends else [text]


def _row(number: str, sign: str, text: Text, tint: Tint | None, columns: int) -> str:
    row = Text.assemble(
        (number, tint.sign if tint and tint.row else DIM), (f" {sign} ", tint.sign if tint else ""), text
    )
    if tint and tint.row:
        row.style = f"on {tint.row}"
        if columns < UNWRAPPED // 2:
            row.pad_right(columns - row.cell_len)
    return styled(row)


def _tinted(text: Text, marks: Marks, tint: Tint, palette: Palette) -> Text:
    """A tinted row sets the text's colour too, so it is legible even if the background was guessed wrong."""
    if not tint.row:
        text = Text(text.plain)
    text.style = palette.code.text or tint.sign
    for start, end in marks:
        text.stylize(f"{palette.code.text} on {tint.word}" if tint.word else REVERSE, start, end)
    return text


def _around(text: Text, place: int, room: int) -> Text:
    start = max(min(place - room // 2, len(text) - 2 * room), 0)
    end = start + 2 * room - 2
    part = text[start:end]
    part.style = text.style
    return Text.assemble("…" if start else "", part, "…" if end < len(text) else "")


def _hunk_lines(hunk: Hunk, path: str, palette: Palette) -> Iterator[tuple[str, str, Text, Marks]]:
    """Each side is coloured by itself, as the code that it was or is."""

    def side(signs: str) -> Iterator[Text]:
        return highlight_excerpt((_content(line) for line in hunk.lines if line[:1] in signs), path, palette.code)

    olds, news, old, new = side(" -"), side(" +"), hunk.old_start, hunk.new_start
    for line, marks, remark in _compared(hunk.lines):
        sign = line[:1] or " "
        if sign not in " +-":
            yield "", escape_controls(sign), Text(_content(line), DIM), []
            continue
        before, after = (next(olds) if sign != "+" else None), (next(news) if sign != "-" else None)
        text = after or before or Text()
        if remark:
            text.append(f"  ← {remark}", ITALIC)
        yield str(old if sign == "-" else new), sign, text, marks
        old, new = old + (sign != "+"), new + (sign != "-")


def _content(line: str) -> str:
    return escape_controls(line[1:].removesuffix("\r")).replace("\n", "␊").replace("\t", "    ")


def _compared(lines: list[str]) -> Iterator[tuple[str, Marks, str]]:
    """Each line, with the stretches in which it differs from its other form, or a remark if those cannot be seen."""
    runs = [(sign, list(run)) for sign, run in groupby(lines, lambda line: line[:1])]
    found: dict[int, tuple[Marks, str]] = {}
    for at, (sign, run) in enumerate(runs):
        if sign != "-" or at + 1 == len(runs) or runs[at + 1][0] != "+":
            yield from ((line, *found.pop(number, ([], ""))) for number, line in enumerate(run))
            continue
        added, first = runs[at + 1][1], 0
        for number, line in enumerate(run):
            # The line at the same place is tried too, so that a rewritten stretch does not end all pairing.
            near = sorted({*range(first, first + CANDIDATES), max(number, first)})
            tried = [(_changed_words(_content(line), _content(added[n])), n) for n in near if n < len(added)]
            (likeness, removed, put), partner = max(tried, key=lambda one: one[0][0], default=((0, [], []), 0))
            if likeness < 0.4:
                yield line, [], ""
                continue
            unseen = "line ending" if line[1:] == added[partner][1:] else "tabs and spaces"
            found[partner], first = (put, "" if removed or put else unseen), partner + 1
            yield line, removed, ""


def _changed_words(old: str, new: str) -> tuple[float, Marks, Marks]:
    """The share of the two lines that is the same, and where each differs."""
    shortest = min(len(old), len(new))
    start = shared_length(old, new, shortest)
    end = shared_length(old, new, shortest - start, from_end=True)
    start -= _word_length(old[max(start - 40, 0) : start][::-1]) if old != new else 0
    end -= _word_length(old[len(old) - end :][:40])
    middles = [line[start : len(line) - end] for line in (old, new)]
    words = [_WORD.findall(middle[: 40 * MOST_WORDS]) for middle in middles]
    if max(map(len, words)) > MOST_WORDS or max(map(len, middles)) > 40 * MOST_WORDS:
        words = [[middle] for middle in middles]
    places = [list(accumulate(map(len, side), initial=start)) for side in words]
    marks: tuple[Marks, Marks] = [], []
    for kind, a, a_end, b, b_end in SequenceMatcher(None, words[0], words[1], autojunk=False).get_opcodes():
        if kind != "equal":
            _mark(marks[0], old, places[0][a], places[0][a_end])
            _mark(marks[1], new, places[1][b], places[1][b_end])
    changed = sum(len(line[a:b].strip()) for line, side in zip((old, new), marks, strict=True) for a, b in side)
    return 1 - changed / max(len(old.strip()) + len(new.strip()), 1), *marks


def _word_length(text: str) -> int:
    """Of the word that it begins with. Scripts without spaces are left out, as a whole sentence would be one."""
    found = re.match(r"(?:(?![\u0e00-\ud7ff])\w)+", text)
    return found.end() if found else 0


def _mark(marks: Marks, line: str, start: int, end: int) -> None:
    """Changed words with only blanks between them are one stretch."""
    if start < end:
        if marks and not line[marks[-1][1] : start].strip():
            start = marks.pop()[0]
        marks.append((start, end))
