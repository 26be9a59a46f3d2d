"""How the other features join a subagent, and how a definition joins the main session."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from agent.assemble import instructions, lsp, planning
from agent.assemble.app import App
from agent.assemble.sessions import build_session
from agent.assemble.system_prompt import surroundings, system_prompt
from agent.core.session import Session
from agent.errors import UserError
from agent.extensions.subagents import role
from agent.extensions.subagents.limits import choose_model
from agent.extensions.subagents.opening import Kit
from tools.base import ToolError
from tools.files.change import BeforeChange


def kit_for(app: App) -> Kit:
    agents = app.agents
    equip = partial(_equip, app)
    return Kit(
        app.session, lambda: agents.role, agents.catalogue, app.hooks, app.skills, app.worktrees, build_session, equip
    )


def _equip(app: App, session: Session) -> None:
    main, workspace = app.session, session.workspace
    session.seams.opening.append(lambda: surroundings(workspace))
    session.seams.opening.append(lambda: "While plan mode lasts, change no file." * (workspace.policy.mode == "plan"))
    session.seams.around_write += main.seams.around_write
    session.seams.around_stop_hooks = main.seams.around_stop_hooks
    workspace.shared(BeforeChange).extend(main.workspace.shared(BeforeChange))
    instructions.join(app, session)
    planning.add_checklist(session)
    lsp.join(app, session)


def run_as(app: App, name: str) -> None:
    """For --agent and the `agent` setting."""
    session, agents, has_begun = app.session, app.agents, False

    async def begin() -> None:
        nonlocal has_begun
        if not agents.role:
            _adopt(app, name)
        if agents.role and not has_begun:
            has_begun = True
            await role.begin(session, agents.role, app.skills)

    # A client may yet define it, in its `initialize`.
    if app.options.input_format != "stream-json" or name in agents.catalogue.all:
        _adopt(app, name)
    session.seams.before_turn.append(begin)


def _adopt(app: App, name: str) -> None:
    session, options = app.session, app.options
    try:
        definition = app.agents.catalogue.find(name)
        if not app.follows_another:
            model, effort = (None if options.model else definition.model), options.effort or definition.effort
            session.model = choose_model(session.model, model, effort)
    except ToolError as error:
        raise UserError(f"The session cannot run as {name}. {error} --agent picks another.") from None
    if definition.prompt and options.system_prompt is None and options.system_prompt_file is None:
        wishes = session.context.prefix.wishes
        wishes.system, wishes.system_asked = system_prompt(replace(options, system_prompt=definition.prompt))
    role.adopt(session, definition, app.hooks.table, app.skills)
    app.agents.role = definition
