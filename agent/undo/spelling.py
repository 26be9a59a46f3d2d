"""How a disk spells a path. One that ignores letter case and Unicode normalisation accepts other spellings too."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache

from permissions.paths import folded


class Spelling:
    """Remembers the folders that it has listed, so it serves for one look at the disk."""

    def __init__(self, root: bytes) -> None:
        self._root = root
        self._names_in = cache(_names_in)
        self.of = cache(self._find)

    def _find(self, path: bytes) -> bytes:
        """The part of the path that does not exist stays as it is."""
        if path in (self._root, b""):
            return path
        above, _, name = path.rpartition(b"/")
        folder = self.of(above)
        path = folder + b"/" + name
        may_differ = not name.isascii() or (
            name != name.swapcase() and os.path.lexists(folder + b"/" + name.swapcase())
        )
        if may_differ and os.path.lexists(path):
            names, by_key = self._names_in(folder or b"/")
            if name not in names:
                return folder + b"/" + by_key.get(_key(name), name)
        return path


def _names_in(folder: bytes) -> tuple[set[bytes], dict[str, bytes]]:
    names: set[bytes] = set()
    with suppress(OSError):
        names.update(os.listdir(folder))
    return names, {_key(name): name for name in names}


def _key(name: bytes) -> str:
    return folded(os.fsdecode(name))
