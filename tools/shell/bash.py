"""The Bash tool."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta, Struct, field

from tools.base import Access, Call, Result, ToolError
from tools.display import Display, Text
from tools.tool import Tool

if TYPE_CHECKING:
    from tools.shell.shell import Shell

VIEWERS = ("cat", "head", "tail", "sed", "grep")


class BashInput(Struct, omit_defaults=True):
    command: str
    description: Annotated[str | None, Meta(description="What it does, in a few words")] = None
    timeout: Annotated[int | None, Meta(description="In ms")] = None
    run_in_background: bool | None = None
    unsandboxed: Annotated[bool | None, Meta(description="Only after the sandbox blocked it. Asks the user")] = field(
        default=None, name="dangerouslyDisableSandbox"
    )


class Bash(Tool[BashInput]):
    name = "Bash"
    description = (
        "Run a shell command. stdin is empty and stderr is merged into stdout. `cd` carries over to later calls, "
        "variables do not. It is killed after 2 minutes, or `timeout` (up to 10). Long output is saved to a file. "
        "For servers and long jobs set run_in_background, not `&`: you are told when it ends, so do not poll. "
        "Prefer Read, Edit, Grep and Glob for files."
    )
    input = BashInput
    starts_early = True
    output_limit = 160_000  # Above anything that the runner lets through.

    @property
    def shell(self) -> "Shell":
        return self.workspace.shell

    def label(self, args: BashInput) -> str:
        return args.command

    async def access(self, args: BashInput) -> Access:
        return await self.shell.access(msgspec.to_builtins(args), args.command, bool(args.unsandboxed))

    def is_read_only(self, args: BashInput) -> bool:
        return self.shell.is_read_only(args.command)

    def is_repeatable(self, args: BashInput) -> bool:
        if args.run_in_background or not self.workspace.cwd.is_dir() or not super().is_repeatable(args):
            return False
        if self.workspace.user.can_ask and self.shell.is_confined(args.command, bool(args.unsandboxed)):
            return False  # The sandbox could ask about a host, for a call that the user has not been shown.
        return self.shell.viewed_file(args.command) is None  # Showing a file counts it as read, there and then.

    async def preview(self, args: BashInput) -> Display:
        return Text(args.command, "bash")

    async def run(self, args: BashInput, call: Call) -> Result:
        runner = self.shell.runner
        may_detach = not self.workspace.switch("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS")
        in_background = may_detach and bool(args.run_in_background)
        seconds = runner.seconds(args.timeout, in_background)
        lost = runner.recover_directory()
        if lost and not self.is_read_only(args):  # `rm *` was meant for the other folder.
            raise ToolError(f"The command did not run. {lost}")
        launch = await self.shell.launch(args.command, bool(args.unsandboxed))
        if in_background:
            return runner.run_in_background(runner.start(launch), call, seconds, args.description or "")
        result = await runner.run(launch, call, seconds, args.description or "")
        if not result.is_error and "backgroundTaskId" not in result.data:
            result.read = self._note_viewed(args.command)
        if lost:
            result.content = f"{lost}\n{result.content}"
        return result

    def _note_viewed(self, command: str) -> list[Path]:
        """Looking at one file with `cat` or the like counts as reading it before an edit."""
        if not any(viewer in command for viewer in VIEWERS):
            return []
        name = self.shell.viewed_file(command)
        if name is None or not (path := self.workspace.path(name)).is_file():
            return []
        self.workspace.seen.note(path)
        return [path]
