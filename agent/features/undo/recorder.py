"""Runs a session's snapshots off the event loop, one job after another."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from agent import UserError
from agent.core.events import Notice
from agent.core.host import Host
from agent.features.undo import review
from agent.features.undo.git import Stopped
from agent.features.undo.records import Record, tidy
from agent.features.undo.snapshots import take_snapshot
from agent.features.undo.store import Store
from agent.features.undo.survey import TooLarge
from agent.features.undo.turns import OpenTurn, close_abandoned
from agent.features.undo.views import Receipt, Restored, Revert
from agent.settings.load import Config
from permissions.shell.inspect import may_write, operands
from tools.files.disk import SMALL_BYTES
from tools.workspace import Workspace

Value = TypeVar("Value")

MOVES = re.compile(r"(?<![a-z])(g?mv|mi|move|rename|remove-source-files)(?![a-z])", re.IGNORECASE)
"""Words for moving a file, in a shell or in a program's text."""
CARRY_NOTHING = ("rm", "rmdir", "unlink", "trash", "shred", "cd", "ls", "du", "stat", "test", "[", "echo", "mkdir")
"""Programs that put no content of their operands anywhere."""
STOP_SECONDS = 2


class Recorder:
    def __init__(self, config: Config, host: Host, days: int, part_of: tuple[Recorder, Path] | None = None) -> None:
        """`part_of` is the project's recorder, and the worktree that this one watches for it."""
        main, worktree = part_of or (None, None)
        self.store = Store(config, worktree)
        self._config, self._host = config, host
        self._loop = asyncio.get_running_loop()
        self._worker: ThreadPoolExecutor = main._worker if main else ThreadPoolExecutor(1, "undo")
        self._root = worktree or config.places.checkout
        self._is_worktree = worktree is not None
        self._worktrees: dict[Path, Recorder] = {}
        self._days = days
        self._denied = self.store.denied
        self.off = ""
        """Why no snapshots of the tree are taken, if so."""
        self._said = ""
        self._opening: asyncio.Future[None] | None = None
        self._jobs: set[asyncio.Future[None]] = set()
        self._needed: asyncio.Future[None] | None = None
        """The last job that must be finished before the session ends."""
        self._turn: OpenTurn | None = None
        self._has_written = False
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

    async def receipt(self, session: str, since: int, until: int) -> Receipt:
        return await self.call(lambda: review.receipt_of(self.store, session, since, until))

    async def receipt_again(self, ids: list[int]) -> Receipt:
        return await self.call(lambda: review.receipt_again(self.store, ids))

    async def revert(self, receipt: Receipt, wanted: list[Revert], session: str) -> Restored:
        return await self.call(lambda: review.revert(self.store, receipt, wanted, session))

    def tidy(self) -> None:
        def job() -> None:
            with suppress(OSError, UserError):  # The next turn that writes reports a store that cannot be used.
                tidy(self.store.git, self._days)

        self._submit(job)

    def inputs_of(self, command: str, workspace: Workspace) -> list[bytes] | None:
        """The paths whose content a shell command may carry into the project. None if it writes nothing at all."""
        profile = workspace.shell.captured
        if profile and not may_write(command, profile):
            return None
        found = []
        for program, paths in operands(command, profile, cwd=workspace.cwd, home=workspace.policy.home):
            if program not in CARRY_NOTHING:
                found += [os.fsencode(os.path.normpath(path)) for path in paths]
        return found

    @asynccontextmanager
    async def writing(
        self,
        session: str,
        prompt: str,
        text: str,
        command: str | None,
        inputs: Sequence[bytes],
        worktree: Path | None = None,
    ) -> AsyncIterator[None]:
        """Around a call that may write. `command` is its input, or None for a tool that will name its file."""
        turn = await self._opened(session, prompt, text)
        if turn and command is not None and not (turn.before.tree or self.off):
            denied = self.store.denied
            await asyncio.shield(self._submit(lambda: turn.cover(denied)))
        async with AsyncExitStack() as stack:
            if turn and worktree and worktree != self._root:
                if not (other := self._worktrees.get(worktree)):
                    other = self._worktrees[worktree] = Recorder(self._config, self._host, self._days, (self, worktree))
                await stack.enter_async_context(other.writing(session, prompt, text, command, inputs))
                if other._turn:
                    turn.include(other._turn)
            await stack.enter_async_context(self._acting(command, inputs))
            yield

    @asynccontextmanager
    async def running_hooks(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for recorder in (self, *self._worktrees.values()):
                await stack.enter_async_context(recorder._acting(""))
            yield

    @asynccontextmanager
    async def _acting(self, command: str | None, inputs: Sequence[bytes] = ()) -> AsyncIterator[None]:
        """What changes meanwhile is the work of the open turn, if there is one."""
        if not (self._opening and (turn := self._turn)):
            yield
            return
        self._has_written = True
        is_command, may_move = command is not None, bool(command and MOVES.search(command))
        is_quick = not is_command or turn.watch.is_small
        turn.watch.in_a_hurry = is_command and not is_quick
        begin = partial(turn.before_call, is_command=is_command, may_move=may_move, inputs=inputs)
        try:
            if job := self._step(turn, begin, is_quick):
                await asyncio.shield(job)
            yield
        finally:
            self._step(turn, lambda: turn.after_call(is_command=is_command), is_quick)

    async def before_change(self, path: Path, *, anew: bool = False) -> None:
        for worktree, other in list(self._worktrees.items()):
            if Path(os.path.realpath(path)).is_relative_to(worktree):
                await other.before_change(path, anew=anew)
        if self._opening and (turn := self._turn):
            real = turn.spelled(os.fsencode(os.path.realpath(path)))
            denied = self.store.denied if anew or turn.needs_copy(real) else self._denied
            is_small = not os.path.exists(real) or os.path.getsize(real) <= SMALL_BYTES
            if job := self._step(turn, lambda: turn.name(real, denied, anew=anew), is_small):
                await asyncio.shield(job)

    async def gap(self, paths: list[str]) -> str:
        git, denied, found = self.store.git, self.store.denied, ["files that have no snapshot"]

        def job() -> None:
            if self._turn and self._turn.before.tree:
                snapshot = self._turn.before
            else:
                with git.locked():
                    close_abandoned(git, denied)
                    snapshot = take_snapshot(git, denied, opening=True)
            found[0] = snapshot.first_gap(git.root, [os.fsencode(path) for path in paths])

        if not self.off:
            await asyncio.shield(self._submit(job))
        return "files while undo is off" if self.off else found[0]

    async def end_turn(self, *, wait: bool) -> None:
        for other in list(self._worktrees.values()):  # They share the worker, so their jobs end before this one.
            await other.end_turn(wait=False)
        opening, self._opening = self._opening, None
        if not opening:
            return
        denied = self.store.denied

        def job() -> None:
            turn, self._turn = self._turn, None
            if turn and self._is_worktree and not os.path.isdir(self._root):
                turn.discard()  # One that was removed is not to come back as loose files.
            elif turn:
                turn.close(denied)

        closing = self._submit(job)
        if self._has_written:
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
            for recorder in (self, *self._worktrees.values()):
                recorder.store.git.stop()
            self._worker.shutdown(wait=False)
        if self._jobs:  # A job that is stopped still removes what it had half written.
            await asyncio.wait(self._jobs, timeout=STOP_SECONDS)

    async def _opened(self, session: str, prompt: str, text: str) -> OpenTurn | None:
        if not self._opening:
            denied = self._denied = self.store.denied

            def job() -> None:
                self._turn = OpenTurn(self.store.git, denied, Record("turn", session, prompt, text), self._days)

            self._opening, self._has_written = self._submit(job), False
        if not self._opening.done():
            await asyncio.shield(self._opening)
        return self._turn

    def _step(self, turn: OpenTurn, job: Callable[[], None], is_quick: bool) -> asyncio.Future[None] | None:
        """A quick job is done at once, unless others are ahead of it."""

        def while_open() -> None:
            if self._turn is turn:  # A subagent's call may outlast the turn.
                job()

        if self._jobs or not is_quick:
            return self._submit(while_open)
        self._attempt(while_open)
        return None

    def _submit(self, job: Callable[[], None]) -> asyncio.Future[None]:
        future = self._loop.run_in_executor(self._worker, self._attempt, job)
        self._jobs.add(future)
        future.add_done_callback(self._jobs.discard)
        return future

    def _attempt(self, job: Callable[[], None]) -> None:
        """A snapshot that fails is reported, and never stops the work."""
        try:
            job()
        except Stopped:
            pass
        except TooLarge as error:
            self._turn_off(str(error))
        except Exception as error:
            self._say(f"Undo could not take a snapshot, so it may miss this turn's changes: {error}")

    def _turn_off(self, why: str) -> None:
        self.off = f"Undo is off for commands in {self._root}: {why}."
        self._say(self.off)

    def _say(self, text: str) -> None:
        if text != self._said and not self._loop.is_closed():
            self._said = text
            self._loop.call_soon_threadsafe(self._host.show, Notice(text, "warning"))
