"""The workflows that are saved under a name."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from agent import UserError
from agent.core.events import Notice
from agent.definitions import entries, homes, open_definition
from tools.base import ToolError

if TYPE_CHECKING:
    from agent.core.session import Session
    from agent.definitions.plugin import Plugin


class SavedWorkflows:
    def __init__(self, session: Session, plugins: Sequence[Plugin], *, bare: bool) -> None:
        self._session, self._config, self._plugins, self._bare = session, session.config, plugins, bare

    def all(self) -> dict[str, tuple[Path, str]]:
        """Each with its file and scope. The project's come before the user's, unless the project is not trusted."""
        ranks = {"managed": 0, "project": 1 if self._config.trusted else 3, "user": 2}
        found: dict[str, tuple[Path, str]] = {}
        for scope, home in sorted(homes(self._config, self._bare), key=lambda home: ranks[home[0]]):
            for path in self._files_in(home / "workflows"):
                if path.suffix.lower() == ".js":
                    found.setdefault("-".join(path.stem.split()), (path, scope))
        for plugin in self._plugins:
            found |= {name: (path, "plugin") for name, path in plugin.workflows().items()}
        return found

    def _files_in(self, folder: Path) -> list[Path]:
        try:
            return list(map(Path, entries(folder)))
        except OSError as error:
            self._session.host.show(Notice(f"Skipped the workflows in {folder}: {error.strerror}.", "warning"))
            return []

    def load(self, name: str) -> str:
        if name not in (saved := self.all()):
            raise ToolError(f"There is no saved workflow named {name}. There are: {', '.join(saved) or 'none'}.")
        verdict = self._session.workspace.policy.decide("Workflow", {"name": name}, hook="allow")
        if verdict.decision == "deny":
            raise ToolError(f"Permission denied: {verdict.reason}")
        try:
            return open_definition(*saved[name], self._config).body
        except UserError as error:
            raise ToolError(str(error)) from None
