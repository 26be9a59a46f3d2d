"""The owner of all work that outlasts the call that started it."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from tools.base import ToolError

Kind = Literal["local_bash", "local_agent", "local_workflow", "monitor"]
News = str | Callable[[], str]
"""A function is called when the model is about to read, so it can tell all that has gathered by then."""


class Task(Struct):
    id: str
    kind: Kind
    description: str
    call_id: str
    output_file: Path
    status: Literal["running", "completed", "failed", "stopped"] = "running"
    summary: str = ""
    name: str = ""
    """What the model calls it, besides its id."""
    in_foreground: bool = False
    """Its call waits for it, so its end is no news."""
    is_teammate: bool = False
    """It runs again each time that it is woken, and its team tells of each end."""
    activity: str = ""
    """What it is doing now, in a line."""


def new_task_id() -> str:
    return os.urandom(4).hex()


class BackgroundTasks:
    def __init__(self) -> None:
        self.all: dict[str, Task] = {}
        self.on_change: Callable[[Task], None] = lambda task: None
        """Told when a task starts and when it ends."""
        self.on_news: Callable[[News], None] = lambda news: None
        """Takes text for the model. It joins the running turn, or else starts one."""
        self.are_watched = False
        """Someone sees the tasks and can stop them, so they need no time limit."""
        self.are_closed = False
        """Their agent is ending, and that is what stops them."""
        self._running: dict[str, asyncio.Task[str]] = {}

    @property
    def running(self) -> list[Task]:
        return [self.all[task_id] for task_id in self._running]

    def start(self, task: Task, work: Coroutine[Any, Any, str]) -> None:
        """Run `work`, which returns a summary for the model or raises ToolError with one. Stopping cancels it."""
        if (earlier := self._running.get(task.id)) and earlier.done():
            self._finish(self.all[task.id], earlier)  # A resumed agent keeps its id, and can come before the callback.
        self.all[task.id] = task
        running = self._running[task.id] = asyncio.create_task(work)
        running.add_done_callback(lambda done: self._finish(task, done))
        self.on_change(task)

    def find(self, task_id: str) -> Task:
        task_id = next((task.id for task in reversed(self.all.values()) if task_id and task.name == task_id), task_id)
        if task_id not in self.all:
            raise ToolError(f"There is no task {task_id!r}. Known tasks: {', '.join(self.all) or 'none'}.")
        return self.all[task_id]

    async def wait(self, task_id: str, seconds: float | None = None) -> None:
        if running := self._running.get(task_id):
            await asyncio.wait([running], timeout=seconds)

    async def stop(self, task_id: str) -> None:
        await asyncio.sleep(0)  # Work that is cancelled before its first step would skip its own clean-up.
        if running := self._running.get(task_id):
            running.cancel()
            await asyncio.wait([running])

    async def stop_all(self) -> None:
        self.are_closed = True
        await asyncio.gather(*map(self.stop, list(self._running)))

    def _finish(self, task: Task, done: asyncio.Task[str]) -> None:
        if self._running.get(task.id) is not done:
            return
        del self._running[task.id]
        if done.cancelled():
            task.status, task.summary = "stopped", "Stopped before it finished."
        elif error := done.exception():
            task.status, task.summary = "failed", str(error) or type(error).__name__
        else:
            task.status, task.summary = "completed", done.result()
        self.on_change(task)
        if task.status != "stopped" and not (task.in_foreground or task.is_teammate):
            self.on_news(
                f"Background task {task.id} ({task.description}) {task.status}: {task.summary}\n"
                f"Its output is in {task.output_file}"
            )
