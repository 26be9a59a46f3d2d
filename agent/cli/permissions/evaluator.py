"""A call as people type it, and what it takes to judge one as a live run would."""

from __future__ import annotations

import asyncio
import os
import re
import tempfile
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from agent import UserError
from agent.cli.permissions.screen import Screen, warn
from agent.core.build import sandbox_settings
from agent.core.session_file import SessionFile
from agent.features.plugins.find import enabled_plugins
from agent.features.skills.library import SkillLibrary
from agent.options import Options
from agent.settings.files import parse_json
from agent.settings.load import Config
from agent.settings.rules import input_for
from agent.text import to_json
from permissions import Policy, Verdict
from permissions.families import facts_of
from permissions.lint.spelling import nearest_tool
from tools.base import Access, ToolError
from tools.sandbox.reach import sandbox_reaches
from tools.text import Json
from tools.workspace import Workspace

T = TypeVar("T")


class LiveTools:
    def __init__(self, config: Config, cleanup: ExitStack) -> None:
        self._config = config
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="reins-lab-")))
        journal = SessionFile(scratch / "lab.jsonl", config.places.launch, persist=False)
        settings = sandbox_settings(config)
        self._workspace = Workspace(
            config.places.launch, config.env, config.policy, journal, sandbox_settings=lambda: settings
        )
        # The loop has a thread of its own, because the playground asks from inside another loop.
        self._thread = cleanup.enter_context(ThreadPoolExecutor(1))
        self._runner = asyncio.Runner()
        cleanup.callback(self._close)

    def command(self, input: Json, command: str, policy: Policy, cwd: Path) -> Access:
        self._workspace.policy, self._workspace.cwd = policy, cwd
        leave = str(input.get("dangerouslyDisableSandbox")).lower() == "true"
        return self._run(self._workspace.shell.access(input, command, leave))

    def file(self, tool: str, input: Json, policy: Policy, cwd: Path) -> Access:
        self._workspace.policy, self._workspace.cwd = policy, cwd
        is_free = policy.decide(tool, input, cwd=cwd).decision == "allow"
        return Access(input, needs_no_approval=not is_free and self._run(sandbox_reaches(self._workspace, tool, input)))

    def skill(self, input: Json) -> Access:
        try:
            return self._skills.access(str(input.get("skill", "")), str(input.get("args") or ""))
        except ToolError:  # A rule can be tried before its skill exists.
            return Access(input)

    @cached_property
    def _skills(self) -> SkillLibrary:
        return SkillLibrary(self._config, enabled_plugins(self._config, Options(), warn), warn)

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return self._thread.submit(lambda: self._runner.run(work)).result()

    def _close(self) -> None:
        self._run(self._workspace.cleanup.aclose())
        self._thread.submit(self._runner.close).result()


class Call(Struct):
    tool: str
    input: Json
    cwd: Path | None = None

    @property
    def label(self) -> str:
        facts = facts_of(self.tool)
        fields = (facts.main if facts else "", "url", "query")
        main = next((self.input[field] for field in fields if isinstance(self.input.get(field), str)), None)
        if main is not None:
            return f"{self.tool}({main})"
        return f"{self.tool} {to_json(self.input).decode()}" if self.input else self.tool


def parse_call(text: str) -> Call:
    """`Tool(main input)`, `Tool {JSON}`, a tool's name alone, or else a shell command."""
    if not (text := text.strip()):
        raise UserError("Name a call, as in 'Bash(git push)' or 'Read(.env)'.")
    tool = re.split(r"[\s(]", text, maxsplit=1)[0]
    rest = text[len(tool) :].lstrip()
    if facts_of(tool) is None:
        if re.fullmatch(r"[\w-]+\([^)].*\)", text, re.DOTALL):
            raise unknown_tool(tool)
        return Call("Bash", {"command": text})
    if not rest or rest.startswith("{"):
        return Call(tool, parse_json(os.fsencode(rest), f"the input of {tool}"))
    if not (rest.startswith("(") and rest.endswith(")")):
        raise UserError(f"Write the call as {tool}(...), with both parentheses.")
    if (input := input_for(tool, rest[1:-1])) is None:
        raise UserError(f'{tool} has no main input. Give its input as JSON: {tool} {{"field": "value"}}')
    return Call(tool, input)


def unknown_tool(name: str) -> UserError:
    nearest = nearest_tool(name)
    return UserError(f"There is no tool named {name}." + (f" Did you mean {nearest}?" if nearest else ""))


class Evaluator:
    def __init__(self, config: Config, screen: Screen, cleanup: ExitStack) -> None:
        self.config = config
        self.screen = screen
        self._cleanup = cleanup

    def decide(self, call: Call, policy: Policy | None = None) -> Verdict:
        policy = policy or self.config.policy
        access = self._access(call, policy)
        return policy.decide(
            call.tool,
            access.input,
            cwd=call.cwd,
            shell=access.shell,
            sandboxed=access.sandboxed,
            harmless=access.needs_no_approval,
            must_ask=access.must_ask,
        )

    def rules_to_save(self, call: Call, policy: Policy) -> list[str]:
        access = self._access(call, policy)
        if self.config.managed_rules_only or access.must_ask:
            return []
        return policy.rules_to_save(call.tool, call.input, cwd=call.cwd, shell=access.shell)

    def _access(self, call: Call, policy: Policy) -> Access:
        if call.tool in ("Bash", "Monitor") and isinstance(command := call.input.get("command"), str):
            return self._tools.command(call.input, command, policy, call.cwd or policy.root)
        if call.tool != "Skill" and (policy.mode == "auto" or sandbox_settings(self.config).enabled):
            return self._tools.file(call.tool, call.input, policy, call.cwd or policy.root)
        return self._tools.skill(call.input) if call.tool == "Skill" else Access(call.input)

    @cached_property
    def _tools(self) -> LiveTools:
        return LiveTools(self.config, self._cleanup)
