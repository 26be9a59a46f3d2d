"""The subagents that a workflow's script asks for."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Raw, Struct

from agent.core.events import TaskProgressed
from agent.features.subagents.assignment import Assignment
from agent.features.subagents.subagent import write_output
from tools.background import Task
from tools.base import ToolError
from tools.text import Json

if TYPE_CHECKING:
    from agent.core.session import Session
    from agent.features.subagents.runner import SubagentRunner
    from agent.features.subagents.subagent import Subagent

FOR_A_PROGRAM = "A program reads your last message, not a person. Give what is asked for, with no preamble."


class AgentOptions(Struct, rename="camel"):
    schema: Json | None = None
    label: str | None = None
    phase: str | None = None
    model: str | None = None
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    agent_type: str | None = None
    isolation: Literal["worktree"] | None = None


class AgentFailed(ToolError):
    """The script gets null. Any other ToolError is the script's own mistake, and is thrown in it."""


class WorkflowAgents:
    """Those of one run."""

    def __init__(self, session: Session, runner: SubagentRunner, task: Task, load: Callable[[str], str]) -> None:
        self._session, self._runner, self._task, self.load = session, runner, task, load
        self.budget = session.model.tuning.task_budget
        self.remarks: list[str] = []
        """What they left behind, such as worktrees with changes."""
        self._agents: list[Subagent] = []
        self._began = time.monotonic()

    @property
    def spent(self) -> int:
        return sum(agent.usage.output_tokens for agent in self._agents)

    async def run_agent(self, prompt: str, options: AgentOptions) -> Any:
        if self.budget and self.spent >= self.budget:
            raise ToolError("The budget is used up.")
        assignment = Assignment(options.label or "", prompt, options.agent_type, options.model, options.effort)
        assignment.isolation = options.isolation
        await self._runner.admit(self._session, assignment, self._task.call_id)
        agent = self._runner.create(self._session, assignment, self._task.call_id)
        agent.in_background, agent.schema = True, options.schema
        agent.mail.append(FOR_A_PROGRAM)
        self._agents.append(agent)
        try:
            report = await self._runner.run(agent, prompt)
        except ToolError as error:
            raise (AgentFailed if agent.ending else ToolError)(str(error)) from None
        finally:
            for remark in agent.remarks:
                self.remarks.append(line := f"{options.label}: {remark}")
                self.report(self._task.activity, line)
        if agent.ending != "completed" or (options.schema is not None and agent.answer is None):
            raise AgentFailed(f"It gave no answer that can be used. {report[:500]}")
        return "\n\n".join([report, *agent.remarks]) if options.schema is None else _plain(agent.answer)

    def report(self, activity: str, line: str = "") -> None:
        """How things stand, and a line for the run's log."""
        if line:
            write_output(self._task, line)
        if activity != self._task.activity:
            self._task.activity = activity
            usage = {
                "total_tokens": sum(agent.tokens for agent in self._agents),
                "tool_uses": sum(agent.calls for agent in self._agents),
                "duration_ms": round((time.monotonic() - self._began) * 1000),
            }
            self._session.host.show(TaskProgressed(self._task, usage))


def _plain(answer: Any) -> Any:
    """An answer of null is kept as raw JSON, to tell it from no answer."""
    return None if isinstance(answer, Raw) else answer
