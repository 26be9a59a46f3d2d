"""Scheduled prompts and routines. Nothing of them loads until one exists or is asked for."""

from __future__ import annotations

import os
from functools import cache
from typing import TYPE_CHECKING, Any

from agent.assemble.commands import offer, saying
from agent.core.seams import Command
from tools.registry import lazily

if TYPE_CHECKING:
    from agent.assemble.app import App
    from tools.base import Tool
    from tools.schedule.jobs import Schedule
    from tools.workspace import Workspace

OFF_SWITCH = "CLAUDE_CODE_DISABLE_CRON"
SCHEDULE = """\
Help the user with routines: saved prompts that run on this machine with Reins closed, on a cron schedule. Use the \
RemoteTrigger tool. If they ask for nothing in particular, list the routines and say what can be done. A routine \
starts with no memory of this conversation and cannot ask anything, so write a prompt that stands alone and says \
where its result should go. If the time or the task is unclear, ask before you save. Pass on any warning that the \
tool gives."""


def wire(app: App) -> None:
    session, options = app.session, app.options
    durable_file = app.config.places.launch / ".claude/scheduled_tasks.json"

    @cache
    def schedule() -> Schedule:
        from agent.extensions.schedules import open_schedule

        opened = open_schedule(session, app.config, durable_file)
        session.seams.scheduled = opened.for_hooks
        if not options.print or options.input_format != "text":  # A lone prompt gets its answer and nothing else.
            opened.start()
        return opened

    def remote_trigger(workspace: Workspace) -> Tool[Any]:
        from agent.extensions.routine_owner import SessionOwner
        from tools.routines.tool import RemoteTrigger

        return RemoteTrigger(
            workspace, app.config.places.state / "routines", SessionOwner(session, app.config, options)
        )

    async def loop(arguments: str) -> str:
        from agent.extensions import schedules

        return await schedules.loop(session, schedule(), arguments)

    remedy = f"unset {OFF_SWITCH}" * session.workspace.switch(OFF_SWITCH)
    for name in ("CronCreate", "CronList", "CronDelete", "ScheduleWakeup"):
        session.toolbox.add(name, lazily(f"tools.schedule.cron_tools:{name}", schedule), unavailable=remedy)
    session.toolbox.add("RemoteTrigger", remote_trigger)
    offer(
        session,
        Command("loop", "Repeat a prompt while this session is open", loop, "[interval] <prompt> | stop"),
        Command(
            "schedule", "Save a prompt that runs by itself, from your crontab", saying(SCHEDULE), "[what and when]"
        ),
    )
    if (session.file.recall("job") or os.path.exists(durable_file)) and "CronCreate" in session.toolbox.names():
        schedule()
