"""What a plugin holds and what it will run, in words for the person who decides."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from agent import UserError
from agent.definitions import markdown_files
from agent.definitions.front_matter import SHELL_COMMAND, Document, load
from agent.definitions.plugin import Plugin
from agent.features.plugins.fetch import needs_packages
from tools.text import as_list, as_object

IDLE_FIELDS = {
    "type",
    "timeout",
    "statusMessage",
    "description",
    "name",
    "extensionToLanguage",
    "startupTimeout",
    "rewakeMessage",
    "rewakeSummary",
}
"""They change nothing about what runs. Every other field is shown, so that a new one cannot slip by."""


class Contents(Struct):
    runs: list[str]
    """What runs, or is allowed to, without a further question."""
    offers: list[str]
    """What is only text for the model."""


def contents_of(plugin: Plugin) -> Contents:
    runs = [line for declared in plugin.hooks() for line in _hooks(declared.events)]
    runs += [f"MCP server {name}: {_action(server)}" for name, server in plugin.mcp_servers().items()]
    runs += [f"language server {name}: {_action(server)}" for name, server in plugin.lsp_servers().items()]
    runs += [f"monitor {monitor.get('name')}: {_action(monitor)}" for monitor in plugin.monitors()]
    if (programs := plugin.root / "bin").is_dir():
        runs += [f"program on PATH: {name}" for name in sorted(os.listdir(programs))]
    if needs_packages(plugin.root):
        runs.append("npm ci --ignore-scripts, once, to fetch the packages in its lockfile")
    if agent := plugin.settings().get("agent"):
        runs.append(f"sessions run as its agent {_shown(agent)}")
    skills = []
    for name, document in _skills(plugin):
        skills.append(f"/{name}")
        runs += [f"/{name} {line}" for line in _powers(document)]
    if runs:  # A command may be no more than an option's value.
        options = as_object(plugin.manifest.get("userConfig"))
        defaults = {key: as_object(option).get("default") for key, option in options.items()}
        runs += [f"option {key} is at first {_shown(value)}" for key, value in defaults.items() if value is not None]
    named = {
        "skills": skills,
        "agents": [path.stem for path in plugin.agent_files()],
        "workflows": [f"/{name}" for name in plugin.workflows()],
        "output styles": [name for path in plugin.output_style_paths() for name, _ in markdown_files(path)],
    }
    return Contents(
        list(dict.fromkeys(runs)), [f"{kind}: {', '.join(names)}" for kind, names in named.items() if names]
    )


def _skills(plugin: Plugin) -> Iterator[tuple[str, Document]]:
    files = [file for folder in plugin.skill_folders() for file in plugin.skills_in(folder)]
    files += [file for path in plugin.command_paths() for file in markdown_files(path)]
    for name, file in files:
        try:
            document = load(Path(file))
            yield plugin.skill_name(name, Path(file), document), document
        except UserError as error:
            plugin.warn(f"The skill {name} will not load: {error}")


def _powers(document: Document) -> Iterator[str]:
    if rules := document.items("allowed-tools"):
        yield f"allows: {', '.join(rules)}"
    try:
        yield from _hooks(document.value("hooks", Any, {}))
    except UserError as error:
        yield f"has a field that cannot be read: {error}"
    for fenced, inline in re.findall(SHELL_COMMAND, document.body):
        yield f"runs: {(fenced or inline).strip()}"


def _hooks(events: object) -> Iterator[str]:
    if not isinstance(events, dict):
        yield f"hooks: {_shown(events)}"
    for event, groups in as_object(events).items():
        for group in as_list(groups):
            matcher = f" [{_shown(matcher)}]" if (matcher := as_object(group).get("matcher")) else ""
            for handler in as_list(as_object(group).get("hooks", group)):
                yield f"{event} hook{matcher}: {_action(handler)}"


def _action(entry: object) -> str:
    """A handler, server or monitor: its command line or address, and then its other fields."""
    if not isinstance(entry, dict):
        return _shown(entry)
    first = ("command", "args", "url")
    words = [_shown(word) for field in first for word in as_list(entry.get(field))]
    others = [f"({key}: {_shown(value)})" for key, value in entry.items() if key not in (*first, *IDLE_FIELDS)]
    return " ".join(words + others)


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
