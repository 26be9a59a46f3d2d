"""Skills and custom commands: the Skill tool for the model, and `/name` for the user."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from agent.core.seams import Command
from agent.extensions.skills.library import Skills
from tools.registry import lazily

if TYPE_CHECKING:
    from agent.assemble.app import App
    from agent.extensions.skills.skill import Skill
    from tools.base import Result


def wire(app: App) -> None:
    session, commands = app.session, app.session.seams.commands
    skills = app.skills = Skills(app.config, app.plugins, app.warn, bare=app.options.bare)
    session.toolbox.add(
        "Skill", lazily("agent.extensions.skills.tool:SkillTool", skills), deferred=not skills.for_model()
    )
    offered: list[str] = []

    async def expand(skill: Skill, arguments: str) -> str:
        return await skills.join(session).use.run(skill, arguments)

    def offer() -> None:
        while offered:
            commands.pop(offered.pop(), None)
        for name, skill in skills.all.items():
            if skill.for_user and name not in commands:
                commands[name] = Command(name, skill.description, partial(expand, skill), skill.argument_hint)
                offered.append(name)
        if skills.all:
            skills.join(session)
        if skills.packages != session.file.latest("skill_packages", {}):
            session.file.remember("skill_packages", dict(skills.packages))

    async def follow_files() -> None:
        skills.refresh()

    async def follow_calls(result: Result) -> str:
        await skills.discover((*result.read, *result.written), session.workspace)
        return ""

    if packages := session.file.latest("skill_packages", {}, dict[str, str]):
        skills.packages |= packages
        skills.refresh()
    offer()
    skills.on_change = offer
    session.seams.after_call.append(follow_calls)
    if not app.options.print or app.options.input_format != "text":  # A lone prompt needs no second look.
        session.seams.before_turn.append(follow_files)
