"""The words after `reins plugin` and `/plugin`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from msgspec import Struct

from agent import UserError
from agent.features.plugins.contents import contents_of
from agent.features.plugins.find import find_installed, read_plugin
from agent.features.plugins.index import Catalogue, claude_installs
from agent.features.plugins.installer import DESTINATIONS, Installer, User, describe
from agent.features.plugins.marketplaces import CLAUDES, OURS, Marketplace
from agent.features.plugins.sources import Source
from agent.settings.load import Config
from agent.settings.places import locate
from agent.settings.updates import save_setting
from agent.subcommand import Parser
from tools.base import ToolError
from tools.text import Json, plural

Arguments = argparse.Namespace

REFUSED = {
    **dict.fromkeys(("init", "new"), "Make a folder with skills/NAME/SKILL.md, and try it with --plugin-dir."),
    **dict.fromkeys(("prune", "autoremove"), "`reins plugin remove` removes a plugin that nothing needs any more."),
    **dict.fromkeys(("eval", "test"), "`reins plugin validate` checks its files."),
    "tag": "Run `reins plugin validate`, and then `git tag NAME--vVERSION`.",
    "configure": "Put its options in the `pluginConfigs` setting.",
    "restore-set-aside": "`reins plugin install` fetches a plugin again.",
}
"""Claude Code's actions that have no counterpart here."""


class Findings(Struct):
    errors: list[str]
    warnings: list[str]


Validate = Callable[[Path], Findings]


class Help(Exception):
    """The user asked for this text, which each front end shows in its own way."""


class _Parser(Parser):
    def print_help(self, file: object = None) -> NoReturn:
        raise Help(self.format_help().rstrip())


class PluginCommands:
    def __init__(self, config: Config, user: User, validate: Validate) -> None:
        self._config, self._user, self._validate = config, user, validate
        self._installer = Installer(config, user)
        self._store, self._marketplaces = self._installer.store, self._installer.marketplaces

    def installed(self) -> list[Json]:
        """Ours and Claude Code's, with the fields of `claude plugin list --json`."""
        found = {
            identity: (record.get("version", ""), record.get("installPath"), CLAUDES)
            for identity, records in claude_installs(self._config.places).items()
            for record in records[:1]
        }
        for identity, one in self._store.index.plugins.items():
            found[identity] = (one.version, str(one.root(self._config.places)), OURS)
        is_enabled = self._installer.is_enabled
        return [
            {
                "id": identity,
                "version": version,
                "enabled": is_enabled(identity),
                "installPath": path,
                "installedBy": by,
            }
            for identity, (version, path, by) in sorted(found.items())
        ]

    def available(self) -> dict[str, str]:
        """The description of each plugin in the marketplaces that have been fetched."""
        return {
            f"{name}@{marketplace.name}": str(entry.get("description", ""))
            for marketplace in self._marketplaces.all().values()
            for name, entry in _entries(marketplace).items()
        }

    async def install(self, given: Arguments) -> None:
        identity = given.plugin if "@" in given.plugin else _one(given.plugin, self.available(), "in a marketplace")
        await self._installer.install(identity, given.scope)

    async def update(self, given: Arguments) -> None:
        identities = [self._ours(given.plugin)] if given.plugin else list(self._store.index.plugins)
        refreshed = set()

        async def update(identity: str) -> None:
            if (marketplace := identity.partition("@")[2]) not in refreshed:
                await self._marketplaces.refresh(marketplace)
                refreshed.add(marketplace)
            await self._installer.update(identity)

        await self._each(identities, update, "Reins has installed no plugin.")

    async def remove(self, given: Arguments) -> None:
        self._installer.remove(self._ours(given.plugin), given.scope, keep_data=given.keep_data)

    async def enable(self, given: Arguments) -> None:
        self._installer.switch(self._any(given.plugin), True, given.scope)

    async def disable(self, given: Arguments) -> None:
        self._installer.switch(self._any(given.plugin), False, given.scope)

    async def details(self, given: Arguments) -> None:
        root, entry = find_installed(identity := self._any(given.plugin), self._config.places)
        plugin = read_plugin(root, entry, identity.partition("@")[0], self._user.say)
        self._user.say(f"{identity}, in {root}", *describe(contents_of(plugin)))

    async def validate(self, given: Arguments) -> None:
        places = self._config.places
        found = self._validate(locate(given.path, places.launch, places.home))
        lines = [*(f"error: {text}" for text in found.errors), *(f"warning: {text}" for text in found.warnings)]
        if lines:
            self._user.say(*(line.replace(f" {places.launch}/", " ") for line in lines))
        warnings = plural(len(found.warnings), "warning")
        if found.errors or (given.strict and found.warnings):
            raise UserError(f"Validation failed, with {plural(len(found.errors), 'error')} and {warnings}.")
        self._user.say(f"Validation passed with {warnings}." if found.warnings else "Validation passed.")

    async def list_plugins(self, given: Arguments) -> None:
        installed, available = self.installed(), self.available() if given.available else {}
        if given.json:
            offered = [{"pluginId": identity, "description": about} for identity, about in available.items()]
            self._say_json({"installed": installed, "available": offered} if given.available else installed)
        elif given.available:
            self._list([*available.items()], "No marketplace offers a plugin. `reins plugin marketplace add` adds one.")
        else:
            rows = [(one["id"], summary(one)) for one in installed]
            self._list(rows, "No plugin is installed. `reins plugin list --available` shows what there is.")

    async def add_marketplace(self, given: Arguments) -> None:
        added = await self._marketplaces.add(Source.typed(given.source, self._config.places))
        if given.scope != "user":
            declared = {added.name: {"source": added.declared}}
            save_setting(self._config, "extraKnownMarketplaces", declared, DESTINATIONS[given.scope])
        self._user.say(f"Added the marketplace {added.name}, with {plural(len(_entries(added)), 'plugin')}.")

    async def update_marketplace(self, given: Arguments) -> None:
        async def update(name: str) -> None:
            fresh = await self._marketplaces.refresh(name)
            self._user.say(f"Updated the marketplace {name}, with {plural(len(_entries(fresh)), 'plugin')}.")

        await self._each([given.name] if given.name else list(self._marketplaces.all()), update, "There is none.")

    async def remove_marketplace(self, given: Arguments) -> None:
        if (owner := self._marketplaces.named(given.name).owner) != OURS:
            raise UserError(f"The marketplace {given.name} comes from {owner}. Remove it there.")
        for identity in self._store.index.plugins:
            if identity.endswith(f"@{given.name}"):
                self._installer.remove(identity, keep_data=True)
        self._store.change(lambda index: index.marketplaces.pop(given.name, None))
        self._user.say(f"Removed the marketplace {given.name}.")

    async def list_marketplaces(self, given: Arguments) -> None:
        known = self._marketplaces.all().values()
        if given.json:
            shown = [_public(one) | {"name": one.name, "installLocation": one.location} for one in known]
            self._say_json(shown)
        else:
            self._list([*map(_marketplace_row, known)], "There is none. `reins plugin marketplace add` adds one.")

    def _list(self, rows: list[tuple[str, str]], if_none: str) -> None:
        if rows:
            self._user.tabulate(rows)
        else:
            self._user.say(if_none)

    async def _each(self, names: list[str], act: Callable[[str], Awaitable[None]], if_none: str) -> None:
        """One failure does not hold up the others."""
        if not names:
            self._user.say(if_none)
        failures = []
        for name in names:
            try:
                await act(name)
            except (UserError, ToolError, OSError) as error:
                failures.append(f"{name}: {error}" if len(names) > 1 else str(error))
        if failures:
            raise UserError("\n".join(failures))

    def _any(self, written: str) -> str:
        return _one(written, (one["id"] for one in self.installed()), "installed")

    def _ours(self, written: str) -> str:
        if (identity := self._any(written)) not in self._store.index.plugins:
            raise UserError(
                f"Claude Code installed {identity}, and Reins changes none of its files. "
                "`reins plugin disable` turns it off, and `reins plugin install` fetches a copy of our own."
            )
        return identity

    def _say_json(self, value: object) -> None:
        self._user.say(*json.dumps(value, indent=2, default=str).split("\n"))


def summary(installed: Json) -> str:
    by = "" if installed["installedBy"] == OURS else f", installed by {installed['installedBy']}"
    return f"{installed['version']}, {'enabled' if installed['enabled'] else 'disabled'}{by}"


def parse(prog: str, words: list[str]) -> Arguments:
    """Its `run` takes a `PluginCommands` and the arguments themselves. Raises Help or UserError."""
    if words and words[0] in REFUSED:
        raise UserError(f"Reins has no `plugin {words[0]}`. {REFUSED[words[0]]}")
    top = _Parser(prog=prog, description="Install and manage plugins.")
    top.set_defaults(run=PluginCommands.list_plugins, json=False, available=False, yes=False)
    actions = top.add_subparsers(metavar="ACTION")
    shops = actions.add_parser("marketplace", aliases=["market"], help="add, list, update and remove marketplaces")
    shops.set_defaults(run=PluginCommands.list_marketplaces)
    shop_actions = shops.add_subparsers(metavar="ACTION")
    do = PluginCommands
    for parent, names, about, run, arguments in (
        (actions, "install i", "show what a plugin will run, and install it", do.install, "plugin --scope --yes"),
        (actions, "update", "show what has changed, and update one or all", do.update, "plugin? --scope? --yes"),
        (actions, "remove uninstall rm", "remove it and its data", do.remove, "plugin --scope? --keep-data --yes"),
        (actions, "enable", "turn an installed plugin on", do.enable, "plugin --scope"),
        (actions, "disable", "turn it off", do.disable, "plugin --scope"),
        (actions, "list", "list the installed plugins", do.list_plugins, "--available --json"),
        (actions, "details", "show what an installed plugin holds and runs", do.details, "plugin"),
        (actions, "validate", "check the files of a plugin or a marketplace", do.validate, "path --strict"),
        (shop_actions, "add", "add a marketplace", do.add_marketplace, "source --scope"),
        (shop_actions, "list", "list the marketplaces", do.list_marketplaces, "--json"),
        (shop_actions, "update", "fetch the newest list of one or all", do.update_marketplace, "name?"),
        (shop_actions, "remove rm", "remove a marketplace and its plugins", do.remove_marketplace, "name"),
    ):
        name, *aliases = names.split()
        parser = parent.add_parser(name, aliases=aliases, help=about, description=f"{about.capitalize()}.")
        parser.set_defaults(run=run)
        for argument in arguments.split():
            flags, options = _ARGUMENTS[argument]
            parser.add_argument(*flags, **options)
    return top.parse_args(words)


_ARGUMENTS: dict[str, tuple[list[str], Json]] = {
    "plugin": (["plugin"], {"help": "NAME or NAME@MARKETPLACE"}),
    "plugin?": (["plugin"], {"help": "NAME or NAME@MARKETPLACE", "nargs": "?"}),
    "name": (["name"], {}),
    "name?": (["name"], {"nargs": "?"}),
    "source": (["source"], {"help": "a folder, a git URL, GitHub's owner/repo, or the URL of a marketplace.json"}),
    "path": (["path"], {"help": "its folder or manifest, or a folder of skills, commands or agents"}),
    "--strict": (["--strict"], {"action": "store_true", "help": "fail on warnings too"}),
    "--scope": (["-s", "--scope"], {"choices": list(DESTINATIONS), "default": "user", "help": "whose settings say so"}),
    "--scope?": (["-s", "--scope"], {"choices": list(DESTINATIONS), "help": "all scopes share one copy"}),
    "--yes": (["-y", "--yes"], {"action": "store_true", "help": "do not ask"}),
    "--keep-data": (["--keep-data"], {"action": "store_true", "help": "leave the plugin's data folder"}),
    "--available": (["--available"], {"action": "store_true", "help": "list what the marketplaces offer"}),
    "--json": (["--json"], {"action": "store_true", "help": "print JSON"}),
}


def _one(written: str, identities: Iterable[str], where: str) -> str:
    found = [identity for identity in identities if written in (identity, identity.partition("@")[0])]
    if len(found) > 1:
        raise UserError(f"Say which you mean: {', '.join(found)}.")
    if not found:
        raise UserError(f"No plugin named {written} is {where}.")
    return found[0]


def _entries(marketplace: Marketplace) -> dict[str, Json]:
    with suppress(UserError):  # Installing from it names the cause.
        return Catalogue.read(marketplace.location).entries if marketplace.location else {}
    return {}


def _public(marketplace: Marketplace) -> Json:
    """A source in the settings may carry headers with a key."""
    return {
        key: marketplace.declared[key]
        for key in ("source", "repo", "url", "path", "ref")
        if key in marketplace.declared
    }


def _marketplace_row(marketplace: Marketplace) -> tuple[str, str]:
    count = plural(len(_entries(marketplace)), "plugin") if marketplace.location else "not fetched yet"
    owner = "" if marketplace.owner == OURS else f", from {marketplace.owner}"
    return marketplace.name, f"{' '.join(map(str, _public(marketplace).values()))}  ({count}{owner})"
