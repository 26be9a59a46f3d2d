"""The PowerShell tool."""

from __future__ import annotations

from pathlib import Path

from tools.display import Display, Text
from tools.powershell.shell import Pwsh
from tools.shell.bash import Bash, BashInput


class PowerShell(Bash):
    name = "PowerShell"
    description = (
        "Run a command in PowerShell 7, without profiles or prompts. stdin is empty and errors are merged into the "
        "output. The location carries over to later calls, variables do not. ls, cat, rm, cp, mv and sort are the "
        "system's programs here, not cmdlets. It is killed after 2 minutes, or `timeout` (up to 10). Long output is "
        "saved to a file. For servers and long jobs set run_in_background: you are told when it ends, so do not poll. "
        "Prefer Read, Edit, Grep and Glob for files, and cmdlets to .NET calls, which need the user's approval."
    )

    @property
    def shell(self) -> Pwsh:
        return self.workspace.shared(Pwsh)

    def is_read_only(self, args: BashInput) -> bool:
        from permissions.powershell.inspect import is_read_only

        return is_read_only(args.command)

    async def preview(self, args: BashInput) -> Display:
        return Text(args.command, "powershell")

    def _note_viewed(self, command: str) -> list[Path]:
        return []
