"""Protected files that did not exist when a command began.

Only what exists can be mounted read-only. A new `.envrc` or `.mcp.json` is therefore caught when the command ends.
"""

from __future__ import annotations

import itertools
import os

from tools.shell.sandbox.files import FilePolicy
from tools.shell.sandbox.mounts import Mounts
from tools.shell.sandbox.survey import READ_ONLY, WRITABLE


class Newcomers:
    def __init__(self, files: FilePolicy, mounts: Mounts) -> None:
        self._files = files
        self._names = {root: _listing(root) for root in files.working}
        exposed = (path for path in mounts.unmountable if mounts.level_of(path) == WRITABLE)
        self._paths = {path: _identity(path) for path in exposed}

    def settle(self, rename: bool) -> list[str]:
        """Say what has appeared. With `rename`, also give it a name that no program acts on."""
        new = (f"{root}/{name}" for root, before in self._names.items() for name in _listing(root) - before)
        found = {path: READ_ONLY for path, before in self._paths.items() if _identity(path) not in (before, None)}
        found |= {path: level for path in new if (level := self._files.level_of_new(path))}
        # A file under a Read deny keeps its name, or the rule would no longer hide it.
        return [_set_aside(path) if rename and found[path] == READ_ONLY else _warning(path) for path in sorted(found)]


def _set_aside(path: str) -> str:
    names = (f"{path}.blocked{number or ''}" for number in itertools.count())
    aside = next(name for name in names if not os.path.lexists(name))
    try:
        os.rename(path, aside)
    except OSError:
        return _warning(path)
    return f"The sandbox does not let commands create {path}, which is protected or denied. It is now {aside}"


def _warning(path: str) -> str:
    return f"{path} is protected or denied, and appeared while this sandboxed command ran. The user should check it."


def _listing(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def _identity(path: str) -> str | None:
    if os.path.islink(path):
        return os.readlink(path)
    return "" if os.path.lexists(path) else None
