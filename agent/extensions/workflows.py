"""Workflows in a session: the saved ones, and the subagents that a script asks for."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from agent.core.events import Notice, TaskProgressed
from agent.errors import UserError
from agent.extensions.definitions import entries, homes, open_definition
from tools.agents.agent import Assignment
from tools.background import Task
from tools.base import ToolError

if TYPE_CHECKING:
    from agent.core.session import Session
    from agent.extensions.plugins.plugin import Plugin
    from agent.extensions.subagents.subagent import Subagent
    from agent.extensions.subagents.team import Team
    from agent.settings.load import Config
    from tools.workflow.run import AgentOptions

FOR_A_PROGRAM = "A program reads your last message, not a person. Give what is asked for, with no preamble."


class Studio:
    def __init__(
        self, session: Session, config: Config, plugins: Sequence[Plugin], team: Callable[[], Team], *, bare: bool
    ) -> None:
        self._session, self._config, self._plugins, self._team, self._bare = session, config, plugins, team, bare

    @property
    def transcripts(self) -> Path:
        return self._team().kit.folder

    def saved(self) -> dict[str, tuple[Path, str]]:
        """Each with its file and scope. The project's come before the user's, unless the project is not trusted."""
        ranks = {"managed": 0, "project": 1 if self._config.trusted else 3, "user": 2}
        found: dict[str, tuple[Path, str]] = {}
        for scope, home in sorted(homes(self._config, self._bare), key=lambda home: ranks[home[0]]):
            for path in self._files_in(home / "workflows"):
                if path.suffix.lower() == ".js":
                    found.setdefault("-".join(path.stem.split()), (path, scope))
        for plugin in self._plugins:
            found |= {f"{plugin.name}:{path.stem}": (path, "plugin") for path in plugin.workflows()}
        return found

    def _files_in(self, folder: Path) -> list[Path]:
        try:
            return list(map(Path, entries(folder)))
        except OSError as error:
            self._session.host.show(Notice(f"Skipped the workflows in {folder}: {error.strerror}.", "warning"))
            return []

    def load(self, name: str) -> str:
        if name not in (saved := self.saved()):
            raise ToolError(f"There is no saved workflow named {name}. There are: {', '.join(saved) or 'none'}.")
        verdict = self._session.workspace.policy.decide("Workflow", {"name": name}, hook="allow")
        if verdict.decision == "deny":
            raise ToolError(f"Permission denied: {verdict.reason}")
        try:
            return open_definition(*saved[name], self._config).body
        except UserError as error:
            raise ToolError(str(error)) from None

    def crew(self, task: Task) -> Crew:
        return Crew(self._session, self._team(), task, self.load)


class Crew:
    def __init__(self, session: Session, team: Team, task: Task, load: Callable[[str], str]) -> None:
        self._session, self._team, self._task, self.load = session, team, task, load
        self.budget = session.model.tuning.task_budget
        self.remarks: list[str] = []
        self._agents: list[Subagent] = []
        self._began = time.monotonic()

    @property
    def spent(self) -> int:
        return sum(agent.usage.output_tokens for agent in self._agents)

    async def run_agent(self, prompt: str, options: AgentOptions) -> Any:
        from tools.workflow.run import AgentFailed

        if self.budget and self.spent >= self.budget:
            raise ToolError("The budget is used up.")
        assignment = Assignment(options.label or "", prompt, options.agent_type, options.model, options.effort)
        assignment.isolation = options.isolation
        await self._team.admit(self._session, assignment, self._task.call_id)
        agent = self._team.recruit(self._session, assignment, self._task.call_id)
        agent.in_background, agent.schema = True, options.schema
        agent.mail.append(FOR_A_PROGRAM)
        self._agents.append(agent)
        try:
            report = await self._team.run(agent, prompt)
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
        from agent.extensions.subagents.running import write_output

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
