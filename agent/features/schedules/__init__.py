"""Scheduled prompts and routines. Nothing of them loads until one exists or is asked for."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from agent.core.feature import Command, Feature
from agent.core.session import Session
from agent.options import Options
from tools.registry import Offer, lazily
from tools.text import Json

if TYPE_CHECKING:
    from agent.features.schedules.loop import SessionSchedule

OFF_SWITCH = "CLAUDE_CODE_DISABLE_CRON"
SCHEDULE = """\
Help the user with routines: saved prompts that run on this machine with Reins closed, on a cron schedule. Use the \
RemoteTrigger tool. If they ask for nothing in particular, list the routines and say what can be done. A routine \
starts with no memory of this conversation and cannot ask anything, so write a prompt that stands alone and says \
where its result should go. If the time or the task is unclear, ask before you save. Pass on any warning that the \
tool gives."""


class Schedules(Feature):
    def __init__(self, session: Session, options: Options) -> None:
        self._session, self._options = session, options
        self._durable_file = session.config.places.project_dir / ".claude/scheduled_tasks.json"
        self._open: SessionSchedule | None = None

    def tools(self) -> Iterator[Offer]:
        session = self._session
        needs = f"unset {OFF_SWITCH}" if session.workspace.switch(OFF_SWITCH) else ""
        for name in ("CronCreate", "CronList", "CronDelete", "ScheduleWakeup"):
            yield Offer(
                name,
                lazily(f"agent.features.schedules.tools:{name}", lambda: self._opened().schedule),
                unavailable=needs,
            )
        location, folder = (
            "agent.features.schedules.routines.tool:RemoteTrigger",
            session.config.places.state / "routines",
        )
        yield Offer("RemoteTrigger", lazily(location, folder, session, self._options))

    def commands(self) -> list[Command]:
        loop = Command("loop", "Repeat a prompt while this session is open", self._loop, "[interval] <prompt> | stop")
        about = "Save a prompt that runs by itself, from your crontab"
        schedule = Command.saying("schedule", about, SCHEDULE, "[what and when]")
        return [loop, schedule] if self._session.config.has_bundled_skills else [schedule]

    async def start(self) -> None:
        has_jobs = self._session.file.recall("job") or os.path.exists(self._durable_file)
        if has_jobs and "CronCreate" in self._session.toolbox.names():
            self._opened()

    def scheduled_prompts(self) -> list[Json]:
        return self._open.schedule.for_hooks() if self._open else []

    def _opened(self) -> SessionSchedule:
        if not self._open:
            from agent.features.schedules.loop import SessionSchedule

            self._open = SessionSchedule(self._session, self._durable_file)
            if not self._options.is_lone_prompt:  # That gets its answer and nothing else.
                self._open.schedule.start()
        return self._open

    async def _loop(self, arguments: str) -> str:
        return await self._opened().loop(arguments)
