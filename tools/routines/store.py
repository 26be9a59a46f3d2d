"""Saved routines and their runs, each routine in a folder of its own under the state folder."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tools.base import Json, ToolError
from tools.files.atomic import write_file
from tools.routines.powers import Powers
from tools.schedule.cron import local_time

Saved = TypeVar("Saved")


class Routine(Struct, kw_only=True):
    id: str
    name: str = ""
    prompt: str = ""
    cron: str = ""
    """Empty for one that runs only on request."""
    enabled: bool = True
    powers: Powers
    model: str
    local: str | None
    env: dict[str, str]
    """What cron's bare environment lacks. It holds no key."""

    @property
    def is_scheduled(self) -> bool:
        return self.enabled and bool(self.cron)


class Run(Struct, kw_only=True):
    id: str
    started: str
    status: str = "unfinished"
    session_id: str = ""
    dollars: float = 0
    result: str = ""
    denied: list[Json] = []

    @classmethod
    def begin(cls) -> Run:
        return cls(id=str(time.time_ns()), started=local_time(time.time()))


class Home:
    """The folder of one routine."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def command(self) -> list[str]:
        """Runs it once."""
        return [sys.executable, "-I", "-m", "agent.run_routine", str(self.folder)]

    def load(self) -> Routine:
        return _load(self.folder / "routine.json", Routine)

    def save(self, routine: Routine) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_file(self.folder / "routine.json", encode(routine), 0o600)

    def runs(self) -> Iterator[Run]:
        """Newest first."""
        return (_load(path, Run) for path in sorted(self.folder.glob("runs/*.json"), reverse=True))

    def run(self, run_id: str) -> Run:
        return _load(self.folder / f"runs/{run_id}.json", Run)

    def save_run(self, run: Run) -> None:
        write_file(self.folder / f"runs/{run.id}.json", encode(run), 0o600)

    def budget_left(self) -> float | None:
        budget = self.load().powers.budget
        return None if budget is None else budget - sum(run.dollars for run in self.runs())


def homes(root: Path) -> dict[str, Home]:
    folders = (path.parent for path in sorted(root.glob("*/routine.json")))
    return {folder.name: Home(folder) for folder in folders if re.fullmatch("[0-9a-f]{8}", folder.name)}


def encode(value: Any) -> bytes:
    return msgspec.json.encode(value, enc_hook=os.fspath)


def decode(data: bytes, kind: type[Saved]) -> Saved:
    return msgspec.json.decode(data, type=kind, dec_hook=lambda _, written: Path(written))


def _load(path: Path, kind: type[Saved]) -> Saved:
    try:
        return decode(path.read_bytes(), kind)
    except ValueError as error:
        raise ToolError(f"{path} is damaged: {error}") from None
