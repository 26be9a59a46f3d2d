"""The wait for background tasks, once no more input can come."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Iterable
from contextlib import suppress

from agent.core.session import Session
from agent.headless.output import complain
from tools.background import Task
from tools.shell.servers import Look, look_at
from tools.text import single_spaced
from tools.variables import number

CEILING = "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS"


LOOK_SECONDS = 5


class LastTasks:
    """The model was told that it would hear of their end. A server has none, so it is not waited for."""

    def __init__(self, session: Session, since: float) -> None:
        self._inbox, self._tasks = session.inbox, session.workspace.tasks
        self._jobs = session.workspace.shell.runner.background
        self._ceiling = number(session.workspace.env, CEILING, 600_000, least=0) / 1000 or math.inf
        self._deadline = since + self._ceiling
        self._looks: dict[str, Look] = {}
        self._next_look = 0.0
        self._idle: set[str] = set()
        self._announced = False
        self.failure = ""
        """Names the work that had to be given up."""

    async def wait(self) -> bool:
        """Until something changes. False if the run should end instead."""
        if time.monotonic() >= min(self._next_look, self._deadline):
            await self._look()
            if self._inbox:
                return True
        awaited = [task for task in self._tasks.running if task.id not in self._idle]
        if not awaited or time.monotonic() >= self._deadline:
            self._give_up()
            return False
        with suppress(TimeoutError):
            await asyncio.wait_for(self._inbox.stirred(), min(self._next_look, self._deadline) - time.monotonic())
        return True

    async def _look(self) -> None:
        earlier = self._looks
        self._looks = {task_id: await look_at(job) for task_id, job in list(self._jobs.items())}
        self._idle = {key for key in earlier.keys() & self._looks if self._looks[key].has_idled_since(earlier[key])}
        awaited = [task for task in self._tasks.running if task.id not in self._idle]
        if self._next_look and awaited and not self._announced and time.monotonic() < self._deadline:
            self._announced = True
            limit = "" if math.isinf(self._ceiling) else f" up to {self._ceiling:g} s ({CEILING})"
            complain(f"waiting{limit} for background work: {_named(awaited)}")
        self._next_look = time.monotonic() + LOOK_SECONDS

    def _give_up(self) -> None:
        servers = {task_id for task_id, look in self._looks.items() if look.serves}
        endless = [task for task in self._tasks.running if task.id in servers or task.kind == "monitor"]
        if endless:
            complain(f"ending what serves or watches in the background: {_named(endless)}")
        if unfinished := [task for task in self._tasks.running if task not in endless]:
            self.failure = f"background work was killed after {self._ceiling:g} s ({CEILING}): {_named(unfinished)}"


def _named(tasks: Iterable[Task]) -> str:
    return "; ".join(single_spaced(task.description, 100) for task in tasks)
