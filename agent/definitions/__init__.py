"""Where definitions in Markdown live: skills, commands, output styles and the like."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent import UserError
from agent.definitions.front_matter import load
from agent.options import Options
from agent.settings.load import Config

if TYPE_CHECKING:
    from agent.definitions.front_matter import Document

MEMORY_LINES = 200
MEMORY_BYTES = 25_000


def homes(config: Config, bare: bool) -> list[tuple[str, Path]]:
    """Each `.claude` folder that counts, with its scope, highest first."""
    places = config.places
    found = {places.managed / ".claude": "managed"}
    if not bare and "user" in config.sources:
        found.setdefault(places.claude, "user")
    if not bare and "project" in config.sources:
        between = [folder for folder in places.launch.parents if folder.is_relative_to(places.checkout)]
        for folder in [places.config_root] if places.config_root else [places.launch, *between]:
            if folder / ".claude" != places.claude:
                found.setdefault(folder / ".claude", "project")
    return [(scope, folder) for folder, scope in found.items() if os.path.isdir(folder)]


def entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """What is not hidden, by name. A folder that is not there is empty."""
    try:
        with os.scandir(folder) as found:
            return sorted((entry for entry in found if not entry.name.startswith(".")), key=lambda entry: entry.name)
    except (FileNotFoundError, NotADirectoryError):
        return []


def markdown_files(path: str | Path, seen: set[str] | None = None) -> Iterator[tuple[str, str]]:
    """The name and path of each Markdown file at or under `path`. `git/commit.md` is named `git:commit`."""
    if not os.path.isdir(path):
        if (name := os.path.basename(path)).lower().endswith(".md"):
            yield name[:-3], os.fspath(path)
        return
    seen = set() if seen is None else seen
    if (real := os.path.realpath(path)) not in seen:  # Links can lead in circles.
        seen.add(real)
        for entry in entries(path):
            prefix = f"{entry.name}:" if os.path.isdir(entry) else ""
            yield from ((prefix + name, file) for name, file in markdown_files(entry.path, seen))


def skill_files(folder: Path) -> Iterator[tuple[str, str]]:
    for entry in entries(folder):
        if os.path.lexists(file := f"{entry.path}/SKILL.md"):
            yield entry.name, file
        elif os.access(entry, os.R_OK | os.X_OK):
            yield from ((entry.name, inner.path) for inner in entries(entry.path) if inner.name.lower() == "skill.md")
        elif os.path.isdir(entry):
            yield entry.name, file  # Reading it names the cause.


def open_definition(path: Path, scope: str, config: Config) -> Document:
    """Raises UserError. A project's links must not show the model a file that it could not read itself."""
    if scope == "project" and (real := os.path.realpath(path)) != str(path):
        if not (config.trusted or Path(real).is_relative_to(config.places.checkout)):
            raise UserError(f"{path} leads out of an untrusted project. --trust allows it.")
        parts = config.policy.decide("Read", {"file_path": real}).parts
        if any(part.rule and part.rule.is_restriction for part in parts) or real in config.policy.key_files:
            raise UserError(f"{path} leads to a file that a Read rule covers.")
    return load(path)


def start_of_memory(notes: str) -> str:
    start = "\n".join(notes.split("\n")[:MEMORY_LINES]).encode()[:MEMORY_BYTES].decode(errors="ignore").strip()
    return start if start == notes.strip() else f"{start}\n[The file goes on.]"


def enabled_identities(config: Config, options: Options) -> list[str]:
    """The installed plugins that the settings turn on, each as `name@marketplace`."""
    switches = {} if options.bare else config.get("enabledPlugins", dict[str, Any], {})
    return [identity for identity, is_on in switches.items() if is_on and is_on != "false"]
