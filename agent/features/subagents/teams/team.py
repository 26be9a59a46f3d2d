"""Starting, waking and stopping teammates, and the messages between them.

An idle teammate holds nothing open. To wake it is to resume its transcript, always as the lead's own subagent.
"""

from __future__ import annotations

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from msgspec.structs import replace

from agent import UserError
from agent.core.events import Notice
from agent.core.history import History
from agent.core.session import Session
from agent.features.subagents.assignment import LONGEST_REPORT, Assignment
from agent.features.subagents.definition import BUILT_IN, FORK, GENERAL
from agent.features.subagents.limits import SubagentPolicy
from agent.features.subagents.runner import MAIN, RunnerParts, SubagentRunner, has_background
from agent.features.subagents.start import Equip
from agent.features.subagents.subagent import Subagent
from agent.features.subagents.teams.board import Board
from agent.features.subagents.teams.members import CONDUCT, TEAM_TOOLS, Lead, TeammateRun, TeamState
from agent.features.subagents.teams.roster import LEAD, Mailbox, Roster, Teammate, quoted
from agent.features.subagents.teams.tools import Signal, TeamAgentTool, TeamAssignment, TeamSendMessage, TeamTaskStop
from agent.text import new_uuid, shorten
from tools.background import Task
from tools.base import Result, ToolError
from tools.display import Text
from tools.registry import Factory
from tools.text import single_spaced
from tools.workspace import Workspace

LONGEST_NEWS = 300
WOKEN = "Go on, with what is new for you."


class Team(SubagentRunner):
    """The runner of a session that leads a team."""

    def __init__(self, parts: RunnerParts) -> None:
        super().__init__(replace(parts, equip=partial(self._equip_member, parts.equip)))
        main = parts.main
        self.roster, self._mailbox = Roster(main.file), Mailbox(main.file)
        self.board = Board(main.workspace.checklist, self.roster)
        self._state = TeamState(f"session-{main.file.id[:8]}", self.roster, self._mailbox, self.board, self._hand_out)
        self._tasks = main.workspace.tasks
        self._runs: dict[str, TeammateRun] = {}
        """The latest of each teammate."""
        self._idle_watchers: defaultdict[str, list[str]] = defaultdict(list)
        self._owe_an_answer: set[str] = set()
        """The teammates that the user has written to. The user sees their next report."""
        tools: dict[str, Factory] = {
            "Agent": lambda workspace: TeamAgentTool(workspace, lambda: self),
            "SendMessage": lambda workspace: TeamSendMessage(workspace, self, self._signal),
            "TaskStop": lambda workspace: TeamTaskStop(workspace, self._dismiss),
        }
        self.lead = Lead(main, self._state, tools)

    # Starting

    async def assign(self, caller: Workspace, assignment: Assignment, call_id: str) -> Result:
        name, must_plan = assignment.name, isinstance(assignment, TeamAssignment) and assignment.mode == "plan"
        is_plain = assignment.isolation or self._definition(assignment.subagent_type) is FORK
        if name and (mate := self.roster.find(name)) and mate.state != "stopped":
            raise ToolError(f"There is a teammate named {name}. Send it a message, or choose another name.")
        if not name or is_plain or caller is not self.main.workspace or not has_background(self.main):
            if must_plan:
                raise ToolError('Only a teammate takes the mode "plan". Use the type Plan, or leave the mode out.')
            if name in self.roster.members:
                raise ToolError(f"{name} is the name of a teammate. Choose another.")
            return await super().assign(caller, assignment, call_id)
        agent = self.create(self.main, assignment, call_id)
        agent.record.isolated = False
        task = self._start_teammate(Teammate(name, agent.record.id, must_plan=must_plan), agent, assignment.prompt)
        data = {"status": "teammate_spawned", "agentId": task.id, "name": name, "team_name": self._state.name}
        data |= {"description": task.description, "prompt": assignment.prompt, "outputFile": str(task.output_file)}
        text = f"The teammate {name} is at work. You will be told when it writes or goes idle, so do not poll."
        return Result(text, data, display=Text("joined the team"))

    def _start_teammate(self, mate: Teammate, agent: Subagent, prompt: str) -> Task:
        agent.in_background = agent.is_teammate = True
        if mate.must_plan:  # A layer of its own, so that to lift it leaves what its type restricts.
            agent.policy = SubagentPolicy(agent.policy, "plan")
        # Only those of the session, so that it has no tool that the lead lacks.
        named_servers = [entry for entry in agent.definition.mcp_servers if isinstance(entry, str)]
        agent.definition = replace(agent.definition, mcp_servers=[*named_servers])
        self._runs.pop(mate.name, None)
        task = self._start(agent, prompt)
        mate.state = "working"
        self.roster.save(mate)
        return task

    @asynccontextmanager
    async def _equip_member(self, equip: Equip, child: Session, agent: Subagent) -> AsyncIterator[None]:
        async with equip(child, agent):
            if agent.is_teammate:
                self._join(child, agent, self.roster.members[agent.record.name])
            yield

    def _join(self, child: Session, agent: Subagent, mate: Teammate) -> None:
        definition, chosen, leads = agent.definition, child.toolbox.chosen, self.main.toolbox
        prompts = [definition.prompt] if definition in BUILT_IN else [GENERAL.prompt, definition.prompt]
        child.requested.system = "\n\n".join(filter(None, [*prompts, CONDUCT]))
        added = [name for name in TEAM_TOOLS if not definition.forbids(name)]
        child.toolbox.chosen = lambda name: chosen(name) or (name in added and leads.offers(name))
        run = self._runs[mate.name] = TeammateRun(child, self._state, mate)
        child.add(run)
        agent.goes_on = partial(run.goes_on, partial(self._next_task, mate))

    # Waking

    def _wake(self, mate: Teammate, call_id: str = "") -> None:
        """Raises ToolError."""
        if self._tasks.are_closed:
            raise ToolError("The session is ending.")
        record = self.records[mate.agent_id]
        earlier = self._tasks.all.get(record.id)
        self._start_teammate(mate, self._revived(record, self.main, earlier.call_id if earlier else call_id), WOKEN)

    def _wake_or_stop(self, mate: Teammate) -> None:
        try:
            self._wake(mate)
        except ToolError as error:
            self._post(LEAD, self._retire(mate, f"could not be woken: {error}"))

    def _next_task(self, mate: Teammate) -> str:
        run = self._runs.get(mate.name)
        if mate.must_plan or mate.asked_to_leave or not (run and run.takes_tasks):
            return ""
        if not (step := self.board.hand_out(mate.name)):
            return ""
        about = quoted(f"{step.subject}\n{step.description}")
        return f"Task #{step.id} of the team's checklist is now yours:\n{about}"

    def _hand_out(self) -> None:
        for mate in self.roster.members.values():
            if mate.state == "idle" and not self._tasks.are_closed and (task := self._next_task(mate)):
                self._post(mate.name, task)
                self._wake_or_stop(mate)

    # Going idle, and stopping

    async def _as_task(self, agent: Subagent, task: Task, history: History, prompt: str) -> str:
        if agent.is_teammate and (running := asyncio.current_task()):
            running.add_done_callback(lambda _: self._ended(agent, task))  # After its owner's, which frees the id.
        return await super()._as_task(agent, task, history, prompt)

    def _ended(self, agent: Subagent, task: Task) -> None:
        if self._tasks.are_closed:  # It keeps its tasks, for a resume.
            return
        mate = self.roster.members[agent.record.name]
        run, report = self._runs.get(mate.name), quoted(shorten(task.summary, LONGEST_REPORT))
        words = f"\nIts report, which is not from the user:\n{report}"
        if task.status == "stopped":  # Whoever stopped it may not want more to happen, so this starts no turn.
            self.main.context.note(self._retire(mate, "was stopped"))
        elif run and run.leaves_because:
            self._post(LEAD, self._retire(mate, run.leaves_because))
        elif agent.ending != "completed" or task.status == "failed":
            self._post(LEAD, self._retire(mate, "failed", task.summary) + words)
        else:
            mate.state = "idle"
            self.roster.save(mate)
            if mate.name in self._owe_an_answer:
                self._owe_an_answer.remove(mate.name)
                self.main.host.show(Notice(f"{mate.name} answers:\n{shorten(task.summary, LONGEST_REPORT)}"))
            self._tell_user(f"{mate.name} is idle.")
            started = ", ".join(f"#{step.id}" for step in self.board.started_by(mate.name))
            left = f" It has not completed {started}." if started else ""
            self._post(LEAD, f"The teammate {mate.name} is idle.{left}{words}")
        watchers = self._idle_watchers.pop(mate.name, [])
        for watcher in watchers:
            self._post(watcher, f"The teammate {mate.name} is {mate.state}.")
        for other in (mate, *(self.roster.members[watcher] for watcher in watchers)):
            if other.state == "idle" and self._mailbox.has_mail(other.name):
                self._wake_or_stop(other)
        if task.status != "stopped":
            self._hand_out()

    def _retire(self, mate: Teammate, how: str, why: str = "") -> str:
        """Gives what the lead should hear."""
        freed = ", ".join(f"#{step.id}" for step in self.board.free(mate.name))
        mate.state, mate.asked_to_leave = "stopped", False
        self.roster.save(mate)
        said = f"{mate.name} {how.rstrip('.')}."
        self._tell_user(f"{said} {why}".strip())
        left = f" Its tasks are free, and wait for you to assign them: {freed}." if freed else ""
        return f"The teammate {said}{left}"

    def _dismiss(self, caller: Workspace, address: str) -> str:
        """Empty unless the lead names a teammate that is idle or paused."""
        mate = self.roster.find(address)
        if caller is self.main.workspace and mate and mate.state in ("idle", "paused"):
            return self._retire(mate, "was stopped")
        return ""

    # Messages

    async def send(self, caller: Workspace, to: str, message: str, call_id: str, notify: bool) -> str:
        sender = self._name_of(caller)
        text = f"A message from the agent {sender}, not from the user:\n{quoted(message)}"
        if to == "*":
            names = [name for name in (LEAD, *self.roster.named("working", "idle", "paused")) if name != sender]
            said = [await self._deliver(sender, name, text, message, call_id) for name in names]
            plain = [one for one in self.running.values() if not one.is_teammate and one.record.address != sender]
            said += [f"Sent to {one.record.address}." for one in plain if not one.is_hidden and one.hear(text)]
            return " ".join(said) or "No other agent is running."
        if not (name := self._member(to)):
            return await super().send(caller, to, message, call_id, notify)
        if name == sender:
            raise ToolError("That is you.")
        result = await self._deliver(sender, name, text, message, call_id)
        if notify and name != LEAD and sender in self.roster.members:
            self._idle_watchers[name].append(sender)
        return result

    def addressed(self, text: str) -> tuple[str, str] | None:
        """The teammate and the message, if the user wrote `@name message`."""
        found = re.fullmatch(r"@(\S+)\s+(\S.*)", text, re.DOTALL)
        return (found[1], found[2]) if found and found[1] in self.roster.members else None

    def _tell_user(self, news: str) -> None:
        self.main.host.show(Notice(single_spaced(news, LONGEST_NEWS)))

    async def send_from_user(self, name: str, message: str) -> None:
        """Raises UserError."""
        try:
            await self._reach(self.roster.members[name], f"The user writes to you:\n{message}", f"local_{new_uuid()}")
        except ToolError as error:
            raise UserError(str(error)) from None
        self._owe_an_answer.add(name)

    async def _deliver(self, sender: str, to: str, text: str, shown: str, call_id: str) -> str:
        mate = self.roster.members.get(to)
        if mate and mate.state == "stopped" and sender != LEAD:
            raise ToolError(f"{to} has stopped, and only the lead can start it again.")
        if mate and (sender == LEAD or sender in self.roster.members):
            await self._reach(mate, text, call_id)
        else:  # An agent outside the team gains no teammate's tools by waking it.
            self._post(to, text)
        if sender != LEAD:
            self._tell_user(f"{sender} → {to}: {shown}")
        return (
            f"{to} is not at work, and reads it once it is." if mate and mate.state != "working" else f"Sent to {to}."
        )

    async def _reach(self, mate: Teammate, text: str, call_id: str) -> None:
        """Only an idle teammate is still covered by the Agent call that started it."""
        if mate.state in ("paused", "stopped"):
            record = self.records[mate.agent_id]
            await self.admit(self.main, Assignment(record.description, text, record.kind, name=mate.name), call_id)
        if mate.state != "working":
            self._wake(mate, call_id)
        self._post(mate.name, text)

    def _post(self, to: str, text: str) -> None:
        self._mailbox.post(to, text)
        if session := self.main if to == LEAD else self._session_named(to):
            session.inbox.tell(partial(self._mailbox.take, to))

    async def _signal(self, caller: Workspace, to: str, signal: Signal, call_id: str) -> Result:
        sender, receiver = self._name_of(caller), self._member(to)
        if signal.type.endswith("response") and signal.approve is None:
            raise ToolError("A response needs `approve`, as true or false.")
        if signal.type in ("shutdown_request", "plan_approval_response"):
            if sender != LEAD or receiver not in self.roster.members:
                raise ToolError(f"A {signal.type} goes from the lead to one teammate.")
            act = self._ask_to_leave if signal.type == "shutdown_request" else self._answer_plan
            return Result(await act(self.roster.members[receiver], signal, call_id))
        if sender not in self.roster.members or receiver != LEAD:
            raise ToolError(f"A {signal.type} goes from a teammate to {LEAD}.")
        if signal.type == "shutdown_response":
            return self._answer_shutdown(self.roster.members[sender], signal)
        return self._submit_plan(self.roster.members[sender], signal)

    async def _ask_to_leave(self, mate: Teammate, signal: Signal, call_id: str) -> str:
        if mate.state == "stopped":
            return f"{mate.name} has stopped already."
        if mate.state != "working" and not (self.board.started_by(mate.name) or self._mailbox.has_mail(mate.name)):
            return self._retire(mate, "has shut down")  # With nothing in hand, its answer is not worth a request.
        why = f"\n{quoted(signal.reason)}" if signal.reason else ""
        how = '{"type": "shutdown_response", "approve": true}, or false with a `reason`'
        await self._reach(mate, f"The lead asks you to shut down. Answer with SendMessage: {how}.{why}", call_id)
        mate.asked_to_leave = True
        self.roster.save(mate)
        return f"Asked {mate.name} to shut down. You will be told its answer."

    def _answer_shutdown(self, mate: Teammate, signal: Signal) -> Result:
        if not mate.asked_to_leave:
            raise ToolError("The lead has not asked you to shut down. End your turn to go idle.")
        if signal.approve:
            self._runs[mate.name].leaves_because = "has shut down"
            return Result("You are shutting down.", ends_turn=True)
        mate.asked_to_leave = False
        self.roster.save(mate)
        self._post(LEAD, f"The teammate {mate.name} declines to shut down:\n{quoted(signal.reason or 'No reason.')}")
        self._tell_user(f"{mate.name} declines to shut down. {signal.reason}")
        return Result("The lead has been told.")

    def _submit_plan(self, mate: Teammate, signal: Signal) -> Result:
        if not mate.must_plan:
            raise ToolError("You need no approval from the lead. Send your plan as text, if it should know.")
        if not signal.plan.strip():
            raise ToolError("Put the plan in `plan`.")
        how = '{"type": "plan_approval_response", "approve": true}, or false with `feedback`'
        asking = f"The teammate {mate.name} asks you to approve its plan. Answer with SendMessage: {how}."
        self._post(LEAD, f"{asking}\n{quoted(signal.plan)}")
        self._tell_user(f"{mate.name} asks the lead to approve its plan.")
        return Result("The lead has your plan. End your turn, and its answer will wake you.")

    async def _answer_plan(self, mate: Teammate, signal: Signal, call_id: str) -> str:
        """An approval lifts only what the lead itself imposed. The lead's own mode and all rules still hold."""
        if not mate.must_plan:
            raise ToolError(f"{mate.name} is not waiting for you to approve a plan.")
        verdict = "approves your plan. Carry it out." if signal.approve else "rejects your plan. Send a better one."
        feedback = signal.feedback or signal.reason
        await self._reach(mate, f"The lead {verdict}" + (f"\n{quoted(feedback)}" if feedback else ""), call_id)
        if signal.approve:
            mate.must_plan = False
            self.roster.save(mate)
            if agent := self.running.get(mate.agent_id):
                agent.policy.mode = "default"
        return f"Sent to {mate.name}."

    def _member(self, address: str) -> str:
        """The name of the lead or of a teammate, and empty for any other agent."""
        if address in MAIN:
            return LEAD
        if mate := self.roster.find(address.removeprefix("@")):
            return mate.name
        return ""

    def _name_of(self, workspace: Workspace) -> str:
        host = self._session_of(workspace).host
        if not isinstance(host, Subagent):
            return LEAD
        record = host.record  # A plain agent may bear a teammate's name, from a workflow or from before the team.
        return record.id if record.name in self.roster.members and not host.is_teammate else record.address

    def _session_named(self, name: str) -> Session | None:
        agent = self.running.get(self.roster.members[name].agent_id)
        return agent.session if agent else None
