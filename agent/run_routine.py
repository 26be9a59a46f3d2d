"""One run of a routine, as `reins -p` would do it: `python -m agent.run_routine FOLDER`.

A session that starts one adds the run's id, and writes on standard input the powers that this run has.
"""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from agent import UserError
from agent.api import open_session
from agent.core.events import Event, FromSubagent, TurnEnded
from agent.core.inbox import Prompt
from agent.features.schedules.routines.store import Home, Routine, RoutinePermissions, Run, decode, least
from agent.headless.driver import Driver
from agent.model.usage import Ledger
from agent.options import Options
from agent.text import escape_controls
from tools.base import ToolError
from tools.concurrency import try_lock
from tools.text import Json, replace_surrogates


def main(folder: str, run_id: str = "") -> int:
    home = Home(Path(folder))
    routine = home.load()
    if not (run_id or routine.is_scheduled):
        return 0
    run = home.run(run_id) if run_id else Run.begin()
    if run_id:  # The session's key goes only to the session's own server.
        routine = replace(routine, powers=decode(sys.stdin.buffer.read(), RoutinePermissions), env={})
    try:
        if not try_lock(os.open(home.folder, os.O_RDONLY)):
            raise UserError("An earlier run of this routine is still going.")
        budget = routine.powers.budget = least(routine.powers.budget, home.budget_left())
        if budget is not None and budget <= 0:
            raise UserError("The budget is used up.")
        with suppress(asyncio.CancelledError):
            asyncio.run(_converse(home, routine, run))
    except (UserError, ToolError, OSError) as error:
        run.status, run.result = "not_started", replace_surrogates(str(error))
        last = next(home.runs(), run)
        if not (run_id or run.session_id) and (last.status, last.result) == (run.status, run.result):
            run.id = last.id  # Cron may try every minute for years.
    home.save_run(run)
    return int(run.status != "completed")


async def _converse(home: Home, routine: Routine, run: Run) -> None:
    ledger = Ledger()

    def follow(event: Event) -> None:
        """What it spends is saved at once, so that a run that is killed still counts against the budget."""
        if isinstance(event, TurnEnded):
            run.status, run.result = event.ending, replace_surrogates(event.text)
        run.denied += _denials(event)
        if ledger.dollars != run.dollars:
            run.dollars = ledger.dollars
            home.save_run(run)

    task = asyncio.current_task()
    assert task
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with open_session(_options(routine), on_event=follow) as session:
        ledger, run.session_id = session.model.provider.ledger, session.file.id
        home.save_run(run)
        session.inbox.submit(Prompt(f"Routine {routine.id}, running unattended: {routine.prompt}", verbatim=True))
        await Driver(session).run()


def _denials(event: Event) -> list[Json]:
    if isinstance(event, FromSubagent):
        return _denials(event.event)
    return event.denials if isinstance(event, TurnEnded) else []


def _options(routine: Routine) -> Options:
    powers = routine.powers
    if not powers.cwd.is_dir():
        raise UserError(f"{powers.cwd} no longer exists.")
    return Options(
        print=True,
        cwd=powers.cwd,
        environ={**os.environ, **routine.env},
        name=f"Routine: {routine.name}",
        model=routine.model,
        local=routine.local,
        permission_mode=powers.mode,
        inherited_rules=powers.rules,
        add_dir=[str(folder) for folder in powers.directories],
        tools=powers.tools,
        trust=None if powers.trusted else False,
        max_turns=powers.max_turns,
        max_budget_usd=powers.budget,
        **powers.setup,
    )


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:3]))
    except (ToolError, OSError) as failure:
        sys.exit(f"reins: {escape_controls(str(failure))}")
