"""Our own record of servers and switches. It has the layout of `~/.claude.json`, which is never written."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from agent.errors import UserError
from agent.settings.files import Json, update_json
from agent.settings.places import Places
from agent.settings.trust import make_state_folder

SWITCHES = "mcpServerSwitches"
SECRETS = "clientSecrets"


def store_path(places: Places) -> Path:
    return places.state / "mcp.json"


def part(data: Any, *keys: str) -> Json:
    """The object under some keys, or an empty one."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def update_part(places: Places, path: Path, keys: tuple[str, ...], change: Callable[[Json], object]) -> None:
    def descend(data: Json) -> None:
        for key in keys:
            if not isinstance(data := data.setdefault(key, {}), dict):
                raise UserError(f"{path}: {key} is not an object.")
        change(data)

    make_state_folder(places)
    update_json(path, descend)


def save_switch(places: Places, name: str, enabled: bool) -> None:
    keys = ("projects", str(places.project), SWITCHES)
    update_part(places, store_path(places), keys, lambda switches: switches.update({name: enabled}))
