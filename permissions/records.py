"""What Reins and Claude Code keep of earlier work. It can hold a copy of any file, a denied one included."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from permissions import paths

OURS = ("projects", "undo", "history.jsonl", "routines", "artifacts")
CLAUDES = (
    "projects", "file-history", "history.jsonl", "paste-cache", "image-cache", "plans", "todos", "tasks", "debug",
    "session-env", "shell-snapshots", "backups",
)  # fmt: skip


class Records:
    def __init__(self, ours: Iterable[Path], claudes: Iterable[Path]) -> None:
        named = [os.path.join(folder, name) for folder in set(ours) for name in OURS]
        named += [os.path.join(folder, name) for folder in set(claudes) for name in CLAUDES]
        self.paths = list(dict.fromkeys(map(os.path.realpath, named)))

    def holds(self, path: str, own: Iterable[Path], fold: bool = False) -> bool:
        """Whether a real path is a record. A project's memory is not, nor is what lies in the session's `own`."""
        folder = next((record for record in self.paths if paths.within(path, record, fold)), None)
        if folder is None or (folder.endswith("/projects") and path[len(folder) :].split("/")[2:3] == ["memory"]):
            return False
        return not any(paths.within(path, os.path.realpath(part), fold) for part in own)

    def below(self, folder: str, fold: bool = False) -> bool:
        return any(paths.within(record, folder, fold) and os.path.exists(record) for record in self.paths)
