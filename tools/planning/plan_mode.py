"""Into plan mode and out of it, and the questions that a plan may need."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from tools.base import Call, Nothing, Result, ToolError
from tools.display import Question, Questions, Text
from tools.files.text import readable
from tools.text import Json
from tools.tool import Tool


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
            self.workspace.mode_before_plan, policy.mode = policy.mode, "plan"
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
        policy = self.workspace.policy
        if policy.mode == "plan":  # The approval itself may have chosen a mode.
            policy.mode = self.workspace.mode_before_plan
        self.workspace.mode_before_plan = "default"
        data = {"plan": args.plan, "isAgent": False, "filePath": str(self.workspace.plan_file)}
        return Result(f"The user approved this plan. Carry it out.\n\n{args.plan}", data, display=Text("Approved."))


class Asking(Struct):
    questions: Annotated[list[Question], Meta(min_length=1, max_length=4)]
    answers: dict[str, str | list[str]] = {}


class AskUserQuestion(Tool[Asking]):
    name = "AskUserQuestion"
    description = (
        "Ask the user to choose, when a decision is theirs and you cannot infer it. Give each question a header of a "
        "word or two and 2 to 4 options, the one you recommend first. The user can always type another answer."
    )
    input = Asking
    needs_answer = True

    def schema(self) -> Json:
        schema = super().schema()
        del schema["properties"]["answers"]
        return schema

    def complete(self, raw: Json) -> Json:
        return {key: value for key, value in raw.items() if key != "answers"}  # A model cannot answer for the user.

    def label(self, args: Asking) -> str:
        return ", ".join(question.header for question in args.questions)

    async def preview(self, args: Asking) -> Questions:
        if not all(2 <= len(question.options) <= 4 for question in args.questions):
            raise ToolError("Each question needs 2 to 4 options.")
        if len({question.question for question in args.questions}) < len(args.questions):
            raise ToolError("Two of the questions have the same text.")
        return Questions(args.questions)

    async def run(self, args: Asking, call: Call) -> Result:
        answers = {key: value if isinstance(value, str) else ", ".join(value) for key, value in args.answers.items()}
        lines = "\n".join(f"{q.question} → {answers.get(q.question) or '(no answer)'}" for q in args.questions)
        data = {"questions": args.questions, "answers": answers}
        return Result(f"The user answered:\n{lines}", data, display=Text(lines))
