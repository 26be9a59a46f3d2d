"""Work that runs in the background, and the agents that can do it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from agent.render.displays import ends, render_display
from agent.repl.commands.about import show_table
from agent.repl.dialog import Dialog, Option
from agent.repl.pager import Pager
from tools.background import Task
from tools.display import Text

if TYPE_CHECKING:
    from agent.repl.repl import Repl

OUTPUT_BYTES = 500_000


async def tasks(repl: Repl, arguments: str) -> None:
    screen, owner = repl.screen, repl.app.session.workspace.tasks
    if not (found := sorted(owner.all.values(), key=lambda task: task.status == "running")[::-1]):
        screen.say("There are no background tasks. Ctrl+B makes one of a running command.")
        return
    options = [Option(task.description[:80], f"{task.status} · {task.id}") for task in found]
    if not (picked := await screen.ask(Dialog("Background tasks", options), expected=True)):
        return
    task = found[picked.index]
    output = _output(task)
    actions = [Option("Read its output"), *([Option("Stop it", key="s")] if task.status == "running" else [])]
    dialog = Dialog(options[picked.index].label, actions, lambda columns: ends(output, columns, 8))
    if not (picked := await screen.ask(dialog, expected=True)):
        return
    if picked.index == 0:
        screen.page(Pager(task.id, lambda columns: render_display(Text(_output(task)), columns), from_end=True))
    else:
        await owner.stop(task.id)
        repl.app.session.context.note(f"The user stopped background task {task.id}.")


def _output(task: Task) -> str:
    if not task.output_file.is_file():
        return "No output yet."
    with task.output_file.open("rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - OUTPUT_BYTES, 0))
        return file.read().decode(errors="replace") or "No output yet."


async def agents(repl: Repl, arguments: str) -> None:
    app = repl.app
    app.subagents.catalogue.refresh()
    repl.screen.say("Types of agent. Add your own as Markdown files in .claude/agents or ~/.claude/agents.")
    types = app.subagents.catalogue.all.values()
    show_table(repl, ((one.name, f"{one.scope} · {one.model or 'inherit'} · {one.description[:200]}") for one in types))
    runner, rows = app.subagents.runner, []
    for record in runner.records.values():
        state = "running" if record.id in runner.running else "ended"
        rows.append((record.name or record.id, f"{state} · {record.kind} · {record.description[:200]}"))
    if rows:
        repl.screen.say("In this conversation. /tasks shows their steps, and stops them.")
        show_table(repl, rows)
