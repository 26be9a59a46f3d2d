"""One conversation, as every front end drives it: submit a prompt, run a turn, interrupt."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import Any

from msgspec.structs import replace

from agent import UserError
from agent.core import hooks
from agent.core.base_session import BaseSession
from agent.core.context import Context
from agent.core.dispatch import Dispatcher
from agent.core.events import Notice, TaskChanged, TurnEnded, TurnStarted, error_name
from agent.core.feature import Confirm, Feature
from agent.core.gate import Gate
from agent.core.inbox import Prompt
from agent.core.kept_model import keep_model
from agent.core.turn import Turn
from agent.model.client import Model
from agent.model.transport import ApiError
from permissions.git_layout import current_branch
from tools.background import Task
from tools.registry import Toolbox


class Session(BaseSession):
    """`agent.core.build` makes one, and `open` gives it its features."""

    def __init__(self, gate: Gate, toolbox: Toolbox, context: Context, dispatcher: Dispatcher, model: Model) -> None:
        super().__init__(gate, toolbox, context, dispatcher, model)
        self.end_reason = "other"
        """Why it is being closed, as SessionEnd hooks are told."""
        self._work: asyncio.Task[None] | None = None
        self._was_interrupted = False
        self.workspace.tasks.on_change = self._task_changed
        self.workspace.tasks.on_news = self.inbox.tell
        self.file.serve(lambda: self.workspace.cwd, lambda text: self.host.show(Notice(text, "error")))

    @asynccontextmanager
    async def open(self, features: Sequence[Feature]) -> AsyncIterator[None]:
        """On leaving, everything that the session started has ended."""
        async with self.workspace.cleanup:
            for feature in features:
                self.add(feature)
            for feature in features:
                await feature.start()
            opened_with = self.model
            try:
                yield
            finally:
                if self.history.entries and self.model != opened_with:  # It may have been chosen after the last turn.
                    self.keep_model()

    def add(self, feature: Feature) -> None:
        self.features.add(feature)
        for offer in feature.tools():
            self.toolbox.add(offer)
        self.workspace.cleanup.push_async_callback(feature.close)

    async def ask(self, text: str | Prompt) -> TurnEnded:
        """Submit a prompt, and run turns until it has been answered."""
        prompt = Prompt(text, joins_turn=True) if isinstance(text, str) else text
        self.inbox.submit(prompt)
        while True:
            report = await self.turn()
            if prompt not in self.inbox.prompts:
                return report

    async def turn(self) -> TurnEnded:
        """Run one turn on what is in the inbox. A failure ends the turn, never the session."""
        turn, began = Turn(self), time.monotonic()
        report = turn.report
        self.follow_mode()
        self.keep_model()
        self.file.set_git_branch(current_branch(str(self.workspace.root)))
        self.host.show(TurnStarted())
        try:
            await self.run_interruptibly(turn.run())
        except Exception as error:
            report.ending, report.text = "stopped", f"Reins ran into a fault of its own: {error!r}"
        if report.ending == "api_error":
            await self.hooks.fire(hooks.StopFailure(error_name(report.error_status), report.text))
        elif report.ending.startswith("aborted") and not self.workspace.parent:
            await self.hooks.fire(hooks.Interrupt("user", "stop" if self._was_interrupted else "permission_denied"))
        for feature in self.features:
            await feature.after_turn()
        self.announce_mode()
        report.denials, self.denials = self.denials, []
        report.seconds = time.monotonic() - began
        self.host.show(report)
        return report

    async def compact(self, focus: str = "") -> None:
        """Compact on request, between turns. Raises UserError if that fails, and then nothing has changed."""
        self.context.settle()
        try:
            await self.run_interruptibly(self.context.compact(self.model, "manual", focus))
        except ApiError as error:
            raise UserError(error.explain()) from None

    async def switch_model(
        self, name: str | None, source: str, confirm: Confirm | None = None, along: Callable[[], None] = lambda: None
    ) -> None:
        """Raises UserError if the model cannot be had or the hooks are against it, and then nothing has changed.

        `along` is a further change that stands or falls with this one.
        """
        self.model.sibling(name or "default")
        async with self.hooks.around_model_choice(name, source, confirm):
            along()
            self.model = self.model.sibling(name or "default")  # Its tuning may have changed while the hooks ran.
            self.follow_mode()

    def tune(self, **changes: object) -> None:
        self.model = replace(self.model, tuning=replace(self.model.tuning, **changes))

    def interrupt(self) -> None:
        """Stop the running turn or compaction. Its work so far is kept."""
        if self._work and not self._work.cancelling():
            self._was_interrupted = True
            self._work.get_loop().call_soon(self._work.cancel)  # After its first step, so that it can tidy up.

    def keep_model(self) -> None:
        if not self.workspace.parent:
            keep_model(self.model, self.file, self.config)

    def _task_changed(self, task: Task) -> None:
        if task.status == "stopped" and not task.in_foreground:  # The model may be waiting to hear of its end.
            self.context.note(f"Background task {task.id} ({task.description}) was stopped. {task.summary}".strip())
        self.host.show(TaskChanged(task))
        self.inbox.wake()

    async def run_interruptibly(self, work: Coroutine[Any, Any, None]) -> None:
        """The one cancel path: an interrupt ends `work` quietly, while cancelling the caller ends both."""
        assert self._work is None, "a session does one thing at a time"
        self._work, self.inbox.busy, self._was_interrupted = asyncio.create_task(work), True, False
        try:
            await self._work
        except asyncio.CancelledError:
            if (caller := asyncio.current_task()) and caller.cancelling():
                raise
        finally:
            self._work, self.inbox.busy = None, False
