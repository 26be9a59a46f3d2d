"""What a project would gain by being trusted, in words for the person who decides."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from agent import UserError
from agent.settings.files import MAX_BYTES, read_json
from agent.settings.layers import KNOWN, KNOWN_PERMISSIONS, Layer

_PERMISSION_LABELS = {"allow": "allow rule", "additionalDirectories": "directory", "defaultMode": "mode"}
_DEFINITIONS = {"skill": "skills/*/SKILL.md", "command": "commands/**/*.md", "agent": "agents/**/*.md"}
_GRANTING_FIELD = rb"(?im)^[ \t\"']*(allowed[-_]?tools|hooks|permissionMode|mcpServers)[ \t\"']*:"


def from_settings(layer: Layer) -> Iterator[str]:
    for key, value in layer.held_back.items():
        if key == "permissions":
            for name in filter(KNOWN_PERMISSIONS.__contains__, value):
                items = [] if value[name] in ("default", "manual") else _listed(value[name])
                yield from (f"{_PERMISSION_LABELS.get(name, name)} {_show(item)}" for item in items)
        elif key == "hooks" and isinstance(value, dict):
            yield from (f"{event} hook: {action}" for event in value for action in _hook_actions(value[event]))
        elif key == "env" and isinstance(value, dict):
            yield from (f"environment variable {name}" for name in value)  # The values may be secrets.
        elif key in KNOWN:
            yield f"setting {key}: {_show(value)}"


def from_mcp_file(folder: Path) -> Iterator[str]:
    try:
        servers = read_json(folder / ".mcp.json").get("mcpServers")
    except UserError:
        yield f"MCP servers in {folder / '.mcp.json'}, which cannot be read"
        return
    for name, server in servers.items() if isinstance(servers, dict) else ():
        yield f"MCP server {name}: {_action(server)}"


def from_definitions(folder: Path) -> Iterator[str]:
    """Skills, commands and subagents that approve tools or run something. A plain prompt grants nothing."""
    if not os.path.isdir(folder):
        return
    if os.path.lexists(jobs := folder / "scheduled_tasks.json"):
        yield f"scheduled prompts in {jobs}"
    for kind, pattern in _DEFINITIONS.items():
        for path in sorted(folder.glob(pattern)):
            if powers := _powers(path):
                yield f"{kind} {path.parent.name if kind == 'skill' else path.stem}: {', '.join(powers)}"


def _powers(path: Path) -> list[str]:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return []
    with path.open("rb") as file:
        text = file.read(MAX_BYTES).replace(b"\0", b"")  # UTF-16 then reads as ASCII does.
    front_matter = text.partition(b"\n---")[0] if b"---" in text[:16] else b""
    fields = [field.decode() for field in re.findall(_GRANTING_FIELD, front_matter)]
    return fields + (["shell commands"] if b"!`" in text or b"```!" in text else [])


def _hook_actions(groups: Any) -> Iterator[str]:
    for group in _listed(groups):
        yield from map(_action, _listed(group.get("hooks", group) if isinstance(group, dict) else group))


def _action(entry: Any) -> str:
    """What a hook handler or a server would run or call."""
    if not isinstance(entry, dict):
        return _show(entry)
    fields = ("command", "args", "url", "headersHelper", "server", "tool", "prompt")
    return " ".join(_show(word) for field in fields for word in _listed(entry.get(field, [])))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _show(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        return ascii(value)
