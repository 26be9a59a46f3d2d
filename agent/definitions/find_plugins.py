"""Finding the plugins that flags and settings name. Installing them is Claude Code's job."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from agent import UserError
from agent.definitions.plugin import MANIFEST, Plugin
from agent.definitions.variables import option_variable
from agent.settings.files import read_json
from agent.settings.load import Config
from agent.settings.places import Places, locate
from agent.text import to_json
from tools.text import Json

NAME = r"\w[\w.-]*"


def find_plugins(
    config: Config, folders: Iterable[str], enabled: Iterable[str], warn: Callable[[str], None]
) -> list[Plugin]:
    """A plugin given by its folder takes the place of an installed one of the same name."""
    places = config.places
    plugins: dict[str, Plugin] = {}
    warn = cache(warn)  # Parts are looked up more than once.
    for is_folder, text in [*((True, text) for text in folders), *((False, text) for text in enabled)]:
        try:
            root = locate(text, places.launch, places.home) if is_folder else _installed(text, places)
            plugin = _open(Path(os.path.realpath(root)), "" if is_folder else text, config, warn)
        except (UserError, OSError, ValueError) as error:
            warn(f"Skipped the plugin {text}: {error}")
        else:
            plugins.setdefault(plugin.name, plugin)
    return list(plugins.values())


def _open(root: Path, identity: str, config: Config, warn: Callable[[str], None]) -> Plugin:
    if not os.path.isdir(root):
        raise UserError(f"{root} is not a folder.")
    manifest = read_json(root / MANIFEST) or (_catalogue_entry(identity, config.places) if identity else {})
    name = manifest.get("name") or identity.partition("@")[0] or re.sub(r"[^\w.-]+", "-", root.name).strip(".-")
    if not isinstance(name, str) or not re.fullmatch(NAME, name):
        raise UserError(f"{root / MANIFEST}: the name {name!r} may hold only letters, digits, `-`, `_` and `.`.")
    identity = identity or f"{name}@inline"
    variables = {
        "CLAUDE_PLUGIN_ROOT": str(root),
        "CLAUDE_PLUGIN_DATA": str(_data_folder(identity, config.places)),
        "CLAUDE_PROJECT_DIR": str(config.places.launch),
    }
    return Plugin(name, root, manifest, variables | _options(manifest, identity, name, config), warn)


def _installed(identity: str, places: Places) -> Path:
    if not re.fullmatch(f"{NAME}@{NAME}", identity):
        raise UserError("a key of enabledPlugins has the form name@marketplace.")
    name, marketplace = identity.split("@")
    records = _object(read_json(places.claude / "plugins/installed_plugins.json").get("plugins")).get(identity)
    records = [_object(record) for record in (records if isinstance(records, list) else [records])]
    here = [str(folder) for folder in (places.project, *places.project_folders)]
    for record in sorted(records, key=lambda record: (record.get("projectPath") not in here, "projectPath" in record)):
        if isinstance(path := record.get("installPath"), str) and os.path.isabs(path) and os.path.isdir(path):
            return Path(path)
    cached = places.claude / "plugins/cache" / marketplace / name
    if any(os.path.exists(cached / part) for part in (MANIFEST, "skills", "commands", "hooks", "agents")):
        return cached
    if versions := [path for path in cached.glob("*") if path.is_dir() and not (path / ".orphaned_at").exists()]:
        return max(versions, key=_version)
    raise UserError(f"it is not installed under {cached}. Install it with Claude Code, or give --plugin-dir.")


def _version(folder: Path) -> tuple[list[int], float]:
    """A folder is named by a version number or by a commit, which says nothing about its age."""
    found = re.match(r"v?(\d+(?:\.\d+)+)", folder.name)
    return [int(part) for part in found[1].split(".")] if found else [], folder.stat().st_mtime


def _catalogue_entry(identity: str, places: Places) -> Json:
    """A plugin without a manifest may be described by its marketplace."""
    name, marketplace = identity.split("@")
    path = places.claude / "plugins/marketplaces" / marketplace / ".claude-plugin/marketplace.json"
    entries = read_json(path).get("plugins")
    return next((e for e in entries if _object(e).get("name") == name), {}) if isinstance(entries, list) else {}


def _data_folder(identity: str, places: Places) -> Path:
    """The folder that the plugin already keeps under Claude Code, or else one of ours."""
    relative = Path("plugins/data", re.sub(r"[^A-Za-z0-9_-]", "-", identity))
    if os.path.isdir(places.claude / relative):
        return places.claude / relative
    with suppress(OSError):  # Most plugins never use it.
        (places.state / relative).mkdir(parents=True, exist_ok=True)
    return places.state / relative


def _options(manifest: Json, identity: str, name: str, config: Config) -> dict[str, str]:
    chosen = config.get("pluginConfigs", dict[str, Json], {})
    values = {key: _object(option).get("default") for key, option in _object(manifest.get("userConfig")).items()}
    values |= _object((chosen.get(identity) or chosen.get(name) or {}).get("options"))
    return {
        option_variable(key): value if isinstance(value, str) else to_json(value).decode()
        for key, value in values.items()
        if value is not None
    }


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
