"""Workflows: scripts that direct many subagents. Each saved one is also a `/name`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING

from agent.core.feature import Command, Feature
from agent.core.session import Session
from agent.features.subagents import Subagents
from agent.features.subagents.workflows.saved import SavedWorkflows
from agent.options import Options
from tools.registry import Offer, lazily

if TYPE_CHECKING:
    from agent.definitions.plugin import Plugin

ENGINE = "quickjs"
NEEDED = "the quickjs-ng package, which an Intel Mac must compile: reinstall Reins with `--with quickjs-ng`"


class Workflows(Feature):
    def __init__(self, session: Session, options: Options, plugins: Sequence[Plugin], subagents: Subagents) -> None:
        self._saved = SavedWorkflows(session, plugins, bare=options.bare)
        self._subagents = subagents
        if cause := session.config.turned_off("Workflows", "CLAUDE_CODE_DISABLE_WORKFLOWS"):
            self._needs = f"{cause} to be unset"
        else:
            self._needs = "" if PathFinder.find_spec(ENGINE) else NEEDED
        self._names = [] if self._needs else list(self._saved.all())

    def tools(self) -> list[Offer]:
        make = lazily("agent.features.subagents.workflows.tool:Workflow", self._saved, self._subagents)
        return [Offer("Workflow", make, unavailable=self._needs)]

    def commands(self) -> list[Command]:
        return [Command(name, "Run this saved workflow", partial(_request, name)) for name in self._names]


async def _request(name: str, arguments: str) -> str:
    given = f" Make its `args` from this: {arguments}" if arguments.strip() else ""
    return f"Run the saved workflow {name}: call the Workflow tool with that `name`.{given}"
