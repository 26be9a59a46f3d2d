"""Running turns until no more can come."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable

from agent import UserError
from agent.assemble import App
from agent.commands import CLEAR, SlashCommand, arguments_in, command_in
from agent.core.events import TurnEnded, TurnStarted
from agent.core.session import Session
from agent.model.usage import Usage


async def run_command(app: App, command: SlashCommand) -> TurnEnded:
    from agent.text_commands import answer_in_text

    session = app.session
    prompt = session.inbox.take_first()
    assert prompt
    session.host.show(TurnStarted())
    report = TurnEnded("completed", "", Usage(), prompt_uuids=[prompt.uuid])
    try:
        report.text = await answer_in_text(app, command, arguments_in(prompt))
    except UserError as error:
        report.ending, report.text = "stopped", str(error)
    session.host.show(report)
    return report


class Driver:
    def __init__(
        self,
        session: Session,
        more_may_come: Callable[[], bool] = lambda: False,
        on_idle: Callable[[], None] = lambda: None,
        on_command: Callable[[SlashCommand], Awaitable[TurnEnded]] | None = None,
    ) -> None:
        """Without `on_command`, every prompt goes to the model."""
        self._session, self._on_command = session, on_command
        self._more_may_come = more_may_come
        self._on_idle = on_idle
        self._last_result = time.monotonic()
        self.stopping = False
        self.failure = ""
        """Why the run failed although its last turn did not."""

    async def run(self) -> bool:
        """True if it stopped at a /clear, which the caller carries out."""
        session = self._session
        while not self.stopping and await self._wait_for_work():
            prompts = session.inbox.prompts
            if self._on_command and prompts and (command := command_in(prompts[0], session)):
                if command is CLEAR:
                    return True
                report = await self._on_command(command)
            else:
                report = await session.turn()
            self._last_result = time.monotonic()
            if report.ending != "completed" and not session.inbox.prompts and not self._more_may_come():
                break
        return False

    def stop(self) -> None:
        self.stopping = True
        self._session.interrupt()
        self._session.inbox.wake()

    async def _wait_for_work(self) -> bool:
        inbox, tasks = self._session.inbox, self._session.workspace.tasks
        last = None
        while not inbox and not self.stopping:
            if all(task.kind == "local_bash" for task in tasks.running):
                self._on_idle()
            if self._more_may_come():
                await inbox.stirred()
            elif not tasks.running:
                return False
            else:
                from agent.headless.last_tasks import LastTasks

                last = last or LastTasks(self._session, since=self._last_result)
                if not await last.wait():
                    self.failure = last.failure
                    return False
        return not self.stopping
