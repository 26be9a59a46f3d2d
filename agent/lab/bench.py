"""A call as people type it, and what it takes to judge one as a live run would."""

from __future__ import annotations

import os
import re
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from agent.errors import UserError
from agent.lab.screen import Screen
from agent.settings.examples import input_for
from agent.settings.files import Json, parse_json
from agent.settings.load import Config
from agent.text import to_json
from permissions import Policy, Verdict
from permissions.families import facts_of
from tools.base import Access

if TYPE_CHECKING:
    from agent.lab.live_tools import LiveTools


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
    from permissions.lint.spelling import nearest_tool

    nearest = nearest_tool(name)
    return UserError(f"There is no tool named {name}." + (f" Did you mean {nearest}?" if nearest else ""))


class Bench:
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
            harmless=access.harmless,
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
        return self._tools.skill(call.input) if call.tool == "Skill" else Access(call.input)

    @cached_property
    def _tools(self) -> LiveTools:
        from agent.lab.live_tools import LiveTools

        return LiveTools(self.config, self._cleanup)
