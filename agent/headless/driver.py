"""Running turns until no more can come."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress

from agent.core.session import Session
from agent.headless.local_commands import run_command, waiting_command

SHELL_GRACE_SECONDS = 5


class Driver:
    def __init__(self, session: Session, more_may_come: Callable[[], bool], on_idle: Callable[[], None]) -> None:
        self._session = session
        self._more_may_come = more_may_come
        self._on_idle = on_idle
        self._last_result = time.monotonic()
        self.stopping = False

    async def run(self) -> bool:
        """True if it stopped at a /clear, which the caller carries out."""
        session = self._session
        while not self.stopping and await self._wait_for_work():
            if (command := waiting_command(session)) == "clear":
                return True
            report = await (run_command(session, command) if command else session.turn())
            self._last_result = time.monotonic()
            if report.ending != "completed" and not session.inbox.prompts and not self._more_may_come():
                break
        return False

    def stop(self) -> None:
        self.stopping = True
        self._session.interrupt()
        self._session.inbox.wake()

    async def _wait_for_work(self) -> bool:
        """Once the input has ended, background agents get a long wait and background commands a short one."""
        inbox, workspace = self._session.inbox, self._session.workspace
        while not inbox and not self.stopping:
            running = workspace.tasks.running
            only_shells = all(task.kind == "local_bash" for task in running)
            if only_shells:
                self._on_idle()
            patience = None
            if not self._more_may_come():
                ceiling = workspace.number("CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS", 600_000) / 1000 or math.inf
                patience = self._last_result + (SHELL_GRACE_SECONDS if only_shells else ceiling) - time.monotonic()
                if not running or patience <= 0:
                    return False
            with suppress(TimeoutError):
                await asyncio.wait_for(inbox.stirred(), patience)
        return not self.stopping
