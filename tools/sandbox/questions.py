"""Asking the user about a host that no setting allows, while the command that wants it waits."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

from msgspec import Struct

from permissions.domains import LOOPBACK
from tools.base_workspace import BaseWorkspace
from tools.sandbox.hosts import Hosts
from tools.sandbox.registries import registries_with

MOST_OPEN = 10
"""A crawler's further hosts are blocked unasked."""


class Question(Struct):
    task: asyncio.Task[None]
    waiting: list[Callable[[], bool]] = []
    """For each connection, whether its command has given up on it."""


class HostQuestions:
    def __init__(self, workspace: BaseWorkspace, hosts: Callable[[], Hosts]) -> None:
        self._workspace, self._hosts = workspace, hosts
        self._answers: dict[str, bool] = {}
        self._open: dict[str, Question] = {}
        self._in_turn = asyncio.Lock()
        self._waited, self._waiting_since = 0.0, 0.0

    async def allows(self, host: str, port: int, may_save: bool, has_left: Callable[[], bool]) -> bool | None:
        """The user's answer, which holds for the session. None if none was given."""
        # The ports of this machine are unrelated services, and a rule cannot name one of them.
        subject = f"localhost:{port}" if host in LOOPBACK else host
        if subject not in self._answers and self._workspace.user.can_ask:
            if subject not in self._open and len(self._open) < MOST_OPEN:
                self._begin(subject, host, port, may_save and host not in LOOPBACK)
            if question := self._open.get(subject):
                question.waiting.append(has_left)
                await asyncio.wait([question.task])
        return self._answers.get(subject)

    def withdraw(self, everything: bool) -> None:
        """Take back the questions whose answer no command waits for."""
        for question in self._open.values():
            if everything or all(has_left() for has_left in question.waiting):
                question.task.cancel()

    async def close(self) -> None:
        self.withdraw(everything=True)
        await asyncio.gather(*(question.task for question in self._open.values()), return_exceptions=True)

    def stopwatch(self) -> Callable[[], float]:
        """Each call of the result gives the seconds for which a question has been open since the call before."""
        last = self._seconds_waited()

        def lap() -> float:
            nonlocal last
            before, last = last, self._seconds_waited()
            return last - before

        return lap

    def _seconds_waited(self) -> float:
        return self._waited + (time.monotonic() - self._waiting_since if self._open else 0)

    def _begin(self, subject: str, host: str, port: int, may_save: bool) -> None:
        def end(_: object) -> None:
            self._waited, self._waiting_since = self._seconds_waited(), time.monotonic()
            del self._open[subject]

        if not self._open:
            self._waiting_since = time.monotonic()
        self._open[subject] = Question(asyncio.create_task(self._ask(subject, host, port, may_save)))
        self._open[subject].task.add_done_callback(end)

    async def _ask(self, subject: str, host: str, port: int, may_save: bool) -> None:
        workspace = self._workspace
        async with self._in_turn:
            if not self._hosts().refusal(host, port):  # The answer before this one covered it.
                return
            registries = registries_with(host, workspace.root, workspace.env)
            if (answer := await workspace.user.allows_host(host, port, may_save, registries)) is not None:
                self._answers[subject] = answer
