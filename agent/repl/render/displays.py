"""The kinds of display that tools give, as styled lines."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from agent.repl.render.lines import (
    BOLD,
    CYAN,
    DIM,
    GREEN,
    RED,
    REVERSE,
    count,
    fit,
    fold,
    indent,
    one_line,
    paint,
    wrap,
)
from agent.text import harmless
from tools.display import Diff, Display, Hunk, Item, Listing, Text

_MARKS = {"": "•", "pending": "☐", "in_progress": paint("▸", CYAN), "completed": paint("✔", GREEN)}
_ITEM_STYLES = {"in_progress": (BOLD,), "completed": (DIM,)}


def render_display(display: Display, columns: int) -> list[str]:
    """The whole of it: nothing is cut."""
    match display:
        case Text(text, "markdown"):
            from agent.repl.render.stream import render_markdown

            return [row for line in render_markdown(text, columns) for row in fold(line, columns)]
        case Text(text, language):
            lines = harmless(text).split("\n")
            if language:
                from agent.repl.render.code import highlight

                lines = highlight(lines, language)
            return [row for line in lines for row in fold(line, columns)]
        case Diff():
            return list(diff_rows(display, columns))
        case Listing(items):
            return [row for item in items for row in _item(item, columns)]
    return [row for asked in display.questions for row in wrap(one_line(asked.question), columns)]


def render_brief(display: Display, columns: int, most: int) -> list[str]:
    """About `most` rows, at a cost that does not grow with the display."""
    if isinstance(display, Diff):
        rows = list(islice(diff_rows(display, columns, whole=False), most))
        return rows + more(sum(len(hunk.lines) + 1 for hunk in display.hunks) - 1 - len(rows))
    if isinstance(display, Text) and not display.language:
        return ends(display.text, columns, most)
    rows = render_display(display, columns)
    return rows if len(rows) <= most + 1 else rows[:most] + more(len(rows) - most)


def ends(text: str, columns: int, most: int, style: int = DIM) -> list[str]:
    """The first line and the last few, which is where a command says how it went."""
    lines = text.strip("\r\n").split("\n")
    left_out = len(lines) - most if len(lines) > most + 1 else 0
    kept = lines[:1] + lines[1 + left_out :]
    rows = [paint(fit(output_line(line, columns), columns), style) for line in kept]
    return rows[:1] + more(left_out) + rows[1:]


def output_line(line: str, columns: int) -> str:
    """A line of a command's output. A progress bar counts as its last state."""
    return harmless(line.rstrip("\r").rpartition("\r")[2][: columns * 4]).expandtabs(4)


def more(lines: int) -> list[str]:
    return [paint(f"… {count(lines, 'more line')} (Ctrl+O)", DIM)] if lines > 0 else []


def diff_summary(diff: Diff) -> str:
    signs = [line[:1] for hunk in diff.hunks for line in hunk.lines]
    totals = (paint(f"{sign}{signs.count(sign)}", style) for sign, style in (("+", GREEN), ("-", RED)) if sign in signs)
    return " ".join(totals) or paint("no change", DIM)


def diff_rows(diff: Diff, columns: int, *, whole: bool = True) -> Iterator[str]:
    last = max(
        (max(hunk.old_start + hunk.old_lines, hunk.new_start + hunk.new_lines) for hunk in diff.hunks), default=1
    )
    digits = len(str(max(last - 1, 1)))
    room = columns - digits - 3
    for at, hunk in enumerate(diff.hunks):
        if at:
            yield paint("⋮".rjust(digits), DIM)
        for number, sign, text in _hunk_lines(hunk):
            style = {"+": (GREEN,), "-": (RED,)}.get(sign, ())
            margin = f"{paint(str(number).rjust(digits), DIM)} {paint(sign, *style)} "
            text = paint(text.replace("\t", "    "), *style)
            yield from indent(fold(text, room) if whole else [fit(text, room)], margin)


def _hunk_lines(hunk: Hunk) -> Iterator[tuple[int | str, str, str]]:
    old, new = hunk.old_start, hunk.new_start
    signs = "".join(line[:1] or " " for line in hunk.lines)
    for at, sign in enumerate(signs):
        text = _content(hunk.lines[at])
        other = at + {"-": 1, "+": -1}.get(sign, 0)
        first = min(at, other)
        is_pair = first >= 0 and other != at and signs[first : first + 2] == "-+"
        if is_pair and signs[first - 1 : first] != "-" and signs[first + 2 : first + 3] != "+":
            text = _change_marked(text, _content(hunk.lines[other]))
        yield "" if sign == "\\" else old if sign == "-" else new, harmless(sign), text
        old, new = old + (sign in " -"), new + (sign in " +")


def _content(line: str) -> str:
    return harmless(line[1:].removesuffix("\r")).replace("\n", "␊")


def _change_marked(text: str, other: str) -> str:
    """Where one line replaces another, mark the stretch that differs, unless that is most of it."""
    start = _shared_start(text, other)
    kept = _shared_start(text[start:][::-1], other[start:][::-1])
    if start + kept < max(len(text), len(other)) / 2:
        return text
    return text[:start] + paint(text[start : len(text) - kept], REVERSE) + text[len(text) - kept :]


def _shared_start(one: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _item(item: Item, columns: int) -> list[str]:
    link = paint(f" {one_line(item.link)}", DIM) if item.link not in ("", item.text) else ""
    text = paint(one_line(item.text), *_ITEM_STYLES.get(item.state, ())) + link
    lines = [text, *(paint(one_line(line), DIM) for line in item.detail.splitlines())]
    return indent([row for line in lines for row in wrap(line, columns - 2)], f"{_MARKS[item.state]} ")
