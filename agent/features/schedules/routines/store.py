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
from msgspec.structs import replace

from agent.features.schedules.cron import local_time
from permissions import Mode, Rule, weakest
from tools.base import ToolError
from tools.files.atomic import write_file
from tools.text import Json

Limit = TypeVar("Limit", int, float)

Saved = TypeVar("Saved")


class RoutinePermissions(Struct, kw_only=True):
    """What a session may do, which is the most that its routines may."""

    cwd: Path
    mode: Mode
    rules: list[Rule]
    directories: list[Path]
    tools: list[str] | None
    trusted: bool
    max_turns: int | None
    budget: float | None
    """Dollars, for all runs together."""
    setup: Json
    """Options that have no weaker or stronger, such as the sandbox's settings."""

    def within(self, other: RoutinePermissions) -> RoutinePermissions:
        """Only what both may do."""
        if self.cwd != other.cwd:
            raise ToolError(f"This routine works in {self.cwd}. Change or run it from a session there.")
        if self.setup != other.setup:
            raise ToolError(
                "This routine was made under other settings or flags than this session's. Create a new one."
            )
        mode = weakest(self.mode, other.mode)
        if mode != "auto" and "auto" in (self.mode, other.mode):
            raise ToolError(f"Auto mode keeps commands in the sandbox and {mode} mode does not. Create a new routine.")
        both = [rule for rule in self.rules if rule.is_restriction or rule in other.rules]
        tools = other.tools if self.tools is None else self.tools
        return replace(
            self,
            mode=mode,
            rules=both + [rule for rule in other.rules if rule.is_restriction and rule not in both],
            directories=[folder for folder in self.directories if folder in other.directories],
            tools=tools and [name for name in tools if other.tools is None or name in other.tools],
            trusted=self.trusted and other.trusted,
            max_turns=least(self.max_turns, other.max_turns),
            budget=least(self.budget, other.budget),
        )


def least(*limits: Limit | None) -> Limit | None:
    """None means no limit."""
    return min((limit for limit in limits if limit is not None), default=None)


class Routine(Struct, kw_only=True):
    id: str
    name: str = ""
    prompt: str = ""
    cron: str = ""
    """Empty for one that runs only on request."""
    enabled: bool = True
    powers: RoutinePermissions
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
