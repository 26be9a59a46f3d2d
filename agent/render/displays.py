"""The kinds of display that tools give, as styled lines."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from rich.text import Text

from agent.render.code import highlight
from agent.render.console import draw, folded, grid, plain, prose, styled
from agent.render.lines import BOLD, CYAN, DIM, GREEN, RED, REVERSE, fit, fold, indent, paint
from agent.text import escape_controls
from tools import display as kinds
from tools.display import Diff, Display, Hunk, Item, Listing
from tools.text import plural

_MARKS = {"": ("•", ""), "pending": ("☐", ""), "in_progress": ("▸", CYAN), "completed": ("✔", GREEN)}
_ITEM_STYLES = {"in_progress": BOLD, "completed": DIM}
_SIGN_STYLES = {"+": GREEN, "-": RED}


def render_display(display: Display, columns: int) -> list[str]:
    """The whole of it: nothing is cut."""
    match display:
        case kinds.Text(text, "markdown"):
            return [row for line in render_answer(text, columns) for row in fold(line, columns)]
        case kinds.Text(text, language):
            lines = escape_controls(text).replace("\t", "    ").split("\n")
            return [row for line in highlight(lines, language) for row in folded(line, columns)]
        case Diff():
            return list(diff_rows(display, columns))
        case Listing(items):
            return draw(columns, grid(map(_item, items), gap=1)) if items else []
    return [row for asked in display.questions for row in prose(asked.question, columns)]


def render_answer(text: str, columns: int) -> list[str]:
    """Markdown, whose parser the first screen does not wait for."""
    from agent.render.stream import render_markdown

    return render_markdown(text, columns)


def render_brief(display: Display, columns: int, most: int) -> list[str]:
    """About `most` rows, at a cost that does not grow with the display."""
    if isinstance(display, Diff):
        rows = list(islice(diff_rows(display, columns, whole=False), most))
        return rows + more(sum(len(hunk.lines) + 1 for hunk in display.hunks) - 1 - len(rows))
    if isinstance(display, kinds.Text) and not display.language:
        return ends(display.text, columns, most)
    rows = render_display(display, columns)
    return rows if len(rows) <= most + 1 else rows[:most] + more(len(rows) - most)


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


def more(lines: int) -> list[str]:
    return [paint(f"… {plural(lines, 'more line')} (Ctrl+O)", DIM)] if lines > 0 else []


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
            text.style = _SIGN_STYLES.get(sign, "")
            if not whole:
                text.truncate(max(room, 1), overflow="ellipsis")
            margin = Text.assemble((str(number).rjust(digits), DIM), " ", (sign, text.style), " ")
            yield from indent(folded(text, room), styled(margin))


def _hunk_lines(hunk: Hunk) -> Iterator[tuple[int | str, str, Text]]:
    old, new = hunk.old_start, hunk.new_start
    signs = "".join(line[:1] or " " for line in hunk.lines)
    for at, sign in enumerate(signs):
        text = Text(_content(hunk.lines[at]))
        other = at + {"-": 1, "+": -1}.get(sign, 0)
        first = min(at, other)
        is_pair = first >= 0 and other != at and signs[first : first + 2] == "-+"
        if is_pair and signs[first - 1 : first] != "-" and signs[first + 2 : first + 3] != "+":
            _mark_change(text, _content(hunk.lines[other]))
        yield "" if sign == "\\" else old if sign == "-" else new, escape_controls(sign), text
        old, new = old + (sign in " -"), new + (sign in " +")


def _content(line: str) -> str:
    return escape_controls(line[1:].removesuffix("\r")).replace("\n", "␊").replace("\t", "    ")


def _mark_change(line: Text, other: str) -> None:
    """Where one line replaces another, mark the stretch that differs, unless that is most of it."""
    text = line.plain
    start = _shared_start(text, other)
    kept = _shared_start(text[start:][::-1], other[start:][::-1])
    if start + kept >= max(len(text), len(other)) / 2:
        line.stylize(REVERSE, start, len(text) - kept)


def _shared_start(one: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _item(item: Item) -> tuple[Text, Text]:
    text = Text.assemble(plain(item.text, _ITEM_STYLES.get(item.state, "")))
    if item.link not in ("", item.text):
        text.append(plain(f" {item.link}", DIM))
    return Text(*_MARKS[item.state]), Text("\n").join([text, *(plain(line, DIM) for line in item.detail.splitlines())])
