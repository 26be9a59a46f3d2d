"""Running turns until no more can come."""

from __future__ import annotations

import time
from collections.abc import Callable

from agent import UserError
from agent.commands import CLEAR, SlashCommand, find_command
from agent.core.context_usage import context_usage
from agent.core.events import TurnEnded, TurnStarted
from agent.core.session import Session
from agent.features.cache.sources import statement
from agent.model.usage import Usage


def waiting_command(session: Session) -> SlashCommand | None:
    """The command, if the next prompt is one."""
    prompts = session.inbox.prompts
    words = prompts[0].text[:100].split(maxsplit=1) if prompts and not prompts[0].verbatim else None
    if not words or not words[0].startswith("/"):
        return None
    command = find_command(name := words[0][1:])
    is_users_own = name in session.features.commands and not (command and command.headless and command.name == name)
    return None if is_users_own else command


async def run_command(session: Session, command: SlashCommand) -> TurnEnded:
    prompt = session.inbox.take_first()
    assert prompt
    session.host.show(TurnStarted())
    report = TurnEnded("completed", "", Usage(), prompt_uuids=[prompt.uuid])
    try:
        report.text = await _answer(session, command, "".join(prompt.text.split(maxsplit=1)[1:]).strip())
    except UserError as error:
        report.ending, report.text = "stopped", str(error)
    session.host.show(report)
    return report


async def _answer(session: Session, command: SlashCommand, arguments: str) -> str:
    name = command.name
    if not command.headless:  # Sent to the model as text, `/undo` would change nothing and still exit with 0.
        raise UserError(f"/{name} works only in the REPL. `reins --help` lists the flags and commands for scripts.")
    if name == "compact":
        await session.compact(arguments)
    elif name == "cost":
        ledger = session.model.provider.ledger
        lines = [f"${ledger.dollars:.4f}"]
        for heading, rows in statement(ledger).items():
            lines += ["", heading, *(f"${dollars:.4f}  {what}" for dollars, what in rows)]
        return "\n".join(lines)
    elif name == "context":
        usage = context_usage(session)
        lines = [f"{category}: {tokens:,}" for category, tokens in usage.categories.items()]
        return "\n".join([f"{usage.total:,} of {usage.window:,} tokens", *lines])
    return ""


class Driver:
    def __init__(self, session: Session, more_may_come: Callable[[], bool], on_idle: Callable[[], None]) -> None:
        self._session = session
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
            if (command := waiting_command(session)) is CLEAR:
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
