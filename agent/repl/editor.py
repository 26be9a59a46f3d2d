"""The half of the REPL that stands on prompt_toolkit: the draft, its keys, the live rows and the dialogs."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from prompt_toolkit.enums import EditingMode

from agent.assemble import App
from agent.core import events
from agent.core.host import Answer, Approval
from agent.features.undo.views import Receipt
from agent.model.assembly import text_of
from agent.repl import auto_mode, outside
from agent.repl.approvals import ask_approval
from agent.repl.attention import Attention
from agent.repl.draft import Draft
from agent.repl.elicitation import Questions
from agent.repl.footer import Footer
from agent.repl.keys import Keyboard
from agent.repl.picker import Choice, pick_session
from agent.repl.review import Review
from agent.repl.screen import Screen
from agent.repl.suggestions import Suggestions
from tools.variables import without_secrets

if TYPE_CHECKING:
    from agent.repl.early import EarlyPrompt
    from agent.repl.repl import Repl

RECONNECT_SECONDS = 5
"""While the user types, a connection that has failed or been closed is opened again this often at most."""


class Editor:
    def __init__(self, repl: Repl, early: EarlyPrompt, *, has_vi_keys: bool) -> None:
        self._repl = repl
        self.draft = Draft(repl.config.places)
        self.screen = Screen(repl.transcript, self.draft, early)
        self.suggestions = Suggestions(repl, self.draft)
        self.keyboard = Keyboard(repl, self.screen, self.suggestions)
        self.footer = Footer(repl, self.screen, self.suggestions, self.keyboard)
        self.attention = Attention(repl, self.screen.terminal)
        self.questions = Questions(self.screen, without_secrets(repl.config.env), self.attention)
        self._connected_at = -math.inf
        self.draft.buffer.on_text_changed += lambda _: self._expect_prompt()
        if has_vi_keys:
            self.screen.terminal.application.editing_mode = EditingMode.VI

    def settle_in(self, app: App, *, is_resumed: bool) -> None:
        """Take up the conversation that has just been opened."""
        self.footer.start_counting()
        self.footer.watch(app)
        self.attention.settle_in(is_resumed=is_resumed)
        self.suggestions.update()
        self._repl.spawn(_warm_up())

    def follow(self, event: events.Event) -> None:
        self.footer.follow(event)
        if isinstance(event, events.Replied | events.TurnEnded | events.ModeChanged | events.Compacted):
            self.footer.changed()
        elif isinstance(event, events.PromptTaken):
            self.attention.prompted(text_of(event.content))
        elif isinstance(event, events.TurnStarted):
            self.screen.terminal.ask_background()  # It may have changed with the time of day.
        elif isinstance(event, events.Notice) and event.alerts:
            self.attention.notify(event.text)
        if isinstance(event, events.TurnEnded) and not (event.ending.startswith("aborted") or self._repl.queued):
            self.attention.turn_ended(event.seconds, failed=event.ending != "completed")

    async def approve(self, approval: Approval) -> Answer:
        repl = self._repl
        offers_auto = repl.opened is not None and await auto_mode.would_spare(repl.opened, approval)
        with self.attention.question(f"Waiting for your answer: {approval.tool} {approval.label}"):
            edit = partial(outside.edit_file, repl)
            return await ask_approval(self.screen, approval, repl.config.policy.mode, edit, offers_auto)

    async def pick_session(self) -> Choice | None:
        return await pick_session(self._repl)

    def review(self, receipt: Receipt, finish: Callable[[], None]) -> Review:
        return Review(receipt, finish)

    def _expect_prompt(self) -> None:
        """Open the connection to the model while the user types."""
        repl, text, now = self._repl, self.draft.text, time.monotonic()
        is_prompt = bool(text) and not text.startswith(("/", "!"))
        if is_prompt and repl.opened and not repl.is_busy and now - self._connected_at > RECONNECT_SECONDS:
            self._connected_at = now
            repl.spawn(repl.opened.session.model.provider.transport.prepare())


async def _warm_up() -> None:
    """Load, while the user types, what the first answer will need."""
    await asyncio.sleep(0.02)  # The status row comes first.
    stream = await asyncio.to_thread(import_module, "agent.render.stream")
    await asyncio.sleep(0.3)  # The lexers would hold up an answer that is already on its way.
    await asyncio.to_thread(stream.warm_up)
    await asyncio.to_thread(import_module, "agent.features.undo.recorder")  # Or it would stall the first answer.
