"""A session's scheduled prompts, and the one timer that runs while there are any."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from time import time
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from agent import UserError
from agent.features.schedules import cron
from agent.settings.files import read_json, update_json
from agent.settings.load import Config
from tools.background import new_task_id
from tools.base import ToolError
from tools.base_workspace import Journal
from tools.text import Json

MOST_JOBS = 50
LIFETIME = 7 * 24 * 3600
"""Of a job that repeats, so that a forgotten one does not spend for ever."""
RETRY_SECONDS = 1.0
LONGEST_SLEEP = 60.0
"""A timer stands still while the machine sleeps, and the clock does not."""


class Job(Struct, kw_only=True, omit_defaults=True):
    prompt: str
    cron: str = ""
    seconds: int = 0
    """In place of `cron`: the time from its making to its first run, and from each run to the next."""
    recurring: bool = False
    durable: bool = False
    id: str = field(default_factory=new_task_id)
    created: float = field(default_factory=lambda: time())
    fired: float = 0

    @property
    def is_wakeup(self) -> bool:
        return not (self.cron or self.recurring)

    @property
    def expression(self) -> str:
        return self.cron or f"@{'every' if self.recurring else 'after'} {self.seconds}s"

    @property
    def in_words(self) -> str:
        if self.cron:
            return cron.in_words(self.cron) + (", once" if not self.recurring else "")
        size, unit = next(pair for pair in ((3600, "h"), (60, "min"), (1, "s")) if self.seconds % pair[0] == 0)
        return f"{'Every' if self.recurring else 'Once, after'} {self.seconds // size} {unit}"

    def next_after(self, moment: float) -> float:
        return cron.next_time(self.cron, moment) if self.cron else moment + self.seconds


Milliseconds = Annotated[float, Meta(ge=0, le=10**13)]


class Stored(Struct, rename="camel", omit_defaults=True):
    """A job in scheduled_tasks.json."""

    id: str
    cron: str
    prompt: str
    created_at: Milliseconds
    recurring: bool = False
    last_fired_at: Milliseconds = 0


class ProjectJobs:
    """The file is a way for a repository to prompt the model, so it is not even read without trust."""

    def __init__(self, path: Path, config: Config, warn: Callable[[str], None]) -> None:
        self._path, self._config = path, config
        self._warn = cache(warn)
        self._is_stuck = False

    def read(self) -> list[Job]:
        if self._is_stuck or not self._config.trusted:
            return []
        try:
            entries = self._entries(read_json(self._path))
        except UserError as error:
            self._warn(f"No durable job runs: {error}")
            return []
        if len(entries) > MOST_JOBS:
            self._warn(f"{self._path}: only the first {MOST_JOBS} jobs count.")
        return [job for entry in entries[:MOST_JOBS] if (job := self._job(entry))]

    def add(self, job: Job) -> None:
        if not self._config.trusted:
            raise ToolError("Durable jobs need a trusted project (see --trust). Leave out durable.")
        verdict = self._config.policy.decide("Write", {"file_path": str(self._path)}, hook="allow")
        if verdict.decision == "deny" or any(part.rule and part.rule.is_restriction for part in verdict.parts):
            raise ToolError(f"A durable job cannot be saved: {verdict.reason}. Leave out durable.")
        stored = Stored(job.id, job.cron, job.prompt, int(job.created * 1000), job.recurring)
        self._update(lambda entries: entries.append(msgspec.to_builtins(stored)))

    def strike(self, job: Job, fired: float | None) -> bool:
        """Note a run, or with None remove the job. False if another session has been there first."""
        struck = False

        def change(entries: list[Json]) -> None:
            nonlocal struck
            if struck := bool(found := [entry for entry in entries if self._job(entry) == job]):
                if fired is None:
                    entries.remove(found[0])
                else:
                    found[0]["lastFiredAt"] = int(fired * 1000)

        self._is_stuck = True  # A run that cannot be noted would come again every second.
        self._update(change)
        return struck

    def _update(self, change: Callable[[list[Json]], object]) -> None:
        try:
            update_json(self._path, lambda data: change(self._entries(data)))
        except UserError as error:
            raise ToolError(str(error)) from None
        self._is_stuck = False

    def _entries(self, data: Json) -> list[Json]:
        if not isinstance(entries := data.setdefault("tasks", []), list):
            raise UserError(f"{self._path}: tasks must be a list.")
        return entries

    def _job(self, entry: Json) -> Job | None:
        try:
            stored = msgspec.convert(entry, Stored)
            expression = cron.checked(stored.cron)
        except (ValueError, ToolError) as error:
            self._warn(f"{self._path}: skipped a job: {error}")
            return None
        return Job(
            id=stored.id,
            prompt=stored.prompt,
            cron=expression,
            recurring=stored.recurring,
            durable=True,
            created=stored.created_at / 1000,
            fired=stored.last_fired_at / 1000,
        )


class Schedule:
    def __init__(
        self,
        journal: Journal,
        durable: ProjectJobs,
        *,
        is_idle: Callable[[], bool],
        deliver: Callable[[Job], None],
        tell: Callable[[str], None],
    ) -> None:
        self._journal, self._durable = journal, durable
        self._is_idle, self._deliver, self._tell = is_idle, deliver, tell
        self._own: dict[str, Job] = {}
        for stored in journal.recall("job"):
            with suppress(msgspec.ValidationError):  # A damaged line costs only itself.
                self._set(*msgspec.convert(stored, tuple[str, Job | None]))
        self._opened = time()
        self._is_live = False
        self._timer: asyncio.TimerHandle | None = None

    @property
    def jobs(self) -> list[Job]:
        """Soonest first."""
        now = time()
        every = [*self._own.values(), *self._durable.read()]
        return sorted((job for job in every if not self._has_lapsed(job, now)), key=self.due)

    def due(self, job: Job) -> float:
        """Runs that were missed while the session was closed are not made up for."""
        return job.next_after(max(job.created, job.fired, self._opened if job.recurring else 0))

    def start(self) -> None:
        """Until then, jobs are kept and none runs."""
        self._is_live = True
        self._arm()

    def stop(self) -> None:
        self._is_live = False
        self._arm()

    def add(self, job: Job) -> None:
        if not job.prompt.strip():
            raise ToolError("The prompt is empty.")
        if len(self.jobs) >= MOST_JOBS:
            raise ToolError(f"The limit is {MOST_JOBS} scheduled jobs. Remove one with CronDelete.")
        if job.durable:
            self._durable.add(job)
        else:
            self._keep(job.id, job)
        self._arm()

    def remove(self, job: Job) -> None:
        self._strike(job, None)
        self._arm()

    def for_hooks(self) -> list[Json]:
        return [
            {"id": job.id, "schedule": job.expression, "recurring": job.recurring, "prompt": job.prompt}
            for job in self.jobs
        ]

    def _has_lapsed(self, job: Job, now: float) -> bool:
        if job.cron and not job.recurring:  # "Deploy at three" must not run the next morning.
            return self.due(job) < self._opened
        return now > job.created + LIFETIME

    def _arm(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if self._is_live and (every := [*self._own.values(), *self._durable.read()]):
            now = time()
            soonest = min(now if self._has_lapsed(job, now) else self.due(job) for job in every)
            wait = min(max(soonest - now, RETRY_SECONDS), LONGEST_SLEEP)
            self._timer = asyncio.get_running_loop().call_later(wait, self._tick)

    def _tick(self) -> None:
        now = time()
        for job in sorted([*self._own.values(), *self._durable.read()], key=self.due):
            try:
                if self._has_lapsed(job, now):
                    self._drop(job)
                elif self.due(job) <= now and self._is_idle() and self._strike(job, now if job.recurring else None):
                    self._deliver(job)
            except ToolError as error:
                self._tell(str(error))
        self._arm()

    def _drop(self, job: Job) -> None:
        if self._strike(job, None):
            why = "has expired" if job.recurring else "was due while the session was closed, and did not run"
            self._tell(f"The scheduled job {job.id} {why}: {job.prompt[:200]}")

    def _strike(self, job: Job, fired: float | None) -> bool:
        if job.durable:
            return self._durable.strike(job, fired)
        self._keep(job.id, None if fired is None else msgspec.structs.replace(job, fired=fired))
        return True

    def _keep(self, job_id: str, job: Job | None) -> None:
        self._journal.remember("job", [job_id, msgspec.to_builtins(job)])
        self._set(job_id, job)

    def _set(self, job_id: str, job: Job | None) -> None:
        if job:
            self._own[job_id] = job
        else:
            self._own.pop(job_id, None)
