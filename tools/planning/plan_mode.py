"""Into plan mode, and out of it with the user's approval."""

from __future__ import annotations

from msgspec import Struct

from permissions import Mode
from tools.base import Call, Json, Result, Tool, ToolError
from tools.display import Text
from tools.files.text import readable
from tools.workspace import Workspace


class Detour:
    """The mode to go back to, when it was the model that chose to plan."""

    def __init__(self, workspace: Workspace) -> None:
        self.came_from: Mode = "default"


class Nothing(Struct):
    pass


class Plan(Struct):
    plan: str = ""


class EnterPlanMode(Tool[Nothing]):
    name = "EnterPlanMode"
    description = (
        "Switch to plan mode, where you explore and write a plan but change nothing until the user approves. "
        "For large or open-ended changes; not for small or clear ones."
    )
    input = Nothing

    async def run(self, args: Nothing, call: Call) -> Result:
        policy = self.workspace.policy
        if policy.mode != "plan":
            self.workspace.shared(Detour).came_from, policy.mode = policy.mode, "plan"
        return Result("Plan mode is on.", {"message": "Plan mode is on."})


class ExitPlanMode(Tool[Plan]):
    name = "ExitPlanMode"
    description = "Show the plan file to the user and ask to start on it. Write that file first."
    input = Plan

    def schema(self) -> Json:
        return {"type": "object", "properties": {}}

    def complete(self, raw: Json) -> Json:
        path = self.workspace.plan_file
        written = {"plan": readable(path.read_bytes())} if path.is_file() else {}
        return raw | written | {"planFilePath": str(path)}

    async def preview(self, args: Plan) -> Text:
        if self.workspace.policy.mode != "plan":
            raise ToolError("Plan mode is not on, so there is nothing to approve. Go on with the work.")
        if not args.plan.strip():
            raise ToolError(f"There is no plan yet. Write it to {self.workspace.plan_file} first.")
        return Text(args.plan, "markdown")

    async def run(self, args: Plan, call: Call) -> Result:
        policy, detour = self.workspace.policy, self.workspace.shared(Detour)
        if policy.mode == "plan":  # The approval itself may have chosen a mode.
            policy.mode = detour.came_from
        detour.came_from = "default"
        data = {"plan": args.plan, "isAgent": False, "filePath": str(self.workspace.plan_file)}
        return Result(f"The user approved this plan. Carry it out.\n\n{args.plan}", data, display=Text("Approved."))
