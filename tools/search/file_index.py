"""The project's paths, for completing one as it is typed."""

from __future__ import annotations

import asyncio
import heapq
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress

from tools.base import ToolError
from tools.search.ripgrep import NAMES, Ripgrep
from tools.workspace import Workspace

FRESH_SECONDS = LISTING_SECONDS = 10
MOST_PATHS = 500_000
BATCH = 4000
"""Paths searched between two chances for a key to be handled."""


class FileIndex:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._paths: list[str] = []
        self._listed_at = float("-inf")
        self._listing: asyncio.Task[None] | None = None
        workspace.cleanup.push_async_callback(self._close)

    async def find(self, typed: str, most: int) -> list[str]:
        """What is in the folder typed so far comes first, then the best matches anywhere in the project."""
        if time.monotonic() - self._listed_at > FRESH_SECONDS and (not self._listing or self._listing.done()):
            self._listing = asyncio.create_task(self._list())
        found = await asyncio.to_thread(self._in_folder, typed, most)
        if typed and not typed.startswith(("/", "~", "./", "../")) and not (found and typed.endswith("/")):
            if not self._paths and self._listing:
                await asyncio.wait([self._listing])
            found += await self._matching(typed.casefold(), most)
        is_hidden = self.workspace.policy.search_filter() or (lambda path: False)
        return [path for path in dict.fromkeys(found) if not is_hidden(str(self.workspace.path(path)))][:most]

    def _in_folder(self, typed: str, most: int) -> list[str]:
        start = typed.rpartition("/")[2]
        folder = typed.removesuffix(start)
        try:
            with os.scandir(self.workspace.path(folder)) as entries:
                names = [
                    entry.name + ("/" if entry.is_dir() else "")
                    for entry in entries
                    if entry.name.casefold().startswith(start.casefold()) and (start or entry.name[0] != ".")
                ]
        except (OSError, ToolError):
            return []
        return [folder + name for name in heapq.nsmallest(most, names, key=str.casefold)]

    async def _matching(self, typed: str, most: int) -> list[str]:
        def rank(path: str) -> tuple[bool, bool, int]:
            name = path.rpartition("/")[2].casefold()
            return not name.startswith(typed), typed not in name, len(path)

        scattered = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, typed[:80])))
        paths = self._paths
        best: list[str] = []
        for matches in (lambda path: typed in path, scattered.match):
            for start in range(0, len(paths), BATCH):
                batch: Iterable[str] = (path for path in paths[start : start + BATCH] if matches(path.casefold()))
                best = heapq.nsmallest(most, [*best, *batch], key=rank)
                await asyncio.sleep(0)
            if best:
                break
        return best

    async def _list(self) -> None:
        workspace = self.workspace
        paths: list[str] = []
        with suppress(ToolError, OSError):  # Without ripgrep or enough time, completion still goes folder by folder.
            ripgrep = Ripgrep(workspace.env, LISTING_SECONDS)
            async with ripgrep.run(["--files", "--null", "--hidden", "--glob=!.git"], workspace.cwd, NAMES) as batches:
                async for batch in batches:
                    paths += os.fsdecode(batch).split("\0")[:-1]
                    if len(paths) >= MOST_PATHS:
                        break
        self._paths, self._listed_at = paths, time.monotonic()

    async def _close(self) -> None:
        if self._listing:
            self._listing.cancel()
            await asyncio.wait([self._listing])
