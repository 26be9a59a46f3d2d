"""The files that hooks know as CLAUDE_ENV_FILE, and that the shell reads before each command."""

from __future__ import annotations

import re
from pathlib import Path

from agent.features.hooks.hook import Hook
from agent.text import new_uuid
from tools.workspace import Workspace

_FOR_THE_SESSION = ("SessionStart", "Setup")
_FOR_THE_FOLDER = ("CwdChanged", "FileChanged")
_OVERWRITES = r"""(?<!>)>\|?\s*"?\$\{?CLAUDE_ENV_FILE\b"""


class EnvFiles:
    """Each handler has its own, since they run side by side."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._reused: list[tuple[object, str]] = []
        """The files that a handler gets again at its next run, each after what tells that handler from others."""
        self._of_folder: list[str] = []
        """Those that hold until the next `cd`."""

    def variables_for(self, hook: Hook) -> dict[str, str]:
        if hook.event not in (*_FOR_THE_SESSION, *_FOR_THE_FOLDER):
            return {}
        # What `direnv export bash > "$CLAUDE_ENV_FILE"` writes is the whole environment. It must replace what the same
        # command wrote at another event, or a variable could never go away.
        overwrites = re.search(_OVERWRITES, hook.handler.command)
        sourced, key = self._workspace.shell.env_files, hook.work if overwrites else (hook.event, hook.work)
        if path := next((path for owner, path in self._reused if owner == key), ""):
            sourced.remove(path)  # It moves to the end, as the latest word wins.
        else:
            path = self._new_file()
            if overwrites or hook.event in _FOR_THE_FOLDER:
                self._reused.append((key, path))
            if hook.event in _FOR_THE_FOLDER:
                self._of_folder.append(path)
        sourced.append(path)
        return {"CLAUDE_ENV_FILE": path}

    def leave_folder(self) -> None:
        self._reused = [(owner, path) for owner, path in self._reused if path not in self._of_folder]
        while self._of_folder:
            self._workspace.shell.env_files.remove(path := self._of_folder.pop())
            Path(path).unlink(missing_ok=True)

    def _new_file(self) -> str:
        folder = self._workspace.journal.folder / "env"
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{new_uuid()}.sh"
        path.touch(0o600)
        self._workspace.cleanup.callback(path.unlink, missing_ok=True)
        return str(path)
