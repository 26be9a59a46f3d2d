"""Standing instructions from the user: CLAUDE.md and its kin, and the output style."""

from __future__ import annotations

from pathlib import Path

from agent.core.feature import Feature, Role
from agent.core.session import Session
from agent.features.instructions.files import InstructionFiles
from tools.base import Result


class Instructions(Feature):
    """The files are sent at the start, and those of a subfolder once a file in it is read or written."""

    def __init__(self, session: Session) -> None:
        self._session, self._file = session, session.file
        self._files = InstructionFiles(session.config, session.workspace.policy)
        if session.history.entries:
            self._files.restore(session.file.latest("instructions", []))

    @property
    def loaded(self) -> list[Path]:
        return self._files.loaded

    def take_role(self, role: Role) -> None:
        self._files.only_managed = role.omits_instructions and self._session.workspace.parent is not None

    def opening(self) -> str:
        return self._sent(self._files.opening("compact" if self._session.history.entries else "session_start"))

    async def after_call(self, result: Result) -> str:
        return self._sent("\n\n".join(filter(None, map(self._files.for_path, (*result.read, *result.written)))))

    def of_folder(self, folder: Path) -> str:
        """What reading a file in it would bring in."""
        return self._sent(self._files.for_path(folder / "CLAUDE.md"))

    def _sent(self, text: str) -> str:
        while self._files.loads:
            self._session.hooks.announce(self._files.loads.pop(0))
        if text:
            self._file.remember("instructions", list(self.loaded))
        return text
