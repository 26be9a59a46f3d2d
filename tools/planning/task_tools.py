"""TaskCreate, TaskGet, TaskList and TaskUpdate, and TodoWrite, which replaces the whole checklist at once."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tools.base import Call, Nothing, Result, ToolError
from tools.planning.checklist import Checklist, Milestone, Status, Step
from tools.text import Json
from tools.tool import Input, Tool
from tools.workspace import Workspace

Objection = Callable[[Milestone, Step], Awaitable[str | None]]
"""Asks the hooks about a step, and gives their reason against it."""
ActiveForm = Annotated[str, Meta(description='Shown while it is in progress, such as "Running tests"')]


class ChecklistTool(Tool[Input]):
    def __init__(self, workspace: Workspace, objection: Objection, checklist: Checklist | None = None) -> None:
        super().__init__(workspace)
        self.checklist = checklist or workspace.checklist
        self._objection = objection

    def find(self, task_id: str | int) -> Step:
        if not (step := self.checklist.steps.get(str(task_id).removeprefix("#"))):
            raise ToolError(f"There is no task {task_id}. The list:\n{self.checklist.describe() or '(empty)'}")
        return step

    async def consult_hooks(self, milestone: Milestone, step: Step) -> None:
        if (reason := await self._objection(milestone, step)) is not None:
            raise ToolError(f"A hook objects: {reason}")

    def saved(self, text: str, data: Json) -> Result:
        self.checklist.save()
        return Result(text, data, display=self.checklist.listing())


class NewTask(Struct, rename="camel"):
    subject: Annotated[str, Meta(min_length=1)]
    description: str
    active_form: ActiveForm = ""
    metadata: Json = {}


class TaskCreate(ChecklistTool[NewTask]):
    name = "TaskCreate"
    description = "Add a step to the checklist that the user sees. For work of three steps or more."
    input = NewTask

    def label(self, args: NewTask) -> str:
        return args.subject

    async def run(self, args: NewTask, call: Call) -> Result:
        step = self.checklist.draft(args.subject)
        step.description, step.active_form, step.metadata = args.description, args.active_form, args.metadata
        await self.consult_hooks("created", step)
        self.checklist.add(step)
        return self.saved(f"Created task #{step.id}.", {"task": {"id": step.id, "subject": step.subject}})


class Which(Struct, rename="camel"):
    task_id: str | int


class TaskGet(ChecklistTool[Which]):
    name = "TaskGet"
    description = "Get one step of the checklist in full."
    input = Which
    read_only = True

    def label(self, args: Which) -> str:
        return f"#{args.task_id}"

    async def run(self, args: Which, call: Call) -> Result:
        try:
            step = self.find(args.task_id)
        except ToolError as error:
            return Result(str(error), {"task": None})
        blocks = [other.id for other in self.checklist.blocked_by(step)]
        task = {"id": step.id, "subject": step.subject, "description": step.description, "status": step.status}
        shown = task | {"blocks": blocks, "blockedBy": list(step.blocked_by)}
        details = shown | {"owner": step.owner, "metadata": step.metadata}
        return Result("\n".join(f"{key}: {value}" for key, value in details.items() if value), {"task": shown})


class TaskList(ChecklistTool[Nothing]):
    name = "TaskList"
    description = "List the steps of the checklist, with their status."
    input = Nothing
    read_only = True

    async def run(self, args: Nothing, call: Call) -> Result:
        checklist = self.checklist
        tasks = [
            {"id": step.id, "subject": step.subject, "status": step.status, "blockedBy": checklist.waits_for(step)}
            | ({"owner": step.owner} if step.owner else {})
            for step in checklist.steps.values()
        ]
        return Result(checklist.describe() or "The list is empty.", {"tasks": tasks}, display=checklist.listing())


class Change(Struct, rename="camel"):
    task_id: str | int
    status: Literal["pending", "in_progress", "completed", "deleted"] | None = None
    subject: str | None = None
    description: str | None = None
    active_form: ActiveForm | None = None
    owner: str | None = None
    add_blocks: list[str | int] = []
    add_blocked_by: list[str | int] = []
    metadata: Annotated[Json, Meta(description="Merged in; null removes a key")] = {}


class TaskUpdate(ChecklistTool[Change]):
    name = "TaskUpdate"
    description = (
        "Change a step of the checklist. Mark it in_progress as you start, and completed once it is truly done."
    )
    input = Change

    def label(self, args: Change) -> str:
        return f"#{args.task_id} {args.status or ''}".strip()

    def check(self, step: Step, change: Change) -> None:
        """Raises ToolError against a change. Whoever has a checklist alone may make any."""

    def changed(self, step: Step, change: Change) -> None:
        """The change is made, and not yet saved."""

    def _checked(self, args: Change) -> tuple[Step, list[tuple[Step, Step]]]:
        """The step, and each new pair of one that waits and the one that it waits for."""
        step = self.find(args.task_id)
        links = [(self.find(other), step) for other in args.add_blocks]
        links += [(step, self.find(other)) for other in args.add_blocked_by]
        if links and self._makes_circle(links):
            raise ToolError("A task cannot wait for itself, even by way of others.")
        self.check(step, args)
        return step, links

    def _makes_circle(self, links: list[tuple[Step, Step]]) -> bool:
        order = TopologicalSorter({step.id: step.blocked_by for step in self.checklist.steps.values()})
        for waiting, first in links:
            order.add(waiting.id, first.id)
        try:
            order.prepare()
        except CycleError:
            return True
        return False

    async def run(self, args: Change, call: Call) -> Result:
        step, links = self._checked(args)
        if args.status == "completed" and step.status != "completed":
            await self.consult_hooks("completed", step)
            step, links = self._checked(args)  # Another agent may have changed the list meanwhile.
        was = step.status
        for waiting, first in links:
            waiting.blocked_by = list(dict.fromkeys([*waiting.blocked_by, first.id]))
        for field in ("subject", "description", "active_form", "owner"):
            if getattr(args, field) is not None:
                setattr(step, field, getattr(args, field))
        step.metadata = {key: value for key, value in (step.metadata | args.metadata).items() if value is not None}
        if args.status == "deleted":
            self.checklist.remove(step)
        elif args.status:
            step.status = args.status
        self.changed(step, args)
        named = zip(args.__struct_fields__[1:], args.__struct_encode_fields__[1:], strict=True)
        updated = [name for field, name in named if getattr(args, field) not in (None, [], {})]
        data: Json = {"success": True, "taskId": step.id, "updatedFields": updated}
        if args.status and args.status != was:
            data["statusChange"] = {"from": was, "to": args.status}
        return self.saved(f"Updated task #{step.id}.", data)


class Todo(Struct, rename="camel"):
    content: str
    status: Status
    active_form: ActiveForm = ""


class Todos(Struct):
    todos: list[Todo]


class TodoWrite(ChecklistTool[Todos]):
    name = "TodoWrite"
    description = (
        "Replace the checklist that the user sees. For work of three steps or more: keep one step in_progress, "
        "and mark each completed once it is truly done."
    )
    input = Todos

    async def run(self, args: Todos, call: Call) -> Result:
        old = [Todo(step.subject, step.status, step.active_form) for step in self.checklist.steps.values()]
        self.checklist.steps.clear()
        for todo in args.todos:
            self.checklist.add(step := self.checklist.draft(todo.content))
            step.status, step.active_form = todo.status, todo.active_form
        return self.saved("The checklist is updated.", {"oldTodos": old, "newTodos": args.todos})
