"""Where one agent works: its folders, environment, rules and tasks. The shell and the sandbox need no more."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

from tools import variables
from tools.background import BackgroundTasks
from tools.base import ToolError
from tools.sandbox.settings import SandboxSettings

if TYPE_CHECKING:
    from permissions import Policy

PLAN_FILE = "plan.md"


class Journal(Protocol):
    """Tool state that is stored with the conversation, and so comes back on resume."""

    @property
    def id(self) -> str:
        """The session's id."""

    @property
    def folder(self) -> Path:
        """The session's own folder, for saved output and backups. It may not exist yet."""

    def remember(self, kind: str, value: Any) -> None: ...

    def recall(self, kind: str) -> list[Any]:
        """Every value remembered under `kind`, oldest first."""


class ChangeObserver:
    """Whoever keeps copies of the files that tools change. This base keeps none."""

    async def before_change(self, path: Path) -> None:
        """A file is about to be changed or made. Raising stops that."""

    async def after_save(self, path: Path) -> None:
        """The user's unsaved text has just been written to a file that is about to be changed."""

    async def undo_gap(self, paths: list[str]) -> str:
        """Words for what there is no copy of at or under these paths, apart from ignored files. Empty if nothing."""
        return ""


class User:
    """Whom the sandbox turns to while a command runs. This base is nobody."""

    @property
    def can_ask(self) -> bool:
        return False

    def warn(self, text: str) -> None:
        pass

    async def allows_host(self, host: str, port: int, may_save: bool, registries: list[str]) -> bool | None:
        """None if no answer was given. `registries` are offered together, as one answer."""
        return None


class BaseWorkspace:
    def __init__(
        self,
        root: Path,
        env: dict[str, str],
        policy: Policy,
        journal: Journal,
        *,
        observer: ChangeObserver | None = None,
        sandbox_settings: Callable[[], SandboxSettings] = SandboxSettings,
        parent: Self | None = None,
    ) -> None:
        self.root = root
        self.cwd = root
        self.env = variables.without_secrets(env)
        """For settings and for child processes. It holds no key to the model."""
        self._passphrase = {name: value for name, value in env.items() if name == variables.KEY_PASSPHRASE}
        self.policy = policy
        variables.distrust(policy.working_directories())
        self.journal = journal
        self.observer = observer or ChangeObserver()
        self.sandbox_settings = sandbox_settings
        self.parent: Self | None = parent
        """That of the agent which started this one."""
        self.created: dict[str, int] = parent.created if parent else {}
        """The files and folders that the file tools made, each with the time of their last write, in nanoseconds."""
        self._has_used_sandbox = policy.mode == "auto"
        self.sandbox_problem = ""
        """Why the sandbox could not start, once that has been tried."""
        self.context_window = sys.maxsize
        """In tokens, of the model that reads the results."""
        self.user = User()
        self.tasks = BackgroundTasks()
        self.cleanup = AsyncExitStack()
        """Unwound when the agent ends. Whatever starts a process or opens a connection registers its end here."""
        self.cleanup.push_async_callback(self.tasks.stop_all)

    @property
    def connection_env(self) -> dict[str, str]:
        """For the connections that Reins makes itself, which may have to unlock the client certificate's key."""
        return self.env | self._passphrase

    @property
    def wants_sandbox(self) -> bool:
        """Asked before each command, as settings and mode can change. A subagent is confined if its parent is."""
        inherited = self.parent is not None and self.parent.wants_sandbox
        self._has_used_sandbox |= self.policy.mode == "auto"
        return inherited or self.policy.mode == "auto" or self.sandbox_settings().enabled

    @property
    def plans_in_sandbox(self) -> bool:
        """Plan mode keeps the sandbox that auto mode had."""
        inherited = self.parent is not None and self.parent.plans_in_sandbox
        return self.policy.mode == "plan" and (inherited or self.wants_sandbox or self._has_used_sandbox)

    def path(self, written: str) -> Path:
        """A model's path, made absolute. `..` stays, because only the OS knows where it leads after a link."""
        if "\0" in written:
            raise ToolError("A path cannot contain a NUL character.")
        if written == "~" or written.startswith("~/"):
            written = self.env.get("HOME", "~") + written[1:]
        return self.cwd / written

    def shown(self, path: Path | str) -> str:
        """A path for people: relative where it lies under the project."""
        return os.fspath(path).removeprefix(f"{self.root}/")

    @property
    def plan_file(self) -> Path:
        """The one file that may be written in plan mode."""
        return self.journal.folder / PLAN_FILE

    def output_file(self, name: str) -> Path:
        """A place for long output, which the model may read without asking."""
        folder = self.journal.folder / "tool-results"
        folder.mkdir(parents=True, exist_ok=True)
        return folder / "".join(c if c.isalnum() or c in "._-" else "_" for c in name)

    def number(self, variable: str, default: int) -> int:
        return variables.number(self.env, variable, default)

    def switch(self, variable: str, default: bool = False) -> bool:
        return variables.switch(self.env, variable, default)
