"""What a command's git needs from the sandbox: a stand-in on its PATH, and permission to change protected files."""

from __future__ import annotations

import asyncio
import json
import os
import re
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from shlex import join, quote

import msgspec

from permissions import ShellProfile
from permissions.git_layout import read_small
from permissions.shell.inspect import commands
from permissions.shell.model import program_name
from tools.base_workspace import BaseWorkspace
from tools.git import Git
from tools.sandbox.git_config import save_config
from tools.sandbox.git_history import History
from tools.sandbox.git_moves import MOVERS
from tools.sandbox.git_settings import refusal
from tools.sandbox.git_stand_in import CHECK, write_diversion, write_stand_in
from tools.sandbox.mounts import Mounts
from tools.sandbox.session import SandboxSession
from tools.shell.runner import Launch
from tools.variables import system_program

MAY_MOVE = rf"\b({'|'.join(MOVERS)})\b"
RUNS_SCRIPT = r"\b(npm|pnpm|yarn|bun) +run(-script)?\b"
INSTALLS = r"\b(npm|pnpm|yarn|bun)\b(?! +run(-script)?\b)"
MOST_NAMED = 5


class GitAccess:
    """One for a session and its subagents."""

    def __init__(self, workspace: BaseWorkspace, session: SandboxSession) -> None:
        self._session, self._git, state = session, Git.offline(workspace.env), workspace.policy.state
        self._program = system_program("git", workspace.env)
        self.history = History(workspace.env, state / "sandbox-blobs" if state else None)
        self._starting = asyncio.Lock()
        self._stand_in: Path | None = None
        self._core = ""
        """The folder of git's own programs, if it holds a second copy of git."""

    async def start(self, working: list[str]) -> None:
        """Call this before each command that may write."""
        async with self._starting:
            if self._stand_in or not self._program:
                return
            core, _ = await asyncio.gather(self._git.attempt("/", "--exec-path"), self.history.begin(working))
            second = os.path.realpath(f"{core}/git")
            self._core = core if core and os.path.isfile(second) and second != os.path.realpath(self._program) else ""
            self._stand_in = Path(self._session.scratch, "bin")
            write_stand_in(self._stand_in)

    def equip(self, launch: Launch, mounts: Mounts, working: list[str]) -> str:
        """Lead the command's git to the stand-in. Gives the exchange: the folder where that leaves what it has done."""
        name = f"git-{uuid.uuid4().hex[:12]}"
        facts = [sorted(mounts.unlocked), working, _may_install(launch.command)]
        variables = {"REINS_GIT": f"{self._session.temp}/{name}", "REINS_GIT_FACTS": json.dumps(facts)}
        launch.env |= variables
        if mounts.may_change_project and self._stand_in and self._program:
            launch.env["PATH"] = f"{self._stand_in}:{launch.env.get('PATH', os.defpath)}"
            if self._core:
                diversion = Path(self._session.scratch, name)
                write_diversion(diversion, self._stand_in, self._core, variables)
                mounts.replaced[os.path.realpath(self._program)] = str(diversion)
                launch.on_end.append(diversion.unlink)
        return variables["REINS_GIT"]

    async def settle(self, exchange: str, mounts: Mounts) -> list[str]:
        """Save the settings that git has changed. Gives what the model and the user should know."""
        said = [*map(refusal, _listed(read_small(f"{exchange}/refused"))[:MOST_NAMED])]
        for repository in mounts.repositories:
            said += await save_config(self._git, f"{exchange}/copies", repository, mounts.may_write)
        shutil.rmtree(exchange, ignore_errors=True)
        return list(dict.fromkeys(said))


def _may_install(command: str) -> bool:
    """False where the command only runs a package's scripts by name."""
    return not re.search(RUNS_SCRIPT, command) or bool(re.search(INSTALLS, command))


def forecast_command(command: str, profile: ShellProfile, workspace: BaseWorkspace) -> str:
    """A command that prints the protected files which the git calls in `command` would write. Empty if it has none."""
    if "git" not in command or not re.search(MAY_MOVE, command):
        return ""
    lines = []
    for words, cwd in commands(command, profile, cwd=workspace.cwd, home=workspace.policy.home):
        known = [word for word in words if word is not None]
        if cwd and known == words and program_name(known[0]) == "git" and re.search(MAY_MOVE, " ".join(known)):
            lines.append(f"builtin cd {quote(str(cwd))} && {join([*CHECK, 'list', *known[1:]])}")
    return "\n".join(dict.fromkeys(lines))


def listed_paths(text: bytes) -> list[str]:
    return [path for path in _listed(text) if "\0" not in path and os.path.normpath(path) == path]


def _listed(text: bytes) -> list[str]:
    """From lines of JSON that were written in the sandbox."""
    found = []
    for line in text.splitlines():
        with suppress(ValueError, RecursionError, msgspec.ValidationError):
            found += msgspec.convert(json.loads(line), list[str])
    return found


def stopped_over(exchange: str) -> list[str]:
    """The protected files over which the stand-in stopped git."""
    return listed_paths(read_small(f"{exchange}/stopped"))


def question(paths: Sequence[str], workspace: BaseWorkspace) -> str:
    # Those that grant permissions are named first.
    shown = sorted(map(workspace.shown, paths), key=lambda name: ("settings" not in name, name))
    more = f" and {len(shown) - MOST_NAMED:,} more" if len(shown) > MOST_NAMED else ""
    return f"Git would change protected files, which other programs act on: {', '.join(shown[:MOST_NAMED])}{more}."
