"""A guess at the user's next prompt, for a client that shows one in its empty input."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress

from agent import UserError
from agent.assemble import App
from agent.core.events import TurnEnded
from agent.core.feature import Feature
from agent.core.side_question import SideQuestions
from tools.text import Json

NOTHING = "NONE"
QUESTION = f"What will I most likely type next? Give only those words, a dozen at most, or {NOTHING} if it is unclear."
LONGEST = 200


class PromptSuggestions(Feature):
    def __init__(self, app: App, emit: Callable[[Json], None]) -> None:
        self._app, self._emit = app, emit
        self._has_answered = app.session.history.has_replies
        self._guessing: asyncio.Task[None] | None = None

    def follow(self, report: TurnEnded) -> None:
        """Each guess is a request, so none is made where there is little to go on, or nobody would see it."""
        app, session = self._app, self._app.session
        if not (app.options.prompt_suggestions and report.ending == "completed" and report.model_calls):
            return
        is_first, self._has_answered = not self._has_answered, True
        if is_first or session.inbox or not report.prompt_uuids or session.workspace.policy.mode == "plan":
            return
        usual = app.config.get("promptSuggestionEnabled", bool, True)
        if session.workspace.switch("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION", usual):
            self._guessing = asyncio.create_task(self._guess())

    async def before_turn(self) -> None:
        await self.close()

    async def close(self) -> None:
        if guessing := self._guessing:
            guessing.cancel()
            await asyncio.wait([guessing])

    async def _guess(self) -> None:
        session = self._app.session
        with suppress(UserError):
            text = await SideQuestions(session).ask(QUESTION)
            if text.rstrip(".") != NOTHING and len(text) <= LONGEST:
                self._emit({"type": "prompt_suggestion", "suggestion": text})
