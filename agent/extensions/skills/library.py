"""All the skills and commands that a session can reach."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from agent.errors import UserError
from agent.extensions.definitions import entries, homes, markdown_files, open_definition

if TYPE_CHECKING:
    from agent.core.session import Session
    from agent.extensions.plugins.plugin import Plugin
    from agent.extensions.skills.shelf import Shelf
    from agent.extensions.skills.skill import Skill
    from agent.settings.load import Config
    from tools.workspace import Workspace

Finder = Callable[[Path], Iterator[tuple[str, str]]]


class Skills:
    def __init__(
        self, config: Config, plugins: Sequence[Plugin], warn: Callable[[str], None], *, bare: bool = False
    ) -> None:
        self.config = config
        self.all: dict[str, Skill] = {}
        """A new object after each change."""
        self.only: Collection[str] | None = None
        """If set, the model may use these alone."""
        self.fork: Callable[[Session, Skill, str, str], Awaitable[str]] | None = None
        """Runs a skill in a subagent. Takes who uses it, the skill, its instructions and the call's id (or "")."""
        self.on_use: Callable[[str], None] = lambda name: None
        self.shelves: dict[Workspace, Shelf] = {}
        self._plugins = plugins
        self.warn = cache(warn)
        """Says each thing once."""
        self._bare = bare
        self._read: dict[tuple[str, str], tuple[object, Skill | None]] = {}
        self.refresh()

    def refresh(self) -> None:
        """Take up new, changed and removed files."""
        found: dict[str, Skill] = {}
        for skill in sorted(
            self._scan(), key=lambda skill: not skill.trusted
        ):  # A clone shadows nothing of the user's.
            found.setdefault(skill.name, skill)
        if found != self.all:
            self.all = found

    def for_model(self) -> list[Skill]:
        chosen = self.only
        return [skill for skill in self.all.values() if skill.for_model and (chosen is None or skill.name in chosen)]

    def join(self, session: Session) -> Shelf:
        """Let an agent hear of the skills and use them. Call it between its turns, or before the first."""
        from agent.extensions.skills.shelf import Shelf

        workspace = session.workspace
        if workspace not in self.shelves:
            self.shelves[workspace] = Shelf(self, session)
            workspace.cleanup.callback(self.shelves.pop, workspace)
        return self.shelves[workspace]

    def _scan(self) -> Iterator[Skill]:
        folders = homes(self.config, self._bare)
        for finder, kind in ((_skill_files, "skills"), (markdown_files, "commands")):
            for scope, home in folders:
                yield from self._under(home / kind, finder, scope, None)
            for plugin in self._plugins:
                for path in plugin.skill_folders() if kind == "skills" else plugin.command_paths():
                    is_one = kind == "skills" and os.path.exists(path / "SKILL.md")
                    if is_one or path != plugin.root or kind == "commands":
                        yield from self._under(path, _one_skill if is_one else finder, "plugin", plugin)

    def _under(self, path: Path, finder: Finder, scope: str, plugin: Plugin | None) -> Iterator[Skill]:
        try:
            for name, file in finder(path):
                if skill := self._load("-".join(name.split()), file, scope, plugin):
                    yield skill
        except OSError as error:
            self.warn(f"Skipped the rest of {path}: {error}")

    def _load(self, name: str, file: str, scope: str, plugin: Plugin | None) -> Skill | None:
        trusted = scope != "project" or self.config.trusted
        key, stamp = (name, file), (_stamp(file), trusted)
        if (known := self._read.get(key)) and known[0] == stamp:
            return known[1]
        from agent.extensions.skills.skill import Skill

        skill, path = None, Path(file)
        try:
            document = open_definition(path, scope, self.config)
            if plugin and path.parent == plugin.root and path.name == "SKILL.md":  # Its folder may be a version number.
                name = "-".join(document.text("name", plugin.name).split())
            full_name = f"{plugin.name}:{name}" if plugin else name
            skill = Skill.read(full_name, path, scope, trusted, document, plugin.variables if plugin else {})
        except UserError as error:
            self.warn(f"Skipped the skill {name}: {error}")
        self._read[key] = stamp, skill
        return skill


def _one_skill(folder: Path) -> Iterator[tuple[str, str]]:
    yield folder.name, str(folder / "SKILL.md")


def _skill_files(folder: Path) -> Iterator[tuple[str, str]]:
    for entry in entries(folder):
        if os.path.lexists(file := f"{entry.path}/SKILL.md"):
            yield entry.name, file
        elif os.access(entry, os.R_OK | os.X_OK):
            yield from ((entry.name, inner.path) for inner in entries(entry.path) if inner.name.lower() == "skill.md")
        elif os.path.isdir(entry):
            yield entry.name, file  # Reading it names the cause.


def _stamp(file: str) -> object:
    try:
        status = os.stat(file)
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_size, status.st_mtime_ns
