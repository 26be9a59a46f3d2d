"""AskUserQuestion. The answers come back in the call's own input, put there by whoever approves it."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from tools.base import Call, Json, Result, Tool, ToolError
from tools.display import Question, Questions, Text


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
