"""A tool's own view of a call: the user's aliases, whether the sandbox would take it, what a skill grants.

No call runs.
"""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from agent.core.session_file import SessionFile
from agent.lab.screen import warn
from agent.settings.files import Json
from agent.settings.load import Config
from permissions import Policy
from tools.base import Access, ToolError
from tools.shell.sandbox.settings import SandboxSettings, SandboxSwitch
from tools.shell.shell import Shell
from tools.workspace import Workspace

if TYPE_CHECKING:
    from agent.extensions.skills.tool import SkillTool

T = TypeVar("T")


class LiveTools:
    def __init__(self, config: Config, cleanup: ExitStack) -> None:
        self._config = config
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="reins-lab-")))
        journal = SessionFile(scratch / "lab.jsonl", config.places.launch, persist=False)
        self._workspace = Workspace(config.places.launch, config.env, config.policy, journal)
        settings = config.get("sandbox", SandboxSettings, SandboxSettings())
        self._workspace.shared(SandboxSwitch).settings = lambda: settings
        # The loop has a thread of its own, because the playground asks from inside another loop.
        self._thread = cleanup.enter_context(ThreadPoolExecutor(1))
        self._runner = asyncio.Runner()
        cleanup.callback(self._close)

    def command(self, input: Json, command: str, policy: Policy, cwd: Path) -> Access:
        self._workspace.policy, self._workspace.cwd = policy, cwd
        leave = str(input.get("dangerouslyDisableSandbox")).lower() == "true"
        return self._run(self._workspace.shared(Shell).access(input, command, leave))

    def skill(self, input: Json) -> Access:
        try:
            return self._run(self._skill_tool.access(self._skill_tool.parse(input)))
        except ToolError:  # A rule can be tried before its skill exists.
            return Access(input)

    @cached_property
    def _skill_tool(self) -> SkillTool:
        from agent.extensions.plugins.find import find_plugins
        from agent.extensions.skills.library import Skills
        from agent.extensions.skills.tool import SkillTool

        switches = self._config.get("enabledPlugins", dict[str, Any], {})
        plugins = find_plugins(self._config, [], [name for name, on in switches.items() if on and on != "false"], warn)
        return SkillTool(self._workspace, Skills(self._config, plugins, warn))

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return self._thread.submit(lambda: self._runner.run(work)).result()

    def _close(self) -> None:
        self._run(self._workspace.cleanup.aclose())
        self._thread.submit(self._runner.close).result()
