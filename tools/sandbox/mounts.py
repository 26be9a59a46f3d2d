"""One command's view of the file system, as arguments for bubblewrap."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from copy import copy

from permissions.paths import locate, within
from tools.base import ToolError
from tools.sandbox.survey import HIDDEN, READ_ONLY, WRITABLE

MAX_MOUNTS = 1000


class Mounts:
    """Everything starts out read-only. A path has the level of the nearest mount above it."""

    def __init__(self, writable: list[str], surveyed: dict[str, int]) -> None:
        self.surveyed = surveyed
        """What the search for denied and protected paths found."""
        self.repositories: list[str] = []
        self.masks: dict[str, str] = {}
        """Read-only or hidden paths that show something else in their place."""
        self.replaced: dict[str, str] = {}
        """Folders of the user's that show a writable one of ours in their place."""
        self.unlocked: set[str] = set()
        """Protected files that the user has let git change, and the protected folders above them."""
        self.of_others: set[str] = set()
        """What stays read-only in /tmp, though no rule protects it."""
        self.may_change_project = True
        self.has_blanks = False
        """Some of that stands for files that git tracks."""
        self.writable = [path for path in dict.fromkeys(writable) if os.path.exists(path)]
        self.levels = dict.fromkeys(self.writable, WRITABLE)
        self.unmountable: list[str] = []
        """Read-only paths that are missing or are links. A mount cannot keep a command from making those anew."""
        self._held: set[str] = set()
        self._sources: dict[str, str] = {}

    def set(self, path: str, level: int, movable: bool = False) -> None:
        """Give a real path this level, as far as the writable folders allow."""
        if path == "/":
            return
        if not os.path.exists(path):
            self.unmountable += [path] if level == READ_ONLY else []
            return
        self.levels[path] = level if self._is_in_writable(path) else max(level, READ_ONLY)
        if level > WRITABLE and not movable:
            self.hold(os.path.dirname(path))

    def restrict(self, path: str, level: int) -> None:
        """Tighten whatever `path` leads to, with all that is in it but the writable folders."""
        if os.path.islink(path):
            self.unmountable += [path] if level == READ_ONLY else []
        real = os.path.realpath(path) if os.path.lexists(path) else path
        self.set(real, max(level, self.level_of(real)))
        kept = [root for root in self.writable if root.startswith(f"{real}/")]
        for inner in self.levels:
            if inner.startswith(f"{real}/") and not any(within(inner, root) for root in kept):
                self.levels[inner] = max(level, self.levels[inner])

    def guard(self, entries: Iterable[str]) -> None:
        """Keep entries of /tmp read-only, unless they have a level of their own."""
        new = {path for path in entries if path not in self.levels}
        self.of_others |= new
        self.levels |= dict.fromkeys(new, READ_ONLY)

    def moved(self, folder: str, to: str) -> Mounts:
        """A copy for a command that sees `folder` at another path."""

        def seen(path: str) -> str:
            return to + path.removeprefix(folder) if within(path, folder) else path

        view = copy(self)
        view.levels = {seen(path): self.levels[path] for path in sorted(self.levels, key=self.levels.__getitem__)}
        view.masks = {seen(path): mask for path, mask in self.masks.items()}
        view.of_others, view._held, view._sources = {*self.of_others}, {*map(seen, self._held)}, {to: folder}
        return view

    def unlock(self, paths: dict[str, str]) -> None:
        """Open each file, given with the protected path where its protection begins. What lies beside it stays shut."""
        for path, start in paths.items():
            self.unlocked.update(one for one in (path, *_parents(path)) if within(one, start))
        for path in self.unlocked:
            if path in self.levels:
                self.levels[path] = WRITABLE
            self.masks.pop(path, None)
        for path in self.beside_unlocked():
            self.restrict(path, READ_ONLY)
        self._held -= self.unlocked

    def beside_unlocked(self) -> list[str]:
        folders = (path for path in self.unlocked if os.path.isdir(path) and not os.path.islink(path))
        return [path for one in folders for name in os.listdir(one) if (path := f"{one}/{name}") not in self.unlocked]

    def forbid_writes(self, but: list[str]) -> None:
        self.levels = {path: max(level, READ_ONLY) for path, level in self.levels.items()}
        self.levels |= dict.fromkeys(but, WRITABLE)
        self.writable, self.repositories, self.may_change_project = but, [], False

    def hold(self, folder: str) -> None:
        """Keep a folder and those above it from being renamed, which would carry a file away from its rule."""
        self._held.update((folder, *_parents(folder)))

    def level_of(self, path: str) -> int:
        return next((self.levels[above] for above in (path, *_parents(path)) if above in self.levels), READ_ONLY)

    def may_write(self, path: str) -> bool:
        """Whether a command could write there, or could on the way there swap a link."""
        return any(self.level_of(hop) == WRITABLE for hop in locate(path).hops)

    def at(self, level: int) -> list[str]:
        """The paths where `level` begins."""
        return [path for path, its in sorted(self.levels.items()) if its == level != self._level_above(path)]

    def boundaries(self) -> list[str]:
        """The paths that need a mount of their own, each folder before its contents."""
        held = {path for path in self._held if self.level_of(path) == WRITABLE}
        paths = sorted(held | {path for path, level in self.levels.items() if level != self._level_above(path)})
        if len(paths) > MAX_MOUNTS:
            raise ToolError(
                f"{len(paths):,} paths are denied or protected, and the sandbox's limit is {MAX_MOUNTS:,}. "
                "A rule for a whole folder counts as one."
            )
        return paths

    def arguments(self) -> list[str]:
        paths = self.boundaries()
        arguments, sealing = [], []
        for path in paths:
            level = self.level_of(path)
            if path in self.masks:
                arguments += ["--ro-bind", self.masks[path], path]
            elif level != HIDDEN:
                arguments += [
                    "--bind-try" if level == WRITABLE else "--ro-bind-try",
                    self._sources.get(path, path),
                    path,
                ]
            elif os.path.isdir(path):
                passable = any(other.startswith(f"{path}/") for other in paths)
                arguments += ["--perms", "0111" if passable else "0000", "--tmpfs", path]
                sealing += ["--remount-ro", path]
            else:
                arguments += ["--ro-bind", os.devnull, path]  # Mounted without device access, it cannot be opened.
        for path, ours in self.replaced.items():
            if self.level_of(path) == READ_ONLY:
                arguments += ["--bind", ours, path]
        return arguments + sealing

    def _level_above(self, path: str) -> int:
        return READ_ONLY if path == "/" else self.level_of(os.path.dirname(path))

    def _is_in_writable(self, path: str) -> bool:
        return any(within(path, root) for root in self.writable)


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
    yield "/"
