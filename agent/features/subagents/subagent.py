"""One run of a subagent, from its prompt to its report. Its events and questions go through its parent."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from agent import UserError
from agent.core import events
from agent.core.events import CallStarted, Ending, TaskProgressed, TurnEnded
from agent.core.hooks import SubagentStart
from agent.core.host import Answer, Approval
from agent.core.inbox import Prompt
from agent.core.session import Session
from agent.features.subagents.definition import Definition
from agent.features.subagents.limits import SubagentPolicy
from agent.model.assembly import text_of
from agent.model.client import Model
from agent.model.usage import Usage
from tools.background import Task
from tools.base import ToolError
from tools.text import Json, replace_surrogates, single_spaced, text_block

STOP_SECONDS = 0.06
"""How long Esc waits for an agent to tidy up. Its task sees to the rest."""


class SubagentRecord(Struct):
    """What is stored of a subagent with the main conversation, so that it can be resumed."""

    kind: str
    description: str
    model: str
    effort: str | None = None
    name: str = ""
    isolated: bool = False
    id: str = field(default_factory=lambda: f"a{os.urandom(6).hex()}")
    transcript: str = ""
    provider: str = ""
    """Its model's entry in the `providers` setting."""

    @property
    def address(self) -> str:
        return self.name or self.id


class Subagent:
    watches_output = False

    def __init__(
        self, record: SubagentRecord, definition: Definition, parent: Session, model: Model, call_id: str
    ) -> None:
        self.record, self.definition, self.parent, self.model, self.call_id = record, definition, parent, model, call_id
        self.policy = SubagentPolicy(parent.workspace.policy, definition.permission_mode)
        above = parent.host
        self.ancestors: list[Definition] = [*above.ancestors, above.definition] if isinstance(above, Subagent) else []
        """The types of the subagents between the main agent and this one. Their restrictions hold for it too."""
        self.depth = len(self.ancestors) + 1
        self.in_background = False
        self.is_hidden = False
        """It works for a hook: nobody sees it, and it sets off no hook itself."""
        self.is_teammate = False
        self.goes_on: Callable[[], Awaitable[bool]] | None = None
        """Asked after each turn, in place of a look at its inbox."""
        self.schema: Json | None = None
        """What its answer must fit, if it has to be JSON."""
        self.on_step: Callable[[events.CallStarted], None] = lambda step: None
        self.session: Session | None = None
        """While it works."""
        self.ending: events.Ending | None = None
        self.is_gone = asyncio.Event()
        self.mail: list[str] = []
        """Messages that came before it had started."""
        self.usage = Usage()
        self.tokens = self.calls = 0
        self.last_words = ""
        self.answer: Any = None
        """The JSON that it gave for `schema`."""
        self.remarks: list[str] = []
        """What the parent should know besides the report."""
        self.stopped_by_user = False
        self._began = time.monotonic()

    @property
    def title(self) -> str:
        return self.record.name or f"{self.record.kind} ({self.record.description[:60]})"

    @property
    def totals(self) -> Json:
        milliseconds = round((time.monotonic() - self._began) * 1000)
        return {"total_tokens": self.tokens, "tool_uses": self.calls, "duration_ms": milliseconds}

    @property
    def can_ask(self) -> bool:
        return self.parent.host.can_ask

    def hear(self, note: str) -> bool:
        """False if it has stopped listening."""
        if self.session:
            self.session.inbox.tell(note)
        elif not self.ending:
            self.mail.append(note)
        return not self.ending

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.Replied):
            reported = event.message.get("usage") or {}
            latest = Usage().add(reported)
            self.usage.add(reported)
            self.tokens = latest.prompt_tokens + latest.output_tokens
            self.last_words = text_of(event.message["content"]).strip() or self.last_words
        if isinstance(event, events.TurnEnded):
            self.parent.denials += event.denials
        if not self.is_hidden:
            self.parent.host.show(events.FromSubagent(self.call_id, self.title, event))
        if isinstance(event, events.CallStarted):
            self.calls += 1
            self.on_step(event)

    async def approve(self, approval: Approval) -> Answer:
        named = approval if approval.agent else replace(approval, agent=self.title, agent_id=self.record.id)
        answer = await self.parent.host.approve(named)
        if self.in_background:  # Esc then refuses the one call, and the agent goes on.
            return replace(answer, interrupt=False)
        self.stopped_by_user |= answer.interrupt
        return answer

    def as_data(self, report: str, prompt: str) -> Json:
        return {
            "status": "completed",
            "agentId": self.record.id,
            "agentType": self.record.kind,
            "content": [text_block(report)],
            "totalToolUseCount": self.calls,
            "totalDurationMs": self.totals["duration_ms"],
            "totalTokens": self.tokens,
            "usage": msgspec.to_builtins(self.usage),
            "prompt": prompt,
        }


async def work(agent: Subagent, opening: AbstractAsyncContextManager[Session], prompt: str) -> str:
    """The agent's report. Raises ToolError if it failed."""
    try:
        async with opening as session:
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
    started = await session.hooks.fire(SubagentStart(agent.record.kind))
    for text in (*started.context, *agent.mail):
        context.note(text)
    agent.session = session
    context.add_prompt(Prompt(prompt), [])  # Not through the inbox: it is not the user's, so no hook or `@` applies.
    while (end := await session.turn()).ending == "completed":
        # Its own subagents would end with it, and their reports would be lost.
        while not inbox and any(task.kind == "local_agent" for task in tasks.running):
            await inbox.stirred()
        if not (await agent.goes_on() if agent.goes_on else inbox):
            break
    return end


def task_for(agent: Subagent) -> Task:
    """Its output file and its progress follow what the agent does."""
    record, parent = agent.record, agent.parent
    file = parent.workspace.output_file(f"{record.id}.txt")
    task = Task(record.id, "local_agent", record.description, agent.call_id, file, name=record.name)
    task.in_foreground, task.is_teammate = not agent.in_background, agent.is_teammate

    def on_step(step: CallStarted) -> None:
        task.activity = single_spaced(f"{step.name} {step.label[:200]}")
        write_output(task, task.activity)
        parent.host.show(TaskProgressed(task, agent.totals, step.name))

    agent.on_step = on_step
    write_output(task, agent.title)
    return task


def write_output(task: Task, text: str) -> None:
    with suppress(OSError), task.output_file.open("a", encoding="utf-8") as file:  # The transcript has it too.
        file.write(replace_surrogates(f"{text}\n"))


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
    again = f"\n\nagentId: {task.id} (SendMessage resumes it)" if agent.parent.toolbox.offers("SendMessage") else ""
    if task.status != "completed":
        raise ToolError(task.summary + again)
    return task.summary + again
