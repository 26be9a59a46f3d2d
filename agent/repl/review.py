"""The review of a turn's changes, on the alternate screen. It gathers choices, and touches no file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from msgspec import Struct
from rich.text import Text

from agent.features.undo.views import Receipt, Revert
from agent.render.changes import ShownFile, end_of_path, path_room, remarks, totals
from agent.render.console import UNWRAPPED, draw, grid, plain, prose, styled
from agent.render.diffs import diff_rows
from agent.render.lines import BOLD, CYAN, DIM, GREEN, RED, YELLOW, Render, cached, fit, one_line, paint, width
from tools.display import line_counts
from tools.text import plural

FILE_ROWS = 6
_KEYS = (
    ("k", "keep"),
    ("r", "revert"),
    ("K R", "whole file"),
    ("c", "comment"),
    ("↑↓", "next change"),
    ("←→", "file"),
    ("Space b", "scroll"),
)


class Part(Struct):
    """What one choice is about: a hunk, or a file that can only be taken back whole."""

    file: int
    hunk: int | None
    is_reverted: bool = False
    is_seen: bool = False
    """The user has chosen. What they have not is kept."""
    comment: str = ""


class Review:
    is_loading = False

    def __init__(self, receipt: Receipt, finish: Callable[[], None]) -> None:
        self.receipt = receipt
        self.entry = ""
        """The prompt of the comment field, while it is open."""
        self._finish = finish
        self._by_file = [
            [Part(number, hunk) for hunk in range(len(file.diff.hunks) if file.action == "changed" else 0)]
            or [Part(number, None)]
            for number, file in enumerate(receipt.files)
        ]
        self._parts = [part for parts in self._by_file for part in parts]
        self.shown_files = [
            ShownFile(f.path, f.action, f.detail, bool(f.conflict), *line_counts(f.diff)) for f in receipt.files
        ]
        self._totals = totals(self.shown_files, receipt.counted)
        self._whole: set[int] = set()
        """Files that are reverted as such, with their mode."""
        self._drawn: dict[tuple[int, int | None], Render] = {}
        self._at = self._scrolled = 0
        self._room = 1
        self._has_more = False

    @property
    def reverts(self) -> list[Revert]:
        found = []
        for file, parts in enumerate(self._by_file):
            if chosen := [part.hunk for part in parts if part.is_reverted]:
                hunks = {hunk for hunk in chosen if hunk is not None}
                found.append(Revert(file, None if file in self._whole or not hunks else hunks))
        return found

    def comments(self, left: dict[str, str]) -> str:
        """A prompt for the model, or "". `left` has the files whose revert was refused."""
        lines = []
        for part in self._parts:
            if part.comment:
                file = self.receipt.files[part.file]
                place = "" if part.hunk is None else f", {file.place(part.hunk)}"
                fate = "reverted" if part.is_reverted and file.path not in left else "kept"
                lines.append(f"- {file.path}{place} ({fate}): {part.comment}")
        return "\n".join(["My review of your changes:", *lines]) if lines else ""

    def press(self, key: str) -> None:
        part = self._parts[self._at]
        siblings = self._by_file[part.file]
        first = self._at - (part.hunk or 0)
        match key:
            case "k" | "r":
                part.is_reverted, part.is_seen = key == "r", True
                if key == "k":
                    self._whole.discard(part.file)
            case "K" | "R":
                for one in siblings:
                    one.is_reverted, one.is_seen = key == "R", True
                self._whole = self._whole | {part.file} if key == "R" else self._whole - {part.file}
            case "c":
                self.entry = "Comment for the model: "
            case "C":
                part.comment = ""
            case "down" | "c-n" | " " | "pagedown" if self._has_more:
                self._scrolled += 1 if key in ("down", "c-n") else max(self._room - 3, 1)
            case "down" | "c-n" | " " | "pagedown":
                self._go(self._at + 1)
            case "up" | "c-p" | "b" | "pageup" if self._scrolled:
                self._scrolled = max(self._scrolled - (1 if key in ("up", "c-p") else max(self._room - 3, 1)), 0)
            case "up" | "c-p" | "b" | "pageup":
                self._go(self._at - 1)
            case "right" | "c-i":
                self._go(first + len(siblings))
            case "left" | "s-tab" if part.file:
                self._go(first - len(self._by_file[part.file - 1]))
            case "c-m":
                self._finish()

    def enter(self, text: str) -> None:
        """Closes the comment field."""
        part = self._parts[self._at]
        self.entry, part.comment = "", text.strip() or part.comment

    def page(self, columns: int, rows: int) -> list[str]:
        top, bottom = self._files(columns, min(FILE_ROWS, max(rows // 5, 1))), self._footer(columns)
        self._room = max(rows - len(top) - len(bottom), 3)
        body = self._body(columns)
        return [*top, *body, *[""] * (self._room - len(body)), *bottom][:rows]

    def _go(self, at: int) -> None:
        if 0 <= at < len(self._parts):
            self._at, self._scrolled, self._has_more = at, 0, False

    def _files(self, columns: int, most: int) -> list[str]:
        files, current = self.receipt.files, self._parts[self._at].file
        first = max(0, min(current - most // 2, len(files) - most))
        shown = self.shown_files[first : first + most]
        room = path_room(shown, columns - 22)
        table = grid(
            (
                (
                    Text.assemble(("❯ " if number == current else "  ", f"{CYAN} {BOLD}"), plain(file.action, DIM)),
                    f"{end_of_path(one_line(file.path), room)} ",
                    remarks(file) + " ",
                    self._file_fate(number),
                )
                for number, file in enumerate(shown, first)
            ),
            gap=1,
        )
        title = Text.assemble(("Review", BOLD), (f" · file {current + 1} of {len(files)}", DIM), self._totals)
        return [
            fit(styled(title), columns),
            *(fit(row, columns) for row in draw(UNWRAPPED, table)),
            paint("─" * columns, DIM),
        ]

    def _file_fate(self, file: int) -> Text:
        parts = self._by_file[file]
        count = sum(part.is_reverted for part in parts)
        if 0 < count < len(parts):
            return Text(f"✘ revert {count} of {len(parts)}", RED)
        return _fate(parts[0]) if all(part.is_seen for part in parts) else Text()

    def _body(self, columns: int) -> list[str]:
        """The current part, with as many of its file's others as fit around it."""
        part, room = self._parts[self._at], self._room
        siblings, at = self._by_file[part.file], part.hunk or 0
        head = self._head(part, columns)
        fits = max(room - len(head), 2)
        diff = list(islice(self._diff(part, columns), self._scrolled, self._scrolled + fits + 1))
        self._has_more = len(diff) > fits
        if self._has_more:
            diff[fits - 1 :] = [self._bar(part) + paint("↓ more", DIM)]
        rows = head + diff
        for earlier in reversed(siblings[:at]):
            block = [*self._head(earlier, columns), *islice(self._diff(earlier, columns), room), ""]
            if len(block) + len(rows) > room:
                break
            rows[:0] = block
        for later in siblings[at + 1 :]:
            if len(rows) + 3 > room:
                break
            rows += ["", *self._head(later, columns), *islice(self._diff(later, columns), room - len(rows))]
        return rows[:room]

    def _head(self, part: Part, columns: int) -> list[str]:
        file, count = self.receipt.files[part.file], len(self._by_file[part.file])
        where = file.action if part.hunk is None else file.place(part.hunk)
        where += f" · change {(part.hunk or 0) + 1} of {count}" if count > 1 else ""
        fate = f"  {styled(_fate(part))}" if part.is_seen else ""
        name = paint(end_of_path(one_line(file.path), columns - len(where) - width(fate) - 5), BOLD)
        rows = [fit(f"{name} {paint(f'· {where}', DIM)}{fate}", columns - 2)]
        for text, style in ((file.detail, DIM), (file.conflict, YELLOW), (part.comment and f"✎ {part.comment}", CYAN)):
            rows += prose(text, columns - 2, style)[:3] if text else []
        return [self._bar(part) + row for row in rows]

    def _diff(self, part: Part, columns: int) -> Iterator[str]:
        diff, key = self.receipt.files[part.file].diff, (part.file, part.hunk)
        if key not in self._drawn:
            hunks = None if part.hunk is None else [diff.hunks[part.hunk]]
            self._drawn[key] = cached(partial(diff_rows, diff, hunks=hunks))
        bar = self._bar(part)
        return (bar + row for row in self._drawn[key](columns - 2))

    def _bar(self, part: Part) -> str:
        return paint("▌ ", CYAN) if part is self._parts[self._at] else "  "

    def _footer(self, columns: int) -> list[str]:
        rule = paint("─" * columns, DIM)
        if self.entry:
            return [rule, _keys((("Enter", "save"), ("Esc", "go back")), columns)]
        reverts, comments = sum(one.is_reverted for one in self._parts), sum(bool(one.comment) for one in self._parts)
        effects = [f"revert {plural(reverts, 'change')}" if reverts else "keep everything"]
        effects += [f"send {plural(comments, 'comment')}"] if comments else []
        last = [("Enter", " and ".join(effects)), ("Esc", "close")]
        last += [("C", "drop comment")] if self._parts[self._at].comment else []
        return [rule, _keys(_KEYS, columns), _keys(tuple(last), columns)]


def _fate(part: Part) -> Text:
    return Text("✘ revert", RED) if part.is_reverted else Text("✔ keep", GREEN)


def _keys(keys: tuple[tuple[str, str], ...], columns: int) -> str:
    """Those at the end give way."""
    row = ""
    for key, meaning in keys:
        longer = f"{row}  {paint(key, BOLD)} {paint(meaning, DIM)}"
        if row and width(longer) > columns:
            break
        row = longer
    return fit(row, columns)
