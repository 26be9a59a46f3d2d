"""The folders that verdicts depend on: where a session works, and where credentials and past sessions are kept."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from permissions.paths import locate, within

KEY_FILES = ("api-key", "oauth.sqlite3", "oauth.sqlite3-journal", "mcp.json")
_OUR_RECORDS = ("projects", "undo", "history.jsonl", "routines", "artifacts")
_CLAUDES_RECORDS = (
    "projects", "file-history", "history.jsonl", "paste-cache", "image-cache", "plans", "todos", "tasks", "debug",
    "session-env", "shell-snapshots", "backups",
)  # fmt: skip


class Folders:
    def __init__(
        self,
        root: Path,
        home: Path,
        project: Path | None,
        directories: Iterable[Path],
        state: Path | None,
        claude: Path | None,
        settings_files: Iterable[Path],
    ) -> None:
        self.root = root
        """The launch directory."""
        self.home = home
        self.project = project or root
        self.directories = list(directories)
        """Working directories besides the root."""
        self.state = state
        """The product's own folder. It is protected, and its KEY_FILES are never readable."""
        self.claude = claude or home / ".claude"
        """Claude Code's folder."""
        self.settings_files = list(settings_files)
        """Files and folders that hold rules. Writing them asks in every mode."""
        self.free_reads: list[Path] = []
        self.free_writes: list[Path] = []

    def working_directories(self) -> list[str]:
        """With links resolved; the root comes first."""
        return [os.path.realpath(folder) for folder in (self.root, *self.directories)]

    def is_working(self, path: Path | str) -> bool:
        place = locate(os.path.join(self.root, path))
        return any(within(place.final, folder, place.folds_case) for folder in self.working_directories())

    @cached_property
    def key_files(self) -> list[str]:
        """Every name of the files in the state folder that hold credentials."""
        return both_names(*(self.state / name for name in KEY_FILES)) if self.state else []

    @cached_property
    def records(self) -> Records:
        """The usual folders count too: they keep what was stored before a variable moved them."""
        usual = self.home / ".reins"
        return Records((self.state or usual, usual), (self.claude, self.home / ".claude"))

    def is_record(self, real_path: str, fold: bool = False) -> bool:
        """Whether a file belongs to what is kept of other sessions."""
        return self.records.holds(real_path, (*self.free_reads, *self.free_writes), fold)


class Records:
    def __init__(self, ours: Iterable[Path], claudes: Iterable[Path]) -> None:
        named = [os.path.join(folder, name) for folder in set(ours) for name in _OUR_RECORDS]
        named += [os.path.join(folder, name) for folder in set(claudes) for name in _CLAUDES_RECORDS]
        self.paths = list(dict.fromkeys(map(os.path.realpath, named)))

    def holds(self, path: str, own: Iterable[Path], fold: bool = False) -> bool:
        """Whether a real path is a record. A project's memory is not, nor is what lies in the session's `own`."""
        folder = next((record for record in self.paths if within(path, record, fold)), None)
        if folder is None or (folder.endswith("/projects") and path[len(folder) :].split("/")[2:3] == ["memory"]):
            return False
        return not any(within(path, os.path.realpath(part), fold) for part in own)

    def below(self, folder: str, fold: bool = False) -> bool:
        return any(within(record, folder, fold) and os.path.exists(record) for record in self.paths)


def both_names(*files: os.PathLike[str]) -> list[str]:
    return list(dict.fromkeys(name for file in files for name in (os.fspath(file), os.path.realpath(file))))
