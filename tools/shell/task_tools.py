"""TaskOutput and TaskStop, which work on background tasks of every kind."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from tools.base import Call, Result, ToolError
from tools.tool import Tool

SHOWN_BYTES = 30_000


class TaskOutputInput(Struct):
    task_id: str
    block: Annotated[bool, Meta(description="Wait for the task to end")] = True
    timeout: Annotated[float, Meta(ge=0, le=600_000, description="The longest wait, in ms")] = 30_000


class TaskOutput(Tool[TaskOutputInput]):
    name = "TaskOutput"
    description = "Get a background task's status and latest output. To see all of it, Read the task's output file."
    input = TaskOutputInput
    read_only = True

    def label(self, args: TaskOutputInput) -> str:
        return args.task_id

    async def run(self, args: TaskOutputInput, call: Call) -> Result:
        task = self.workspace.tasks.find(args.task_id)
        if args.block:
            await self.workspace.tasks.wait(task.id, args.timeout / 1000)
        output = _latest(task.output_file)
        state = f"Task {task.id}: {task.status}. {task.summary}".strip()
        details = {
            "task_id": task.id,
            "task_type": task.kind,
            "status": task.status,
            "description": task.description,
            "output": output,
        }
        retrieval = "success" if task.status != "running" else "timeout" if args.block else "not_ready"
        return Result(f"{state}\n{output or '(no output)'}", {"retrieval_status": retrieval, "task": details})


class TaskStopInput(Struct):
    task_id: str | None = None
    shell_id: Annotated[str | None, Meta(description="An older name for task_id")] = None


class TaskStop(Tool[TaskStopInput]):
    name = "TaskStop"
    description = "Stop a background task, and every process that it started."
    input = TaskStopInput

    def label(self, args: TaskStopInput) -> str:
        return args.task_id or args.shell_id or ""

    async def run(self, args: TaskStopInput, call: Call) -> Result:
        if not (task_id := self.label(args)):
            raise ToolError("Give the task_id of the task to stop.")
        task = self.workspace.tasks.find(task_id)
        if task.status != "running":
            raise ToolError(f"Task {task.id} is not running: it has {task.status}. {task.summary}")
        await self.workspace.tasks.stop(task.id)
        message = f"Stopped task {task.id} ({task.description})."
        data = {"message": message, "task_id": task.id, "task_type": task.kind, "command": task.description}
        return Result(message, data)


def _latest(file: Path) -> str:
    if not file.is_file():
        return ""
    with file.open("rb") as stream:
        skipped = stream.seek(max(0, os.fstat(stream.fileno()).st_size - SHOWN_BYTES))
        text = stream.read(SHOWN_BYTES).decode(errors="replace").rstrip("\r\n")
    if not skipped:
        return text
    return f"[The first {skipped:,} bytes are left out. All output is in {file}]\n" + text.lstrip("\ufffd")
