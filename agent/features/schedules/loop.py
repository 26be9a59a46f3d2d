"""How scheduled prompts enter a session: delivery between turns, and /loop."""

from __future__ import annotations

import re
from pathlib import Path

from agent import UserError
from agent.core.events import Notice
from agent.core.inbox import Prompt
from agent.core.session import Session
from agent.features.schedules.jobs import LIFETIME, Job, ProjectJobs, Schedule
from tools.base import ToolError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_INTERVAL = r"([0-9]{1,7}(?:\.[0-9]{1,3})?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)"
SELF_PACED = """\
This is one round of a loop that you pace yourself. When the round is done, decide whether another is needed. If so, \
call ScheduleWakeup with a delay that fits how fast things are changing, and with exactly this prompt:
{again}
If the work is finished, or cannot go on without the user, say so and schedule nothing."""


class SessionSchedule:
    def __init__(self, session: Session, durable_file: Path) -> None:
        inbox, warn = session.inbox, session.warn

        def deliver(job: Job) -> None:
            """Only what the user typed may run a `/command`: a skill can grant rules that the model has to ask for."""
            if not job.durable and job.prompt in session.file.recall("loop"):
                inbox.submit(Prompt(job.prompt))
            else:
                inbox.submit(Prompt(f"Scheduled job {job.id}: {job.prompt}", verbatim=True))

        durable = ProjectJobs(durable_file, session.config, warn)
        schedule = Schedule(
            session.file, durable, is_idle=lambda: not (inbox.busy or inbox), deliver=deliver, tell=warn
        )
        session.workspace.cleanup.callback(schedule.stop)
        self._session, self.schedule = session, schedule

    async def loop(self, arguments: str) -> str:
        """`/loop [interval] prompt`. The first round is this turn."""
        session, schedule = self._session, self.schedule
        if arguments.strip().lower() == "stop":
            loops = [job for job in schedule.jobs if not job.cron]
            for job in loops:
                schedule.remove(job)
            return f"The user has ended every loop ({len(loops)} in all). Confirm that in a line, and schedule nothing."
        seconds, task = split_interval(arguments)
        if not task or task.split()[0] == "/loop":
            raise UserError(
                "Say what to repeat: /loop 5m check the deploy. Without an interval, the model sets the pace."
            )
        if (needed := "CronCreate" if seconds else "ScheduleWakeup") not in session.toolbox.names():
            raise UserError(f"/loop needs the {needed} tool, which this session does not have.")
        name, *rest = task.split(maxsplit=1)
        command = session.features.command(name[1:]) if name.startswith("/") else None
        work = await command.expand("".join(rest)) if command else task
        again = task if seconds else f"/loop {task}"
        if again not in session.file.recall("loop"):
            session.file.remember("loop", again)
        if not seconds:
            return f"{SELF_PACED.format(again=again)}\n\nThe round:\n{work}"
        try:
            schedule.add(job := Job(prompt=again, seconds=seconds, recurring=True))
        except ToolError as error:
            raise UserError(str(error)) from None
        session.host.show(Notice(f"{job.in_words}, while this session is open, for up to 7 days. /loop stop ends it."))
        return (
            f"This is already scheduled to repeat, as job {job.id}; CronDelete ends it. Do the first round now:\n{work}"
        )


def split_interval(text: str) -> tuple[int, str]:
    """`5m check` and `check every 5 minutes` both give 300 and `check`. Without an interval, 0."""
    text = text.strip()
    leading = re.match(rf"(?i)(?:every )?{_INTERVAL}(?:\s+|$)", text)
    if not (found := leading or re.search(rf"(?i)\severy {_INTERVAL}\.?$", text)):
        return 0, text
    seconds = round(float(found[1]) * _UNITS[found[2][0].lower()])
    if seconds >= LIFETIME:
        raise UserError("A loop ends after 7 days, so its interval must be shorter. For longer ones, use /schedule.")
    return max(seconds, 60), (text[: found.start()] + text[found.end() :]).strip()
