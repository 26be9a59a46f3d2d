"""Decides where a command runs, and puts it there."""

from __future__ import annotations

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from fnmatch import fnmatchcase
from functools import partial
from itertools import filterfalse

from msgspec import Struct

from permissions import Policy, RuleError, ShellProfile, parse_rule
from permissions.paths import has_settings_name, locate, within
from permissions.shell.walker import steps_of
from tools.base import ToolError
from tools.base_workspace import BaseWorkspace
from tools.concurrency import in_thread
from tools.sandbox import explain, git_access, shared_temp
from tools.sandbox.caches import Caches
from tools.sandbox.deletions import beyond_undo, with_temp
from tools.sandbox.files import FilePolicy
from tools.sandbox.git_access import GitAccess
from tools.sandbox.masks import MaskedPaths, git_variables
from tools.sandbox.mounts import Mounts
from tools.sandbox.new_files import NewProtectedFiles, named_new_files
from tools.sandbox.session import SandboxSession
from tools.sandbox.settings import SandboxSettings
from tools.sandbox.survey import HIDDEN, KERNEL_FOLDERS, WRITABLE
from tools.shell.git_filter.attributes import Deny
from tools.shell.runner import Launch
from tools.variables import distrust, planted_program


class Placement(Struct):
    confined: bool = False
    must_ask: str = ""
    """Why the call needs approval whatever the rules allow."""
    reads_only: bool = False
    unlocked: list[str] = []
    """Protected files that it may change, once the call is approved."""
    is_excluded: bool = False


class Sandbox:
    def __init__(self, workspace: BaseWorkspace, cleanup: AsyncExitStack, parent: Sandbox | None) -> None:
        """`cleanup` is unwound once every command has ended."""
        self.workspace = workspace
        self.session: SandboxSession = parent.session if parent else SandboxSession(workspace, cleanup)
        self._files: tuple[object, FilePolicy] | None = None
        self._written_under: FilePolicy | None = None
        self._made = self.session.made
        self._caches: Caches = (
            parent._caches if parent else Caches(workspace.policy.project, workspace.policy.home, workspace.env)
        )
        self._stopped: dict[str, list[str]] = {}
        """Commands whose git was stopped, and the protected files that it would have changed."""
        self._git: GitAccess = parent._git if parent else GitAccess(workspace, self.session)
        self._masked = MaskedPaths(workspace.env)
        self._settling: set[asyncio.Task[None]] = set()
        if not parent:
            cleanup.push_async_callback(self._git.history.end)
        cleanup.push_async_callback(self._settled)

    async def place(self, command: str, profile: ShellProfile, leave: bool, reads_only: bool = False) -> Placement:
        """Where a command would run, given that the sandbox is on. `leave` is the model's wish to go outside."""
        settings = self.workspace.sandbox_settings()
        if self._is_excluded(command, profile, settings):
            return Placement(False, await self._deletion(command, profile), is_excluded=True)
        if leave and settings.allow_unsandboxed_commands:
            return Placement(False, "The command would run outside the sandbox.")
        if not (problem := await self.session.problem()):
            if reads_only:
                return Placement(True, reads_only=True)
            return Placement(True, await self._deletion(with_temp(command, self.session.temp), profile))
        if settings.fail_if_unavailable or not settings.allow_unsandboxed_commands:
            raise ToolError(f"No command can run: the settings require the sandbox, which cannot start: {problem}.")
        if settings.enabled:
            return Placement(False, f"The command would run outside the sandbox, which cannot start: {problem}.")
        return Placement(False, await self._deletion(command, profile))  # In auto mode the rules then ask.

    async def foresee_git(
        self, placement: Placement, command: str, profile: ShellProfile, read: Callable[[str], Awaitable[bytes]]
    ) -> None:
        """Add the protected files that git would change. `read` runs a command that can change nothing."""
        await self._settled()
        forecast = git_access.forecast_command(command, profile, self.workspace)
        paths = {*self._stopped.get(command, ()), *(git_access.listed_paths(await read(forecast)) if forecast else ())}
        placement.unlocked = sorted(path for path in paths if not self._file_policy().is_denied(path))
        is_bypassed = self.workspace.policy.mode == "bypassPermissions" and not any(map(has_settings_name, paths))
        if placement.unlocked and not is_bypassed:
            question = git_access.question(placement.unlocked, self.workspace)
            placement.must_ask = f"{placement.must_ask} {question}".strip()

    def allow_named(self, placement: Placement, command: str, profile: ShellProfile) -> None:
        """The user has approved the command, so the protected files that it spells out and creates keep their names."""
        if placement.confined and not placement.reads_only:
            placement.unlocked += named_new_files(command, profile, self.workspace.cwd, self.workspace.policy.home)

    def planted(self, command: str, profile: ShellProfile, folders: list[str]) -> str:
        """Why to ask, if a name leads through the PATH's `folders` to a program that a command could have planted."""
        workspace = self.workspace
        if workspace.policy.mode == "bypassPermissions":
            return ""
        distrust(self._file_policy().writable)  # An earlier session may have written there.
        for step in steps_of(command, profile, os.fspath(workspace.cwd), os.fspath(workspace.policy.home)):
            if not step.args or "/" in (name := step.args[0].text):
                continue
            if not step.cwd and not all(map(os.path.isabs, folders)):
                return f"The PATH has a relative folder, so it is unknown which {name} would run outside the sandbox."
            if path := planted_program(name, [os.path.join(step.cwd or "", folder) for folder in folders]):
                return f"The command would run {workspace.shown(path)} outside the sandbox, and commands can change it."
        return ""

    async def reaches(self, path: str, writes: bool) -> bool:
        """Whether a command could read or write all of `path` unasked. In a working directory the mode decides."""
        if not self.workspace.sandbox_settings().auto_allow_bash_if_sandboxed or await self.session.problem():
            return False
        place = locate(path)
        # A command has its own /proc and /dev. Ours show the key to the model.
        if any(within(hop, folder) or within(folder, hop) for hop in place.hops for folder in KERNEL_FOLDERS):
            return False
        files, mounts = await self.prepare(reads_only=not writes, named=[place.final])
        if writes:
            return (
                mounts.level_of(place.final) == WRITABLE
                and not files.is_working(place.final)
                and not files.is_denied(place.final)
            )
        holds_hidden = any(within(hidden, place.final, place.folds_case) for hidden in mounts.at(HIDDEN))
        is_hidden = any(within(place.final, hidden, place.folds_case) for hidden in mounts.at(HIDDEN))
        return not holds_hidden and not is_hidden and not files.partly_searched

    async def prepare(
        self,
        sourced: Iterable[str] = (),
        reads_only: bool = False,
        unlocked: Iterable[str] = (),
        named: Iterable[str] = (),
    ) -> tuple[FilePolicy, Mounts]:
        """Look at the disk for the next command.

        `sourced` names files that later commands will run. `named` are the paths that the command itself names.
        """
        await self._settled()
        files, session = self._file_policy(), self.session
        session.hosts()  # A malformed host is reported before anything is opened.
        if not reads_only:
            await self._git.start(files.working)
        placeholders = [] if reads_only else [*filter(None, map(session.placeholders.occupy, files.working))]
        own_folder = self.workspace.journal.folder
        own_folder.mkdir(parents=True, exist_ok=True)  # Only what exists can be left open in the hidden state folder.
        mounts = await files.looking(partial(self._mounts, files, list(sourced), reads_only))
        if not reads_only and not files.is_denied(session.shared_temp.folder):
            programs = [sys.prefix, __file__, *self.workspace.env.get("PATH", "").split(":")]
            session.shared_temp.open(mounts, [str(self.workspace.policy.home), str(own_folder), *programs], named)
        if not reads_only and self._written_under is not files:
            await self._before_first_write(files, mounts)
            self._written_under = files
        # `git clean` and `git stash -u` would fail over a folder that they cannot remove, so git is to ignore it.
        mounts.masks = dict.fromkeys(placeholders, session.ignored)
        await self._masked.provide(mounts, files.working, session.scratch)
        files.unlock(mounts, unlocked)
        return files, mounts

    async def _before_first_write(self, files: FilePolicy, mounts: Mounts) -> None:
        # A folder of the PATH that is missing could be made in /tmp.
        missing = filterfalse(os.path.exists, filter(os.path.isabs, os.get_exec_path(self.workspace.env)))
        distrust([*mounts.writable, *filter(mounts.may_write, missing)])
        await in_thread(self._made.take_stock, files.working)

    def _mounts(self, files: FilePolicy, sourced: list[str], reads_only: bool) -> Mounts:
        """This blocks."""
        workspace = self.workspace
        self._caches.provide(fallback=f"{self.session.temp}/cache")
        own = [self.session.temp, self._caches.folder]
        mounts = files.mounts(own, sourced, workspace.journal.folder)
        mounts.replaced = self._caches.replaced()
        if reads_only:
            mounts.forbid_writes(but=own)
        return mounts

    def named_in_temp(self, command: str, profile: ShellProfile) -> list[str]:
        return self.session.shared_temp.named_by(command, profile, self.workspace.cwd, self.workspace.policy.home)

    def git_denies(self) -> list[Deny]:
        """Git could print from its history what only the sandbox's settings hide."""
        hidden, reopened = self._file_policy().hidden_by_settings
        denies = [Deny(0, False, pattern.base, list(pattern.segments), False) for pattern in hidden]
        return denies + [Deny(0, True, path, [], False) for path in reopened] if denies else []

    def confine(self, launch: Launch, files: FilePolicy, mounts: Mounts) -> None:
        """Change `launch` so that it runs inside."""
        settings = self.workspace.sandbox_settings()
        launch.env |= {"TMPDIR": self.session.temp, "TMPPREFIX": f"{self.session.temp}/zsh"}
        launch.env |= self._caches.variables(launch.command)
        exchange = self._git.equip(launch, mounts, files.working)
        span = self._made.begin(launch.command)
        if mounts.has_blanks:
            launch.env |= git_variables(launch.env)
        for variable in settings.credentials.env_vars:
            launch.env.pop(variable.name, None)
        connections = self.session.confine(launch, mounts, settings)
        new_files = NewProtectedFiles(files, mounts)
        events: dict[str, None] = {}

        async def settle() -> None:
            events.update(dict.fromkeys(await self._settle(launch, new_files, mounts, exchange)))

        def on_end() -> None:
            span.end, span.in_background = time.time_ns(), launch.in_background
            launch.aftermath = task = asyncio.create_task(settle())
            self._settling.add(task)
            task.add_done_callback(self._settling.discard)

        def remarks(output: str, failed: bool) -> list[str]:
            said = [*connections, *events, *explain.blocked(output, failed, files, mounts, settings)]
            if half_done := explain.half_done_checkout(launch.command, output, mounts):
                self.workspace.user.warn(half_done)
                said.append(half_done)
            if said and settings.allow_unsandboxed_commands and mounts.may_change_project:
                said.append(explain.LEAVING)
            return [*self.session.news(), *said]

        launch.on_end.append(on_end)
        launch.remarks = remarks

    async def describe(self) -> str:
        """The policy in force, as plain text."""
        if not self.workspace.wants_sandbox:
            return 'The sandbox is off. Auto mode turns it on, and so does the setting "sandbox": {"enabled": true}.'
        if problem := await self.session.problem():
            return f"The sandbox cannot start: {problem}. Commands do not run outside it unannounced."
        return explain.policy_in_force(*await self.prepare(), self.session.hosts(), self.workspace.sandbox_settings())

    async def _settle(self, launch: Launch, new_files: NewProtectedFiles, mounts: Mounts, exchange: str) -> list[str]:
        """Finish what a command began. The user hears of it too, as the model might not pass it on."""
        if not mounts.may_change_project:
            return []
        await self.session.shared_temp.settle(mounts)
        # During a long background task, a new file is as likely the user's own.
        said = await new_files.settle(self._git.history, disarm=not launch.in_background)
        self._stopped.pop(launch.command, None)
        if os.path.isdir(exchange):
            if stopped := git_access.stopped_over(exchange):
                self._stopped[launch.command] = [*stopped, *(p for p in mounts.unlocked if not os.path.isdir(p))]
            said += await self._git.settle(exchange, mounts)
        for text in said:
            self.workspace.user.warn(text)
        return said

    def _file_policy(self) -> FilePolicy:
        policy, settings = self.workspace.policy, self.workspace.sandbox_settings()
        denies = [rule for rule in policy.rules if rule.behavior == "deny"]  # A new allow rule costs no new search.
        inputs = (denies, policy.root, tuple(policy.directories), settings)
        if self._files is None or self._files[0] != inputs:
            self._files = inputs, FilePolicy(policy, settings)
        return self._files[1]

    async def _settled(self) -> None:
        """An interrupted command is checked for new files too, though nobody waits for its result."""
        if self._settling:
            await asyncio.wait(self._settling)

    async def _deletion(self, command: str, profile: ShellProfile) -> str:
        if self.workspace.policy.mode == "bypassPermissions":
            return ""
        writable = [*self._file_policy().writable, os.path.realpath(shared_temp.FOLDER)]
        lost = await beyond_undo(command, profile, self.workspace, writable, self._made)
        return f"The command deletes {lost}, which undo cannot bring back." if lost else ""

    def _is_excluded(self, command: str, profile: ShellProfile, settings: SandboxSettings) -> bool:
        """An excluded program takes nothing out with it but read-only commands."""
        if not settings.excluded_commands:
            return False
        patterns = [text if "*" in text else f"{text} *" for text in settings.excluded_commands]
        try:
            rules = [parse_rule(f"Bash({pattern})", "allow") for pattern in patterns]
        except RuleError as error:
            raise ToolError(f"An entry of sandbox.excludedCommands is not valid: {error}.") from None
        real = self.workspace.policy
        trial = Policy(rules, root=real.root, home=real.home, directories=real.directories)
        verdict = trial.decide("Bash", {"command": command}, cwd=self.workspace.cwd, shell=profile)
        parts = [part for part in verdict.parts if part.kind == "command"]
        # One that is known to read, such as `docker ps`, is allowed before any rule is looked at.
        named = (part.rule or fnmatchcase(f"{part.text} ", pattern) for part in parts for pattern in patterns)
        return all(part.decision == "allow" for part in parts) and any(named)
