"""CronCreate, CronList, CronDelete and ScheduleWakeup."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct

from agent.features.schedules import cron
from agent.features.schedules.jobs import LIFETIME, Job, Schedule
from tools.base import Call, Nothing, Result, ToolError
from tools.display import Item, Listing, Text
from tools.tool import Input, Tool
from tools.workspace import Workspace

SHORTEST_DELAY, LONGEST_DELAY = 60, 3600
PromptText = Annotated[str, Meta(max_length=20_000)]


class _ScheduleTool(Tool[Input]):
    def __init__(self, workspace: Workspace, schedule: Callable[[], Schedule]) -> None:
        super().__init__(workspace)
        self._schedule = schedule


class NewJob(Struct):
    cron: Annotated[str, Meta(description="minute hour day-of-month month day-of-week, in local time; no names")]
    prompt: PromptText
    recurring: Annotated[bool, Meta(description="False runs it once, at the next match")] = True
    durable: Annotated[bool, Meta(description="Keep it in the project, for later sessions. Only if asked")] = False


class CronCreate(_ScheduleTool[NewJob]):
    name = "CronCreate"
    description = (
        "Schedule a prompt to be sent to you later, as a reminder or again and again. It runs between turns, only "
        "while a session is open, and comes back on resume. A recurring job expires after 7 days. "
        "For work that must run with Reins closed, use RemoteTrigger."
    )
    input = NewJob

    def label(self, args: NewJob) -> str:
        return f"{args.cron}  {args.prompt}"

    async def run(self, args: NewJob, call: Call) -> Result:
        schedule = self._schedule()
        job = Job(prompt=args.prompt, cron=cron.checked(args.cron), recurring=args.recurring, durable=args.durable)
        first = cron.local_time(due := schedule.due(job))
        if job.recurring and due > job.created + LIFETIME:
            raise ToolError(f"It would expire before its first run, {first}. Set recurring to false.")
        schedule.add(job)
        data = {"id": job.id, "humanSchedule": job.in_words, "recurring": job.recurring, "durable": job.durable}
        expiry = " It expires in 7 days." if job.recurring else ""
        return Result(f"Scheduled {job.id}: {job.in_words}. First run: {first}.{expiry}", data | {"nextFireAt": first})


class CronList(_ScheduleTool[Nothing]):
    name = "CronList"
    description = "List the scheduled prompts: cron jobs, /loop jobs and the pending wakeup."
    input = Nothing
    read_only = True

    async def run(self, args: Nothing, call: Call) -> Result:
        schedule, lines, listed = self._schedule(), [], []
        for job in schedule.jobs:
            when = f"{job.in_words}{', durable' if job.durable else ''}; next {cron.local_time(schedule.due(job))}"
            lines.append(f"{job.id} ({when}): {job.prompt}")
            about = {"id": job.id, "cron": job.expression, "humanSchedule": job.in_words, "prompt": job.prompt}
            listed.append(about | {"recurring": job.recurring, "durable": job.durable})
        display = Listing([Item(line[:300]) for line in lines]) if lines else None
        return Result("\n".join(lines) or "Nothing is scheduled.", {"jobs": listed}, display=display)


class JobId(Struct):
    id: str


class CronDelete(_ScheduleTool[JobId]):
    name = "CronDelete"
    description = "Cancel a scheduled prompt or a /loop, by the id that CronCreate or CronList gave."
    input = JobId

    def label(self, args: JobId) -> str:
        return args.id

    async def run(self, args: JobId, call: Call) -> Result:
        schedule = self._schedule()
        jobs = {job.id: job for job in schedule.jobs}
        if args.id not in jobs:
            raise ToolError(f"There is no job {args.id!r}. Scheduled jobs: {', '.join(jobs) or 'none'}.")
        schedule.remove(jobs[args.id])
        return Result(f"Cancelled {args.id}.", {"id": args.id})


class Wakeup(Struct, rename="camel"):
    delay_seconds: Annotated[float | None, Meta(description="From 60 to 3600")] = None
    reason: Annotated[str, Meta(description="Why this delay, in a line for the user")] = ""
    prompt: PromptText = ""
    stop: Annotated[bool, Meta(description="End the loop. Needs no other field")] = False


class ScheduleWakeup(_ScheduleTool[Wakeup]):
    name = "ScheduleWakeup"
    description = (
        "In a /loop that has no interval, choose when the next round comes: `prompt` is sent to you after "
        "`delaySeconds`. It replaces any earlier wakeup. Call it last in a round; without it the loop ends."
    )
    input = Wakeup

    def label(self, args: Wakeup) -> str:
        return "stop" if args.stop else args.reason

    async def run(self, args: Wakeup, call: Call) -> Result:
        schedule = self._schedule()
        earlier = [job for job in schedule.jobs if job.is_wakeup]
        result = self._stopped() if args.stop else self._set(schedule, args)
        for job in earlier:
            schedule.remove(job)
        return result

    @staticmethod
    def _stopped() -> Result:
        data = {"scheduledFor": 0, "clampedDelaySeconds": 0, "wasClamped": False, "stopped": True}
        return Result("The loop has ended.", data)

    @staticmethod
    def _set(schedule: Schedule, args: Wakeup) -> Result:
        if args.delay_seconds is None or math.isnan(args.delay_seconds):
            raise ToolError("Give delaySeconds and prompt, or else stop: true.")
        seconds = min(max(args.delay_seconds, SHORTEST_DELAY), LONGEST_DELAY)
        schedule.add(job := Job(prompt=args.prompt, seconds=round(seconds)))
        due, clamped = schedule.due(job), seconds != args.delay_seconds
        data = {"scheduledFor": round(due * 1000), "clampedDelaySeconds": job.seconds, "wasClamped": clamped}
        told = f"Next round in {job.seconds} s, at {cron.local_time(due)}."
        return Result(f"{told} End your turn now.", data, display=Text(told))
