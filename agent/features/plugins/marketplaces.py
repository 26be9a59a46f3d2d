"""The marketplaces that the user has: those added here, those that Claude Code has, and those that settings name."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from msgspec import Struct

from agent import UserError
from agent.features.plugins.fetch import clone, download
from agent.features.plugins.files import inside
from agent.features.plugins.index import CATALOGUE, Added, Catalogue, claude_marketplaces, is_name
from agent.features.plugins.restrictions import check_name, check_source
from agent.features.plugins.sources import IN_PLACE, Source
from agent.features.plugins.store import Store
from agent.settings.load import Config
from agent.settings.places import locate
from tools.text import Json, as_object

OURS, CLAUDES, DECLARED = "Reins", "Claude Code", "settings"


class Marketplace(Struct):
    name: str
    declared: Json
    """Its source, still unchecked."""
    location: Path | None
    """Its folder or its file. None until it is fetched."""
    owner: str

    @property
    def source(self) -> Source:
        return Source.read(self.declared)


class Marketplaces:
    def __init__(self, config: Config, store: Store) -> None:
        self._config, self._store = config, store

    def all(self) -> dict[str, Marketplace]:
        found = {}
        for name, declared in self._config.get("extraKnownMarketplaces", dict[str, Json], {}).items():
            found[name] = Marketplace(name, as_object(declared.get("source")), None, DECLARED)
        for name, record in claude_marketplaces(self._config.places).items():
            location = Path(path) if isinstance(path := record.get("installLocation"), str) else None
            found[name] = Marketplace(name, as_object(record.get("source")), location, CLAUDES)
        for name, added in self._store.index.marketplaces.items():
            location = _location(Source.read(added.source), self._store.marketplaces / added.folder)
            found[name] = Marketplace(name, added.source, location, OURS)
        return {name: one for name, one in sorted(found.items()) if is_name(name)}

    def named(self, name: str) -> Marketplace:
        if name not in (known := self.all()):
            advice = f"There are: {', '.join(known)}." if known else "`reins plugin marketplace add` adds one."
            raise UserError(f"There is no marketplace named {name}. {advice}")
        return known[name]

    async def open(self, name: str) -> tuple[Source, Catalogue]:
        """To install from. It is fetched if this machine has no copy."""
        marketplace = self.named(name)
        if not (marketplace.location and os.path.exists(marketplace.location)):
            marketplace = await self.refresh(name)
        assert marketplace.location
        check_source(marketplace.source, self._config)
        check_name(name, marketplace.source)
        return marketplace.source, Catalogue.read(marketplace.location)

    async def refresh(self, name: str) -> Marketplace:
        """One of Claude Code's is fetched anew, and is ours from then on."""
        return await self.add(self.named(name).source, name)

    async def add(self, source: Source, name: str = "") -> Marketplace:
        places, store = self._config.places, self._store
        if source.kind in IN_PLACE:
            source.path = os.path.realpath(locate(source.path, places.project_folders[0], places.home))
        check_source(source, self._config)
        with store.scratch() as scratch:
            (copy := scratch / "copy").mkdir()
            await self._fetch(source, copy)
            catalogue = Catalogue.read(_location(source, copy))  # A broken one must not replace the old copy.
            name = name or self._new_name(catalogue, source)
            check_name(name, source)
            added = Added(
                source.as_json(), "" if source.kind in IN_PLACE else store.keep(copy, store.marketplaces, name)
            )
            store.change(lambda index: index.marketplaces.update({name: added}))
        return self.named(name)

    def _new_name(self, catalogue: Catalogue, source: Source) -> str:
        if not is_name(name := catalogue.data.get("name")):
            raise UserError(f"The marketplace's name {name!r} may hold only letters, digits, `-`, `_` and `.`.")
        if (taken := self.all().get(str(name))) and taken.source.place != source.place:
            raise UserError(f"The name {name} belongs to the marketplace {taken.source}. Remove that one first.")
        return str(name)

    async def _fetch(self, source: Source, into: Path) -> None:
        if source.kind == "url":
            (into / CATALOGUE).parent.mkdir()
            (into / CATALOGUE).write_bytes(await download(source.url, self._config.env))
        elif source.kind in ("git", "github"):
            await clone(source, into, self._config.env)
            shutil.rmtree(into / ".git")
            if not inside(into, source.path or CATALOGUE).is_file():
                raise UserError(f"{source} is no marketplace: it has no {source.path or CATALOGUE}.")
        elif source.kind not in IN_PLACE:
            raise UserError(f"A marketplace cannot have a source of the kind {source.kind}.")


def _location(source: Source, copy: Path) -> Path:
    return Path(source.path) if source.kind in IN_PLACE else copy / source.path
