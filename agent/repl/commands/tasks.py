"""Work that runs in the background, and the agents that can do it."""

from __future__ import annotations

import os
from collections import deque
from typing import TYPE_CHECKING

from agent.render.displays import output_line
from agent.render.lines import DIM, fit, one_line, paint, unstyled
from agent.repl.commands.about import show_table
from agent.repl.dialog import Dialog, Option
from agent.repl.pager import Pager
from agent.repl.terminal import Terminal
from tools.background import BackgroundTasks, Task

if TYPE_CHECKING:
    from agent.repl.repl import Repl

OUTPUT_BYTES, TAIL_BYTES = 500_000, 8000
KEPT_LINES = 20_000
POLL_SECONDS = 0.5
"""How often output is looked for, while a running task is in view."""


class TaskList(Dialog):
    """Rows keep their places while it is open, so that a number goes on meaning the same task."""

    def __init__(self, owner: BackgroundTasks, terminal: Terminal) -> None:
        self.tasks = sorted(owner.all.values(), key=lambda task: task.status == "running")[::-1]
        self._owner, self._terminal = owner, terminal
        super().__init__("Background tasks", list(map(_row, self.tasks)))

    def menu(self, columns: int, rows: int) -> list[str]:
        listed = {task.id for task in self.tasks}
        self.tasks += [task for task in self._owner.all.values() if task.id not in listed]
        self.options, self._matching = list(map(_row, self.tasks)), list(range(len(self.tasks)))
        if self._owner.running:
            self._terminal.refresh(POLL_SECONDS)
        return super().menu(columns, rows)


class TaskActions(Dialog):
    def __init__(self, task: Task, terminal: Terminal) -> None:
        self._task, self._terminal = task, terminal
        super().__init__("", [Option("Read its output"), Option("Stop it", key="s")], escape="go back")

    def heading(self, columns: int) -> list[str]:
        """The output is part of it, since a body that does not fit would be written once and stand still."""
        task = self._task
        self.title = f"{task.description[:80]} · {task.status}"
        if task.status == "running":
            self._terminal.refresh(POLL_SECONDS)
        else:
            self.options, self._matching, self._at = self.options[:1], [0], 0
        most = max(min(self._terminal.size.rows - 12, 8), 1)
        lines = [output_line(line, columns) for line in _last_lines(task)[-most:]] or ["No output yet."]
        return [*super().heading(columns), "", *(paint(fit(line, columns), DIM) for line in lines)]


class TaskOutput(Pager):
    """Follows the output as it grows."""

    def __init__(self, task: Task, terminal: Terminal) -> None:
        self._task, self._terminal = task, terminal
        self._seen: deque[str] = deque(maxlen=KEPT_LINES)
        self._offset = 0
        super().__init__("", lambda columns: list(self._seen), from_end=True)

    def page(self, columns: int, rows: int) -> list[str]:
        task = self._task
        self._title = f"{one_line(task.description[:30])} · {task.status}"
        if task.status == "running":
            self._terminal.refresh(POLL_SECONDS)
        data, end = _read(task, OUTPUT_BYTES, self._offset)
        unfinished = data.rpartition(b"\n")[2] if task.status == "running" else b""
        self._offset = end - len(unfinished)
        if text := unstyled(data.removesuffix(unfinished).decode(errors="replace")):
            lines = [output_line(line, len(line)) for line in text.removesuffix("\n").split("\n")]
            self._seen.extend(lines)
            self.extend(lines)
        if len(self._lines) > 2 * KEPT_LINES and text:
            self._columns = 0  # It starts again from the lines that are kept.
        return super().page(columns, rows)


async def tasks(repl: Repl, arguments: str) -> None:
    screen, owner = repl.screen, repl.app.session.workspace.tasks
    if not owner.all:
        screen.say("There are no background tasks. Ctrl+B makes one of a running command.")
        return
    action = None
    while not action:
        listing = TaskList(owner, screen.terminal)
        if not (picked := await screen.ask(listing, expected=True)):
            return
        task = listing.tasks[picked.index]
        action = await screen.ask(TaskActions(task, screen.terminal), expected=True)
    if action.index == 0:
        screen.page(TaskOutput(task, screen.terminal))
    else:
        await owner.stop(task.id)
        repl.app.session.context.note(f"The user stopped background task {task.id}.")


def _row(task: Task) -> Option:
    latest = (task.activity or "".join(_last_lines(task)[-1:])) if task.status == "running" else ""
    return Option(task.description[:80], " · ".join(filter(None, [task.status, task.id, output_line(latest, 10)])))


def _last_lines(task: Task) -> list[str]:
    text = unstyled(_read(task, TAIL_BYTES)[0].decode(errors="replace")).rstrip()
    return text.split("\n") if text else []


def _read(task: Task, most: int, offset: int = 0) -> tuple[bytes, int]:
    """The end of the output after `offset`, and where that is."""
    if not task.output_file.is_file():
        return b"", offset
    with task.output_file.open("rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - most, offset))
        return file.read(most), file.tell()


async def agents(repl: Repl, arguments: str) -> None:
    app = repl.app
    app.subagents.catalogue.refresh()
    repl.screen.say("Types of agent. Add your own as Markdown files in .claude/agents or ~/.claude/agents.")
    types = app.subagents.catalogue.all.values()
    show_table(repl, ((one.name, f"{one.scope} · {one.model or 'inherit'} · {one.description}") for one in types))
    runner, rows = app.subagents.runner, []
    for record in runner.records.values():
        state = "running" if record.id in runner.running else "ended"
        if (team := app.subagents.team) and (mate := team.roster.find(record.id)):
            state = f"{mate.state} teammate"
        rows.append((record.name or record.id, f"{state} · {record.kind} · {record.description}"))
    if rows:
        repl.screen.say("In this conversation. /tasks shows their steps, and stops them.")
        show_table(repl, rows)
