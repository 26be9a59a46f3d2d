"""What the usual tools become in a team."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from agent.features.subagents.assignment import Assignment
from agent.features.subagents.runner import SubagentRunner
from agent.features.subagents.teams.board import Board
from agent.features.subagents.tools import AgentTool
from tools.base import Call, Result
from tools.planning.checklist import Step
from tools.planning.task_tools import Change, Objection, TaskUpdate
from tools.shell.task_tools import TaskStop, TaskStopInput
from tools.tool import Tool
from tools.workspace import Workspace


class TeamAssignment(Assignment):
    name: Annotated[str | None, Meta(description="Makes it a teammate")] = None
    mode: Annotated[str | None, Meta(description='"plan": a teammate changes nothing until you approve')] = None


class TeamAgentTool(AgentTool):
    input = TeamAssignment


class Signal(Struct, omit_defaults=True):
    type: Literal["shutdown_request", "shutdown_response", "plan_approval_request", "plan_approval_response"]
    approve: Annotated[bool | None, Meta(description="Needed in a response")] = None
    reason: str = ""
    plan: str = ""
    feedback: str = ""


class TeamMessage(Struct):
    to: Annotated[str, Meta(description='An agent\'s name or id, "team-lead", or "*" for all the others')]
    message: Annotated[str, Meta(pattern=r"\S")] | Signal
    summary: Annotated[str, Meta(max_length=200, description="A few words, for the user")] = ""
    notify_when_idle: Annotated[bool, Meta(description="Be told when an agent that you did not start ends")] = False


class TeamSendMessage(Tool[TeamMessage]):
    name = "SendMessage"
    description = (
        "Send text to another agent of this session. One at work reads it at its next step, and any other wakes with "
        "all that it knew. The lead may also send a teammate a shutdown_request or a plan_approval_response, and a "
        "teammate may send the lead a shutdown_response or a plan_approval_request."
    )
    input = TeamMessage

    def __init__(
        self,
        workspace: Workspace,
        runner: SubagentRunner,
        signal: Callable[[Workspace, str, Signal, str], Awaitable[Result]],
    ) -> None:
        super().__init__(workspace)
        self._runner, self._signal = runner, signal

    def label(self, args: TeamMessage) -> str:
        text = args.message if isinstance(args.message, str) else args.message.type.replace("_", " ")
        return f"{args.to}: {args.summary or text[:200]}"

    async def run(self, args: TeamMessage, call: Call) -> Result:
        if isinstance(args.message, Signal):
            result = await self._signal(self.workspace, args.to, args.message, call.id)
        else:
            sending = self._runner.send(self.workspace, args.to, args.message, call.id, args.notify_when_idle)
            result = Result(await sending)
        result.data = {"success": True, "message": result.text}
        return result


class TeamTaskUpdate(TaskUpdate):
    description = (
        "Change a task of the team's checklist. Marking it in_progress claims it, which fails if it is another's or "
        "still waits for other tasks. Mark it completed once it is truly done, or pending to give it up."
    )

    def __init__(self, workspace: Workspace, objection: Objection, board: Board, who: str) -> None:
        super().__init__(workspace, objection, board.checklist)
        self._board, self._who = board, who

    def check(self, step: Step, change: Change) -> None:
        self._board.check(self._who, step, change)

    def changed(self, step: Step, change: Change) -> None:
        self._board.record(self._who, step, change)


class TeamTaskStop(TaskStop):
    """A teammate that is not at work has no running task, and can be stopped all the same."""

    def __init__(self, workspace: Workspace, dismiss: Callable[[Workspace, str], str]) -> None:
        super().__init__(workspace)
        self._dismiss = dismiss

    async def run(self, args: TaskStopInput, call: Call) -> Result:
        if said := self._dismiss(self.workspace, address := self.label(args)):
            return Result(said, {"message": said, "task_id": address, "task_type": "local_agent"})
        return await super().run(args, call)
