"""All the types of agent that a session can start."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent import UserError
from agent.core.feature import Told
from agent.definitions import homes, markdown_files, open_definition
from agent.definitions.variables import fill
from agent.features.subagents.definition import BUILT_IN, GENERAL, POWERS, Definition, fields_of, from_json
from tools.base import ToolError
from tools.text import single_spaced

if TYPE_CHECKING:
    from agent.core.session import Session
    from agent.definitions.plugin import Plugin
    from agent.options import Options
    from agent.settings.load import Config

RANKS = ("managed", "flag", "project", "user", "plugin", "built-in", "untrusted project")
"""Highest first. A clone shadows nothing of the user's."""
HEADING = "More types for the Agent tool:"
LONGEST_DESCRIPTION = 6000
"""Room for the several examples that many descriptions hold."""


class Catalogue:
    def __init__(
        self, config: Config, options: Options, plugins: Sequence[Plugin], warn: Callable[[str], None]
    ) -> None:
        self._config, self._options, self._plugins = config, options, plugins
        self.warn = cache(warn)
        """Says each thing once."""
        self._given: dict[str, Definition] = {}
        self.all: dict[str, Definition] = {}
        """A new object after each change."""
        self.refresh()

    def define(self, agents: Any, origin: str) -> None:
        """Those of --agents, or of a client. Raises UserError."""
        if not isinstance(agents, dict):
            raise UserError(f"{origin}: the agents must be an object that maps each name to a definition.")
        if agents:
            self._given |= {name: from_json(name, fields, "flag", origin) for name, fields in agents.items()}
            self.refresh()

    def refresh(self) -> None:
        """Take up new, changed and removed files."""
        found: dict[str, Definition] = {}
        for one in sorted([*self._given.values(), *self._files(), *BUILT_IN], key=lambda one: RANKS.index(one.scope)):
            found.setdefault(one.name, one)
        if found != self.all:
            self.all = found

    def find(self, written: str | None) -> Definition:
        name = (written or "").strip() or GENERAL.name
        if name not in self.all:
            self.refresh()
        alike = [
            one for one in self.all.values() if _plain(name) in (_plain(one.name), _plain(one.name.split(":")[-1]))
        ]
        if name not in self.all and len(alike) != 1:
            raise ToolError(f"There is no agent of the type {name}. Choose from: {', '.join(self.all)}.")
        return self.all.get(name) or alike[0]

    def news(self, session: Session, told: Told) -> str:
        """The types that the Agent tool's description lacks are told in notes, which leave the prefix as it is."""
        if not session.toolbox.offers("Agent"):
            return ""
        decide, known = session.workspace.policy.decide, told.known("agent_types")
        untold = [name for name, one in self.all.items() if one.origin and name not in known]
        allowed = [name for name in untold if decide("Agent", {"subagent_type": name}).decision != "deny"]
        about = {name: single_spaced(self.all[name].description) for name in told.new("agent_types", allowed)}
        lines = [f"- {name}: {text[:LONGEST_DESCRIPTION]}" for name, text in about.items()]
        return "\n".join([HEADING, *lines]) if lines else ""

    def _files(self) -> Iterator[Definition]:
        for scope, home in homes(self._config, self._options.bare or self._config.locks("agents")):
            try:
                for _, file in markdown_files(home / "agents"):
                    yield from self._read(Path(file), scope, None)
            except OSError as error:
                self.warn(f"Skipped the rest of {home / 'agents'}: {error}")
        for plugin in self._plugins:
            for path in plugin.agent_files():
                yield from self._read(path, "plugin", plugin)

    def _read(self, path: Path, scope: str, plugin: Plugin | None) -> Iterator[Definition]:
        try:
            document = open_definition(path, scope, self._config)
            if not document.keys():
                return  # A README, say.
            fields = fields_of(document)
            name = fields.get("name") or path.stem
            if scope == "project" and not self._config.trusted:
                scope, fields["memory"] = "untrusted project", None
                if self._config.may_name_provider(str(fields.get("model"))):
                    self.warn(f"{path}: its model counts only in a trusted project. See --trust.")
                    del fields["model"]
            if scope in ("plugin", "untrusted project"):
                fields = {key: value for key, value in fields.items() if key not in POWERS}
            if plugin:
                name, fields["prompt"] = f"{plugin.name}:{name}", fill(fields["prompt"], plugin.variables)
            definition = from_json(name, fields, scope, str(path))
            if self._options.strict_mcp_config:
                definition.mcp_servers = [entry for entry in definition.mcp_servers if isinstance(entry, str)]
            yield definition
        except UserError as error:
            self.warn(f"Skipped an agent: {error}")


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
