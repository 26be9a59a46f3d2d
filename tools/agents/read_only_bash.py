"""Bash for the agents that only look. Whatever the mode would allow, they change nothing."""

from __future__ import annotations

from tools.base import Access, ToolError
from tools.shell.bash import Bash, BashInput


class ReadOnlyBash(Bash):
    description = (
        "Run a shell command that only reads, such as ls, find, wc, git log or git diff. Any other is refused. "
        "Prefer Read, Grep and Glob for files."
    )

    async def access(self, args: BashInput) -> Access:
        access = await super().access(args)
        if not self.is_read_only(args):
            raise ToolError("You can only run commands that are known to change nothing, and this is not one.")
        return access
