"""The user's shell, as one workspace sees it."""

from __future__ import annotations

import asyncio
import os
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from permissions import ShellProfile
from permissions.shell.inspect import changes_nothing, exit_one_is_normal, is_read_only, viewed_file
from permissions.shell.walker import steps_of
from tools.base import Access, ToolError
from tools.base_workspace import BaseWorkspace
from tools.shell.git_filter.install import way_around, wrapper_for
from tools.shell.profile import capture
from tools.shell.runner import Launch, Runner
from tools.shell.script import Scripts
from tools.text import Json

if TYPE_CHECKING:
    from tools.sandbox.sandbox import Placement, Sandbox

FORECAST_SECONDS = 30
# Nobody can close an editor that a command opens. Start-up files and scripts look for the other two to spot an agent.
UNATTENDED = {"GIT_EDITOR": "true", "CLAUDECODE": "1", "REINS": "1"}
CLOUD_CREDENTIALS = frozenset(
    {
        "AWS_ACCESS_KEY_ID",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AZURE_CLIENT_CERTIFICATE_PATH",
        "AZURE_CLIENT_SECRET",
        "GOOGLE_APPLICATION_CREDENTIALS",
    }
)


class Shell:
    def __init__(self, workspace: BaseWorkspace, parent: Shell | None, runner: Runner | None = None) -> None:
        self.workspace = workspace
        self.runner = runner or Runner(workspace)
        self.env_files: list[str] = []
        """Sourced before each command, after CLAUDE_ENV_FILE. SessionStart hooks write them."""
        self.captured: ShellProfile | None = None
        """The profile, once something has waited for it."""
        self._scripts: Scripts | None = None
        self._capturing = asyncio.Lock()
        self._parent = parent
        if self._parent:  # A subagent has its parent's profile, variables and sandbox, and never keeps a `cd`.
            self.env_files = self._parent.env_files
            self.runner.keeps_cwd = False
        self.never_writes = False
        """For an agent that only looks: a command that is not known to read runs where it can write nothing."""
        self._placements: dict[tuple[str, bool], Placement] = {}

    @cached_property
    def sandbox(self) -> Sandbox:
        from tools.sandbox.sandbox import Sandbox

        return Sandbox(self.workspace, self.runner.cleanup, self._parent.sandbox if self._parent else None)

    async def profile(self) -> ShellProfile:
        """The aliases and functions that commands run with. The first call captures them."""
        if self.captured is None:
            profile = (await self._ready()).profile
            exported = (name for name, variable in profile.variables.items() if "x" in variable.flags)
            self.captured = profile.for_rules()
            self.captured.exported = frozenset([*exported, *self.workspace.env])
        return self.captured

    def is_read_only(self, command: str) -> bool:
        """Before the profile is captured, any word may be an alias."""
        return self.captured is not None and is_read_only(command, self.captured)

    def first_change(self, command: str) -> str:
        """The first part of a command that is not known to leave every file as it is. Empty if there is none."""
        steps = steps_of(command, self.captured or ShellProfile(), None, "~")
        for step in steps:
            writes = [touch.arg.source for touch in step.usage.touches if touch.access == "write"]
            if not changes_nothing(step) and not (
                step.program in ("cd", "pushd", "popd") and not writes and not step.usage.opaque
            ):
                return step.source or step.shown or command
        return ""

    def viewed_file(self, command: str) -> str | None:
        return viewed_file(command, self.captured)

    async def access(self, input: Json, command: str, leave: bool = False) -> Access:
        """A call that runs `command`, as the rules must see it. `leave` asks to run outside the sandbox."""
        access = Access(input, await self.profile())
        access.must_ask = way_around(command, self.captured, self.workspace)
        if not self._needs_sandbox(command):
            self._placements.pop((command, leave), None)
            return access
        # Remembered, so that a call approved for the sandbox runs there even if the mode changes first.
        placement = self._placements[command, leave] = await self._place(command, leave)
        access.sandboxed = placement.confined and self.workspace.sandbox_settings().auto_allow_bash_if_sandboxed
        access.needs_no_approval = access.sandboxed and placement.reads_only  # That holds in plan mode too.
        access.must_ask = " ".join(filter(None, [placement.must_ask, access.must_ask]))
        access.on_approval = partial(self.sandbox.allow_named, placement, command, await self.profile())
        return access

    async def auto_mode_would_allow(self, input: Json) -> bool:
        """Of a Bash call that asks while the sandbox is off: whether it would run unasked in there."""
        workspace = self.workspace
        if workspace.wants_sandbox or workspace.policy.mode not in ("default", "acceptEdits"):
            return False
        if input.get("dangerouslyDisableSandbox") or not workspace.sandbox_settings().auto_allow_bash_if_sandboxed:
            return False
        profile, trial = await self.profile(), workspace.policy.fork(mode="auto")
        verdict = trial.decide("Bash", input, cwd=workspace.cwd, shell=profile, sandboxed=True)
        if verdict.decision != "allow" or await self.sandbox.session.problem():
            return False
        placement = await self.sandbox.place(input["command"], profile, leave=False)
        return placement.confined and not placement.must_ask

    def is_confined(self, command: str, leave: bool) -> bool:
        """Of a command that `access` has described."""
        placement = self._placements.get((command, leave))
        return placement.confined if placement else self._needs_sandbox(command)

    async def launch(self, command: str, leave: bool = False) -> Launch:
        """How to start a command that `access` has described. Hand the result straight to the runner."""
        is_confined = self.is_confined(command, leave)
        wrapper = wrapper_for(command, self.captured, self.workspace, self.sandbox.git_denies() if is_confined else [])
        if not is_confined:
            return await self.launch_unconfined(command, wrapper)
        if placement := self._placements.get((command, leave)):
            return await self._launch_confined(command, wrapper, placement.reads_only, placement.unlocked)
        return await self._launch_confined(command, wrapper, self._reads_only, [])

    @property
    def _reads_only(self) -> bool:
        return self.never_writes or self.workspace.policy.mode == "plan"

    def _needs_sandbox(self, command: str) -> bool:
        workspace = self.workspace
        return (
            workspace.wants_sandbox
            or workspace.plans_in_sandbox
            or (self.never_writes and bool(self.first_change(command)))
        )

    async def _place(self, command: str, leave: bool) -> Placement:
        profile = await self.profile()
        placement = await self.sandbox.place(command, profile, leave, self._reads_only)
        if placement.confined and not placement.reads_only:
            await self.sandbox.foresee_git(placement, command, profile, self._read)
        if placement.is_excluded and not placement.must_ask:
            placement.must_ask = self.sandbox.planted(command, profile, await self._search_path())
        return placement

    async def _search_path(self) -> list[str]:
        """The shell is asked, since start-up files and the files that hooks write may change its PATH."""
        said = await self._output(await self.launch_unconfined('builtin printf "\\0%s" "$PATH"'))
        if b"\0" not in said:
            raise ToolError("The command did not run: the shell failed or hung in the files that set its variables.")
        return os.fsdecode(said.rpartition(b"\0")[2]).split(":")

    async def _read(self, command: str) -> bytes:
        """The output of a command of our own, which runs confined and can change nothing."""
        return await self._output(await self._launch_confined(command, None, True, []))

    async def _output(self, launch: Launch) -> bytes:
        job, pieces = self.runner.start(launch), list[bytes]()
        job.listener = pieces.append
        try:
            await job.finish(FORECAST_SECONDS)
        finally:
            job.pipe.discard_rest()
            job.output.close()
        return b"".join(pieces)

    async def _launch_confined(
        self, command: str, wrapper: Path | None, reads_only: bool, unlocked: list[str]
    ) -> Launch:
        if problem := await self.sandbox.session.problem():
            raise ToolError(f"The command did not run, because the sandbox cannot start: {problem}.")
        named = self.sandbox.named_in_temp(command, await self.profile())
        files, mounts = await self.sandbox.prepare(self._sourced, reads_only, unlocked, named)
        mounts.boundaries()  # Too many are reported before anything is opened.
        launch = await self.launch_unconfined(command, wrapper)
        self.sandbox.confine(launch, files, mounts)
        return launch

    async def launch_unconfined(self, command: str, git_wrapper: Path | None = None) -> Launch:
        """The same, never in the sandbox: for a command that the user typed."""
        if "\0" in command:
            raise ToolError("A command cannot contain a NUL character.")
        profile, scripts = await self.profile(), await self._ready()
        sourced = [*self._sourced, str(git_wrapper / "path.sh")] if git_wrapper else self._sourced
        launch = scripts.launch(command, self.workspace.cwd, self._environment(), sourced, self._withheld())
        launch.is_failure = partial(_is_failure, command, profile)
        return launch

    @property
    def _sourced(self) -> list[str]:
        names = filter(None, [self.workspace.env.get("CLAUDE_ENV_FILE"), *self.env_files])
        return [str(self.workspace.root / name) for name in names]

    async def _ready(self) -> Scripts:
        if self._parent:
            return await self._parent._ready()
        async with self._capturing:
            if self._scripts is None:
                profile = await capture(self._environment())
                self._scripts = Scripts(profile, self._functions_file)
        return self._scripts

    def _functions_file(self) -> Path:
        folder = self.workspace.journal.folder
        folder.mkdir(parents=True, exist_ok=True)
        return folder / "shell-functions"

    def _withheld(self) -> set[str]:
        """Variables that the user keeps from commands, and that a function must not bring back."""
        secrets = (
            self.workspace.sandbox_settings().credentials.env_vars
            if self.workspace.wants_sandbox or self._reads_only
            else ()
        )
        scrubbed = CLOUD_CREDENTIALS if self.workspace.switch("CLAUDE_CODE_SUBPROCESS_ENV_SCRUB") else ()
        return {*scrubbed, *(variable.name for variable in secrets)}

    def _environment(self) -> dict[str, str]:
        env = self.workspace.env | UNATTENDED
        if self.workspace.switch("CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"):
            return {name: value for name, value in env.items() if name not in CLOUD_CREDENTIALS}
        return env


def _is_failure(command: str, profile: ShellProfile, status: int) -> bool:
    if status != 1:
        return status != 0
    return not exit_one_is_normal(command, profile)
