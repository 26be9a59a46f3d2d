"""The Bash tool's own view of a command: the user's aliases, and whether the sandbox would take it. No command runs."""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from agent.core.session_file import SessionFile
from agent.settings.files import Json
from agent.settings.load import Config
from permissions import Policy
from tools.base import Access
from tools.shell.sandbox.settings import SandboxSettings, SandboxSwitch
from tools.shell.shell import Shell
from tools.workspace import Workspace

T = TypeVar("T")


class LiveShell:
    def __init__(self, config: Config, cleanup: ExitStack) -> None:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="reins-lab-")))
        journal = SessionFile(scratch / "lab.jsonl", config.places.launch, persist=False)
        self._workspace = Workspace(config.places.launch, config.env, config.policy, journal)
        settings = config.get("sandbox", SandboxSettings, SandboxSettings())
        self._workspace.shared(SandboxSwitch).settings = lambda: settings
        # The loop has a thread of its own, because the playground asks from inside another loop.
        self._thread = cleanup.enter_context(ThreadPoolExecutor(1))
        self._runner = asyncio.Runner()
        cleanup.callback(self._close)

    def access(self, input: Json, command: str, policy: Policy, cwd: Path) -> Access:
        self._workspace.policy, self._workspace.cwd = policy, cwd
        leave = str(input.get("dangerouslyDisableSandbox")).lower() == "true"
        return self._run(self._workspace.shared(Shell).access(input, command, leave))

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return self._thread.submit(lambda: self._runner.run(work)).result()

    def _close(self) -> None:
        self._run(self._workspace.cleanup.aclose())
        self._thread.submit(self._runner.close).result()
