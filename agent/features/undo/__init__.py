"""Undo: copies of what each turn changes. Every run loads this much, and the rest only when it is due."""

from __future__ import annotations

import asyncio
import time
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from agent import UserError
from agent.core.blocks import note_block
from agent.core.feature import Around, Feature
from agent.features.undo.news import news_file
from agent.model.assembly import text_of
from permissions.families import facts_of
from permissions.git_layout import top_of
from tools.text import replace_surrogates, single_spaced

if TYPE_CHECKING:
    from agent.core.inbox import Prompt
    from agent.core.session import Session
    from agent.features.undo.recorder import Recorder
    from agent.features.undo.views import FileChange, Plan, Receipt, Restored, Revert
    from tools.text import Json
    from tools.workspace import Workspace


class Checkpoint(Struct):
    uuid: str
    text: str
    files: list[str]
    """Those that the prompt's turn changed."""
    in_conversation: bool


TIDY_AFTER = 0.25
"""Seconds from a prompt to clearing up the store. The request leaves first, and a run that is over pays nothing."""
WITHOUT_FILES = ("plain", "web", "skill")
"""The families of tools that write no file of the project. A skill's commands are calls of their own."""
PROMPTS = "prompts"
"""The session file keeps each prompt's uuid, time and first words under this kind."""


class Undo(Feature):
    def __init__(self, session: Session) -> None:
        config = session.config
        self._session = session
        self._config = config
        self._enabled = config.get("undo", bool, True)
        self._days = config.get("cleanupPeriodDays", int, 30)
        self.last_write = 0
        """When the latest call that may write began, by `time.time_ns`."""
        self._recorder: Recorder | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._turn: asyncio.Task[object] | None = None

    def for_subagent(self, session: Session) -> Feature:
        return _SubagentUndo(self, session.workspace)

    async def checkpoints(self) -> list[Checkpoint]:
        """The prompts of the conversation, after those that have left it but whose changes can still be taken back."""
        files = await self._loaded.call(self._loaded.store.files_by_prompt) if self._enabled else {}
        history = self._session.history
        entries = [*await asyncio.to_thread(history.compacted), *history.entries]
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

    async def restore(self, plan: Plan, *, overwrite: bool = False) -> Restored:
        """With `overwrite`, the conflicts that the plan showed are restored too."""
        store, session = self._loaded.store, self._session.file.id
        return await self._loaded.call(lambda: store.restore(plan, overwrite=overwrite, session=session))

    async def session_diff(self) -> list[FileChange]:
        recorder, prompts = self._loaded, self._prompts()
        return await recorder.call(lambda: recorder.store.diff(prompts))

    async def receipt(self, since: int, until: int) -> Receipt:
        """What this session changed between two readings of `time.time_ns`."""
        return await self._loaded.receipt(self._session.file.id, since, until)

    async def receipt_again(self, ids: list[int]) -> Receipt:
        """The receipt that had the records with these ids, in this run or an earlier one."""
        return await self._loaded.receipt_again(ids)

    async def revert(self, receipt: Receipt, wanted: list[Revert]) -> Restored:
        return await self._loaded.revert(receipt, wanted, self._session.file.id)

    def rewind_conversation(self, uuid: str) -> str:
        """Go back to just before a prompt, and give its text."""
        history = self._session.history
        if self._session.inbox.busy:
            raise UserError("Stop the running turn first.")
        if any(entry.uuid == uuid and entry.is_prompt for entry in history.entries):
            return text_of(history.rewind(uuid)[0].decoded())
        before = None
        for entry in history.compacted():
            if entry.uuid == uuid and entry.is_prompt:
                history.return_to(before)
                return text_of(entry.decoded())
            before = entry.uuid
        raise UserError("That prompt is no longer part of the conversation.")

    async def on_prompt(self, prompt: Prompt) -> list[Json]:
        if not self._enabled:
            return []
        await self._end_turn(wait=False)  # A prompt may join a running turn.
        file = self._session.file
        file.remember(PROMPTS, [prompt.uuid, time.time_ns(), single_spaced(replace_surrogates(prompt.text[:400]), 80)])
        self._turn = asyncio.current_task()
        self._timer = asyncio.get_running_loop().call_later(TIDY_AFTER, lambda: self._loaded.tidy())
        try:
            news = (path := news_file(self._config.places.state, file.id)).read_text("utf-8")
            path.unlink()
        except OSError:
            return []
        return [note_block(news.strip())]

    def around_write(self, tool: str, given: Json) -> Around | None:
        return self.around_write_in(self._session.workspace, tool, given)

    def around_write_in(self, workspace: Workspace, tool: str, given: Json) -> Around | None:
        family = facts.family if (facts := facts_of(tool)) else None
        if not self._enabled or family in WITHOUT_FILES:
            return None
        self._stop_timer()
        self.last_write = time.time_ns()
        uuid, _, text = self._session.file.latest(PROMPTS, ("", 0, ""))
        command = None if family == "edit" else " ".join([tool, *map(str, given.values())])
        inputs = self._loaded.inputs_of(str(given["command"]), workspace) if tool == "Bash" else []
        if inputs is None:
            return None
        uuid, text = replace_surrogates(uuid), replace_surrogates(text)
        return self._loaded.writing(self._session.file.id, uuid, text, command, inputs, self._worktree_of(workspace))

    def _worktree_of(self, workspace: Workspace) -> Path | None:
        """The one that the session has entered. An agent's own is not worth a copy of the whole project."""
        if (root := workspace.root) == self._config.places.launch or root != self._session.workspace.root:
            return None
        return Path(top_of(str(root)) or root)

    def around_stop_hooks(self) -> Around | None:
        """What a hook does to the turn's files, such as formatting them, is taken back with the turn."""
        return self._recorder.running_hooks() if self._recorder else None

    async def before_change(self, path: Path) -> None:
        if self._recorder:
            await self._recorder.before_change(path)

    async def after_save(self, path: Path) -> None:
        """What the user had typed is not the turn's work, so undo goes back to it."""
        if self._recorder:
            await self._recorder.before_change(path, anew=True)

    async def undo_gap(self, paths: list[str]) -> str:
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
            from agent.features.undo.recorder import Recorder

            self._recorder = Recorder(self._config, self._session.host, self._days)
        return self._recorder


class _SubagentUndo(Feature):
    """What a subagent changes belongs to the main agent's turn."""

    def __init__(self, main: Undo, workspace: Workspace) -> None:
        self._main = main
        self._workspace = workspace

    def around_write(self, tool: str, given: Json) -> Around | None:
        return self._main.around_write_in(self._workspace, tool, given)

    def around_stop_hooks(self) -> Around | None:
        return self._main.around_stop_hooks()

    async def before_change(self, path: Path) -> None:
        await self._main.before_change(path)

    async def after_save(self, path: Path) -> None:
        await self._main.after_save(path)

    async def undo_gap(self, paths: list[str]) -> str:
        return await self._main.undo_gap(paths)
