"""The kinds of display that tools give, as styled lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rich.text import Text

from agent.render.code import highlight
from agent.render.console import draw, folded, grid, plain, prose
from agent.render.diffs import diff_lines, diff_rows
from agent.render.lines import BOLD, CYAN, DIM, GREEN, fit, fold, paint
from agent.text import escape_controls
from tools import display as kinds
from tools.display import Diff, Display, Item, Listing
from tools.text import plural

if TYPE_CHECKING:
    from agent.render.stream import MarkdownStream

_MARKS = {"": ("•", ""), "pending": ("☐", ""), "in_progress": ("▸", CYAN), "completed": ("✔", GREEN)}
_ITEM_STYLES = {"in_progress": BOLD, "completed": DIM}


def render_display(display: Display, columns: int) -> list[str]:
    """The whole of it: nothing is cut."""
    return list(display_rows(display, columns))


def display_rows(display: Display, columns: int) -> Iterable[str]:
    """The same, drawn only as the rows are asked for."""
    match display:
        case kinds.Text(text, "markdown"):
            return (row for line in render_answer(text, columns) for row in fold(line, columns))
        case kinds.Text(text, language):
            lines = escape_controls(text).replace("\t", "    ").split("\n")
            return (row for line in highlight(lines, language) for row in folded(line, columns))
        case Diff():
            return diff_rows(display, columns)
        case Listing(items):
            return draw(columns, grid(map(_item, items), gap=1)) if items else []
    return [row for asked in display.questions for row in prose(asked.question, columns)]


def render_answer(text: str, columns: int) -> Iterator[str]:
    return open_answer().feed(text, columns, is_last=True)


def open_answer() -> MarkdownStream:
    """Markdown, whose parser the first screen does not wait for."""
    from agent.render.stream import MarkdownStream

    return MarkdownStream()


def render_brief(display: Display, columns: int, most: int) -> list[str]:
    """About `most` rows, at a cost that does not grow with the display."""
    if isinstance(display, Diff):
        return _brief_diff(display, columns, most)
    if isinstance(display, kinds.Text) and not display.language:
        return ends(display.text, columns, most)
    rows = render_display(display, columns)
    return rows if len(rows) <= most + 1 else rows[:most] + more(len(rows) - most)


def _brief_diff(diff: Diff, columns: int, most: int) -> list[str]:
    rows: list[str] = []
    left = sum(len(hunk.lines) + 1 for hunk in diff.hunks) - 1
    for line in diff_lines(diff, columns, brief=True):
        if len(rows) >= most and left > 1:
            break
        rows += line
        left -= 1
    return rows + more(left)


def ends(text: str, columns: int, most: int, style: str = DIM) -> list[str]:
    """The first line and the last few, which is where a command says how it went."""
    lines = text.strip("\r\n").split("\n")
    left_out = len(lines) - most if len(lines) > most + 1 else 0
    kept = lines[:1] + lines[1 + left_out :]
    rows = [paint(fit(output_line(line, columns), columns), style) for line in kept]
    return rows[:1] + more(left_out) + rows[1:]


def output_line(line: str, columns: int) -> str:
    """A line of a command's output. A progress bar counts as its last state."""
    return escape_controls(line.rstrip("\r").rpartition("\r")[2][: columns * 4]).expandtabs(4)


def more(count: int, noun: str = "line") -> list[str]:
    return [paint(f"… {plural(count, f'more {noun}')} (Ctrl+O)", DIM)] if count > 0 else []


def _item(item: Item) -> tuple[Text, Text]:
    text = Text.assemble(plain(item.text, _ITEM_STYLES.get(item.state, "")))
    if item.link not in ("", item.text):
        text.append(plain(f" {item.link}", DIM))
    return Text(*_MARKS[item.state]), Text("\n").join([text, *(plain(line, DIM) for line in item.detail.splitlines())])
