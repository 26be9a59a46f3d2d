"""Marketplaces and installed plugins on disk, ours and Claude Code's, and what an entry adds to its plugin."""

from __future__ import annotations

import os
import re
from pathlib import Path

import msgspec
from msgspec import Struct

from agent import UserError
from agent.definitions.plugin import MANIFEST, USUAL_FOLDERS
from agent.settings.files import read_json
from agent.settings.places import Places
from tools.text import Json, as_list, as_object

NAME = r"\w[\w.-]{0,127}"
CATALOGUE = ".claude-plugin/marketplace.json"
INDEX = "plugins.json"
"""In the state folder. It stands outside `plugins/`, which sandboxed commands may read."""
PARTS = (*USUAL_FOLDERS, "skills", "hooks", "mcpServers", "lspServers")


class Added(Struct):
    """A marketplace in our index."""

    source: Json
    folder: str = ""
    """The name of our copy. One that lies on this machine is read in place."""


class Installed(Struct):
    """A plugin in our index."""

    folder: str
    version: str
    digest: str
    entry: Json
    """As it was when the user agreed to it. Refreshing the marketplace must not change what runs."""

    def root(self, places: Places) -> Path:
        return places.state / "plugins/cache" / self.folder


class Index(Struct):
    marketplaces: dict[str, Added] = {}
    plugins: dict[str, Installed] = {}


def read_index(places: Places) -> Index:
    return parse_index(read_json(places.state / INDEX), places)


def parse_index(data: Json, places: Places) -> Index:
    try:
        return msgspec.convert(data, Index)
    except msgspec.ValidationError as error:
        raise UserError(f"{places.state / INDEX} is damaged: {error}") from None


def claude_marketplaces(places: Places) -> dict[str, Json]:
    known = read_json(places.claude / "plugins/known_marketplaces.json")
    return {name: as_object(record) for name, record in known.items()}


def claude_installs(places: Places) -> dict[str, list[Json]]:
    """Claude Code's records of each plugin, one for each scope."""
    plugins = as_object(read_json(places.claude / "plugins/installed_plugins.json").get("plugins"))
    return {identity: [as_object(one) for one in as_list(records)] for identity, records in plugins.items()}


class Catalogue(Struct):
    """A `marketplace.json`."""

    root: Path
    """Where its relative sources start."""
    data: Json

    @classmethod
    def read(cls, location: Path) -> Catalogue:
        """From the file itself, or from the folder that has it in its usual place."""
        path = location / CATALOGUE if os.path.isdir(location) else location
        if not os.path.isfile(path):
            raise UserError(f"There is no marketplace at {location}: it has no {CATALOGUE}.")
        if not isinstance((data := read_json(path)).get("plugins"), list):
            raise UserError(f"{path}: `plugins` must be a list.")
        return cls(path.parents[1] if path.parent.name == ".claude-plugin" else path.parent, data)

    @property
    def entries(self) -> dict[str, Json]:
        named = (entry for entry in map(as_object, self.data["plugins"]) if is_name(entry.get("name")))
        return {entry["name"]: entry for entry in named}

    def path_of(self, source: str) -> str:
        """From the root. A bare name is looked for under `metadata.pluginRoot`."""
        if "/" in source or source == ".":
            return source
        return f"{as_object(self.data.get('metadata')).get('pluginRoot') or '.'}/{source}"


def whole_manifest(root: Path, entry: Json) -> Json:
    """The plugin's own manifest, joined with its entry in a marketplace."""
    if not (own := read_json(root / MANIFEST)):
        return entry
    if entry.get("strict") is False and any(map(entry.get, PARTS)) and (both := list(filter(own.get, PARTS))):
        raise UserError(f'its marketplace defines it whole ("strict": false), but {MANIFEST} declares {both[0]} too.')
    whole = entry | own
    for key in filter(entry.get, PARTS):
        is_usual = key in USUAL_FOLDERS and own.get(key) is None and os.path.isdir(root / USUAL_FOLDERS[key])
        adds_to_usual = is_usual and entry.get("strict") is not False
        whole[key] = [*as_list(USUAL_FOLDERS[key] if adds_to_usual else own.get(key)), *as_list(entry[key])]
    return whole


def picks_skills(entry: Json) -> bool:
    """Entries that share the marketplace's root as their source each get only the skills that they list."""
    source = entry.get("relativeSource", entry.get("source"))
    return bool(entry.get("skills")) and isinstance(source, str) and os.path.normpath(source) == "."


def is_name(value: object) -> bool:
    """Such a name is safe as a part of a path, and is no option."""
    return isinstance(value, str) and re.fullmatch(NAME, value) is not None
