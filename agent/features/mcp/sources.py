"""Which servers are configured: every source, in order of precedence."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from msgspec import Struct

from agent import UserError
from agent.features.mcp.spec import ServerEntry, parse_spec
from agent.settings.files import parse_json, read_json, update_json
from agent.settings.layers import managed_layers
from agent.settings.load import Config
from agent.settings.places import Places, locate
from agent.settings.trust import make_state_folder
from permissions.families import plain_mcp_name
from tools.text import Json, as_object

if TYPE_CHECKING:
    from agent.definitions.plugin import Plugin

SWITCHES = "mcpServerSwitches"
SECRETS = "clientSecrets"
PLUGINS_ONLY = "managed settings allow only the servers of plugins (strictPluginOnlyCustomization)"


def store_path(places: Places) -> Path:
    return places.state / "mcp.json"


def part(data: Any, *keys: str) -> Json:
    """The object under some keys, or an empty one."""
    for key in keys:
        data = as_object(data).get(key)
    return as_object(data)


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


class Problem(Struct):
    name: str
    """Empty when a whole file is at fault."""
    message: str


class _Source(Struct):
    scope: str
    origin: str
    servers: Any
    variables: dict[str, str] = {}


class Sources:
    def __init__(
        self, config: Config, flags: Iterable[str] = (), plugins: Iterable[Plugin] = (), *, only_flags: bool = False
    ) -> None:
        self.entries: dict[str, ServerEntry] = {}
        self.problems: list[Problem] = []
        self._config = config
        places = self._places = config.places
        self._stored = self._read(store_path(places))
        self._states = [(str(places.claude_state), config.claude_state), (str(store_path(places)), self._stored)]
        self._folders = [str(folder) for folder in dict.fromkeys((places.project, *places.project_folders))]
        self._switches = part(self._stored, "projects", str(places.project), SWITCHES)
        given = [_from_flag(text, config) for text in flags]
        managed = places.managed / "managed-mcp.json"
        if os.path.exists(managed):
            self._take(_Source("managed", str(managed), self._servers_in(managed)))
            for source in given:
                self._take(source, only_sdk=f"only the servers in {managed} may be used")
        else:
            refusal = PLUGINS_ONLY if config.locks("mcp") else ""
            for source in given if only_flags else (*map(_from_plugin, plugins), *self._from_files(), *given):
                self._take(source, only_sdk="" if source.scope == "plugin" else refusal)
        self._drop_unusable()

    def _from_files(self) -> Iterator[_Source]:
        """Lowest first."""
        config = self._config
        if "user" in config.sources:
            yield from (_Source("user", origin, state.get("mcpServers")) for origin, state in self._states)
        if "project" in config.sources:
            for path in (folder / ".mcp.json" for folder in self._places.project_folders):
                if os.path.lexists(path) and config.trusted:
                    yield _Source("project", str(path), self._servers_in(path))
        if "local" in config.sources:
            for origin, state in self._states:
                for folder in self._folders:
                    yield _Source("local", origin, part(state, "projects", folder).get("mcpServers"))

    def _read(self, path: Path) -> Json:
        try:
            return read_json(path)
        except UserError as error:
            self.problems.append(Problem("", f"{error} Its MCP servers are skipped."))
            return {}

    def _servers_in(self, path: Path) -> Any:
        if (data := self._read(path)) and "mcpServers" not in data:
            self.problems.append(Problem("", f'{path}: the servers must be under the key "mcpServers".'))
        return data.get("mcpServers")

    def _take(self, source: _Source, only_sdk: str = "") -> None:
        if not isinstance(source.servers, dict | None):
            self.problems.append(Problem("", f"{source.origin}: mcpServers must be an object, with a key a server."))
            return
        for name, raw in (source.servers or {}).items():
            enabled = self._switches.get(name, self._is_enabled(name, source.scope)) is True
            if source.scope == "project" and not enabled and name in self.entries:
                continue  # The user turned down the project's server, and keeps their own.
            try:
                spec = parse_spec(raw)
                if not name.strip():
                    raise ValueError("its name is empty")
            except ValueError as error:
                if not only_sdk:  # A namesake of lower rank is another server, which was not meant here.
                    self.entries.pop(name, None)
                self._skip(name, source.origin, str(error))
                continue
            if only_sdk and spec.type != "sdk":
                self._skip(name, source.origin, only_sdk)
                continue
            secret = str(part(self._stored, SECRETS, spec.url).get(spec.oauth.client_id, ""))
            enabled = enabled or source.scope == "dynamic"
            root = self._places.config_root
            variables = ({"CLAUDE_PROJECT_DIR": str(root)} if root else {}) | source.variables
            self.entries[name] = ServerEntry(name, spec, source.scope, source.origin, enabled, variables, secret)

    def _is_enabled(self, name: str, scope: str) -> bool:
        if name in self._names("disabledMcpServers"):
            return False
        if scope != "project":
            return True
        if name in self._names("disabledMcpjsonServers"):
            return False
        chosen = self._names("enabledMcpjsonServers")
        everything = self._config.get("enableAllProjectMcpServers", bool, None)
        return name in chosen or (not chosen if everything is None else everything)

    def _names(self, key: str) -> list[Any]:
        """From the settings, and from what Claude Code has noted for this project."""
        noted = (part(self._config.claude_state, "projects", folder).get(key) for folder in self._folders)
        return self._config.get(key, list[str], []) + [name for some in noted if type(some) is list for name in some]

    def _drop_unusable(self) -> None:
        managed = managed_layers(self._config.layers)
        allowed = [rules for layer in managed if (rules := layer.read("allowedMcpServers", list[Json])) is not None]
        is_locked = self._config.managed("allowManagedMcpServersOnly", bool)
        allowed = allowed or [None if is_locked else self._config.get("allowedMcpServers", list[Json], None)]
        denied = self._config.get("deniedMcpServers", list[Json], [])
        plain: dict[str, str] = {}
        for name, entry in reversed(list(self.entries.items())):
            unlisted = allowed != [None] and not any(self._is_among(entry, rules, strictly=True) for rules in allowed)
            if entry.spec.type != "sdk" and (unlisted or self._is_among(entry, denied)):
                cause = "allowedMcpServers or deniedMcpServers rules it out"
            elif (other := plain.setdefault(plain_mcp_name(name), name)) != name:
                cause = f"its tools would have the same names as those of {other}"
            else:
                continue
            self._skip(name, self.entries.pop(name).origin, cause)

    def _is_among(self, entry: ServerEntry, rules: list[Json], *, strictly: bool = False) -> bool:
        """Anyone can choose a name. Read `strictly`, it counts only where no rule gives a command or URL."""
        if not rules:
            return False
        spec = entry.spec.expanded(self._config.env)
        key = "serverCommand" if spec.type == "stdio" else "serverUrl"
        wanted = [rule[key] for rule in rules if key in rule]
        if spec.type == "stdio":
            matches = [spec.command, *spec.args] in wanted
        else:
            matches = any(_url_matches(spec.url, str(pattern)) for pattern in wanted)
        return matches or (not (strictly and wanted) and any(rule.get("serverName") == entry.name for rule in rules))

    def _skip(self, name: str, origin: str, cause: str) -> None:
        self.problems.append(Problem(name, f"{origin}: skipped the MCP server {name}: {cause}."))


def _url_matches(url: str, pattern: str) -> bool:
    """A `*` in the host stays in the host."""
    scheme, _, rest = pattern.partition("://")
    host, slash, path = rest.partition("/")
    try:
        target = urlsplit(url.strip())
    except ValueError:
        return False
    hosts = (target.netloc.rpartition("@")[2].lower(), (target.hostname or "").rstrip("."))
    at_host = fnmatchcase(target.scheme, scheme.lower()) and any(fnmatchcase(one, host.lower()) for one in hosts)
    return pattern == "*" or (at_host and (not slash or fnmatchcase(target.path or "/", f"/{path}")))


def _from_plugin(plugin: Plugin) -> _Source:
    servers = {f"plugin:{plugin.name}:{name}": raw for name, raw in plugin.mcp_servers().items()}
    return _Source("plugin", str(plugin.root), servers, dict(plugin.variables))


@lru_cache(maxsize=32)  # After /clear, a pipe or a script's temporary file cannot be read again.
def _from_flag(text: str, config: Config) -> _Source:
    if text.lstrip().startswith("{"):
        origin, data = "--mcp-config", parse_json(os.fsencode(text), "--mcp-config")
    elif os.path.exists(path := locate(text, config.places.launch, config.places.home)):
        origin, data = str(path), read_json(path, allow_pipe=True)
    else:
        raise UserError(f"--mcp-config: {text} is neither a file nor a JSON object. A prompt goes before this flag.")
    if data and "mcpServers" not in data:
        raise UserError(f'{origin}: the servers must be under the key "mcpServers".')
    return _Source("dynamic", origin, data.get("mcpServers"))
