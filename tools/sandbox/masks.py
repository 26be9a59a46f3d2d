"""What a command sees in place of the project's hidden files and folders.

A folder that cannot be entered stops pytest, and whatever else walks the project. A tracked file that has become a
device stops git, and one that is missing would be committed as deleted. So a hidden folder holds only its tracked
files, and each of those is an unreadable blank with the size and time that git's index has for it.
"""

from __future__ import annotations

import os
import re
import stat
import tempfile
from collections import defaultdict
from pathlib import Path

from msgspec import Struct

from permissions.git_layout import top_of
from permissions.paths import within
from tools.concurrency import in_thread
from tools.git import list_files
from tools.sandbox import git
from tools.sandbox.mounts import Mounts
from tools.sandbox.survey import HIDDEN

GIT_SETTINGS = {"core.checkStat": "minimal", "core.trustCtime": "false"}
"""Git is to compare only what a stand-in can copy."""
ENTRY = r"(\d+) \w+ \d\t([^\0]+)\0  ctime: .*\n  mtime: (\d+):(\d+)\n.*\n.*\n  size: (\d+)"


class Tracked(Struct, frozen=True):
    path: str
    mode: int
    time_ns: int
    size: int


class MaskedPaths:
    def __init__(self, env: dict[str, str]) -> None:
        self._env = env
        self._listed: dict[str, tuple[object, list[Tracked] | None]] = {}
        self._built: tuple[object, str] = (None, "")

    async def provide(self, mounts: Mounts, working: list[str], scratch: str) -> None:
        by_checkout = defaultdict(list)
        for path in mounts.at(HIDDEN):
            if any(path.startswith(f"{root}/") for root in working):
                by_checkout[top_of(os.path.dirname(path)) or ""].append(path)
        folders, files = list[str](), list[Tracked]()
        for checkout, paths in by_checkout.items():
            if (tracked := await self._tracked(checkout, paths) if checkout else []) is not None:
                folders += filter(os.path.isdir, paths)
                files += tracked
        if not (folders or files):
            return
        inner = [path for path in mounts.levels if mounts.levels[path] != HIDDEN]
        openings = [path for path in inner if any(within(path, folder) for folder in folders)]
        if self._built[0] != (plan := (folders, files, openings)):  # An older copy may still be in use.
            self._built = plan, await in_thread(_build, scratch, *plan)
        mirror = self._built[1]
        for paths in by_checkout.values():
            mounts.masks |= {path: mirror + path for path in paths if _same_kind(path, mirror + path)}
        mounts.has_blanks = bool(files)

    async def _tracked(self, checkout: str, paths: list[str]) -> list[Tracked] | None:
        """The index's entries at or under `paths`. None if git cannot say."""
        state = git.index_stamp(checkout), paths
        if checkout not in self._listed or self._listed[checkout][0] != state:
            listing = await list_files(checkout, ["--stage", "--debug", "--", *paths], self._env)
            entries = [
                Tracked(f"{checkout}/{name}", int(mode, 8), int(seconds) * 10**9 + int(ns), int(size))
                for mode, name, seconds, ns, size in re.findall(ENTRY, listing or "")
            ]
            is_whole = listing is not None and len(entries) == listing.count("\0")
            self._listed[checkout] = state, entries if is_whole else None
        return self._listed[checkout][1]


def git_variables(env: dict[str, str]) -> dict[str, str]:
    count = int(given) if (given := env.get("GIT_CONFIG_COUNT", "")).isdecimal() else 0
    added = {"GIT_CONFIG_COUNT": str(count + len(GIT_SETTINGS))}
    for number, (key, value) in enumerate(GIT_SETTINGS.items(), count):
        added |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return added


def _same_kind(path: str, stand_in: str) -> bool:
    return os.path.isdir(stand_in) if os.path.isdir(path) else os.path.isfile(stand_in)


def _build(scratch: str, folders: list[str], files: list[Tracked], openings: list[str]) -> str:
    """Gives a folder that mirrors the root of the file system. `openings` are there to be mounted over."""
    mirror = tempfile.mkdtemp(dir=scratch)
    for path in (*folders, *filter(os.path.isdir, openings)):
        os.makedirs(mirror + path, exist_ok=True)
    for file in (*(Tracked(path, stat.S_IFREG, 0, 0) for path in openings), *files):
        blank = Path(mirror + file.path)
        # A command can write the index, and an entry there must lead nowhere but into the mirror.
        if os.path.realpath(blank) == str(blank) and not os.path.lexists(blank):
            _make_blank(blank, file)
    return mirror


def _make_blank(blank: Path, file: Tracked) -> None:
    blank.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISREG(file.mode):
        with blank.open("xb") as opened:
            opened.truncate(file.size)
        blank.chmod(file.mode & stat.S_IXUSR)
    elif stat.S_ISLNK(file.mode):
        blank.symlink_to("-" * (file.size or 1))
    else:
        blank.mkdir()  # A submodule.
    os.utime(blank, ns=(file.time_ns, file.time_ns), follow_symlinks=False)
