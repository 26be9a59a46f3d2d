"""Finding the plugins that flags and settings name, whether Reins or Claude Code installed them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from agent import UserError
from agent.definitions import enabled_identities
from agent.definitions.plugin import MANIFEST, Plugin
from agent.definitions.variables import option_variable
from agent.features.plugins.index import (
    Catalogue,
    claude_installs,
    claude_marketplaces,
    is_name,
    picks_skills,
    read_index,
    whole_manifest,
)
from agent.features.plugins.restrictions import check_installed
from agent.options import Options
from agent.settings.load import Config
from agent.settings.places import Places, locate
from agent.text import to_json
from tools.text import Json, as_object


def enabled_plugins(config: Config, options: Options, warn: Callable[[str], None]) -> list[Plugin]:
    folders, places = options.plugin_dir + options.plugin_dir_no_mcp, config.places
    plugins = _find_plugins(config, folders, enabled_identities(config, options), warn)
    without = {os.path.realpath(locate(text, places.launch, places.home)) for text in options.plugin_dir_no_mcp}
    for plugin in plugins:
        plugin.brings_servers = str(plugin.root) not in without
    return plugins


def _find_plugins(
    config: Config, folders: Iterable[str], enabled: Iterable[str], warn: Callable[[str], None]
) -> list[Plugin]:
    """A plugin given by its folder takes the place of an installed one of the same name."""
    places = config.places
    plugins: dict[str, Plugin] = {}
    warn = cache(warn)  # Parts are looked up more than once.
    for is_folder, text in [*((True, text) for text in folders), *((False, text) for text in enabled)]:
        try:
            root, entry = (locate(text, places.launch, places.home), {}) if is_folder else find_installed(text, places)
            if not is_folder:
                check_installed(text, config)
            plugin = _open(Path(os.path.realpath(root)), entry, "" if is_folder else text, config, warn)
        except (UserError, OSError, ValueError) as error:
            warn(f"Skipped the plugin {text}: {error}")
        else:
            plugins.setdefault(plugin.name, plugin)
    return list(plugins.values())


def read_plugin(root: Path, entry: Json, name: str, warn: Callable[[str], None]) -> Plugin:
    """Without its variables. `name` serves if the manifest has none."""
    if not os.path.isdir(root):
        raise UserError(f"{root} is not a folder.")
    manifest = whole_manifest(root, entry)
    if not is_name(name := manifest.get("name") or name):
        raise UserError(f"{root / MANIFEST}: the name {name!r} may hold only letters, digits, `-`, `_` and `.`.")
    return Plugin(name, root, manifest, {}, warn, picks_skills=picks_skills(entry))


def _open(root: Path, entry: Json, identity: str, config: Config, warn: Callable[[str], None]) -> Plugin:
    name = identity.partition("@")[0] or re.sub(r"[^\w.-]+", "-", root.name).strip(".-")
    plugin = read_plugin(root, entry, name, warn)
    plugin.is_forced = bool(identity) and (config.managed("enabledPlugins", Json) or {}).get(identity) is True
    identity = identity or f"{plugin.name}@inline"
    variables = {
        "CLAUDE_PLUGIN_ROOT": str(root),
        "CLAUDE_PLUGIN_DATA": str(_data_folder(identity, config.places)),
        "CLAUDE_PROJECT_DIR": str(config.places.project_dir),
    }
    plugin.variables = variables | _options(plugin.manifest, identity, plugin.name, config)
    return plugin


def find_installed(identity: str, places: Places) -> tuple[Path, Json]:
    """A plugin's folder, and its marketplace's entry for it. Our copy comes before Claude Code's."""
    name, _, marketplace = identity.partition("@")
    if not (is_name(name) and is_name(marketplace)):
        raise UserError("a key of enabledPlugins has the form name@marketplace.")
    if ours := read_index(places).plugins.get(identity):
        return ours.root(places), ours.entry
    records = claude_installs(places).get(identity, [])
    here = [str(folder) for folder in (places.project, *places.project_folders)]
    for record in sorted(records, key=lambda record: (record.get("projectPath") not in here, "projectPath" in record)):
        if isinstance(path := record.get("installPath"), str) and os.path.isabs(path) and os.path.isdir(path):
            return Path(path), as_object(record.get("entryDeclarations")) or _claude_entry(name, marketplace, places)
    return _claude_cache(name, marketplace, places), _claude_entry(name, marketplace, places)


def _claude_cache(name: str, marketplace: str, places: Places) -> Path:
    cached = places.claude / "plugins/cache" / marketplace / name
    if any(os.path.exists(cached / part) for part in (MANIFEST, "skills", "commands", "hooks", "agents")):
        return cached
    if versions := [path for path in cached.glob("*") if path.is_dir() and not (path / ".orphaned_at").exists()]:
        return max(versions, key=_version)
    raise UserError(f"it is not installed. Run `reins plugin install {name}@{marketplace}`.")


def _version(folder: Path) -> tuple[list[int], float]:
    """A folder is named by a version number or by a commit, which says nothing about its age."""
    found = re.match(r"v?(\d+(?:\.\d+)+)", folder.name)
    return [int(part) for part in found[1].split(".")] if found else [], folder.stat().st_mtime


def _claude_entry(name: str, marketplace: str, places: Places) -> Json:
    try:
        location = claude_marketplaces(places).get(marketplace, {}).get("installLocation")
        usual = places.claude / "plugins/marketplaces" / marketplace
        return Catalogue.read(Path(location) if isinstance(location, str) else usual).entries.get(name, {})
    except UserError:  # The plugin has outlived its marketplace.
        return {}


def data_path(identity: str) -> Path:
    """From the state folder."""
    return Path("plugins/data", re.sub(r"[^A-Za-z0-9_-]", "-", identity))


def _data_folder(identity: str, places: Places) -> Path:
    """The folder that the plugin already keeps under Claude Code, or else one of ours."""
    relative = data_path(identity)
    if os.path.isdir(places.claude / relative):
        return places.claude / relative
    with suppress(OSError):  # Most plugins never use it.
        (places.state / relative).mkdir(parents=True, exist_ok=True)
    return places.state / relative


def _options(manifest: Json, identity: str, name: str, config: Config) -> dict[str, str]:
    chosen = config.get("pluginConfigs", dict[str, Json], {})
    values = {key: as_object(option).get("default") for key, option in as_object(manifest.get("userConfig")).items()}
    values |= as_object((chosen.get(identity) or chosen.get(name) or {}).get("options"))
    return {
        option_variable(key): value if isinstance(value, str) else to_json(value).decode()
        for key, value in values.items()
        if value is not None
    }
