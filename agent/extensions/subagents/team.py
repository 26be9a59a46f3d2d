"""The subagents of a session: starting them, passing messages between them, and resuming them."""

from __future__ import annotations

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing

import msgspec

from agent.core.gate import Attempt, Denied
from agent.core.history import History
from agent.core.session import Session
from agent.extensions.subagents.built_in import CONDUCT, FORK, FORKED
from agent.extensions.subagents.definition import Definition
from agent.extensions.subagents.limits import choose_model
from agent.extensions.subagents.opening import DEEPEST, Kit, open_history
from agent.extensions.subagents.running import report_of, task_for, work, write_output
from agent.extensions.subagents.subagent import Card, Subagent
from agent.text import shorten
from tools.agents.agent import Agent, Assignment
from tools.background import Task
from tools.base import Result, ToolError
from tools.display import Text
from tools.workspace import Workspace

MOST_AT_ONCE = 20
MAIN = ("main", "team-lead")


class Team:
    def __init__(self, kit: Kit) -> None:
        self.kit = kit
        self.cards = {raw["id"]: msgspec.convert(raw, Card) for raw in kit.main.file.recall("subagent")}
        self.running: dict[str, Subagent] = {}
        self._watchers: defaultdict[str, list[Callable[[str], None]]] = defaultdict(list)
        # Each depth has its own, since agents that held every slot could wait for their children for ever.
        self._slots = {depth + 1: asyncio.Semaphore(MOST_AT_ONCE) for depth in range(DEEPEST)}

    def kind_of(self, written: str | None) -> str:
        return self._definition(written).name

    async def assign(self, caller: Workspace, assignment: Assignment, call_id: str) -> Result:
        agent = self.recruit(self._session_of(caller), assignment, call_id)
        task = self._start(agent, assignment.prompt)
        if agent.in_background:
            text = f"The agent {task.id} runs in the background. You will be told when it ends, so do not poll."
            data = {"status": "async_launched", "agentId": task.id, "description": task.description}
            data |= {"prompt": assignment.prompt, "outputFile": str(task.output_file)}
            return Result(text, data, display=Text("in the background"))
        report = await report_of(agent, task)
        return Result(report, agent.as_data(task.summary, assignment.prompt), display=Text(task.summary, "markdown"))

    def recruit(self, parent: Session, assignment: Assignment, call_id: str) -> Subagent:
        """An agent for a job, not yet started. Raises ToolError."""
        definition, name = self._definition(assignment.subagent_type), assignment.name
        if assignment.isolation not in (None, "", "worktree"):
            raise ToolError('The only isolation that there is here is "worktree".')
        if name and (not re.fullmatch(r"[\w.-]{1,64}", name) or name in MAIN or name in self.cards):
            raise ToolError(f"{name!r} cannot name an agent. Use up to 64 letters, digits, `.`, `_` and `-`.")
        if name and any(other.card.name == name for other in self.running.values()):
            raise ToolError(f"An agent named {name} is running. Send it a message, or choose another name.")
        model = parent.model
        if definition is not FORK:
            wanted = parent.workspace.env.get("CLAUDE_CODE_SUBAGENT_MODEL") or assignment.model or definition.model
            model = choose_model(model, wanted, assignment.effort or definition.effort)
        card = Card(definition.name, assignment.description, model.info.id, model.tuning.effort, name or "")
        card.isolated = bool(assignment.isolation or definition.isolation)
        agent = self._checked(Subagent(card, definition, parent, model, call_id))
        if definition is FORK:
            agent.mail.append(f"{FORKED}\n{CONDUCT}")
        if name:
            agent.mail.append(f"The other agents know you as {name}.")
        agent.in_background = bool(assignment.run_in_background or definition.background) and _has_background(parent)
        return agent

    async def admit(self, parent: Session, assignment: Assignment, call_id: str) -> None:
        """The rules on Agent also hold for an agent that a skill, a workflow or a message starts."""
        tool = Agent(parent.workspace, lambda: self)
        raw = (await tool.access(assignment)).input
        if parent.workspace.policy.decide(tool.name, raw).decision != "allow":
            try:
                await parent.dispatcher.gate.admit(Attempt(call_id, tool, raw, assignment))
            except Denied as refusal:
                raise ToolError(str(refusal)) from None

    async def run(self, agent: Subagent, prompt: str) -> str:
        """To its end, as part of the caller's own work. Raises ToolError if it fails."""
        self.running[agent.card.id] = agent
        try:
            history = open_history(self.kit, agent)
            with closing(history.file):
                return await work(self.kit, agent, history, prompt)
        finally:
            self._forget(agent)

    async def send(self, caller: Workspace, to: str, message: str, call_id: str, notify: bool) -> str:
        sender = self._session_of(caller)
        own = sender.host.card if isinstance(sender.host, Subagent) else None
        note = f"A message from the agent {own.address if own else MAIN[0]}, not from the user:\n{message}"
        if to == "*":
            others = [one for one in self.running.values() if one.card is not own and not one.is_hidden]
            reached = [one.card.address for one in others if _deliver(one, note)]
            return f"Sent to {', '.join(reached)}." if reached else "No other agent is running."
        card = None if to in MAIN else self._find(to)
        if card is own:
            raise ToolError("That is you.")
        if card is None:
            self.kit.main.inbox.tell(note)
            return "Sent to the main agent."
        while agent := self.running.get(card.id):
            if _deliver(agent, note):
                if notify and agent.parent is not sender:
                    self._watchers[card.id].append(sender.inbox.tell)
                return f"Sent. {to} reads it at its next step."
            await agent.is_gone.wait()  # It has said its last word, and is tidying up.
        await self.admit(sender, Assignment(card.description, message, card.kind), call_id)
        return await self._resume(card, sender, note, call_id)

    def _start(self, agent: Subagent, prompt: str) -> Task:
        card, task = agent.card, task_for(agent)
        history = open_history(self.kit, agent)
        card.transcript = str(history.file.path)
        self.cards[card.id], self.running[card.id] = card, agent
        self.kit.main.file.remember("subagent", msgspec.to_builtins(card))
        agent.parent.workspace.tasks.start(task, self._as_task(agent, task, history, prompt))
        return task

    async def _as_task(self, agent: Subagent, task: Task, history: History, prompt: str) -> str:
        report = ""
        try:
            async with self._slots[agent.depth]:
                report = "\n\n".join([await work(self.kit, agent, history, prompt), *agent.remarks])
            return shorten(report, Agent.output_limit) if agent.in_background else report
        except asyncio.CancelledError:
            report = " ".join(["It was stopped.", *agent.remarks])
            if agent.remarks:
                agent.parent.context.note(f"The agent {task.id} has ended. {report}")
            raise
        except ToolError as error:
            raise ToolError(report := "\n\n".join([str(error), *agent.remarks])) from None
        finally:
            history.file.close()
            self._forget(agent)
            write_output(task, f"\n{report}")
            for tell in self._watchers.pop(task.id, ()):
                tell(f"The agent {agent.card.address} has ended. Its report is in {task.output_file}")

    def _forget(self, agent: Subagent) -> None:
        del self.running[agent.card.id]
        agent.is_gone.set()

    async def _resume(self, card: Card, sender: Session, prompt: str, call_id: str) -> str:
        """As a subagent of whoever asks, so that nobody gains a tool by way of a message."""
        if card.id in self.running:
            raise ToolError("Another agent has just resumed it. Send the message again.")
        if not os.path.exists(card.transcript):
            raise ToolError(f"Nothing is stored of the agent {card.id}. Start a new one.")
        model = choose_model(sender.model, card.model, card.effort)
        agent = self._checked(Subagent(card, self._definition(card.kind), sender, model, call_id))
        agent.in_background = _has_background(sender)
        task = self._start(agent, prompt)
        if not agent.in_background:
            return await report_of(agent, task)
        return f"The agent {card.id} has resumed in the background. You will be told when it ends."

    def _checked(self, agent: Subagent) -> Subagent:
        kind = agent.card.kind
        if agent.depth > DEEPEST:
            raise ToolError(f"Subagents nest {DEEPEST} deep at most. Do the job yourself.")
        for above in filter(None, [self.kit.role(), *agent.ancestors]):
            if not above.may_start(kind) or above is agent.definition is FORK:
                raise ToolError(f"The agent {above.name}, and those under it, may not start one of the type {kind}.")
        return agent

    def _definition(self, written: str | None) -> Definition:
        may_fork = self.kit.main.workspace.switch("CLAUDE_CODE_FORK_SUBAGENT", True)
        return FORK if written == FORK.name and may_fork else self.kit.catalogue.find(written)

    def _find(self, to: str) -> Card:
        found = [card for card in self.cards.values() if to and to in (card.id, card.name)]
        if not found:
            known = ", ".join(card.name or f"{card.id} ({card.kind})" for card in list(self.cards.values())[-50:])
            raise ToolError(f"There is no agent {to}. This session has had: {known or 'none'}.")
        return found[-1]

    def _session_of(self, workspace: Workspace) -> Session:
        sessions = (self.kit.main, *(agent.session for agent in self.running.values()))
        return next(session for session in sessions if session and session.workspace is workspace)


def _has_background(session: Session) -> bool:
    return not session.workspace.switch("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS")


def _deliver(agent: Subagent, note: str) -> bool:
    """False if the agent has stopped listening."""
    if agent.session:
        agent.session.inbox.tell(note)
    elif not agent.ending:
        agent.mail.append(note)
    return not agent.ending
