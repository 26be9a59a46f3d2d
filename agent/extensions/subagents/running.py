"""A subagent's work, from its prompt to its report."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from agent.core.events import CallStarted, Ending, TaskProgressed, TurnEnded
from agent.core.history import History
from agent.core.seams import Prompt
from agent.core.session import Session
from agent.errors import UserError
from agent.extensions.subagents.opening import Kit, open_session
from agent.extensions.subagents.subagent import Subagent
from tools.background import Task
from tools.base import ToolError
from tools.text import mend

STOP_SECONDS = 0.06
"""How long Esc waits for an agent to tidy up. Its task sees to the rest."""


async def work(kit: Kit, agent: Subagent, history: History, prompt: str) -> str:
    """The agent's report. Raises ToolError if it failed."""
    try:
        async with open_session(kit, agent, history) as session:
            ending: Ending = "stopped"
            try:
                ending = (end := await _converse(agent, session, prompt)).ending
            finally:
                agent.session, agent.ending = None, ending
                if left := [task.description[:80] for task in session.workspace.tasks.running]:
                    agent.remarks.append(f"These background tasks were stopped with it: {'; '.join(left)}")
                if unread := session.inbox.take_news():  # They wait in the transcript, for a resume.
                    session.context.note("\n\n".join(unread))
                    session.context.catch_up()
    except UserError as error:
        raise ToolError(str(error)) from None
    agent.answer = end.structured_output
    if end.ending == "completed":
        return end.text.strip() or agent.last_words or "The agent ended without a report."
    so_far = f" Its last words:\n{agent.last_words}" if agent.last_words else ""
    if end.ending == "max_turns":
        return f"The agent did not finish. {end.text}{so_far}"
    raise ToolError(f"The agent did not finish. {end.text}{so_far}")


async def _converse(agent: Subagent, session: Session, prompt: str) -> TurnEnded:
    context, inbox, tasks = session.context, session.inbox, session.workspace.tasks
    context.settle()
    started = await session.seams.hooks.fire("SubagentStart", agent.card.kind)
    for text in (*started.context, *agent.mail):
        context.note(text)
    agent.session = session
    context.add_prompt(Prompt(prompt), [])  # Not through the inbox: it is not the user's, so no hook or `@` applies.
    while (end := await session.turn()).ending == "completed":
        # Its own subagents would end with it, and their reports would be lost.
        while not inbox and any(task.kind == "local_agent" for task in tasks.running):
            await inbox.stirred()
        if not inbox:
            break
    return end


def task_for(agent: Subagent) -> Task:
    """Its output file and its progress follow what the agent does."""
    card, parent = agent.card, agent.parent
    file = parent.workspace.output_file(f"{card.id}.txt")
    task = Task(card.id, "local_agent", card.description, agent.call_id, file, name=card.name)
    task.in_foreground = not agent.in_background

    def on_step(step: CallStarted) -> None:
        task.activity = " ".join(f"{step.name} {step.label[:200]}".split())
        write_output(task, task.activity)
        parent.host.show(TaskProgressed(task, agent.totals, step.name))

    agent.on_step = on_step
    write_output(task, agent.title)
    return task


def write_output(task: Task, text: str) -> None:
    with suppress(OSError), task.output_file.open("a", encoding="utf-8") as file:  # The transcript has it too.
        file.write(mend(f"{text}\n"))


async def report_of(agent: Subagent, task: Task) -> str:
    """Wait for an agent in the foreground. Raises ToolError if it fails.

    An interrupt of the parent stops the agent, and a stop in one of the agent's approvals interrupts the parent.
    """
    tasks = agent.parent.workspace.tasks
    try:
        await tasks.wait(task.id)
    except asyncio.CancelledError:
        agent.parent.context.note(f"The agent {task.id} ({task.description}) was stopped. SendMessage can resume it.")
        with suppress(TimeoutError):
            await asyncio.wait_for(tasks.stop(task.id), STOP_SECONDS)
        raise
    if agent.stopped_by_user:
        agent.parent.interrupt()
    again = f"\n\nagentId: {task.id} (SendMessage resumes it)" * agent.parent.toolbox.offers("SendMessage")
    if task.status != "completed":
        raise ToolError(task.summary + again)
    return task.summary + again
