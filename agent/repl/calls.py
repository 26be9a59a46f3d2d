"""A tool call as people see it: one line, and under it a little of what came of it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import chain

from agent.core.dispatch import INTERRUPTED
from agent.render.console import prose
from agent.render.diffs import diff_summary
from agent.render.displays import display_rows, ends, output_line, render_brief, render_display
from agent.render.lines import (
    BOLD,
    DIM,
    GREEN,
    RED,
    YELLOW,
    fit,
    fold,
    indent,
    indented,
    one_line,
    paint,
    unstyled,
    width,
)
from agent.repl.wording import for_people
from agent.text import escape_controls, shorten
from tools.base import Result
from tools.display import Diff, Display, Listing, Text
from tools.text import duration, plural

OUTPUT_ROWS, DIFF_ROWS, LIST_ROWS, LIVE_ROWS = 4, 30, 8, 5
KEPT_OUTPUT = 8000
REMEMBERED_STEPS = 500


class ShownCall:
    def __init__(self, name: str, label: str, *, by_user: bool = False) -> None:
        self.name, self.label = name, label
        self.output = ""
        self.steps: list[str] = []
        """What a subagent has done for this call, a styled line each."""
        self._by_user = by_user
        self.began = time.monotonic()
        self._display: Display = Text("")
        self._summary = ""
        self._behind = ""
        """What the model was given, where the display only sums that up."""
        self._is_reworded = False
        self._colour: str = GREEN

    def add_output(self, text: str) -> None:
        self.output = unstyled((self.output + text)[-KEPT_OUTPUT:])

    def finish(self, result: Result, *, denied: bool = False, summary: str = "") -> None:
        self._colour = YELLOW if denied else RED if result.is_error else GREEN
        text = unstyled(result.text).removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
        if text == INTERRUPTED:
            self._colour, text, summary = YELLOW, self.output, "stopped"
        is_own_error = result.is_error and not self.name.startswith("mcp__")
        worded = text if self._by_user or result.display else for_people(text, is_error=is_own_error)
        self._display = display = result.display or Text(worded)
        if isinstance(display, Text) and not display.language and display.text != text:
            self._is_reworded = not result.display
            self._behind = text if self._is_reworded else shorten(text, KEPT_OUTPUT)
            if result.display:  # The row begins with the tool's name.
                self._display = Text(display.text.removeprefix(f"{self.name} "))
        notes = ([plural(len(self.steps), "call")] if self.steps else []) + ([one_line(summary)] if summary else [])
        self._summary = diff_summary(display) if isinstance(display, Diff) else paint(" · ".join(notes), DIM)

    @property
    def checklist(self) -> Listing | None:
        display = self._display
        return display if isinstance(display, Listing) and any(item.state for item in display.items) else None

    def title(self, columns: int) -> str:
        name, label = paint(one_line(self.name), BOLD), one_line(self.label[: columns * 2])
        return fit(f"{name} {label}".rstrip(), columns)

    def running(self, columns: int) -> list[str]:
        seconds = time.monotonic() - self.began
        clock = paint(f"  {duration(round(seconds))}", DIM) if seconds >= 2 else ""
        output = [output_line(line, columns) for line in self.output.rstrip().split("\n")[-LIVE_ROWS:]]
        under = self.steps[-3:] or (output if self.output.strip() else [])
        head = f"{paint('○', DIM)} {self.title(columns - 2 - width(clock))}{clock}"
        return [head, *(f"  {paint(fit(line, columns - 2), DIM)}" for line in under)]

    def brief(self, columns: int) -> list[str]:
        summary, body = self._summary, self._brief_body(columns - 2)
        if len(body) == 1 and not summary and width(self.title(columns)) + width(body[0]) + 4 <= columns:
            summary, body = body[0], []
        summary = fit(f"  {summary}", columns - 12) if summary else ""
        return [f"{self._mark} {self.title(columns - 2 - width(summary))}{summary}", *indent(body, "  ")]

    def whole(self, columns: int) -> Iterator[str]:
        first, *rest = escape_controls(self.label).split("\n")
        head = [f"{paint(one_line(self.name), BOLD)} {first}  {self._summary}".rstrip(), *rest]
        lines = [row for line in head for row in fold(line, columns - 2)]
        lines += [paint(fit(step, columns - 2), DIM) for step in self.steps[-REMEMBERED_STEPS:]]
        shown = [Text(self._behind)] if self._is_reworded else [self._display, Text(self._behind)]
        displays = (display for display in shown if display != Text(""))
        return indented(chain(lines, *(display_rows(display, columns - 2) for display in displays)), f"{self._mark} ")

    @property
    def _mark(self) -> str:
        """The shape differs too, for those who see no colour."""
        return paint({GREEN: "●", YELLOW: "⊘", RED: "✘"}[self._colour], self._colour)

    def _brief_body(self, columns: int) -> list[str]:
        display = self._display
        if isinstance(display, Listing) and display.is_answer:
            return render_display(display, columns)
        if not isinstance(display, Text):
            return render_brief(display, columns, DIFF_ROWS if isinstance(display, Diff) else LIST_ROWS)
        if not display.text.strip():
            return []
        if self._by_user:
            return render_display(display, columns)
        if (
            self._colour != GREEN
            and not self.output
            and len(display.text) < 4 * columns
            and display.text.count("\n") < 2
        ):
            return prose(display.text, columns, self._colour)
        if self._colour != GREEN:
            return ends(display.text, columns, 2 * OUTPUT_ROWS)
        return render_brief(display, columns, OUTPUT_ROWS)
