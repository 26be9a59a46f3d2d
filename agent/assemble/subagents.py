"""Subagents. Beyond the Agent tool's declaration, nothing of them loads until one is defined or started."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING

from agent.extensions.definitions import homes
from tools.registry import lazily

if TYPE_CHECKING:
    from agent.assemble.app import App
    from agent.core.session import Session
    from agent.extensions.skills.skill import Skill
    from agent.extensions.subagents.catalogue import Catalogue
    from agent.extensions.subagents.definition import Definition
    from agent.extensions.subagents.team import Team


def wire(app: App) -> None:
    session, options = app.session, app.options
    agents = app.agents = Agents(app)
    session.toolbox.add("Agent", lazily("tools.agents.agent:Agent", lambda: agents.team), deferred=False)
    session.toolbox.add("SendMessage", lazily("tools.agents.send_message:SendMessage", lambda: agents.team))
    session.seams.before_turn.append(agents.follow_files)
    app.hooks.table.ask_agent, app.skills.fork = agents.judge, agents.run_skill
    if options.agents:
        from agent.settings.files import parse_json

        agents.catalogue.define(parse_json(os.fsencode(options.agents), "--agents"), "--agents")
    chosen = (options.agent, session.file.latest("agent"), app.config.get("agent", str, ""))
    if name := next(filter(None, (*chosen, *(plugin.settings().get("agent") for plugin in app.plugins))), None):
        from agent.assemble.agent_parts import run_as

        run_as(app, str(name))


class Agents:
    def __init__(self, app: App) -> None:
        self._app = app
        self.role: Definition | None = None
        """What --agent made of the main session."""

    @cached_property
    def catalogue(self) -> Catalogue:
        from agent.extensions.subagents.catalogue import Catalogue

        app = self._app
        catalogue = Catalogue(app.config, app.options, app.plugins, app.warn)
        catalogue.announce_to(app.session)
        return catalogue

    @cached_property
    def team(self) -> Team:
        from agent.assemble.agent_parts import kit_for
        from agent.extensions.subagents.team import Team

        return Team(kit_for(self._app))

    async def follow_files(self) -> None:
        app = self._app
        if app.plugins or any(os.path.isdir(home / "agents") for _, home in homes(app.config, app.options.bare)):
            self.catalogue.refresh()

    async def run_skill(self, parent: Session, skill: Skill, text: str, call_id: str) -> str:
        from agent.extensions.subagents.errands import run_skill

        return await run_skill(self.team, parent, skill, text, call_id)

    async def judge(self, system: str, question: str, model: str) -> str:
        from agent.extensions.subagents.errands import judge

        return await judge(self.team, system, question, model)
