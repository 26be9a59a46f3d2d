"""What Reins keeps of marketplaces and plugins.

A new copy always goes into a new folder, and counts only once the index names it. That one write is atomic, so a
failure or a kill at any point leaves the old state whole.
"""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from agent.definitions import entries
from agent.features.plugins.index import INDEX, Index, parse_index, read_index
from agent.settings.files import update_json
from agent.settings.places import Places
from agent.settings.trust import make_state_folder
from agent.settings.updates import check_is_ours
from tools.text import Json

KEPT_SECONDS = 7 * 24 * 3600
"""How long a replaced or removed copy stays, for the sessions that still run its hooks."""


class Store:
    def __init__(self, places: Places) -> None:
        self.places = places
        self.marketplaces = places.state / "plugins/marketplaces"
        self.cache = places.state / "plugins/cache"

    @property
    def index(self) -> Index:
        return read_index(self.places)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder, from which a copy can be moved into place."""
        self._prepare()
        with tempfile.TemporaryDirectory(prefix="reins-new-", dir=self.cache, ignore_cleanup_errors=True) as folder:
            yield Path(os.path.realpath(folder))

    def keep(self, folder: Path, under: Path, label: str) -> str:
        """Move a finished copy into place, and give its name there."""
        name = f"{label[:100]}-{os.urandom(4).hex()}"
        folder.rename(under / name).touch()
        return name

    def change(self, change: Callable[[Index], object]) -> None:
        """Other processes that change the index wait their turn."""
        before: set[Path] = set()

        def apply(data: Json) -> None:
            before.update(self._in_use(index := parse_index(data, self.places)))
            change(index)
            data.update(msgspec.to_builtins(index))

        self._prepare()
        update_json(self.places.state / INDEX, apply)
        self._sweep(before)

    def _prepare(self) -> None:
        for folder in (self.marketplaces, self.cache):
            check_is_ours(self.places, folder)
            make_state_folder(self.places)
            folder.mkdir(parents=True, exist_ok=True)

    def _in_use(self, index: Index) -> set[Path]:
        catalogues = {self.marketplaces / added.folder for added in index.marketplaces.values()}
        return catalogues | {installed.root(self.places) for installed in index.plugins.values()}

    def _sweep(self, before: set[Path]) -> None:
        in_use = self._in_use(self.index)
        for folder in (Path(entry) for under in (self.marketplaces, self.cache) for entry in entries(under)):
            with suppress(OSError):
                if folder in in_use:
                    continue
                if folder in before and folder.parent == self.cache:
                    os.utime(folder)
                elif folder in before or folder.stat().st_mtime < time.time() - KEPT_SECONDS:
                    shutil.rmtree(folder)
