"""Which tools a session has. A tool's module is imported only when the tool is declared or called."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, MutableMapping
from importlib import import_module
from typing import Any

from msgspec import Struct

from permissions.families import FORMER_NAMES
from tools.text import Json
from tools.tool import Tool
from tools.workspace import Workspace

Factory = Callable[[Workspace], Tool[Any]]


class Offer(Struct):
    """A tool that a session may have. It is made when it is first declared or called."""

    name: str
    make: Factory
    deferred: bool = True
    """Left out of the opening context until ToolSearch loads it."""
    unavailable: str = ""
    """What would make it available, while it is not."""
    builtin: bool = True


def lazily(location: str, *arguments: Any) -> Factory:
    """For a deferred tool: makes `Class(workspace, *arguments)` from "module:Class", without importing it sooner."""
    module, name = location.split(":")

    def make(workspace: Workspace) -> Tool[Any]:
        tool: Tool[Any] = getattr(import_module(module), name)(workspace, *arguments)
        return tool

    return make


class Toolbox:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.offered: MutableMapping[str, Offer] = {}
        """A subagent's lies over its parent's."""
        self.chosen: Callable[[str], bool] = lambda name: True
        self.named: Collection[str] = ()
        """Tools that were asked for by name, and so are never deferred."""
        self.arriving: list[Callable[[Callable[[], object]], Awaitable[None]]] = []
        """Each waits for tools that are still on their way, such as those of a slow MCP server."""
        self.requested: list[str] = []
        """The deferred tools that ToolSearch has been asked for."""
        self.by_reference = True
        """Whether the server can load a deferred tool from a `tool_reference` block."""
        self._made: dict[str, tuple[Offer, Tool[Any]]] = {}

    def add(self, offer: Offer) -> None:
        self.offered[offer.name] = offer

    def offers(self, name: str) -> bool:
        offer = self.offered.get(name)
        return bool(offer and not offer.unavailable and self.chosen(name))

    def defers(self, name: str) -> bool:
        return self.offered[name].deferred and name not in self.named

    def names(self) -> list[str]:
        """The tools that the model is told about."""
        return [name for name in self.offered if self.offers(name) and not self.workspace.policy.hides(name)]

    def get(self, name: str) -> Tool[Any] | None:
        name = FORMER_NAMES.get(name, name)
        if not self.offers(name):
            return None
        offer = self.offered[name]
        if name not in self._made or self._made[name][0] is not offer:
            self._made[name] = offer, offer.make(self.workspace)
        return self._made[name][1]

    async def wait_for_arrivals(self, enough: Callable[[], object]) -> None:
        """Until `enough` says so, or nothing more is on its way."""
        for wait in self.arriving:
            await wait(enough)

    def definition(self, name: str) -> Json:
        tool = self.get(name)
        assert tool is not None
        return {"name": name, "description": tool.description, "input_schema": tool.schema()}
