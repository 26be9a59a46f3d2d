"""Undo in a running session. Every run loads this, so the rest is loaded only when it is due."""

from __future__ import annotations

import asyncio
import time
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from agent.core.blocks import note_block
from agent.errors import UserError
from agent.model.assembly import text_of
from permissions.families import facts_of
from tools.text import mend

if TYPE_CHECKING:
    from agent.core.seams import Prompt
    from agent.core.session import Session
    from agent.settings.load import Config
    from agent.undo.recorder import Recorder
    from agent.undo.views import Checkpoint, FileChange, Outcome, Plan
    from tools.base import Json

TIDY_AFTER = 0.25
"""Seconds from a prompt to clearing up the store. The request leaves first, and a run that is over pays nothing."""
WITHOUT_FILES = ("plain", "web", "skill")
"""The families of tools that write no file of the project. A skill's commands are calls of their own."""
PROMPTS = "prompts"
"""The session file keeps each prompt's uuid, time and first words under this kind."""


def news_file(state: Path, session: str) -> Path:
    """Where a restore leaves word for a session's model. The session may be in another run, or in none."""
    return state / "undo" / "news" / session


class Undo:
    def __init__(self, session: Session, config: Config) -> None:
        self._session = session
        self._config = config
        self._enabled = config.get("undo", bool, True)
        self._days = config.get("cleanupPeriodDays", int, 30)
        self._recorder: Recorder | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._turn: asyncio.Task[object] | None = None

    async def checkpoints(self) -> list[Checkpoint]:
        """The prompts of the conversation, after those that have left it but whose changes can still be taken back."""
        from agent.undo.views import Checkpoint

        files = await self._loaded.call(self._loaded.store.files_by_prompt) if self._enabled else {}
        entries = self._session.context.history.entries
        current = {entry.uuid: text_of(entry.decoded()) for entry in entries if entry.is_prompt}
        gone = {uuid: text for uuid, (_, text) in self._prompts().items() if uuid not in current and files.get(uuid)}
        return [Checkpoint(uuid, text, files.get(uuid, []), uuid in current) for uuid, text in (gone | current).items()]

    async def plan_undo(self) -> Plan:
        return await self._loaded.call(self._loaded.store.plan_undo)

    async def plan_redo(self) -> Plan:
        return await self._loaded.call(self._loaded.store.plan_redo)

    async def plan_rewind(self, uuid: str) -> Plan:
        recorder, prompts = self._loaded, self._prompts()
        if uuid not in prompts:
            raise UserError(f"This session has no snapshot for the prompt {uuid}.")
        plan = await recorder.call(lambda: recorder.store.plan_rewind(prompts, *prompts[uuid]))
        if recorder.off and not plan.records:
            raise UserError(recorder.off)
        plan.not_covered += filter(None, [recorder.off])
        return plan

    async def restore(self, plan: Plan, *, overwrite: bool = False) -> Outcome:
        """With `overwrite`, the conflicts that the plan showed are restored too."""
        store, session = self._loaded.store, self._session.file.id
        return await self._loaded.call(lambda: store.restore(plan, overwrite=overwrite, session=session))

    async def session_diff(self) -> list[FileChange]:
        recorder, prompts = self._loaded, self._prompts()
        return await recorder.call(lambda: recorder.store.diff(prompts))

    def rewind_conversation(self, uuid: str) -> str:
        """Go back to just before a prompt, and give its text."""
        history = self._session.context.history
        if self._session.inbox.busy:
            raise UserError("Stop the running turn first.")
        if not any(entry.uuid == uuid and entry.is_prompt for entry in history.entries):
            raise UserError("That prompt is no longer part of the conversation.")
        return text_of(history.rewind(uuid)[0].decoded())

    async def on_prompt(self, prompt: Prompt) -> list[Json]:
        if not self._enabled:
            return []
        await self._end_turn(wait=False)  # A prompt may join a running turn.
        file = self._session.file
        file.remember(PROMPTS, [prompt.uuid, time.time_ns(), " ".join(mend(prompt.text[:400]).split())[:80]])
        self._turn = asyncio.current_task()
        self._timer = asyncio.get_running_loop().call_later(TIDY_AFTER, lambda: self._loaded.tidy())
        try:
            news = (path := news_file(self._config.places.state, file.id)).read_text("utf-8")
            path.unlink()
        except OSError:
            return []
        return [note_block(news.strip())]

    def around_write(self, tool: str, given: Json) -> AbstractAsyncContextManager[None]:
        family = facts.family if (facts := facts_of(tool)) else None
        if not self._enabled or family in WITHOUT_FILES:
            return nullcontext()
        self._stop_timer()
        uuid, _, text = self._session.file.latest(PROMPTS, ("", 0, ""))
        command = None if family == "edit" else " ".join([tool, *map(str, given.values())])
        return self._loaded.writing(self._session.file.id, mend(uuid), mend(text), command)

    def around_hooks(self) -> AbstractAsyncContextManager[None]:
        """What a hook does to the turn's files, such as formatting them, is taken back with the turn."""
        return self._recorder.acting("") if self._recorder else nullcontext()

    async def before_change(self, path: Path) -> None:
        if self._recorder:
            await self._recorder.before_change(path)

    async def gap(self, paths: list[str]) -> str:
        """Words for what would be lost for good with these paths, apart from ignored files. Empty if nothing."""
        return await self._loaded.gap(paths) if self._enabled else "files while undo is turned off"

    async def after_turn(self) -> None:
        """Whoever pressed Esc is not kept waiting for the closing snapshot."""
        await self._end_turn(wait=not (self._turn and self._turn.cancelled()))

    async def close(self) -> None:
        self._stop_timer()
        if self._recorder:
            await self._recorder.close()

    async def _end_turn(self, *, wait: bool) -> None:
        self._stop_timer()
        if self._recorder:
            await self._recorder.end_turn(wait=wait)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _prompts(self) -> dict[str, tuple[int, str]]:
        return {uuid: (since, text) for uuid, since, text in self._session.file.recall(PROMPTS)}

    @property
    def _loaded(self) -> Recorder:
        if not self._enabled:
            raise UserError("Undo is turned off by the `undo` setting.")
        if not self._recorder:
            from agent.undo.recorder import Recorder

            self._recorder = Recorder(self._config, self._session.host, self._days)
        return self._recorder
