"""--agent: the main session takes on a definition."""

from __future__ import annotations

from agent.core.prompts import expand
from agent.core.seams import Prompt
from agent.core.session import Session
from agent.extensions.hooks.table import HookTable
from agent.extensions.skills.library import Skills
from agent.extensions.subagents import extras
from agent.extensions.subagents.definition import Definition
from agent.extensions.subagents.limits import ANSWER_TOOL, keep_to_reading, stricter


def adopt(session: Session, definition: Definition, hooks: HookTable, skills: Skills) -> None:
    """All but its prompt and its model, over which flags have a say."""
    toolbox, wishes, policy = session.toolbox, session.context.prefix.wishes, session.workspace.policy
    chosen = toolbox.chosen
    toolbox.chosen = lambda name: chosen(name) and (name == ANSWER_TOOL or definition.permits(name))
    keep_to_reading(toolbox, definition)
    wishes.tools_asked = [wishes.tools_asked, definition.tools, definition.disallowed_tools]
    policy.mode = stricter(policy.mode, definition.permission_mode)
    session.max_turns = session.max_turns or definition.max_turns
    hooks.extend(extras.hooks_of(definition, skills.warn))
    extras.add_knowledge(session, definition, skills)
    if session.file.latest("agent") != definition.name:
        session.file.remember("agent", definition.name)


async def begin(session: Session, definition: Definition, skills: Skills) -> None:
    """Before the first turn of a run."""
    await extras.connect_servers(session, definition, skills.config, skills.warn)
    if definition.initial_prompt.strip() and not session.context.history.entries:
        prompt = Prompt(definition.initial_prompt)
        session.context.add_prompt(prompt, await expand(prompt, session.seams, session.dispatcher))
