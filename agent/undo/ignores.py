"""Which paths git would ignore, each judged by the nearest repository around it."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from agent.settings.places import git_folder
from agent.undo.entries import lineage
from agent.undo.git import Git, GitError, split_names
from tools.base import ToolError
from tools.files.disk import read_bytes


class Ignores:
    def __init__(self, git: Git) -> None:
        self._git = git
        self._top_of = cache(self._find_top)
        self._tracked = cache(self._read_index)
        self.sources: set[bytes] = set()
        """The files of patterns that were consulted, apart from each .gitignore."""

    def among(self, paths: list[bytes]) -> set[bytes]:
        return {path for top, group in self.by_top(paths) for path in self._in_repository(top, group)}

    def by_top(self, paths: Iterable[bytes]) -> Iterable[tuple[bytes, list[bytes]]]:
        """Grouped by the top folder of their repository."""
        groups = defaultdict(list)
        for path in paths:
            groups[self._top_of(path.rpartition(b"/")[0])].append(path)
        return groups.items()

    def _in_repository(self, top: bytes, paths: list[bytes]) -> list[bytes]:
        self._borrow_patterns(top)
        names = (b"." + path[len(top) :] for path in paths)  # The dot keeps a leading colon from being read as magic.
        found = self._git.run("check-ignore", "--no-index", "-z", "--stdin", names=names, accept=1, GIT_WORK_TREE=top)
        return [top + name[1:] for name in split_names(found) if not self.is_tracked(top, top + name[1:])]

    def _find_top(self, folder: bytes) -> bytes:
        return next(top for top in lineage(folder) if top == self._git.root or os.path.lexists(top + b"/.git"))

    def _borrow_patterns(self, top: bytes) -> None:
        sources = [self._personal_patterns]
        if folder := git_folder(Path(os.fsdecode(top))):
            sources.append((folder.parents[1] if folder.parent.name == "worktrees" else folder) / "info/exclude")
        self.sources.update(map(os.fsencode, sources))
        patterns = []
        for source in sources:
            with suppress(OSError, ToolError):
                patterns.append(read_bytes(source).removeprefix(b"\xef\xbb\xbf"))
        (self._git.folder / "info/exclude").write_bytes(b"\n".join(patterns))

    @cached_property
    def _personal_patterns(self) -> Path:
        env = self._git.user_env
        places = {name: env[name] for name in ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL") if name in env}
        with suppress(GitError):
            found = self._git.run("config", "--includes", "--path", "core.excludesFile", names=(), accept=0, **places)
            return Path(os.fsdecode(found.removesuffix(b"\n")))
        return Path(env.get("XDG_CONFIG_HOME") or f"{env.get('HOME')}/.config", "git/ignore")

    def is_tracked(self, top: bytes, path: bytes) -> bool:
        """No pattern applies to a file that the user's repository tracks, nor to the folders on the way to it."""
        tracked, name = self._tracked(top), path[len(top) + 1 :]
        exact, below = bisect_left(tracked, name), bisect_left(tracked, name + b"/")
        return tracked[exact : exact + 1] == [name] or b"".join(tracked[below : below + 1]).startswith(name + b"/")

    def _read_index(self, top: bytes) -> list[bytes]:
        """The one use of the user's repository, since a split or SHA-256 index cannot be read from outside it."""
        if index := index_of(top):
            command = ("-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null", "ls-files", "-z")
            with suppress(GitError):  # With no protocol allowed, a partial clone fetches nothing.
                return split_names(
                    self._git.run(*command, GIT_DIR=index.parent, GIT_WORK_TREE=top, GIT_ALLOW_PROTOCOL="")
                )
        return []


def index_of(top: bytes) -> Path | None:
    folder = git_folder(Path(os.fsdecode(top)))
    return folder / "index" if folder and (folder / "index").is_file() else None
