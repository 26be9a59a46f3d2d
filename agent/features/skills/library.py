"""All the skills and commands that a session can reach."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from agent import UserError
from agent.core.session import Session
from agent.definitions import homes, markdown_files, open_definition, skill_files
from agent.features.skills.skill import Skill
from agent.settings.load import stamp
from tools.base import Access, ToolError
from tools.git import Git
from tools.text import Json

if TYPE_CHECKING:
    from agent.definitions.plugin import Plugin
    from agent.settings.load import Config
    from tools.workspace import Workspace

Finder = Callable[[Path], Iterator[tuple[str, str]]]
Fork = Callable[[Session, Json, str], Awaitable[str]]
"""Runs a subagent, and gives its report. Takes its parent, an input for the Agent tool, and the call's id or ""."""
Override = Literal["on", "name-only", "user-invocable-only", "off"]
MOST_NAMED = 100
DEPENDENCY_FOLDERS = {"node_modules", "site-packages"}


class SkillLibrary:
    def __init__(
        self,
        config: Config,
        plugins: Sequence[Plugin],
        warn: Callable[[str], None],
        *,
        bare: bool = False,
        unreviewed: Callable[[], set[Path]] = set,
    ) -> None:
        self.config = config
        self.all: dict[str, Skill] = {}
        """A new object after each change."""
        self.only: Collection[str] | None = None
        """If set, the model may use these alone."""
        self.packages: dict[str, str] = {}
        """The subfolders whose own skills count, each by its path from the top."""
        self._searched: set[str] = set()
        self._plugins = plugins
        self.warn = cache(warn)
        """Says each thing once."""
        self._bare = bare
        self._unreviewed = unreviewed
        self._held_back: set[Path] = set()
        """Files that count as they were, since a hook has refused their change or has yet to see it."""
        self._read: dict[tuple[str, str], tuple[object, Skill | None]] = {}
        self.refresh()

    def refresh(self) -> None:
        """Take up new, changed and removed files."""
        self._held_back = self.config.refused | self._unreviewed()
        found: dict[str, Skill] = {}
        # A clone shadows nothing of the user's.
        for skill in sorted(self._scan(), key=lambda skill: not skill.trusted):
            found.setdefault(skill.name, skill)
        for label, skill in self._scan_other_folders():
            if found.setdefault(skill.name, skill).path != skill.path:
                name, about = f"{label}:{skill.name}", f"(For work in {label}.) {skill.description}"
                found.setdefault(name, replace(skill, name=name, description=about))
        for name, state in self.config.get("skillOverrides", dict[str, Override], dict[str, Override]()).items():
            if name in found and found[name].scope != "plugin":
                found[name] = _overridden(found[name], state)
        if found != self.all:
            self.all = found

    async def discover(self, paths: Iterable[Path], workspace: Workspace) -> None:
        """Take up the skills of the subfolders that these files lie in."""
        known, root = len(self.packages), str(workspace.root)
        for path in paths if self._reads_project and not self.config.places.config_root else ():
            folder = os.path.dirname(os.path.normpath(path))
            while folder.startswith(f"{root}/") and folder not in self._searched:
                self._searched.add(folder)
                if os.path.isdir(f"{folder}/.claude/skills") and await _is_own_code(folder, workspace):
                    self.packages.setdefault(os.path.relpath(folder, root), folder)
                folder = os.path.dirname(folder)
        if len(self.packages) > known:
            self.refresh()

    def for_model(self) -> list[Skill]:
        return [skill for skill in self.all.values() if skill.for_model and self._is_chosen(skill.name)]

    def _is_chosen(self, name: str) -> bool:
        return self.only is None or any(f":{name}".endswith(f":{chosen}") for chosen in self.only)

    def find(self, written: str) -> Skill:
        """The one that the model means. Raises ToolError."""
        name, usable = written.strip().removeprefix("/"), self.for_model()
        exact = [skill for skill in usable if skill.name == name]
        if name in self.all and not exact:
            raise ToolError(f"Only the user can start the skill {name}. Do not do its work by other means.")
        found = exact or [skill for skill in usable if skill.name.endswith(f":{name}")]
        if len(found) != 1:
            names = ", ".join(skill.name for skill in (found or usable)[:MOST_NAMED])
            raise ToolError(
                f"There is no skill named {name}. " + (f"Choose from: {names}." if names else "None is set up.")
            )
        return found[0]

    def access(self, written: str, arguments: str) -> Access:
        """A use of a skill, as the rules see it."""
        skill = self.find(written)
        return Access({"skill": skill.name, "args": arguments}, needs_no_approval=not skill.allowed_tools)

    def _scan(self) -> Iterator[Skill]:
        folders = homes(self.config, self._bare or self.config.locks("skills"))
        for finder, kind in ((skill_files, "skills"), (markdown_files, "commands")):
            for scope, home in folders:
                yield from self._under(home / kind, finder, scope, None)
            for plugin in self._plugins:
                for path in plugin.skill_folders() if kind == "skills" else plugin.command_paths():
                    yield from self._under(path, plugin.skills_in if kind == "skills" else finder, "plugin", plugin)

    @property
    def _reads_project(self) -> bool:
        return not self._bare and "project" in self.config.sources and not self.config.locks("skills")

    def _scan_other_folders(self) -> Iterator[tuple[str, Skill]]:
        """Those of packages and added directories, each with its folder's name."""
        added = [(folder.name, str(folder)) for folder in self.config.policy.directories]
        for label, folder in (*self.packages.items(), *added) if self._reads_project else ():
            if os.path.isdir(skills := Path(os.path.realpath(folder), ".claude/skills")):
                foreign = None if self._is_in_project(top := skills.parent.parent) else top
                for skill in self._under(skills, skill_files, "project", None, foreign):
                    yield "-".join(label.split()), skill

    def _is_in_project(self, folder: Path) -> bool:
        """Trust in a project covers no other repository, even one that lies inside it."""
        tops = {self.config.places.checkout, *map(Path, self.config.policy.copies)}
        owners = (step for step in (folder, *folder.parents) if step in tops or os.path.exists(step / ".git"))
        return next(owners, None) in tops

    def _under(
        self, path: Path, finder: Finder, scope: str, plugin: Plugin | None, foreign: Path | None = None
    ) -> Iterator[Skill]:
        """`foreign` is the folder that they belong to, if nobody has trusted it."""
        try:
            for name, file in finder(path):
                if skill := self._load("-".join(name.split()), file, scope, plugin, foreign):
                    yield skill
        except OSError as error:
            self.warn(f"Skipped the rest of {path}: {error}")

    def _load(self, name: str, file: str, scope: str, plugin: Plugin | None, foreign: Path | None) -> Skill | None:
        trusted = scope != "project" or (self.config.trusted and not foreign)
        path = Path(file)
        key, state = (name, file), (stamp(path), trusted)
        if (known := self._read.get(key)) and known[0] == state:
            return known[1]
        skill = None
        if path in self._held_back:
            return known[1] if known else None
        try:
            if foreign and not Path(os.path.realpath(path)).is_relative_to(foreign):
                raise UserError(f"{path} leads out of {foreign}, which is not the trusted project.")
            document = open_definition(path, scope, self.config)
            full_name = plugin.skill_name(name, path, document) if plugin else name
            skill = Skill.read(full_name, path, scope, trusted, document, plugin.variables if plugin else {})
        except UserError as error:
            self.warn(f"Skipped the skill {name}: {error}")
        self._read[key] = state, skill
        return skill


def _overridden(skill: Skill, state: Override) -> Skill:
    return replace(
        skill,
        description="" if state == "name-only" else skill.description,
        for_model=skill.for_model and state in ("on", "name-only"),
        for_user=skill.for_user and state != "off",
    )


async def _is_own_code(folder: str, workspace: Workspace) -> bool:
    """Reading a file of a dependency must not bring in its author's skills."""
    inner = os.path.relpath(folder, workspace.root)
    if DEPENDENCY_FOLDERS.intersection(inner.split("/")):
        return False
    try:
        return not await Git.offline(workspace.env).attempt(workspace.root, "check-ignore", f"./{inner}")
    except ToolError:  # There is no git.
        return True
