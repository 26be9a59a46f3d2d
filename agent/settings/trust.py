"""Whether the user trusts a project, and what it may do until then."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from agent import UserError
from agent.settings import approved
from agent.settings.files import read_json, update_json
from agent.settings.layers import BEFORE_TRUST, Layer
from agent.settings.places import LOCAL_FILE, Places
from tools.text import Json

_ONLY_RESTRICT = ("deniedMcpServers", "permissions", *(key for key in BEFORE_TRUST if key.startswith("disable")))
_LOCKS = {"allowManagedHooksOnly": True, "strictPluginOnlyCustomization": bool | list}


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
        if not places.state.is_dir():
            places.state.mkdir(mode=0o700, parents=True, exist_ok=True)
            if places.state.resolve().is_relative_to(places.project):
                (places.state / ".gitignore").write_text("*\n")
    except OSError as error:
        raise UserError(f"Cannot create {places.state}: {error.strerror}. Set REINS_HOME to another folder.") from None


def restrict(layers: list[Layer], places: Places) -> list[Layer]:
    """The layers as they apply in an untrusted project."""
    sandboxed = any(layer.read("sandbox.enabled", bool) for layer in layers if _is_users(layer, places))
    permitted = BEFORE_TRUST
    if any("providers" in layer.data for layer in layers):  # A model's name then says who gets the conversation.
        permitted = {key: kind for key, kind in permitted.items() if key not in ("model", "fallbackModel")}
    return [layer if _is_users(layer, places) else _restricted(layer, places, permitted, sandboxed) for layer in layers]


def beside_administrators(data: Json) -> Json:
    """A host program's managed settings, on a machine that has its own. They may only restrict further."""
    kept, held = _split(data, {key: BEFORE_TRUST[key] for key in _ONLY_RESTRICT} | _LOCKS)
    if held:
        raise UserError(f"--managed-settings: this machine has managed settings, so it cannot set {', '.join(held)}.")
    return kept


def _is_users(layer: Layer, places: Places) -> bool:
    """A local file is not: a clone or an archive can bring one along."""
    return layer.scope not in ("project", "local") or layer.path == places.home / LOCAL_FILE


def _restricted(layer: Layer, places: Places, permitted: Json, sandboxed: bool) -> Layer:
    kept, held = _split(layer.data, permitted)
    sandbox = kept.get("sandbox", {})
    if sandbox.get("enabled") and not sandboxed and "autoAllowBashIfSandboxed" not in sandbox:
        # Turning the sandbox on tightens, but by default it also lets commands run without a prompt.
        sandbox["autoAllowBashIfSandboxed"] = False
        held.setdefault("sandbox", {})["autoAllowBashIfSandboxed"] = True
    restricted = Layer(layer.scope, layer.path, kept, held)
    approved.release(restricted, places)
    return restricted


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
