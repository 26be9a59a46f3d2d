"""Subagents: further sessions on the one loop, each with its own context and never more rights than its parent.

Beyond the Agent tool's declaration, nothing of them loads until one is defined or started.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, cast

from agent.core.feature import Feature, Told
from agent.core.session import Session
from agent.definitions import homes
from agent.features.subagents.tools import AgentTool, SendMessage
from agent.options import Options
from agent.settings.files import parse_json
from tools.registry import Offer
from tools.text import Json

if TYPE_CHECKING:
    from agent.definitions.plugin import Plugin
    from agent.features.subagents.assignment import ConnectServers
    from agent.features.subagents.catalogue import Catalogue
    from agent.features.subagents.definition import Definition
    from agent.features.subagents.runner import SubagentRunner
    from agent.features.subagents.start import Equip
    from agent.features.subagents.teams.team import Team


class AgentTypes(Feature):
    """Tells an agent of the types that it can start."""

    def __init__(self, session: Session, catalogue: Catalogue | None) -> None:
        self._session = session
        self._catalogue = catalogue
        self._seen: object = None

    def news(self, told: Told) -> str:
        if not self._catalogue or (self._seen is self._catalogue.all and not told.afresh):
            return ""
        self._seen = self._catalogue.all
        return self._catalogue.news(self._session, told)


class Subagents(AgentTypes):
    def __init__(
        self,
        session: Session,
        options: Options,
        plugins: Sequence[Plugin],
        *,
        equip: Equip,
        connect_servers: ConnectServers,
        keeps_model: bool,
    ) -> None:
        super().__init__(session, None)
        self._options, self._plugins, self._keeps_model = options, plugins, keeps_model
        self._equip, self._connect_servers = equip, connect_servers
        self._role: Definition | None = None
        """What --agent made of the main session."""
        self._has_begun = False
        self._leads_team = session.workspace.switch("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS")
        chosen = (options.agent, session.file.latest("agent"), session.config.get("agent", str, ""))
        self._role_name = next(filter(None, (*chosen, *(plugin.settings().get("agent") for plugin in plugins))), None)

    @property
    def catalogue(self) -> Catalogue:
        if not self._catalogue:
            from agent.features.subagents.catalogue import Catalogue

            self._catalogue = Catalogue(self._session.config, self._options, self._plugins, self._session.warn)
        return self._catalogue

    @cached_property
    def runner(self) -> SubagentRunner:
        from agent.features.subagents.runner import RunnerParts, SubagentRunner

        parts = RunnerParts(self._session, self.catalogue, lambda: self._role, self._equip, self._connect_servers)
        if self._leads_team:
            from agent.features.subagents.teams.team import Team

            return Team(parts)
        return SubagentRunner(parts)

    @property
    def team(self) -> Team | None:
        return cast("Team", self.runner) if self._leads_team else None

    def for_subagent(self, child: Session) -> AgentTypes:
        return AgentTypes(child, self.catalogue)

    def tools(self) -> list[Offer]:
        return [
            Offer("Agent", lambda workspace: AgentTool(workspace, lambda: self.runner), deferred=False),
            Offer("SendMessage", lambda workspace: SendMessage(workspace, lambda: self.runner)),
        ]

    async def start(self) -> None:
        options = self._options
        if team := self.team:
            self._session.add(team.lead)
        if options.agents:
            self.catalogue.define(parse_json(os.fsencode(options.agents), "--agents"), "--agents")
        # A client may yet define the agent, in its `initialize`.
        if self._role_name and (options.input_format != "stream-json" or self._role_name in self.catalogue.all):
            await self._take_role(begin=False)

    async def follow_plugins(self) -> None:
        self.catalogue.refresh()

    async def before_turn(self) -> None:
        folders = homes(self._session.config, self._options.bare)
        if self._plugins or any(os.path.isdir(folder / "agents") for _, folder in folders):
            self.catalogue.refresh()
        if self._role_name and not self._has_begun:
            await self._take_role(begin=True)

    async def judge(self, system: str, question: str, model: str) -> str:
        return await self.runner.judge(system, question, model)

    async def run_skill(self, parent: Session, given: Json, call_id: str) -> str:
        return await self.runner.run_skill(parent, given, call_id)

    async def _take_role(self, *, begin: bool) -> None:
        from agent.features.subagents import role

        session, name = self._session, str(self._role_name)
        self._role = self._role or role.adopt(
            session, self._options, self.catalogue, name, keeps_model=self._keeps_model
        )
        if begin:
            self._has_begun = True
            await role.begin(session, self._role, self._connect_servers)
