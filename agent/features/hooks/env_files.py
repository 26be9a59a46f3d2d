"""The files that hooks know as CLAUDE_ENV_FILE, and that the shell reads before each command."""

from __future__ import annotations

from pathlib import Path

from agent.features.hooks.hook import Hook
from agent.text import new_uuid
from tools.workspace import Workspace

_FOR_THE_SESSION = ("SessionStart", "Setup")
_FOR_THE_FOLDER = ("CwdChanged", "FileChanged")


class EnvFiles:
    """Each handler has its own, since they run side by side."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._of_folder: list[tuple[object, str]] = []
        """Each file that holds until the next `cd`, after the work of its handler."""

    def variables_for(self, hook: Hook) -> dict[str, str]:
        if hook.event not in (*_FOR_THE_SESSION, *_FOR_THE_FOLDER):
            return {}
        sourced, key = self._workspace.shell.env_files, (hook.event, hook.work)
        if path := next((path for owner, path in self._of_folder if owner == key), ""):
            sourced.remove(path)  # It moves to the end, as the latest word wins.
        else:
            path = self._new_file()
            if hook.event in _FOR_THE_FOLDER:
                self._of_folder.append((key, path))
        sourced.append(path)
        return {"CLAUDE_ENV_FILE": path}

    def leave_folder(self) -> None:
        while self._of_folder:
            _, path = self._of_folder.pop()
            self._workspace.shell.env_files.remove(path)
            Path(path).unlink(missing_ok=True)

    def _new_file(self) -> str:
        folder = self._workspace.journal.folder / "env"
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{new_uuid()}.sh"
        path.touch(0o600)
        self._workspace.cleanup.callback(path.unlink, missing_ok=True)
        return str(path)
