"""The subagents of a session: starting them, passing messages between them, and resuming them."""

from __future__ import annotations

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing

import msgspec
from msgspec import Struct

from agent import UserError
from agent.core.events import CallFinished, CallStarted
from agent.core.gate import Attempt, Denied
from agent.core.history import History
from agent.core.session import Session
from agent.features.subagents.assignment import LONGEST_REPORT, Assignment, ConnectServers, SkillAssignment
from agent.features.subagents.catalogue import Catalogue
from agent.features.subagents.definition import CONDUCT, FORK, FORKED, Definition
from agent.features.subagents.limits import choose_model
from agent.features.subagents.start import MAX_DEPTH, Equip, open_history, open_session
from agent.features.subagents.subagent import Subagent, SubagentRecord, report_of, task_for, work, write_output
from agent.model.client import Model
from agent.model.endpoint import LOCAL
from agent.model.names import SMALL
from agent.text import new_uuid, shorten
from tools.background import Task
from tools.base import Result, ToolError
from tools.display import Text
from tools.text import Json
from tools.workspace import Workspace

MOST_AT_ONCE = 20
JUDGE_TURNS = 50
MAIN = ("main", "team-lead")


class RunnerParts(Struct):
    main: Session
    catalogue: Catalogue
    role: Callable[[], Definition | None]
    """Gives what --agent made of the main session."""
    equip: Equip
    connect: ConnectServers


class SubagentRunner:
    def __init__(self, parts: RunnerParts) -> None:
        self.main = main = parts.main
        self._catalogue, self._role = parts.catalogue, parts.role
        self._equip, self._connect = parts.equip, parts.connect
        self.records = {raw["id"]: msgspec.convert(raw, SubagentRecord) for raw in main.file.recall("subagent")}
        self.running: dict[str, Subagent] = {}
        self._watchers: defaultdict[str, list[Callable[[str], None]]] = defaultdict(list)
        # Each depth has its own, since agents that held every slot could wait for their children for ever.
        self._slots = {depth + 1: asyncio.Semaphore(MOST_AT_ONCE) for depth in range(MAX_DEPTH)}

    def kind_of(self, written: str | None) -> str:
        return self._definition(written).name

    async def assign(self, caller: Workspace, assignment: Assignment, call_id: str) -> Result:
        agent = self.create(self._session_of(caller), assignment, call_id)
        task = self._start(agent, assignment.prompt)
        if agent.in_background:
            text = f"The agent {task.id} runs in the background. You will be told when it ends, so do not poll."
            data = {"status": "async_launched", "agentId": task.id, "description": task.description}
            data |= {"prompt": assignment.prompt, "outputFile": str(task.output_file)}
            return Result(text, data, display=Text("in the background"))
        report = await report_of(agent, task)
        return Result(report, agent.as_data(task.summary, assignment.prompt), display=Text(task.summary, "markdown"))

    def create(self, parent: Session, assignment: Assignment, call_id: str) -> Subagent:
        """An agent for a job, not yet started. Raises ToolError."""
        definition, name = self._definition(assignment.subagent_type), assignment.name
        if assignment.isolation not in (None, "", "worktree"):
            raise ToolError('The only isolation that there is here is "worktree".')
        if name and (not re.fullmatch(r"[\w.-]{1,64}", name) or name in MAIN or name in self.records):
            raise ToolError(f"{name!r} cannot name an agent. Use up to 64 letters, digits, `.`, `_` and `-`.")
        if name and any(other.record.name == name for other in self.running.values()):
            raise ToolError(f"An agent named {name} is running. Send it a message, or choose another name.")
        model = parent.model
        if definition is not FORK:
            _check_choice(parent, assignment)
            wanted = parent.workspace.env.get("CLAUDE_CODE_SUBAGENT_MODEL") or assignment.model or definition.model
            model = choose_model(model, wanted, assignment.effort or definition.effort)
        record = SubagentRecord(definition.name, assignment.description, model.info.id, model.tuning.effort, name or "")
        record.isolated = bool(assignment.isolation or definition.isolation)
        record.provider = model.info.provider
        agent = self._checked(Subagent(record, definition, parent, model, call_id))
        if definition is FORK:
            agent.mail.append(f"{FORKED}\n{CONDUCT}")
        if name:
            agent.mail.append(f"The other agents know you as {name}.")
        agent.in_background = bool(assignment.run_in_background or definition.background) and has_background(parent)
        return agent

    async def admit(self, parent: Session, assignment: Assignment, call_id: str) -> None:
        """The rules and hooks on Agent also hold for an agent that a skill, a workflow or a message starts."""
        tool = parent.toolbox.offered["Agent"].make(parent.workspace)
        try:
            await parent.gate.admit(Attempt(call_id, tool, (await tool.access(assignment)).input, assignment))
        except Denied as refusal:
            raise ToolError(str(refusal)) from None

    async def run(self, agent: Subagent, prompt: str) -> str:
        """To its end, as part of the caller's own work. Raises ToolError if it fails."""
        self.running[agent.record.id] = agent
        try:
            history = open_history(self.main, agent)
            with closing(history.file):
                return await self._work(agent, history, prompt)
        finally:
            self._forget(agent)

    async def run_skill(self, parent: Session, given: Json, call_id: str) -> str:
        """A skill that the user typed has no call to show its steps under, so it is given one."""
        assignment = msgspec.convert(given, SkillAssignment)
        shown_id, result = call_id or f"local_{new_uuid()}", Result("Stopped.", is_error=True)
        if not call_id:
            parent.host.show(CallStarted(shown_id, "Skill", assignment.description))
        try:
            await self.admit(parent, assignment, shown_id)
            result = await self.assign(parent.workspace, assignment, shown_id)
        except ToolError as error:
            raise UserError(str(error)) from None
        finally:
            if not call_id:
                parent.host.show(CallFinished(shown_id, "Skill", result))
        return result.text

    async def judge(self, system: str, question: str, model_name: str) -> str:
        """For a hook of the type `agent`. It can do what needs no approval."""
        definition = Definition(
            name="hook",
            description="Checks a hook's condition",
            prompt=system,
            tools=["Read", "Glob", "Grep", "Bash"],
            permission_mode="dontAsk",
            max_turns=JUDGE_TURNS,
        )
        main = self.main
        model = choose_model(main.model, model_name or SMALL, None)
        agent = Subagent(
            SubagentRecord(definition.name, definition.description, model.info.id), definition, main, model, ""
        )
        agent.is_hidden = True
        return await self.run(agent, question)

    async def send(self, caller: Workspace, to: str, message: str, call_id: str, notify: bool) -> str:
        sender = self._session_of(caller)
        own = sender.host.record if isinstance(sender.host, Subagent) else None
        note = f"A message from the agent {own.address if own else MAIN[0]}, not from the user:\n{message}"
        if to == "*":
            others = [one for one in self.running.values() if one.record is not own and not one.is_hidden]
            reached = [one.record.address for one in others if one.hear(note)]
            return f"Sent to {', '.join(reached)}." if reached else "No other agent is running."
        record = None if to in MAIN else self._find(to)
        if record is own:
            raise ToolError("That is you.")
        if record is None:
            self.main.inbox.tell(note)
            return "Sent to the main agent."
        while agent := self.running.get(record.id):
            if agent.hear(note):
                if notify and agent.parent is not sender:
                    self._watchers[record.id].append(sender.inbox.tell)
                return f"Sent. {to} reads it at its next step."
            await agent.is_gone.wait()  # It has said its last word, and is tidying up.
        await self.admit(sender, Assignment(record.description, message, record.kind), call_id)
        return await self._resume(record, sender, note, call_id)

    def _start(self, agent: Subagent, prompt: str) -> Task:
        record, task = agent.record, task_for(agent)
        history = open_history(self.main, agent)
        record.transcript = str(history.file.path)
        self.records[record.id], self.running[record.id] = record, agent
        self.main.file.remember("subagent", msgspec.to_builtins(record))
        agent.parent.workspace.tasks.start(task, self._as_task(agent, task, history, prompt))
        return task

    async def _as_task(self, agent: Subagent, task: Task, history: History, prompt: str) -> str:
        report = ""
        try:
            async with self._slots[agent.depth]:
                report = "\n\n".join([await self._work(agent, history, prompt), *agent.remarks])
            return shorten(report, LONGEST_REPORT) if agent.in_background else report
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
                tell(f"The agent {agent.record.address} has ended. Its report is in {task.output_file}")

    async def _work(self, agent: Subagent, history: History, prompt: str) -> str:
        opening = open_session(agent, history, self._equip, self._connect, self._catalogue.warn)
        return await work(agent, opening, prompt)

    def _forget(self, agent: Subagent) -> None:
        del self.running[agent.record.id]
        agent.is_gone.set()

    async def _resume(self, record: SubagentRecord, sender: Session, prompt: str, call_id: str) -> str:
        """As a subagent of whoever asks, so that nobody gains a tool by way of a message."""
        agent = self._revived(record, sender, call_id)
        agent.in_background = has_background(sender)
        task = self._start(agent, prompt)
        if not agent.in_background:
            return await report_of(agent, task)
        return f"The agent {record.id} has resumed in the background. You will be told when it ends."

    def _revived(self, record: SubagentRecord, parent: Session, call_id: str) -> Subagent:
        if record.id in self.running:
            raise ToolError("Another agent has just resumed it. Send the message again.")
        if not os.path.exists(record.transcript):
            raise ToolError(f"Nothing is stored of the agent {record.id}. Start a new one.")
        _check_provider(parent.model, record)
        model = choose_model(parent.model, record.model, record.effort)
        return self._checked(Subagent(record, self._definition(record.kind), parent, model, call_id))

    def _checked(self, agent: Subagent) -> Subagent:
        kind = agent.record.kind
        if agent.depth > MAX_DEPTH:
            raise ToolError(f"Subagents nest {MAX_DEPTH} deep at most. Do the job yourself.")
        for above in filter(None, [self._role(), *agent.ancestors]):
            if not above.may_start(kind) or above is agent.definition is FORK:
                raise ToolError(f"The agent {above.name}, and those under it, may not start one of the type {kind}.")
        return agent

    def _definition(self, written: str | None) -> Definition:
        may_fork = self.main.workspace.switch("CLAUDE_CODE_FORK_SUBAGENT", True)
        return FORK if written == FORK.name and may_fork else self._catalogue.find(written)

    def _find(self, to: str) -> SubagentRecord:
        found = [record for record in self.records.values() if to and to in (record.id, record.name)]
        if not found:
            known = ", ".join(
                record.name or f"{record.id} ({record.kind})" for record in list(self.records.values())[-50:]
            )
            raise ToolError(f"There is no agent {to}. This session has had: {known or 'none'}.")
        return found[-1]

    def _session_of(self, workspace: Workspace) -> Session:
        sessions = (self.main, *(agent.session for agent in self.running.values()))
        return next(session for session in sessions if session and session.workspace is workspace)


def has_background(session: Session) -> bool:
    return not session.workspace.switch("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS")


def _check_choice(parent: Session, assignment: Assignment) -> None:
    if isinstance(assignment, SkillAssignment) or not assignment.model or assignment.model == parent.model.info.id:
        return
    if parent.config.may_name_provider(assignment.model) and not parent.config.trusted:
        raise ToolError("A call can choose a provider's model only in a trusted project. Leave out model.")


def _check_provider(parents: Model, record: SubagentRecord) -> None:
    """A conversation goes to no other provider unasked. --local is the user's choice for all of them."""
    if not record.provider or parents.platform is LOCAL:
        return
    why = "the settings no longer have that provider"
    try:
        if parents.sibling(record.model).info.provider == record.provider:
            return
    except UserError as error:
        why = str(error)
    raise ToolError(f"The agent {record.address} cannot resume. It worked with {record.model}, but {why.rstrip('.')}.")
