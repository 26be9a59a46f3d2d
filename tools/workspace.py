"""What the tools of one agent share. Each part is made when it is first needed."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from permissions import Mode
from tools.base_workspace import BaseWorkspace
from tools.files.backups import Backups
from tools.files.seen import SeenFiles
from tools.planning.checklist import Checklist

if TYPE_CHECKING:
    from tools.files.buffers import Buffers
    from tools.shell.shell import Shell


class Workspace(BaseWorkspace):
    mode_before_plan: Mode = "default"
    """The mode to go back to, when it was the model that chose to plan."""

    @cached_property
    def shell(self) -> Shell:
        from tools.shell.shell import Shell

        return Shell(self, self.parent.shell if self.parent else None)

    @cached_property
    def seen(self) -> SeenFiles:
        return SeenFiles(self.journal)

    @cached_property
    def backups(self) -> Backups:
        return Backups(self.journal)

    @cached_property
    def checklist(self) -> Checklist:
        return Checklist(self.journal)

    @cached_property
    def buffers(self) -> Buffers | None:
        """Those of the editor that runs Reins, which sets them. A subagent has its parent's."""
        return self.parent.buffers if self.parent else None
