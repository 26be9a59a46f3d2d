"""Everything that the settings files and flags say, as one object."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent import UserError
from agent.settings import approved, grants, trust
from agent.settings.files import parse_json, read_json
from agent.settings.layers import (
    KNOWN,
    KNOWN_PERMISSIONS,
    Layer,
    managed_files,
    managed_layers,
    merge,
    merged_value,
    settings_files,
)
from agent.settings.places import find_places, locate
from agent.settings.policy_helper import helper_settings
from agent.settings.rules import (
    BEHAVIORS,
    Skipped,
    check_spelling,
    directories_of,
    directory,
    parse_mode,
    rules_from_flags,
    rules_of,
)
from permissions import Mode, Policy, Rule
from tools.text import Json
from tools.variables import KEY_VARIABLES, switch

T = TypeVar("T")
D = TypeVar("D")

SOURCES = ("user", "project", "local")
AUTO_IS_OFF = "Auto mode is turned off by the setting disableAutoMode."


class Overrides(Struct):
    """What the command line says."""

    settings: str | None = None
    """A file, or JSON."""
    managed: str | None = None
    """JSON, from the program that runs Reins."""
    sources: list[str] | None = None
    config_root: str | None = None
    allow: list[str] = []
    ask: list[str] = []
    deny: list[str] = []
    mode: str | None = None
    directories: list[str] = []
    trust: bool | None = None
    """True for --trust, False for --no-trust."""
    store_trust: bool = True
    """False makes --trust last for this run only."""
    inherited: list[Rule] | None = None
    """See `Options.inherited_rules`."""


def load_config(cwd: Path, environ: Mapping[str, str], overrides: Overrides) -> Config:
    config = Config(cwd, environ, overrides)
    if overrides.trust and overrides.store_trust:
        trust.grant(config.places)
    return config


class Config:
    def __init__(self, cwd: Path, environ: Mapping[str, str], overrides: Overrides) -> None:
        self.places = places = find_places(cwd, environ, overrides.config_root)
        self.overrides = overrides
        self.sources = list(SOURCES) if overrides.sources is None else [name for name in overrides.sources if name]
        if unknown := [name for name in self.sources if name not in SOURCES]:
            raise UserError(f"Unknown setting source {unknown[0]!r}. Choose from {', '.join(SOURCES)}.")
        self.warnings: list[str] = []
        """Each is added once, so whoever shows them may empty the list."""
        self._warned: set[str] = set()
        self.skipped: list[Skipped] = []
        self.layers: list[Layer] = []
        """Lowest first. Those of an untrusted project hold only what may apply."""
        self.env: dict[str, str] = {}
        """The environment with the settings' `env` on top. It still holds Claude's keys."""
        self.provider_keys: dict[str, str] = {}
        """The variables that hold the keys of the `providers` setting. They are taken out of `env`."""
        self.pinned: dict[Path, Json] = {}
        """While hooks review each change, what counts as the content of these files."""
        self.refused: set[Path] = set()
        """The files, skills among them, whose latest change a hook has blocked."""
        self._environ = dict(environ)
        self._files = settings_files(places, self.sources)
        self._flag_layer = self._read_flag_layer()
        self._flag_changes: Json = {}
        self._from_helpers: dict[str, Json | None] = {}
        self._directories: list[Path] = []
        self._stamps: list[object] = []
        self.policy = Policy(
            root=places.launch,
            home=places.home,
            project=places.checkout,
            directories=[directory(text, places.launch, places) for text in overrides.directories],
            state=places.state,
            claude=places.claude,
            settings_files=self._guarded_files(),
        )
        self.refresh()
        self.policy.mode = self._first_mode()

    @overload
    def get(self, key: str, kind: type[T], default: D) -> T | D: ...
    @overload
    def get(self, key: str, kind: object, default: object) -> Any: ...
    def get(self, key: str, kind: Any, default: Any) -> Any:
        """A key's value, merged over the scopes and converted to `kind`. `outer.inner` reaches into an object."""
        merged = merged_value(self.layers, key)
        try:
            return default if merged is None else msgspec.convert(merged, kind)
        except msgspec.ValidationError as error:
            for layer in reversed(self.layers):
                layer.read(key, kind)  # Finds the file to blame.
            raise UserError(f"The scopes together give an invalid {key}: {error}") from None

    def managed(self, key: str, kind: Any) -> Any:
        """The value of a key that counts only in managed settings, or None."""
        layers = managed_layers(self.layers)
        for layer in layers:
            layer.read(key, kind)
        return merged_value(layers, key)

    def locks(self, kind: Literal["skills", "agents", "hooks", "mcp"]) -> bool:
        """Whether these may come only from plugins and from the administrator."""
        chosen = (
            layer.read("strictPluginOnlyCustomization", bool | list[Any]) for layer in managed_layers(self.layers)
        )
        return any(one is True or kind in (one or ()) for one in chosen)

    def turned_off(self, feature: Literal["Artifact", "BundledSkills", "Workflows"], variable: str) -> str:
        """The setting or the variable that turns a feature off, if any. No other can turn it back on."""
        for key, off in ((f"disable{feature}", True), (f"enable{feature}", False)):
            if any(layer.read(key, bool) is off for layer in self.layers):
                return key
        return variable if switch(self.env, variable) else ""

    @property
    def has_bundled_skills(self) -> bool:
        return not self.turned_off("BundledSkills", "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS")

    @property
    def hook_sources(self) -> Literal["none", "managed", "all"]:
        """Whose hooks and status line may run. Only managed settings can turn the managed ones off."""
        if self.managed("disableAllHooks", bool):
            return "none"
        is_narrowed = self.get("disableAllHooks", bool, False) or self.managed("allowManagedHooksOnly", bool)
        return "managed" if is_narrowed else "all"

    def refresh(self) -> None:
        """Take up changed files. If one has become broken, raise UserError and keep everything as it was."""
        managed = managed_files(self.places)
        flag_file = self._flag_layer and self._flag_layer.path
        paths = [*(path for _, path in self._files), *managed, *([flag_file] if flag_file else [])]
        if (stamps := [stamp(path) for path in paths]) != self._stamps:
            self._note_empty_files(paths)
            self._apply(self._read_layers(managed))
            self._stamps = stamps

    def change_flag_settings(self, changes: Json) -> None:
        """Replace keys of --settings, or remove them with None. After a UserError, nothing has changed."""
        earlier, self._flag_changes = self._flag_changes, self._flag_changes | changes
        try:
            self.reload()
        except UserError:
            self._flag_changes = earlier
            raise

    @property
    def files(self) -> list[tuple[str, Path]]:
        """Where the settings are looked for, by scope. The file of --settings is not among them."""
        return [*self._files, *(("managed", path) for path in managed_files(self.places))]

    def grant_trust(self) -> None:
        """Trust the project from now on, and apply what was held back."""
        trust.grant(self.places)
        self.trusted = True
        self._take_up_grants()

    def approve_local_rules(self) -> None:
        """Take the permissions in the local files as the user's own, without trusting the project."""
        trust.make_state_folder(self.places)
        for path, permissions in self.unapproved.items():
            approved.record(self.places, path, permissions)
        self._take_up_grants()

    def reload(self) -> None:
        """Read the files again, whether they have changed or not."""
        self._stamps = [None]
        self.refresh()

    @property
    def unapproved(self) -> dict[Path, Json]:
        """The permissions in each local file that wait, because nothing shows that the user saved them."""
        return {layer.path: held for layer in self.layers if layer.path and (held := approved.waiting(layer))}

    @cached_property
    def trusted(self) -> bool:
        if self.overrides.trust is not None:
            return self.overrides.trust
        return trust.is_granted(self.places) or trust.is_granted_by_claude(self.places, self.claude_state)

    @cached_property
    def claude_state(self) -> Json:
        """Claude Code's `~/.claude.json`. It rewrites that file as it runs, so a damaged one does not stop us."""
        path = self.places.claude_state
        try:
            return msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), type=Json)
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            self._warn([f"Ignored {path}, which cannot be read: {error}"])
            return {}

    @property
    def held_back(self) -> list[str]:
        """What the project would gain by trust. With nothing here, there is no reason to ask."""
        folders = self.places.project_folders if "project" in self.sources else []
        mcp = [folder for folder in folders if os.path.exists(folder / ".mcp.json")]
        own = [folder / ".claude" for folder in folders if os.path.isdir(folder / ".claude")]
        if not (mcp or own or any(layer.held_back for layer in self.layers)) or self.trusted:
            return []
        found = [grant for layer in self.layers for grant in grants.from_settings(layer)]
        found += [grant for folder in mcp for grant in grants.from_mcp_file(folder)]
        found += [grant for folder in own if folder != self.places.claude for grant in grants.from_definitions(folder)]
        return list(dict.fromkeys(found))

    @property
    def guard_hooks_held_back(self) -> bool:
        """PreToolUse hooks wait for trust and the user has chosen neither way. Bypass mode must not go on like that."""
        held = (layer.held_back.get("hooks") for layer in self.layers)
        return self.overrides.trust is None and any(isinstance(one, dict) and one.get("PreToolUse") for one in held)

    @property
    def has_providers(self) -> bool:
        """Those that wait for trust count."""
        return any("providers" in layer.data or "providers" in layer.held_back for layer in self.layers)

    def may_name_provider(self, model: str) -> bool:
        """Such a choice is not for an untrusted project to make, nor for a model that has read its files."""
        return "/" in model and self.has_providers

    @property
    def may_bypass(self) -> bool:
        key = "permissions.disableBypassPermissionsMode"
        return not any(layer.read(key, str | bool) for layer in self.layers)

    @property
    def may_use_auto(self) -> bool:
        keys = ("disableAutoMode", "permissions.disableAutoMode")
        return not any(layer.read(key, str | bool) for layer in self.layers for key in keys)

    @property
    def managed_rules_only(self) -> bool:
        return _managed_rules_only(self.layers)

    def set_mode(self, name: object) -> None:
        self.policy.mode = self.permitted_mode(name)

    def unknown_keys(self) -> list[tuple[Path | None, str]]:
        found = []
        for layer in self.layers:
            data = merge(layer.data, layer.held_back)
            found += [(layer.path, key) for key in data if key not in KNOWN]
            inner = data.get("permissions") or {}
            found += [(layer.path, f"permissions.{key}") for key in inner if key not in KNOWN_PERMISSIONS]
        return found

    def _take_up_grants(self) -> None:
        mode_was_untouched = self.policy.mode == self._first_mode()
        answered = set(map(approved.warning, self.unapproved))
        self.warnings[:] = [warning for warning in self.warnings if warning not in answered]
        self.reload()
        if mode_was_untouched:
            self.policy.mode = self._first_mode()

    def _note_empty_files(self, paths: list[Path]) -> None:
        """A failed or half-done save leaves an empty file, and that must not lift the restrictions which it held."""
        for path in paths:
            if os.path.isfile(path) and not os.path.getsize(path):
                message = f"{path} is empty. If it is meant to hold no settings, write {{}} in it."
                if any(rule.source.path == path and rule.is_restriction for rule in self.policy.rules):
                    raise UserError(message)
                self._warn([message])

    def _read_flag_layer(self) -> Layer | None:
        if not (text := self.overrides.settings):
            return None
        if text.lstrip().startswith("{"):
            return Layer("flag", None, parse_json(os.fsencode(text), "--settings"))
        path = locate(text, self.places.launch, self.places.home)
        if not os.path.exists(path):
            raise UserError(f"--settings: {text} is neither a file nor a JSON object.")
        return Layer("flag", path if path.is_file() else None, read_json(path, allow_pipe=True))

    def _read_layers(self, managed: list[Path]) -> list[Layer]:
        contents = ((scope, path, self.pinned.get(path, read_json(path))) for scope, path in self._files)
        layers = [Layer(scope, path, data) for scope, path, data in contents if data]
        # A script may delete its temporary file as soon as we have started.
        if (flag := self._flag_layer) and flag.path and self._stamps and flag.path.exists():
            flag = self._flag_layer = Layer("flag", flag.path, read_json(flag.path))
        if self._flag_changes:
            data = (flag.data if flag else {}) | self._flag_changes
            flag = Layer("flag", flag.path if flag else None, {k: v for k, v in data.items() if v is not None})
        if flag:
            layers.append(flag)
        administrators = [Layer("managed", path, data) for path in managed if (data := read_json(path))]
        administrators = self._from_helper(administrators) or administrators
        if self.overrides.managed:
            data = parse_json(os.fsencode(self.overrides.managed), "--managed-settings")
            layers.append(Layer("managed", None, trust.beside_administrators(data) if administrators else data))
        layers += administrators
        for layer in layers:
            check_spelling(layer)
        if any(layer.scope in ("project", "local") for layer in layers) and not self.trusted:
            return trust.restrict(layers, self.places)
        return layers

    def _from_helper(self, files: list[Layer]) -> list[Layer]:
        """What a `policyHelper` gives takes the place of the managed files. It runs once."""
        if not (naming := [layer for layer in files if layer.read("policyHelper", Json) is not None]):
            return []
        last = naming[-1]
        if (program := last.read("policyHelper.path", str) or "") not in self._from_helpers:
            milliseconds = last.read("policyHelper.timeoutMs", int)
            self._from_helpers[program] = helper_settings(program, milliseconds, self._environ)
        return [] if (data := self._from_helpers[program]) is None else [Layer("managed", last.path, data)]

    def _apply(self, layers: list[Layer]) -> None:
        skipped: list[Skipped] = []
        rules = self._rules(layers, skipped)
        directories = [path for layer in layers for path in directories_of(layer, self.places)]
        if (inherited := self.overrides.inherited) is not None:
            carried = [] if _managed_rules_only(layers) else [r for r in inherited if r.source.scope == "flag"]
            kept = [rule for rule in inherited if rule.is_restriction or rule in carried or rule in rules]
            rules, directories = [rule for rule in rules if rule.is_restriction] + kept, []
        env = self._environ | {name: value for layer in layers for name, value in _variables(layer).items()}
        if names := _key_variables(layers):
            self.provider_keys |= {name: env.pop(name) for name in names if name in env}
            env[KEY_VARIABLES] = " ".join(names)

        self.layers, self.env, self.skipped = layers, env, skipped
        self.policy.set_rules(rules)
        others = [path for path in self.policy.directories if path not in self._directories]
        self._directories = [path for path in dict.fromkeys(directories) if path not in others]
        self.policy.directories[:] = others + self._directories
        self._warn([*map(str, skipped), *map(approved.warning, self.unapproved)])

    def _rules(self, layers: list[Layer], skipped: list[Skipped]) -> list[Rule]:
        if _managed_rules_only(layers):
            if self.overrides.allow or self.overrides.ask or self.overrides.deny:
                self._warn(["Rules on the command line are ignored: managed settings permit only their own."])
            layers = managed_layers(layers)
            return [rule for layer in layers for rule in rules_of(layer, self.places, skipped)]
        rules = [rule for layer in layers for rule in rules_of(layer, self.places, skipped)]
        for behavior in BEHAVIORS:
            rules += rules_from_flags(getattr(self.overrides, behavior), behavior, self.places, skipped)
        return rules + [rule for rule in self.policy.rules if rule.source.scope == "session"]

    def _first_mode(self) -> Mode:
        if self.overrides.mode == "auto" and not self.may_use_auto:
            self._warn([f"{AUTO_IS_OFF} This run starts in default mode."])
            return "default"
        if self.overrides.mode:
            return self.permitted_mode(self.overrides.mode)
        for layer in reversed(self.layers):
            if name := layer.read("permissions.defaultMode", str):
                try:
                    if layer.scope in ("project", "local") and name in ("auto", "bypassPermissions"):
                        raise UserError(f"A project cannot select {name}. Use --permission-mode or your user settings.")
                    return self.permitted_mode(name)
                except UserError as error:
                    self._warn([f"{layer.where('defaultMode')}: ignored defaultMode. {error}"])
        return "default"

    def permitted_mode(self, name: object) -> Mode:
        mode = parse_mode(name)
        if mode == "bypassPermissions" and not self.may_bypass:
            raise UserError("bypassPermissions is turned off by the setting disableBypassPermissionsMode.")
        if mode == "auto" and not self.may_use_auto:
            raise UserError(AUTO_IS_OFF)
        return mode

    def _guarded_files(self) -> list[Path]:
        """Every file that decides permissions, in this run or the next."""
        files = [path for _, path in settings_files(self.places, SOURCES)]
        if self.places.config_root:
            files += [path for _, path in settings_files(replace(self.places, config_root=None), SOURCES)]
        files += [*managed_files(self.places), self.places.managed / "managed-settings.d", trust.store(self.places)]
        files.append(approved.store(self.places))
        files.append(self.places.state / "routines")  # Each holds its own rules, mode and budget.
        return files + ([self._flag_layer.path] if self._flag_layer and self._flag_layer.path else [])

    def _warn(self, warnings: list[str]) -> None:
        self.warnings += [warning for warning in dict.fromkeys(warnings) if warning not in self._warned]
        self._warned.update(warnings)


def stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _managed_rules_only(layers: list[Layer]) -> bool:
    return any(layer.read("allowManagedPermissionRulesOnly", bool) for layer in managed_layers(layers))


def _key_variables(layers: list[Layer]) -> list[str]:
    entries = [entry for layer in layers for entry in (layer.read("providers", dict[str, Json]) or {}).values()]
    names = (entry.get("keyVariable") for entry in entries)
    return [name for name in names if isinstance(name, str) and name.isidentifier()]


def _variables(layer: Layer) -> dict[str, str]:
    variables = {}
    for name, value in (layer.read("env", dict[str, str | bool | int | float | None]) or {}).items():
        if not name or "=" in name or "\0" in f"{name}{value}":
            raise UserError(f"{layer.where(name)}: {name!r} cannot be set as an environment variable.")
        if value is not None:
            variables[name] = str(value).lower() if isinstance(value, bool) else str(value)
    return variables
