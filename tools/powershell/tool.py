"""The PowerShell tool."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from permissions import ShellProfile
from permissions.powershell.walker import as_bash, exit_one_is_normal, is_read_only
from tools.base import Access, ToolError
from tools.display import Display, Text
from tools.shell.bash import Bash, BashInput
from tools.shell.runner import Launch
from tools.shell.script import Report, pack
from tools.shell.shell import Shell
from tools.text import Json
from tools.variables import find_program

if TYPE_CHECKING:
    from tools.sandbox.sandbox import Sandbox

QUIET = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
OWN_FOLDERS = (
    ("XDG_CACHE_HOME", ".cache", "powershell"),
    ("XDG_CONFIG_HOME", ".config", "powershell"),
    ("XDG_DATA_HOME", ".local/share", "powershell/Modules"),
)
"""pwsh crashes if they are missing and it cannot make them, as in the sandbox."""

# The command is parsed alone first, so that the line added to it cannot complete a broken one. It is loaded from a
# file, since `exit` anywhere else drops a table that is still being laid out. A `try` would change what errors do.
SCRIPT = """\
if ($PSVersionTable.PSVersion.Major -lt 7) { throw 'PowerShell 7 or later is needed.' }
$ProgressPreference = 'SilentlyContinue'
if ($PSStyle) { $PSStyle.OutputRendering = 'PlainText' }
$_reins_command = -join $(foreach ($_reins_name in -split '<names>') {
  [Environment]::GetEnvironmentVariable($_reins_name)
  [Environment]::SetEnvironmentVariable($_reins_name, [NullString]::Value)
})
try { $null = [scriptblock]::Create($_reins_command) }
catch { [Console]::Error.WriteLine($_.Exception.InnerException.Message); exit 1 }
$_reins_file = [IO.Path]::GetTempFileName()
[IO.File]::WriteAllText($_reins_file, $_reins_command + "`n`n" + '$_reins_ok = $?')
[IO.File]::Move($_reins_file, "$_reins_file.ps1")
$_reins_script = $ExecutionContext.InvokeCommand.GetCommand("$_reins_file.ps1", 'ExternalScript')
$null = $_reins_script.ScriptBlock
[IO.File]::Delete("$_reins_file.ps1")
$_reins_ok = $true
. $_reins_script
$_reins_ok = $? -and $_reins_ok
$_reins_pipe = [IO.FileStream]::new([Microsoft.Win32.SafeHandles.SafeFileHandle]::new(<report>, $false), 'Write', 0)
$_reins_place = [Text.Encoding]::UTF8.GetBytes($ExecutionContext.SessionState.Path.CurrentFileSystemLocation.Path)
$_reins_pipe.Write($_reins_place, 0, $_reins_place.Length)
if (-not $_reins_ok) { $Host.SetShouldExit($(if ($LASTEXITCODE) { $LASTEXITCODE } else { 1 })) }
"""


class Pwsh(Shell):
    """It has the runner and the sandbox of the workspace's own shell."""

    def __init__(self, posix: Shell) -> None:
        super().__init__(posix.workspace, None, posix.runner)
        self._posix = posix
        self.env_files = posix.env_files

    @cached_property
    def sandbox(self) -> Sandbox:
        return self._posix.sandbox

    async def _read(self, command: str) -> bytes:
        return await self._posix._read(command)

    async def profile(self) -> ShellProfile:
        return ShellProfile()  # None is loaded.

    async def access(self, input: Json, command: str, leave: bool = False) -> Access:
        """The sandbox's checks for excluded programs and for deletions read Bash, so they get the likeness."""
        if not self._needs_sandbox(command):
            return await super().access(input, command, leave)
        likeness = as_bash(command, cwd=self.workspace.cwd, home=self.workspace.policy.home)
        access = await super().access(input, likeness, leave)
        if placement := self._placements.pop((likeness, leave), None):
            self._placements[command, leave] = placement
        return access

    async def launch(self, command: str, leave: bool = False) -> Launch:
        env = self.workspace.env
        for variable, usual, name in OWN_FOLDERS if self.is_confined(command, leave) else ():
            with suppress(OSError):
                Path(env.get(variable) or self.workspace.policy.home / usual, name).mkdir(parents=True)
        return await super().launch(command, leave)

    async def launch_unconfined(self, command: str, git_wrapper: Path | None = None) -> Launch:
        if "\0" in command:
            raise ToolError("A command cannot contain a NUL character.")
        cwd = self.workspace.cwd
        env = QUIET | self._environment() | {"PWD": str(cwd)}
        if not (program := find_program("pwsh", env)):
            raise ToolError("pwsh is not on the PATH. Use Bash.")
        if git_wrapper:
            env["PATH"] = f"{git_wrapper}:{env.get('PATH', '')}"
        argv = [program, "-NoLogo", "-NoProfile", "-NonInteractive"]
        if not self.workspace.switch("CLAUDE_CODE_POWERSHELL_RESPECT_EXECUTION_POLICY"):
            argv += ["-ExecutionPolicy", "Bypass"]
        names, report = pack("REINS_COMMAND", command, env), Report()
        argv += ["-Command", SCRIPT.replace("<names>", " ".join(names)).replace("<report>", str(report.theirs))]
        is_failure = partial(_is_failure, command)
        launch = Launch(command, argv, env, cwd, [report.theirs], is_failure, report.last, on_end=[report.collect])
        launch.shell_failed = lambda output: report.last() is None  # An error ended the script before its report.
        return launch


def _is_failure(command: str, status: int) -> bool:
    if status != 1:
        return status != 0
    return not exit_one_is_normal(command)


class PowerShell(Bash):
    name = "PowerShell"
    description = (
        "Run a command in PowerShell 7, without profiles or prompts. stdin is empty and errors are merged into the "
        "output. The location carries over to later calls, variables do not. ls, cat, rm, cp, mv and sort are the "
        "system's programs here, not cmdlets. It is killed after 2 minutes, or `timeout` (up to 10). Long output is "
        "saved to a file. For servers and long jobs set run_in_background: you are told when it ends, so do not poll. "
        "Prefer Read, Edit, Grep and Glob for files, and cmdlets to .NET calls, which need the user's approval."
    )

    @cached_property
    def shell(self) -> Pwsh:
        return Pwsh(self.workspace.shell)

    def is_read_only(self, args: BashInput) -> bool:
        return is_read_only(args.command)

    async def preview(self, args: BashInput) -> Display:
        return Text(args.command, "powershell")

    def _note_viewed(self, command: str) -> list[Path]:
        return []
