"""Notes that the model keeps on a project, from one conversation to the next."""

from __future__ import annotations

import os
import zlib
from pathlib import Path

from agent.core.events import Notice
from agent.core.feature import Feature
from agent.core.session import Session
from agent.core.session_index import project_folder
from agent.definitions import start_of_memory
from agent.features.instructions.files import memory_is_on
from agent.settings.places import Places
from permissions.git_layout import read_small
from tools.base import Result
from tools.files.text import readable

ADVICE = (
    "When the user asks you to remember something, corrects you in a way that will matter again, or you learn a "
    "lasting fact that the project does not record, keep it there in one line, with Write or Edit. Remove what turns "
    "out wrong. Keep no secret, and nothing about the task at hand. The user sees each change."
)


def memory_file(places: Places) -> Path:
    """Worktrees share their project's. The checksum tells `a-b` from `a/b`, which have one key."""
    key = project_folder(places.state, places.project).name
    return places.state / "memory" / f"{key}-{zlib.crc32(os.fsencode(places.project)):08x}" / "MEMORY.md"


class Memory(Feature):
    """The file is written by the usual tools with no approval, so it is watched for a change by any means."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.path = memory_file(session.config.places)
        self._shown = ""
        session.workspace.policy.free_writes.append(self.path)

    @classmethod
    def if_wanted(cls, session: Session) -> Memory | None:
        return cls(session) if memory_is_on(session.config) else None

    def opening(self) -> str:
        session, parts = self._session, []
        notes, may_write = self._read(), self._may_write()
        if not (notes or may_write) or not self._allows("Read"):
            return ""
        if notes:
            start = start_of_memory(notes)
            if start == notes.strip():
                session.workspace.seen.note(self.path)
            parts.append(f"Your notes from earlier conversations, which may be out of date:\n{start}\n")
        parts.append(f"Your memory of this project is {self.path}{'' if notes else ' (empty)'}.")
        return "\n".join([*parts, ADVICE] if may_write else parts)

    async def before_turn(self) -> None:
        self._shown = self._read()

    async def after_call(self, result: Result) -> str:
        self._show_change()
        return ""

    async def after_turn(self) -> None:
        self._show_change()  # An interrupted call may have written it.

    def _may_write(self) -> bool:
        """A small local model is not burdened with it."""
        session = self._session
        return not session.requested.is_local and session.toolbox.offers("Write") and self._allows("Write")

    def _allows(self, tool: str) -> bool:
        policy = self._session.workspace.policy
        if not os.path.islink(self.path) and not any(rule.is_restriction for rule in policy.rules):
            return True  # A first decision would add a millisecond to every start.
        return policy.decide(tool, {"file_path": str(self.path)}).decision == "allow"

    def _read(self) -> str:
        return readable(read_small(str(self.path)))

    def _show_change(self) -> None:
        if (notes := self._read()) == self._shown:
            return
        old, new = dict.fromkeys(self._shown.splitlines()), dict.fromkeys(notes.splitlines())
        removed = [f"- {line}" for line in old if line.strip() and line not in new]
        added = [f"+ {line}" for line in new if line.strip() and line not in old]
        self._shown = notes
        self._session.host.show(Notice("\n".join(["Memory updated (/memory edits it):", *removed, *added])))
