"""The permissions in a local settings file that are known to be the user's own.

Nothing in a project can show who wrote a file, so what the user saves is also recorded in our own folder.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from agent.settings.files import read_json, update_json
from agent.settings.layers import Layer
from agent.settings.places import Places
from tools.text import Json

GRANTS = ("allow", "additionalDirectories", "defaultMode")


def store(places: Places) -> Path:
    return places.state / "approved.json"


def record(places: Places, path: Path, permissions: Json, *, remove: bool = False) -> None:
    """Note that the user has put these permissions in the file at `path`, or taken them out."""
    named = [[key, item] for key in GRANTS for item in _items(permissions.get(key))]

    def change(files: Json) -> None:
        others = [entry for entry in _items(files.get(str(path))) if entry not in named]
        files[str(path)] = others if remove else others + named

    if named:
        update_json(store(places), change)


def waiting(layer: Layer) -> Json:
    """The permissions of a local file that do not apply."""
    held = layer.held_back.get("permissions", {}) if layer.scope == "local" else {}
    return {key: held[key] for key in GRANTS if held.get(key) not in (None, "default", "manual")}


def warning(path: Path) -> str:
    return (
        f"Some permissions in {path} do not apply, because Reins has no record that you saved them. "
        "If they are yours, run `reins` and keep them, or give --trust."
    )


def release(layer: Layer, places: Places) -> None:
    """Let the waiting permissions apply that the user has approved."""
    if not (held := waiting(layer)):
        return
    approved = set(map(repr, _items(read_json(store(places)).get(str(layer.path)))))
    for key, value in held.items():
        own = [item for item in _items(value) if repr([key, item]) in approved]
        others = [item for item in _items(value) if repr([key, item]) not in approved]
        if not others:
            layer.data["permissions"][key] = layer.held_back["permissions"].pop(key)
        elif own:
            layer.data["permissions"][key], layer.held_back["permissions"][key] = own, others
    if not layer.held_back["permissions"]:
        del layer.held_back["permissions"]


def _items(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]
