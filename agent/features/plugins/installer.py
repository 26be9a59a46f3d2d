"""Installing, updating and removing plugins. A copy is fetched and shown, and counts only once it is agreed to."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from agent import UserError
from agent.definitions.plugin import Plugin
from agent.features.plugins.contents import Contents, contents_of
from agent.features.plugins.fetch import fetch_plugin, install_packages, needs_packages
from agent.features.plugins.files import copy_plugin, fingerprints, inside
from agent.features.plugins.find import data_path, read_plugin
from agent.features.plugins.index import PARTS, Catalogue, Index, Installed, is_name
from agent.features.plugins.marketplaces import Marketplaces
from agent.features.plugins.sources import Source
from agent.features.plugins.store import Store
from agent.settings.load import Config
from agent.settings.updates import remove_setting, save_setting
from agent.text import to_json
from tools.base import ToolError
from tools.text import Json, as_list, as_object, plural

DESTINATIONS = {"user": "userSettings", "project": "projectSettings", "local": "localSettings"}
ENTRY_FIELDS = (*PARTS, "name", "version", "strict", "userConfig", "monitors", "experimental", "dependencies")
"""Those that say what a plugin is. The others describe it, or say where it came from."""
MOST_FILES_NAMED = 20
STAGED = "plugin"


class User(Protocol):
    def say(self, *lines: str) -> None:
        """The lines hold a stranger's text."""

    def tabulate(self, rows: list[tuple[str, str]]) -> None:
        """Names and what there is to say of each, which are a stranger's text too."""

    async def agrees(self, question: str) -> bool: ...


class Staged(Struct):
    identity: str
    origin: str
    plugin: Plugin
    entry: Json
    files: dict[str, str]
    contents: Contents
    warnings: list[str]
    starts_enabled: bool

    @property
    def digest(self) -> str:
        return hashlib.sha256(to_json([self.entry, self.files])).hexdigest()

    @property
    def version(self) -> str:
        return str(self.plugin.manifest.get("version") or self.digest[:12])


class Installer:
    def __init__(self, config: Config, user: User) -> None:
        self._config, self._user = config, user
        self.store = Store(config.places)
        self.marketplaces = Marketplaces(config, self.store)

    async def install(self, identity: str, scope: str) -> None:
        if as_object(self._config.managed("enabledPlugins", Json)).get(identity) is False:
            raise UserError(f"Managed settings turn {identity} off.")
        if (old := self.store.index.plugins.get(identity)) and old.root(self._config.places).is_dir():
            self._user.say(f"{identity} is already installed. `reins plugin update {identity}` updates it.")
            self.switch(identity, True, scope)
        else:
            await self._take(identity, None, scope)

    async def update(self, identity: str) -> None:
        await self._take(identity, self.store.index.plugins[identity], "user")

    def remove(self, identity: str, scope: str = "", *, keep_data: bool) -> None:
        """The project's shared settings are changed only if `scope` names them."""
        for one in [scope] if scope else ["user", "local"]:
            remove_setting(self._config, "enabledPlugins", identity, DESTINATIONS[one])
        if scope and self.is_enabled(identity):
            self._user.say(f"Took {identity} out of the {scope} settings. Others enable it, so it stays installed.")
            return
        self.store.change(lambda index: index.plugins.pop(identity, None))
        is_shared = data_path(identity) in map(data_path, self.store.index.plugins)
        if not (keep_data or is_shared):
            shutil.rmtree(self._config.places.state / data_path(identity), ignore_errors=True)
        still = " Other settings still enable it: see `enabledPlugins`." if self.is_enabled(identity) else ""
        self._user.say(f"Removed {identity}.{still}")

    def is_enabled(self, identity: str) -> bool:
        return self._config.get("enabledPlugins", Json, {}).get(identity) not in (None, False, "false")

    def switch(self, identity: str, on: bool, scope: str) -> None:
        path = save_setting(self._config, "enabledPlugins", {identity: on}, DESTINATIONS[scope])
        state = "enabled" if on else "disabled"
        if self.is_enabled(identity) == on:
            self._user.say(f"{identity} is {state} in {path}.")
        elif scope == "user" or self._config.trusted:
            self._user.say(f"{identity} is {state} in {path}, but other settings overrule that here.")
        else:
            self._user.say(f"{identity} is {state} in {path}, which counts once you trust this project.")

    async def _take(self, identity: str, old: Installed | None, scope: str) -> None:
        """The plugin and those that it needs, all or none."""
        with self.store.scratch() as scratch:
            first, *needed = staged = await self._stage_all(identity, scratch)
            if old and first.digest == old.digest and old.root(self._config.places).is_dir() and not needed:
                self._user.say(f"{identity} is up to date ({old.version}).")
                return
            self._user.say(*(self._changes(first, old) if old else _description(first)))
            for one in needed:
                self._user.say("It needs:", *_description(one))
            if message := self._config.managed("pluginTrustMessage", str):
                self._user.say(*message.splitlines())
            question = f"{'Update' if old else 'Install'} {identity}?"
            if any(one.contents.runs for one in staged) and not await self._user.agrees(question):
                raise UserError("Nothing was changed.")
            for one in staged:
                if needs_packages(one.plugin.root):
                    await install_packages(one.plugin.root, self._config.env)
            self._commit(staged, needed if old else staged, scope)
        self._user.say(f"{'Updated' if old else 'Installed'} {identity} {first.version}.")

    def _commit(self, staged: list[Staged], new: list[Staged], scope: str) -> None:
        store, records = self.store, {}
        for one in staged:
            folder = store.keep(one.plugin.root, store.cache, one.identity)
            records[one.identity] = Installed(folder, one.version, one.digest, one.entry)
        before = store.index.plugins

        def take_back(index: Index) -> None:
            others = {identity: one for identity, one in index.plugins.items() if identity not in records}
            index.plugins = others | {identity: before[identity] for identity in records if identity in before}

        store.change(lambda index: index.plugins.update(records))
        try:
            for one in reversed(new):
                self.switch(one.identity, one.starts_enabled or one is not staged[0], scope)
        except UserError:
            store.change(take_back)
            raise

    async def _stage_all(self, identity: str, scratch: Path) -> list[Staged]:
        staged, wanted, installed = [], [identity], self.store.index.plugins
        for at, current in enumerate(wanted):  # The list grows as we go.
            name, _, marketplace = current.partition("@")
            source, catalogue = await self.marketplaces.open(marketplace)
            (folder := scratch / str(at)).mkdir()
            try:
                staged.append(await self._stage(current, _entry(catalogue, name), source, catalogue, folder))
                needs = list(_dependencies(staged[-1].plugin, marketplace, catalogue))
            except (UserError, ToolError, OSError) as error:
                cause = str(error).replace(f"{folder / STAGED}/", "")  # That copy is about to go.
                raise UserError(f"Cannot install {current}: {cause}") from None
            wanted += [other for other in dict.fromkeys(needs) if other not in wanted and other not in installed]
        return staged

    async def _stage(self, identity: str, listed: Json, home: Source, catalogue: Catalogue, folder: Path) -> Staged:
        entry = {key: listed[key] for key in ENTRY_FIELDS if key in listed}
        if isinstance(path := listed.get("source"), str):
            if home.kind == "url":
                raise UserError("Its source is a relative path, and its marketplace is only a JSON file.")
            path = catalogue.path_of(path)
            root, boundary = inside(catalogue.root, path), catalogue.root
            origin, entry["source"] = f"{home} {path}", path
        else:
            source = Source.read(path)
            (fetched := folder / "fetched").mkdir()
            root = boundary = await fetch_plugin(source, fetched, self._config.env, from_local=home.is_local)
            origin = str(source)
        warnings: list[str] = []
        copy_plugin(root, boundary, copy := folder / STAGED, warnings.append)
        plugin = read_plugin(copy, entry, listed["name"], lambda text: warnings.append(text.replace(f"{copy}/", "")))
        starts_enabled = listed.get("defaultEnabled", plugin.manifest.get("defaultEnabled")) is not False
        return Staged(
            identity, origin, plugin, entry, fingerprints(copy), contents_of(plugin), warnings, starts_enabled
        )

    def _changes(self, new: Staged, old: Installed) -> Iterator[str]:
        root, before, runs = old.root(self._config.places), [], new.contents.runs
        with suppress(UserError):  # Then all of the new copy counts as new.
            before = contents_of(read_plugin(root, old.entry, new.plugin.name, lambda text: None)).runs
        yield f"{new.identity} {old.version} -> {new.version}, from {new.origin}"
        changes = [f"  - {line}" for line in before if line not in runs]
        changes += [f"  + {line}" for line in runs if line not in before]
        if changes:
            yield from ("What it runs has changed:", *changes)
        else:
            yield "It runs the same commands as before." if runs else "It runs nothing by itself."
        files = fingerprints(root)
        gone = [name for name in files if name not in new.files and not _is_generated(name)]
        if changed := [name for name in new.files if files.get(name) != new.files[name]] + gone:
            more = ", ..." if len(changed) > MOST_FILES_NAMED else ""
            yield f"{plural(len(changed), 'file')} changed: {', '.join(changed[:MOST_FILES_NAMED])}{more}"
        yield from dict.fromkeys(new.warnings)


def describe(contents: Contents) -> Iterator[str]:
    yield from (f"  {line}" for line in contents.offers)
    yield "It runs or allows these, with your rights:" if contents.runs else "It runs nothing by itself."
    yield from (f"  {line}" for line in contents.runs)


def _description(staged: Staged) -> Iterator[str]:
    yield f"{staged.identity} {staged.version}, from {staged.origin}"
    yield from describe(staged.contents)
    yield from dict.fromkeys(staged.warnings)


def _entry(catalogue: Catalogue, name: str) -> Json:
    if name in (entries := catalogue.entries):
        return entries[name]
    if is_name(renamed := as_object(catalogue.data.get("renames")).get(name)):
        raise UserError(f"Its marketplace has renamed it. Install {renamed} instead.")
    raise UserError("Its marketplace does not list it. `reins plugin marketplace update` fetches the newest list.")


def _dependencies(plugin: Plugin, marketplace: str, catalogue: Catalogue) -> Iterator[str]:
    for declared in as_list(plugin.manifest.get("dependencies")):
        name, _, other = declared.partition("@") if isinstance(declared, str) else ("", "", "")
        name, other = (
            as_object(declared).get("name", name),
            as_object(declared).get("marketplace", other) or marketplace,
        )
        if not (is_name(name) and is_name(other)):
            raise UserError(f"Its dependency {declared!r} is not valid.")
        if other not in (marketplace, *as_list(catalogue.data.get("allowCrossMarketplaceDependenciesOn"))):
            raise UserError(f"It needs {name}@{other}, and its marketplace allows no dependency on {other}.")
        if version := as_object(declared).get("version"):
            plugin.warn(f"It asks for {name} {version}. Reins takes the version that the marketplace lists.")
        yield f"{name}@{other}"


def _is_generated(name: str) -> bool:
    return not {"node_modules", "__pycache__", ".venv"}.isdisjoint(name.split("/"))
