"""Runs a session's snapshots off the event loop, one job after another."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from agent.core.events import Notice
from agent.core.host import Host
from agent.errors import UserError
from agent.settings.load import Config
from agent.undo.entries import Denied
from agent.undo.git import Stopped
from agent.undo.records import Record
from agent.undo.snapshots import latest_snapshot
from agent.undo.store import Store
from agent.undo.survey import TooLarge
from agent.undo.turns import OpenTurn, prepare

Value = TypeVar("Value")

STILL_GOOD = 1.0
"""Seconds after which a prompt's snapshot is refreshed before the first write: the user may have saved meanwhile."""


class Recorder:
    def __init__(self, config: Config, host: Host, days: int) -> None:
        self.store = Store(config)
        self._host = host
        self._loop = asyncio.get_running_loop()
        self._worker = ThreadPoolExecutor(1, "undo")
        self._root = config.places.checkout
        self._days = days
        self._denied = self.store.denied
        self.off = ""
        """Why no snapshots are taken, if so."""
        self._said = ""
        self._prepared_at = self._ended_at = 0.0
        self._opening: asyncio.Future[None] | None = None
        self._jobs: set[asyncio.Future[None]] = set()
        self._needed: asyncio.Future[None] | None = None
        """The last job that must be finished before the session ends."""
        self._turn: OpenTurn | None = None
        self._other_calls = 0
        """How many calls of the turn may have written something other than the file that they named."""
        if config.places.home.is_relative_to(self._root):
            self._turn_off("it is your home folder, or holds it")

    async def call(self, job: Callable[[], Value]) -> Value:
        """A front end's request. Once begun, it is finished even if the caller is cancelled."""
        future = self._loop.run_in_executor(self._worker, job)
        self._needed = self._submit(lambda: None)
        try:
            return await asyncio.shield(future)
        except UserError as error:
            raise UserError(f"{error} {self.off}".strip()) from None
        except OSError as error:
            raise UserError(f"The undo store cannot be used: {error}") from None

    def prepare(self) -> None:
        denied = self.store.denied
        self._submit(lambda: self._refresh(denied))

    async def before_write(self, session: str, prompt: str, text: str) -> None:
        if not self._opening:
            denied = self._denied = self.store.denied

            def job() -> None:
                self._refresh(denied)
                self._turn = OpenTurn(self.store.git, denied, Record("turn", session, prompt, text))

            self._opening, self._other_calls = self._submit(job), 0
        if not self._opening.done():
            await asyncio.shield(self._opening)
        self._other_calls += 1
        if self._turn:
            self._turn.trail.touch()

    async def before_change(self, path: Path) -> None:
        if not (self._opening and (turn := self._turn)):
            return
        self._other_calls -= 1
        real = os.fsencode(os.path.realpath(path))
        if turn.needs_copy(real):
            denied = self.store.denied
            await asyncio.shield(self._submit(lambda: turn.name(real, denied)))
        else:
            self._attempt(lambda: turn.name(real, self._denied))

    async def gap(self, paths: list[str]) -> str:
        denied, found = self.store.denied, ["files that have no snapshot"]

        def job() -> None:
            if not self._turn:
                self._refresh(denied)
            snapshot = self._turn.before if self._turn else latest_snapshot(self.store.git)
            found[0] = snapshot.first_gap(self.store.git.root, [os.fsencode(path) for path in paths])

        await asyncio.shield(self._submit(job))
        return "files while undo is off" if self.off else found[0]

    async def end_turn(self, *, wait: bool) -> None:
        opening, self._opening, self._ended_at = self._opening, None, time.monotonic()
        if not opening:
            return
        denied, only_file_tools = self.store.denied, self._other_calls == 0

        def job() -> None:
            turn, self._turn = self._turn, None
            if turn:
                turn.close(denied, only_file_tools=only_file_tools)

        closing = self._submit(job)
        if opening.done():  # Otherwise nothing was written yet.
            self._needed = closing
        if wait:
            await asyncio.shield(closing)

    async def close(self) -> None:
        """Waits for the record of what was written, but not for a snapshot that nothing needed."""
        try:
            await self.end_turn(wait=False)
            if self._needed:
                await self._needed
        finally:
            self.store.git.stop()
            for job in list(self._jobs):
                job.cancel()
            self._worker.shutdown(wait=False)

    def _refresh(self, denied: Denied) -> None:
        began = time.monotonic()
        if self._prepared_at <= max(self._ended_at, began - STILL_GOOD):
            prepare(self.store.git, denied, self._days)
            self._prepared_at = began

    def _submit(self, job: Callable[[], None]) -> asyncio.Future[None]:
        future = self._loop.run_in_executor(self._worker, self._attempt, job)
        self._jobs.add(future)
        future.add_done_callback(self._jobs.discard)
        return future

    def _attempt(self, job: Callable[[], None]) -> None:
        """A snapshot that fails is reported, and never stops the work."""
        try:
            if not self.off:
                job()
        except Stopped:
            pass
        except TooLarge as error:
            self._turn_off(str(error))
        except Exception as error:
            self._say(f"Undo could not take a snapshot, so it may miss this turn's changes: {error}")

    def _turn_off(self, why: str) -> None:
        self.off = f"Undo is off in {self._root}: {why}."
        self._say(self.off)

    def _say(self, text: str) -> None:
        if text != self._said and not self._loop.is_closed():
            self._said = text
            self._loop.call_soon_threadsafe(self._host.show, Notice(text, "warning"))
