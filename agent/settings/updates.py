"""Changing permissions while running: "don't ask again", and the updates that hosts and hooks send."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec import Struct

from agent import UserError
from agent.settings import approved, trust
from agent.settings.files import read_json, update_json
from agent.settings.layers import merge
from agent.settings.places import LOCAL_FILE, PROJECT_FILE
from agent.settings.rules import directory, parse_mode
from permissions import Decision, Rule, RuleError, Source, parse_rule
from permissions.git_layout import (
    shared_folder,
)
from tools.text import Json

if TYPE_CHECKING:
    from agent.settings.load import Config
    from agent.settings.places import Places
    from permissions import ShellProfile

ACCEPT_EDITS = {"type": "setMode", "mode": "acceptEdits", "destination": "session"}
AUTO = ACCEPT_EDITS | {"mode": "auto"}
_PLACES = {"localSettings": "this project", "projectSettings": "this project", "userSettings": "every project"}
_FILE_TOOLS = ("Read", "Edit", "Write", "MultiEdit", "NotebookEdit", "Grep", "Glob")


class RuleValue(Struct, rename="camel"):
    tool_name: str
    rule_content: str | None = None

    @property
    def text(self) -> str:
        return f"{self.tool_name}({self.rule_content})" if self.rule_content else self.tool_name


class Update(Struct):
    type: Literal["addRules", "replaceRules", "removeRules", "setMode", "addDirectories", "removeDirectories"]
    destination: Literal["session", "cliArg", "localSettings", "projectSettings", "userSettings"] | None = None
    behavior: Decision | None = None
    rules: list[RuleValue] = []
    mode: str | None = None
    directories: list[str] = []


def describe_update(raw: Json) -> str:
    update = msgspec.convert(raw, Update)
    what = ", ".join([*(rule.text for rule in update.rules), *update.directories]) or f"{update.mode} mode"
    return f"{what} in {_PLACES.get(update.destination or '', 'this session')}"


def always_updates(
    config: Config, tool: str, input: Json, *, cwd: Path | None = None, shell: ShellProfile | None = None
) -> list[Json]:
    """What "don't ask again" would do for this call. Empty when it is not on offer."""
    if config.managed_rules_only:
        return []
    by_destination: dict[str, list[str]] = {}
    for text in config.policy.rules_to_save(tool, input, cwd=cwd, shell=shell):
        destination = "session" if text.partition("(")[0] in _FILE_TOOLS else "localSettings"
        by_destination.setdefault(destination, []).append(text)
    return [rules_update("addRules", texts, "allow", destination) for destination, texts in by_destination.items()]


def rules_update(kind: str, texts: list[str], behavior: Decision, destination: str) -> Json:
    """An update in the control protocol's form, from rules as people write them."""
    rules = []
    for text in texts:
        name, parenthesis, rest = text.partition("(")
        if parenthesis and not rest.endswith(")"):
            raise UserError(f"The rule {text} lacks its closing parenthesis.")
        rules.append({"toolName": name} | ({"ruleContent": rest[:-1]} if parenthesis else {}))
    return {"type": kind, "rules": rules, "behavior": behavior, "destination": destination}


def apply_updates(config: Config, updates: list[Json]) -> list[str]:
    """Apply updates, and return notes for the user on any that last only until exit. Invalid ones change nothing."""
    try:
        parsed = msgspec.convert(updates, list[Update])
    except msgspec.ValidationError as error:
        raise UserError(f"Invalid permission update: {error}") from None
    for update in parsed:
        _check(config, update)
    return [note for update in parsed if (note := _apply(config, update))]


def _check(config: Config, update: Update) -> None:
    if update.type == "setMode":
        config.permitted_mode(update.mode)
    elif update.type.endswith("Directories"):
        _directories(config, update)
    elif config.managed_rules_only:
        raise UserError("Rules cannot be changed: managed settings permit only their own.")
    elif update.type != "removeRules" or update.behavior is None:
        _session_rules(config, update)


def _apply(config: Config, update: Update) -> str | None:
    """Whatever cannot be saved, or is saved where it does not count, still holds until exit."""
    note = None
    if path := _destination(config, update.destination):
        try:
            _save(config, path, update)
            config.reload()
        except UserError as error:
            note = f"{error} The change lasts until exit."
        else:
            layer = next((layer for layer in config.layers if layer.path == path), None)
            waits = layer and layer.scope == "project" and layer.held_back.get("permissions")
            if waits and update.behavior in ("allow", None):
                note = f"Saved to {path}, but later runs use it only once the project is trusted."
            elif layer and update.type != "setMode":
                return None
    _change_session(config, update)
    return note


def _destination(config: Config, destination: str | None) -> Path | None:
    places = config.places
    return {
        "localSettings": places.project / LOCAL_FILE,
        "projectSettings": places.project_folders[0] / PROJECT_FILE,
        "userSettings": places.state / "settings.json",
    }.get(destination or "session")


def save_setting(config: Config, key: str, value: object, destination: str) -> Path:
    """Set `key`, or `outer.inner`, and give the file. An object joins the one that is there."""
    path = _destination(config, destination)
    assert path
    _prepare(config, path, destination)
    if destination == "localSettings" and not os.path.lexists(path):
        ignore_local_file(config.places.project)
    outer, _, inner = key.rpartition(".")
    change = {outer: {inner: value}} if outer else {key: value}
    _write(config, path, lambda data: data.update(merge(data, change)))
    config.reload()
    return path


def remove_setting(config: Config, key: str, inner: str, destination: str) -> None:
    """Take `inner` out of the object under `key`, if the file has it."""
    path = _destination(config, destination)
    assert path
    if path.parent != config.places.claude and isinstance(old := read_json(path).get(key), dict) and inner in old:
        _prepare(config, path, destination)
        update_json(path, lambda data: data.get(key, {}).pop(inner, None))
        config.reload()


def check_is_ours(places: Places, path: Path) -> None:
    if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(places.claude)):
        raise UserError(f"{path} was not saved: Reins never writes in {places.claude}.")


def _prepare(config: Config, path: Path, destination: str | None) -> None:
    check_is_ours(config.places, path)
    if destination == "userSettings":
        trust.make_state_folder(config.places)
    elif not config.trusted and not Path(os.path.realpath(path)).is_relative_to(path.parents[1]):
        raise UserError(f"{path} was not saved: it is a link that leads out of an untrusted project.")


def _save(config: Config, path: Path, update: Update) -> None:
    places = config.places
    _prepare(config, path, update.destination)

    def change(data: Json) -> None:
        permissions = data["permissions"] = data.get("permissions") or {}
        if not isinstance(permissions, dict):
            raise UserError(f"{path} was not saved: its permissions are not an object.")
        if update.type == "setMode":
            permissions["defaultMode"] = parse_mode(update.mode)
            return
        key = _key(update)
        old = permissions.get(key) or []
        if not isinstance(old, list):
            raise UserError(f"{path} was not saved: its permissions.{key} is not a list.")
        permissions[key] = _changed(old, _entries(config, update), update.type)

    if update.destination == "localSettings":
        # First, so that another run which sees the file change also finds the record.
        trust.make_state_folder(places)
        saved = parse_mode(update.mode) if update.type == "setMode" else _entries(config, update)
        approved.record(places, path, {_key(update): saved}, remove=update.type.startswith("remove"))
        if not os.path.lexists(path):
            ignore_local_file(places.project)
    _write(config, path, change)


def _write(config: Config, path: Path, change: Callable[[Json], None]) -> None:
    """The user's own choice counts at once, and brings along no other change of the file that a hook has blocked."""
    update_json(path, change)
    if path in config.pinned:
        change(config.pinned[path])


def _key(update: Update) -> str:
    """What an update changes under `permissions`."""
    if update.type == "setMode":
        return "defaultMode"
    return "additionalDirectories" if update.type.endswith("Directories") else str(update.behavior)


def _entries(config: Config, update: Update) -> list[str]:
    if update.type.endswith("Rules"):
        return [rule.text for rule in update.rules]
    absolute = [str(path) for path in _directories(config, update)]
    return absolute + update.directories if update.type == "removeDirectories" else absolute


def _changed(old: list[str], entries: list[str], kind: str) -> list[str]:
    if kind.startswith("remove"):
        return [entry for entry in old if entry not in entries]
    kept = old if kind.startswith("add") else []
    return kept + [entry for entry in dict.fromkeys(entries) if entry not in kept]


def _change_session(config: Config, update: Update) -> None:
    policy = config.policy
    if update.type == "setMode":
        config.set_mode(update.mode)
    elif update.type.endswith("Directories"):
        named = _directories(config, update)
        others = [path for path in policy.directories if path not in named]
        policy.directories[:] = others + named if update.type == "addDirectories" else others
    else:
        texts = _entries(config, update)

        def goes(rule: Rule) -> bool:
            same_list = rule.source.scope == "session" and rule.behavior == update.behavior
            return same_list and (update.type == "replaceRules" or rule.text in texts)

        added = [] if update.type == "removeRules" else _session_rules(config, update)
        policy.set_rules([rule for rule in policy.rules if not goes(rule)] + added)


def _directories(config: Config, update: Update) -> list[Path]:
    return list(dict.fromkeys(directory(text, config.places.launch, config.places) for text in update.directories))


def _session_rules(config: Config, update: Update) -> list[Rule]:
    if update.behavior is None:
        raise UserError(f"Invalid permission update: {update.type} needs a behavior.")
    rules = []
    for text in dict.fromkeys(rule.text for rule in update.rules):
        try:
            rules.append(parse_rule(text, update.behavior, Source("session", None, config.places.launch)))
        except RuleError as error:
            raise UserError(f"Cannot use the {update.behavior} rule {text}: {error}") from None
    return rules


def ignore_local_file(project: Path) -> None:
    local = project / LOCAL_FILE
    ignores = local.with_name(".gitignore")
    try:
        local.parent.mkdir(exist_ok=True)
        if not os.path.lexists(ignores):
            # This outranks the project's other patterns, and holds in a repository that is only made later.
            ignores.write_text(f"/{local.name}\n/{ignores.name}\n")
        elif (git := Path(shared_folder(str(project)))).is_dir():
            _exclude(git / "info/exclude", f"/{LOCAL_FILE}".encode())
    except OSError as error:
        raise UserError(f"Cannot save {local}: {error.strerror}.") from None


def _exclude(file: Path, pattern: bytes) -> None:
    if file.resolve() != file:  # In a downloaded repository, a link could lead to any file.
        return
    file.parent.mkdir(exist_ok=True)
    with file.open("a+b") as opened:
        opened.seek(0)
        if pattern not in opened.read().splitlines():
            opened.write(b"\n" + pattern + b"\n")
