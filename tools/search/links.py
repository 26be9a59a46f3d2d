"""The symbolic links under a folder, which ripgrep does not list.

A second walk would double the time of every search. But a folder gains or loses a link only when its own time stamp
moves, so each folder is listed once, and after that only asked for its stamp.
"""

from __future__ import annotations

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager
from itertools import chain, takewhile
from pathlib import Path

from msgspec import Struct

from permissions.git_layout import top_of
from tools.files.disk import FRESH_NS, Stamp, settled_stamp, stamp_of
from tools.git import list_files
from tools.search.ripgrep import Ripgrep
from tools.search.scope import HISTORY

FEW_FOLDERS = 250
MOST_REMEMBERED = 100_000


class Folder(Struct, gc=False):
    stamp: Stamp | None
    folders: tuple[str, ...]
    links: tuple[str, ...]


_known: dict[str, Folder] = {}


@asynccontextmanager
async def finding_links(
    root: Path, ripgrep: Ripgrep, *, ignored: bool, depth: int | None = None
) -> AsyncIterator[Awaitable[list[str]]]:
    """Looks for their names under `root` while the block runs. `ignored` includes those that git ignores."""
    task = asyncio.create_task(_find(root, ripgrep, ignored, depth))
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def _find(root: Path, ripgrep: Ripgrep, ignored: bool, depth: int | None) -> list[str]:
    base, stop = os.path.join(root, ""), threading.Event()
    try:
        async with ripgrep.time_limit():
            if not ignored and await asyncio.to_thread(_is_small_without_links, base):
                return []
            skipped = set() if ignored else await _ignored_by_git(root, ripgrep.env)
            walk = takewhile(lambda _: not stop.is_set(), _walk(base, skipped, depth))
            return await asyncio.to_thread(list, chain.from_iterable(walk))
    finally:
        stop.set()


def _is_small_without_links(base: str) -> bool:
    """Then there is no need to start git."""
    return not any(links or count > FEW_FOLDERS for count, links in enumerate(_walk(base, set(), None)))


async def _ignored_by_git(root: Path, env: dict[str, str]) -> set[str]:
    """A folder's name ends in a slash, and stands for all that it holds."""
    if not top_of(os.path.realpath(root)):
        return set()
    listing = await list_files(str(root), ["--others", "--ignored", "--exclude-standard", "--directory"], env)
    return set((listing or "").split("\0"))


def _walk(base: str, skipped: set[str], depth: int | None) -> Iterator[list[str]]:
    """The links of each folder."""
    pending = [""]
    while pending:
        try:
            folder = _look_at(base + (prefix := pending.pop()))
        except OSError:  # Ripgrep tells of what cannot be read.
            continue
        yield [name for link in folder.links if (name := prefix + link) not in skipped]
        if folder.folders and (depth is None or prefix.count("/") + 1 < depth):
            pending += [name for inner in folder.folders if (name := prefix + inner) not in skipped]


def _look_at(path: str) -> Folder:
    status = os.stat(path)
    if (folder := _known.get(path)) and folder.stamp == stamp_of(status):
        return folder
    stamp = settled_stamp(status, time.time_ns(), FRESH_NS)
    with os.scandir(path) as entries:
        others = [entry for entry in entries if not entry.is_file(follow_symlinks=False)]
    folders = (entry.name for entry in others if entry.is_dir(follow_symlinks=False))
    links = tuple(entry.name for entry in others if entry.is_symlink())
    folder = Folder(stamp, tuple(f"{name}/" for name in folders if name not in HISTORY), links)
    if stamp:
        if len(_known) >= MOST_REMEMBERED:
            _known.clear()
        _known[path] = folder
    return folder
