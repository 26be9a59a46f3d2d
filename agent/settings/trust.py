"""Whether the user trusts a project, and what it may do until then."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from agent.errors import UserError
from agent.settings.files import Json, read_json, update_json
from agent.settings.keys import HARMLESS
from agent.settings.layers import Layer
from agent.settings.places import LOCAL_FILE, Places, git_folder


def store(places: Places) -> Path:
    return places.state / "trusted.json"


def grant(places: Places) -> None:
    make_state_folder(places)
    update_json(store(places), lambda projects: projects.update({str(places.project): True}))


def is_granted(places: Places) -> bool:
    return read_json(store(places)).get(str(places.project)) is True


def is_granted_by_claude(places: Places, claude_state: Json) -> bool:
    projects = claude_state.get("projects")
    entry = projects.get(str(places.project)) if isinstance(projects, dict) else None
    return isinstance(entry, dict) and entry.get("hasTrustDialogAccepted") is True


def make_state_folder(places: Places) -> None:
    try:
        places.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot create {places.state}: {error.strerror}. Set REINS_HOME to another folder.") from None


def restrict(layers: list[Layer], places: Places) -> list[Layer]:
    """The layers as they apply in an untrusted project."""
    tables = [_permitted(layer, places) for layer in layers]
    own = [layer for layer, table in zip(layers, tables, strict=True) if table is None]
    sandboxed = any(layer.read("sandbox.enabled", bool) for layer in own)
    return [
        layer if table is None else _restricted(layer, table, sandboxed)
        for layer, table in zip(layers, tables, strict=True)
    ]


def _permitted(layer: Layer, places: Places) -> Json | None:
    """What a layer may set without trust. None means anything, because it is the user's own."""
    if layer.scope == "project":
        return HARMLESS
    if layer.scope != "local" or layer.path is None:
        return None
    folder = layer.path.parents[1]
    git = git_folder(places.checkout if folder == places.launch else folder)
    if _is_disguised(layer.path) or (git and _may_be_tracked(git)):
        return HARMLESS
    # An untracked file may still have come in an archive, `.git` and all: its rules count, but it starts no program.
    return None if folder == places.home else HARMLESS | {"permissions": dict}


def _is_disguised(path: Path) -> bool:
    """True if a repository could supply this file under another name: by a link, a submodule or case folding."""
    try:
        return any(step.is_symlink() or step.name not in os.listdir(step.parent) for step in (path, path.parent)) or (
            os.path.lexists(path.parent / ".git")
        )
    except OSError:
        return True


def _may_be_tracked(git: Path) -> bool:
    """Index versions 2 and 3 spell each path out. Version 4 abbreviates them, so there the answer is "maybe"."""
    for index in (git / "index", *git.glob("sharedindex.*")):
        if not os.path.lexists(index):
            continue
        try:
            content = index.read_bytes() if index.is_file() else b""
        except OSError:
            return True
        if content[:8] not in (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3") or f"{LOCAL_FILE}\0".encode() in content.lower():
            return True
    return False


def _restricted(layer: Layer, table: Json, sandboxed: bool) -> Layer:
    kept, held = _split(layer.data, table)
    sandbox = kept.get("sandbox", {})
    if sandbox.get("enabled") and not sandboxed and "autoAllowBashIfSandboxed" not in sandbox:
        # Turning the sandbox on tightens, but by default it also lets commands run without a prompt.
        sandbox["autoAllowBashIfSandboxed"] = False
        held.setdefault("sandbox", {})["autoAllowBashIfSandboxed"] = True
    return Layer(layer.scope, layer.path, kept, held)


def _split(data: Json, table: Json) -> tuple[Json, Json]:
    kept: Json = {}
    held: Json = {}
    for key, value in data.items():
        permitted: Any = table.get(key)
        if isinstance(permitted, dict) and isinstance(value, dict):
            kept[key], inner = _split(value, permitted)
            if inner:
                held[key] = inner
        elif _fits(value, permitted):
            kept[key] = value
        elif value not in (None, [], {}):
            held[key] = value
    return kept, held


def _fits(value: object, permitted: Any) -> bool:
    if isinstance(permitted, bool):
        return value is permitted
    return permitted is not None and not isinstance(permitted, dict) and isinstance(value, permitted)
