"""`reins plugin validate`: the files of a plugin or a marketplace, put to the readers that a session uses.

Those belong to several features, so this stands above them. What a reader would skip is an error. Nothing is run.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from agent import UserError
from agent.core.hooks import HookOrigin
from agent.definitions import markdown_files, skill_files
from agent.definitions.front_matter import load
from agent.definitions.plugin import MANIFEST, Plugin
from agent.features.hooks.hook import parse_hooks
from agent.features.mcp.spec import parse_spec
from agent.features.plugins.commands import Findings
from agent.features.plugins.files import inside
from agent.features.plugins.find import read_plugin
from agent.features.plugins.index import CATALOGUE, PARTS, Catalogue, is_name
from agent.features.plugins.monitors import read_monitor
from agent.features.plugins.sources import Source
from agent.features.skills.skill import Skill
from agent.features.subagents.definition import fields_of, from_json
from agent.settings.files import read_json
from tools.lsp.spec import ServerSpec
from tools.text import Json, as_object

_TEXTS = ("$schema", "name", "displayName", "version", "description", "homepage", "repository", "license", "icon")
MANIFEST_FIELDS: dict[str, Any] = {
    **dict.fromkeys(_TEXTS, str),
    **dict.fromkeys((*PARTS, "monitors", "themes", "experimental", "metadata"), Any),
    **dict.fromkeys(("author", "userConfig", "settings"), Json),
    **dict.fromkeys(("channels", "dependencies"), list),
    "keywords": list[str],
    "defaultEnabled": bool,
}
ENTRY_FIELDS = MANIFEST_FIELDS | {"source": str | Json, "category": str, "tags": list[str], "strict": bool}
ENTRY_FIELDS |= dict.fromkeys(("relevance", "headers", "headersHelper"), Any)
CATALOGUE_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("$schema", "name", "description", "version"), str),
    **dict.fromkeys(("owner", "metadata", "renames"), Json),
    **dict.fromkeys(("plugins", "allowCrossMarketplaceDependenciesOn"), list),
    "forceRemoveDeletedPlugins": bool,
}
KINDS = ("skills", "commands", "agents")


def validate(path: Path) -> Findings:
    """Raises UserError if there is nothing to check."""
    checker, path = _Checker(), Path(os.path.abspath(path))
    if os.path.isfile(path) and path.name.lower() == "plugin.json":
        checker.plugin(path.parents[1])
    elif os.path.isfile(path) or os.path.lexists(path / CATALOGUE):
        checker.marketplace(path)
        if os.path.lexists(path / MANIFEST):
            checker.plugin(path)
    elif os.path.lexists(path / MANIFEST):
        checker.plugin(path)
    elif path.name in KINDS and os.path.isdir(path):
        checker.definitions(path)
    elif folders := [one for top in (path, path / ".claude") for kind in KINDS if os.path.isdir(one := top / kind)]:
        for folder in folders:
            checker.definitions(folder)
    else:
        raise UserError(f"{path} has no {CATALOGUE} or {MANIFEST}, and no skills, commands or agents.")
    errors = list(dict.fromkeys(checker.errors))
    return Findings(errors, [warning for warning in dict.fromkeys(checker.warnings) if warning not in errors])


class _Checker:
    def __init__(self) -> None:
        self.errors: list[str] = []
        self.warnings: list[str] = []

    def marketplace(self, location: Path) -> None:
        where = location / CATALOGUE if os.path.isdir(location) else location
        with self._reading():
            catalogue = Catalogue.read(location)
            data, listed = catalogue.data, catalogue.data["plugins"]
            self._fields(where, data, CATALOGUE_FIELDS, needed=("name", "owner"))
            if not listed:
                self.warnings.append(f"{where}: it lists no plugin.")
            if not (data.get("description") or as_object(data.get("metadata")).get("description")):
                self.warnings.append(f"{where}: it has no description.")
            names = Counter(str(entry["name"]) for entry in map(as_object, listed) if "name" in entry)
            self.errors += [f"{where}: {count} plugins are named {name}." for name, count in names.items() if count > 1]
            for at, entry in enumerate(map(as_object, listed)):
                self._fields(place := f"{where}: plugins[{at}]", entry, ENTRY_FIELDS, needed=("name", "source"))
                with self._reading(f"{place}: "):
                    self._entry(place, entry, catalogue)

    def _entry(self, place: str, entry: Json, catalogue: Catalogue) -> None:
        """A fault inside one of its plugins is only a warning, as it leaves the marketplace usable."""
        if isinstance(source := entry.get("source"), dict):
            Source.read(source)
        elif isinstance(source, str):
            root = inside(catalogue.root, catalogue.path_of(source))
            if not (plugin := self._manifest(root, entry, self.warnings.append)):
                return
            if entry.get("version") not in (None, version := plugin.manifest.get("version")):
                self.warnings.append(f"{place}: its version is {entry['version']}, but the plugin's own is {version}.")
            (inner := _Checker()).parts(plugin)
            self.warnings += inner.errors + inner.warnings

    def plugin(self, root: Path) -> None:
        if plugin := self._manifest(root, {}, self.errors.append):
            missing = [key for key in ("version", "description", "author") if key not in plugin.manifest]
            self.warnings += [f"{root / MANIFEST}: it has no {key}." for key in missing]
            self.parts(plugin)

    def _manifest(self, root: Path, entry: Json, on_skip: Callable[[str], None]) -> Plugin | None:
        with self._reading():
            if os.path.lexists(root / MANIFEST):
                self._fields(root / MANIFEST, read_json(root / MANIFEST), MANIFEST_FIELDS, needed=("name",))
            return read_plugin(root, entry, "plugin", on_skip)
        return None

    def parts(self, plugin: Plugin) -> None:
        self._skills(file for folder in plugin.skill_folders() for file in plugin.skills_in(folder))
        self._skills(file for path in plugin.command_paths() for file in markdown_files(path))
        self._agents(plugin.agent_files())
        for declared in plugin.hooks():
            parse_hooks(declared.events, declared.origin, self.errors.append)
        for name, server in plugin.mcp_servers().items():
            with self._reading(f"{plugin.root}: the MCP server {name}: "):
                parse_spec(server)
        for name, server in plugin.lsp_servers().items():
            with self._reading(f"{plugin.root}: the language server {name}: "):
                msgspec.convert(server, ServerSpec)
        for monitor in plugin.monitors():
            with self._reading(f"{plugin.root}: a monitor: "):
                read_monitor(plugin, monitor)
        for read in (plugin.workflows, plugin.output_style_paths, plugin.settings):
            read()  # Each reports what it skips.
        if os.path.exists(path := plugin.root / "CLAUDE.md"):
            self.warnings.append(f"{path}: no session loads a plugin's CLAUDE.md. Put its text in a skill.")

    def definitions(self, folder: Path) -> None:
        if folder.name == "agents":
            self._agents(Path(file) for _, file in markdown_files(folder))
        else:
            self._skills(skill_files(folder) if folder.name == "skills" else markdown_files(folder))

    def _skills(self, files: Iterable[tuple[str, str]]) -> None:
        for name, file in files:
            with self._reading():
                Skill.read(name, path := Path(file), "plugin", True, document := load(path), {})
                self._front_matter(path, document.text("description"), document.value("hooks", Any))

    def _agents(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with self._reading():
                fields = fields_of(load(path))
                self._front_matter(path, fields.get("description"), fields.get("hooks"))
                from_json(fields.get("name") or path.stem, fields, "plugin", str(path))

    def _front_matter(self, path: Path, description: str | None, hooks: object) -> None:
        if not description:
            self.warnings.append(f"{path}: its front matter has no description.")
        if hooks:
            parse_hooks(hooks, HookOrigin("plugin", str(path)), self.errors.append)

    def _fields(self, where: object, data: Json, kinds: dict[str, Any], needed: tuple[str, ...]) -> None:
        self.errors += [f"{where}: it needs `{key}`." for key in needed if key not in data]
        for key, value in data.items():
            if key in kinds:
                with self._reading(f"{where}: {key}: "):
                    msgspec.convert(value, kinds[key])
            else:
                near = "".join(f" Did you mean `{other}`?" for other in get_close_matches(key, kinds, 1, 0.8))
                self.warnings.append(f"{where}: `{key}` is not known, and has no effect.{near}")
        if isinstance(name := data.get("name"), str) and not is_name(name):
            self.errors.append(f"{where}: the name {name!r} may hold only letters, digits, `-`, `_` and `.`.")
        elif isinstance(name, str) and not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
            self.warnings.append(f"{where}: the name {name!r} is not in lower case with hyphens, as in my-plugin.")

    @contextmanager
    def _reading(self, place: str = "") -> Iterator[None]:
        """One fault does not hide the others."""
        try:
            yield
        except (UserError, OSError, ValueError) as error:
            self.errors.append(f"{place}{error}")
