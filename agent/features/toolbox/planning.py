"""Questions, plans and the checklist."""

from __future__ import annotations

from collections.abc import Iterator

from agent.core import hooks
from agent.core.feature import Feature
from agent.core.session import Session
from tools.planning.checklist import Milestone, Step
from tools.registry import Offer, lazily


class Planning(Feature):
    def __init__(self, session: Session) -> None:
        self._session = session

    def tools(self) -> Iterator[Offer]:
        needs = "" if self._session.host.can_ask else "someone to answer: the REPL, or --permission-prompt-tool"
        yield Offer("AskUserQuestion", lazily("tools.planning.plan_mode:AskUserQuestion"), unavailable=needs)
        for name in ("EnterPlanMode", "ExitPlanMode"):
            yield Offer(name, lazily(f"tools.planning.plan_mode:{name}"), unavailable=needs)


class ChecklistTools(Feature):
    """Each agent has a checklist of its own."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def tools(self) -> Iterator[Offer]:
        has_tasks = self._session.workspace.switch("CLAUDE_CODE_ENABLE_TASKS", True)
        for name in ("TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TodoWrite"):
            is_wanted = has_tasks != (name == "TodoWrite") or name in self._session.toolbox.named
            needs = "" if is_wanted else f"CLAUDE_CODE_ENABLE_TASKS={int(not has_tasks)}"
            yield Offer(name, lazily(f"tools.planning.task_tools:{name}", self._objection), unavailable=needs)

    def opening(self) -> str:
        steps = self._session.workspace.checklist.describe()
        return steps and f"The checklist:\n{steps}"

    async def _objection(self, milestone: Milestone, step: Step) -> str | None:
        event = hooks.TaskCreated if milestone == "created" else hooks.TaskCompleted
        return (await self._session.hooks.fire(event(step.id, step.subject, step.description))).blocked
