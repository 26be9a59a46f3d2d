"""The events that nobody announces: a change of folder, of a watched file, of the settings or of the model."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agent import UserError
from agent.core.hooks import HookEvent, HookOutcome, Matched
from agent.core.session import Session
from agent.features.hooks.env_files import EnvFiles
from agent.features.hooks.model_switch import ModelSwitches
from agent.features.hooks.table import HookTable
from agent.settings.files import read_json
from agent.settings.load import stamp

POLL_SECONDS = 0.5
SETTLE_SECONDS = 0.05
"""An editor may save in several steps."""
_SOURCES = {"user": "user_settings", "project": "project_settings", "local": "local_settings"}


class CwdChanged(HookEvent):
    old_cwd: str
    new_cwd: str


class FileChanged(HookEvent):
    file_path: str
    event: str

    @property
    def subject(self) -> str:
        return os.path.basename(self.file_path)


class ConfigChange(Matched):
    source: str
    file_path: str


class Stamps:
    """How some files stood at the last look."""

    def __init__(self) -> None:
        self.known: dict[Path, object] = {}

    async def changes(self, paths: list[Path], *, newcomers_count: bool = False) -> list[tuple[Path, str]]:
        """Each changed file, with what happened to it: add, change or unlink."""
        if (now := _stamps(paths)) == self.known:
            return []
        if any(self.known.get(path, now[path]) != now[path] for path in now):
            await asyncio.sleep(SETTLE_SECONDS)
            now = _stamps(paths)
        before = {path: self.known.get(path, None if newcomers_count else now[path]) for path in now}
        self.known = now
        changed = (path for path in now if before[path] != now[path])
        return [(path, "unlink" if not now[path] else "change" if before[path] else "add") for path in changed]


def _stamps(paths: list[Path]) -> dict[Path, object]:
    return {path: stamp(path) if os.path.exists(path) else None for path in paths}


class Watcher:
    """It looks before and after each call, so a command never runs ahead of its hooks, and on a timer in between."""

    def __init__(self, table: HookTable, session: Session, env_files: EnvFiles) -> None:
        self._env_files = env_files
        self._table, self._session, self._config = table, session, table.config
        self.switches = ModelSwitches(session)
        self._cwd = session.workspace.cwd
        self._asked_for: list[Path] = []
        """The `watchPaths` of the latest hook that gave any."""
        self._files, self._settings = Stamps(), Stamps()
        self._reviewed: dict[Path, object] = {}
        """How the settings and skills stood when the ConfigChange hooks had last seen them all."""
        self._one_look = asyncio.Lock()
        self._polling: asyncio.Task[None] | None = None

    def take_paths(self, outcome: HookOutcome) -> None:
        if isinstance(paths := outcome.extra.get("watchPaths"), list):
            self._asked_for = [self._cwd / path for path in paths if isinstance(path, str) and "\0" not in path]
            self._files.known = _stamps(self._asked_for) | self._files.known

    async def look(self) -> None:
        async with self._one_look:
            await self._look_at_settings()
            await self._look_at_folder()
            await self._look_at_files()
            await self.switches.report()
        if not self._polling and self._table.events & {"FileChanged", "ConfigChange", "PostModelSwitch"}:
            self._polling = asyncio.create_task(self._poll())

    def unreviewed_skills(self) -> set[Path]:
        """It does not wait for the review, since the hook that is running may be what asks."""
        now = _stamps([*self._skill_files()]) if self._reviewed else {}
        return {path for path in now if now[path] != self._reviewed.get(path)}

    async def close(self) -> None:
        if self._polling:
            self._polling.cancel()
            await asyncio.wait([self._polling])

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(UserError):  # The next call reports broken settings.
                await self.look()

    async def _look_at_folder(self) -> None:
        if (cwd := self._session.workspace.cwd) != self._cwd:
            self._env_files.leave_folder()
            outcome = await self._session.hooks.fire(CwdChanged(str(self._cwd), str(cwd)))
            self._cwd = cwd  # Only now, so that hooks which were interrupted run again.
            self.take_paths(outcome)

    async def _look_at_files(self) -> None:
        hooks = [hook for hook in self._table.hooks if hook.event == "FileChanged" and self._table.permits(hook)]
        names = {name.strip() for hook in hooks for name in hook.matcher.split("|")} - {""}
        folders = (self._session.workspace.root, self._cwd)
        paths = [*(folder / name for folder in folders for name in sorted(names)), *self._asked_for]
        for path, what in await self._files.changes(paths if hooks else []):
            self.take_paths(await self._session.hooks.fire(FileChanged(str(path), what)))

    async def _look_at_settings(self) -> None:
        config = self._config
        if "ConfigChange" not in self._table.events:
            self._settings.known, self._reviewed = {}, {}
            if config.pinned or config.refused:
                config.pinned, config.refused = {}, set()
                self._reload()
            return
        sources = dict.fromkeys([*self._skill_files(), *self._settings.known], "skills")
        sources |= {path: _SOURCES.get(scope, "policy_settings") for scope, path in config.files}
        for path in (path for path, source in sources.items() if source in _SOURCES.values()):
            if path not in config.pinned:
                with suppress(UserError):
                    config.pinned[path] = read_json(path)
        try:
            for path, _ in await self._settings.changes([*sources], newcomers_count=bool(self._reviewed)):
                await self._review(path, sources[path])
        except asyncio.CancelledError:
            self._settings.known = self._reviewed  # An interrupt must not let a change go unreviewed.
            raise
        self._reviewed = self._settings.known

    async def _review(self, path: Path, source: str) -> None:
        """What takes effect is the content from before the hooks ran. A later change gets its own review."""
        config = self._config
        try:
            content = read_json(path) if source in _SOURCES.values() else None
        except UserError:
            return  # No call runs until it is mended, and that is another change.
        outcome = await self._session.hooks.fire(ConfigChange(source, str(path)))
        if outcome.blocked is not None and source != "policy_settings":
            config.refused.add(path)
            self._session.warn(f"A hook keeps the change of {path} out of this session: {outcome.blocked}")
            return
        config.refused.discard(path)
        if content is not None:
            config.pinned[path] = content
        self._reload()

    def _reload(self) -> None:
        with suppress(UserError):  # The next call reports it.
            self._config.reload()

    def _skill_files(self) -> Iterator[Path]:
        places = self._config.places
        for folder in (places.claude, places.state, *(project / ".claude" for project in places.project_folders)):
            yield from folder.glob("skills/*/SKILL.md")
            yield from folder.glob("commands/**/*.md")
