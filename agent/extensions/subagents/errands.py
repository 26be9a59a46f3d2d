"""Subagents that work for a skill or a hook."""

from __future__ import annotations

import msgspec

from agent.core.events import CallFinished, CallStarted
from agent.core.session import Session
from agent.errors import UserError
from agent.extensions.skills.skill import Skill
from agent.extensions.subagents.definition import Definition
from agent.extensions.subagents.limits import choose_model
from agent.extensions.subagents.subagent import Card, Subagent
from agent.extensions.subagents.team import Team
from agent.model.names import SMALL
from agent.text import new_uuid
from tools.agents.agent import Assignment
from tools.base import Result, ToolError

JUDGE_TURNS = 50


async def run_skill(team: Team, parent: Session, skill: Skill, text: str, call_id: str) -> str:
    """For `context: fork`. A skill that the user typed has no call to show its steps under, so it is given one."""
    fields = {"description": skill.name, "prompt": text.strip() or skill.description or skill.name}
    fields |= {"subagent_type": skill.document.text("agent"), "model": skill.model, "effort": skill.effort}
    assignment = msgspec.convert({key: value for key, value in fields.items() if value}, Assignment)
    assignment.run_in_background = skill.document.flag("background")
    shown_id, result = call_id or f"local_{new_uuid()}", Result("Stopped.", is_error=True)
    if not call_id:
        parent.host.show(CallStarted(shown_id, "Skill", skill.name))
    try:
        await team.admit(parent, assignment, shown_id)
        result = await team.assign(parent.workspace, assignment, shown_id)
    except ToolError as error:
        raise UserError(str(error)) from None
    finally:
        if not call_id:
            parent.host.show(CallFinished(shown_id, "Skill", result))
    return result.text


async def judge(team: Team, system: str, question: str, model_name: str) -> str:
    """For a hook of the type `agent`. It can do what needs no approval."""
    definition = Definition(
        name="hook",
        description="Checks a hook's condition",
        prompt=system,
        tools=["Read", "Glob", "Grep", "Bash"],
        permission_mode="dontAsk",
        max_turns=JUDGE_TURNS,
    )
    main = team.kit.main
    model = choose_model(main.model, model_name or SMALL, None)
    agent = Subagent(Card(definition.name, definition.description, model.info.id), definition, main, model, "")
    agent.is_hidden = True
    return await team.run(agent, question)
