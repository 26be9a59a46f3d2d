"""The user's shell, as one workspace sees it."""

from __future__ import annotations

import asyncio
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tools.base import ToolError
from tools.shell.profile import capture
from tools.shell.runner import Launch, Runner
from tools.shell.script import Scripts
from tools.workspace import Workspace

if TYPE_CHECKING:
    from permissions import ShellProfile

# Nobody can close an editor that a command opens. Start-up files and scripts look for the other two to spot an agent.
UNATTENDED = {"GIT_EDITOR": "true", "CLAUDECODE": "1", "REINS": "1"}
CLOUD_CREDENTIALS = frozenset(
    {
        "AWS_ACCESS_KEY_ID",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AZURE_CLIENT_CERTIFICATE_PATH",
        "AZURE_CLIENT_SECRET",
        "GOOGLE_APPLICATION_CREDENTIALS",
    }
)


class Shell:
    """Get it with `workspace.shared(Shell)`."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.runner = workspace.shared(Runner)
        self.env_files: list[str] = []
        """Sourced before each command, after CLAUDE_ENV_FILE. SessionStart hooks write them."""
        self.captured: ShellProfile | None = None
        """The profile, once something has waited for it."""
        self._scripts: Scripts | None = None
        self._capturing = asyncio.Lock()
        self._parent: Shell | None = None

    def inherit(self, parent: Shell) -> None:
        """Make this a subagent's shell: it has its parent's profile and variables, and never keeps a `cd`."""
        self._parent = parent
        self.env_files = parent.env_files
        self.runner.keeps_cwd = False

    def move_to_background(self) -> bool:
        """Let the running foreground command go on as a background task. False if there is none."""
        return self.runner.move_to_background()

    async def profile(self) -> ShellProfile:
        """The aliases and functions that commands run with. The first call captures them."""
        if self.captured is None:
            self.captured = (await self._ready()).profile.for_rules()
        return self.captured

    async def launch(self, command: str) -> Launch:
        """How to start `command` in the current directory. Hand the result straight to the runner."""
        if "\0" in command:
            raise ToolError("A command cannot contain a NUL character.")
        profile, scripts = await self.profile(), await self._ready()
        env_files = list(filter(None, [self.workspace.env.get("CLAUDE_ENV_FILE"), *self.env_files]))
        launch = scripts.launch(command, self.workspace.cwd, self._environment(), env_files)
        launch.is_failure = partial(_is_failure, command, profile)
        return launch

    async def _ready(self) -> Scripts:
        if self._parent:
            return await self._parent._ready()
        async with self._capturing:
            if self._scripts is None:
                profile = await capture(self._environment())
                self._scripts = Scripts(profile, self._functions_file)
        return self._scripts

    def _functions_file(self) -> Path:
        folder = self.workspace.journal.folder
        folder.mkdir(parents=True, exist_ok=True)
        return folder / "shell-functions"

    def _environment(self) -> dict[str, str]:
        env = self.workspace.env | UNATTENDED
        if self.workspace.switch("CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"):
            return {name: value for name, value in env.items() if name not in CLOUD_CREDENTIALS}
        return env


def _is_failure(command: str, profile: ShellProfile, status: int) -> bool:
    if status != 1:
        return status != 0
    from permissions.shell.inspect import exit_one_is_normal

    return not exit_one_is_normal(command, profile)
