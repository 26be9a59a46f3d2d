"""How a long job is going, on standard error."""

from __future__ import annotations

import sys

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from agent.render.lines import one_line


class Report:
    """Lines of news, each said once. On a terminal, whatever has a known size is a bar below them."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._last = ""
        self._bars: dict[str, TaskID] = {}
        columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
        self._progress = Progress(*columns, console=Console(stderr=True), transient=True)

    def say(self, text: str) -> None:
        if text != self._last:
            print(self._prefix + one_line(text), file=sys.stderr, flush=True)
        self._last = text

    def advance(self, job: str, words: str, done: int, total: int) -> None:
        if not sys.stderr.isatty():
            self.say(words)
            return
        if job not in self._bars:
            self._bars[job] = self._progress.add_task("")
        self._progress.update(self._bars[job], description=one_line(words), completed=done, total=total)
        self._progress.start()

    def close(self) -> None:
        if self._bars:
            self._progress.stop()
