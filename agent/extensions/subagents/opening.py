"""Putting a subagent's session together, and taking it apart."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from agent.core.gate import Gate
from agent.core.history import History
from agent.core.prefix import Wishes
from agent.core.seams import Seams
from agent.core.session import Session
from agent.core.session_file import SessionFile
from agent.extensions.subagents import extras, fork
from agent.extensions.subagents.built_in import CONDUCT, FORK
from agent.extensions.subagents.catalogue import Catalogue
from agent.extensions.subagents.definition import Definition
from agent.extensions.subagents.limits import ANSWER_TOOL, WITHHELD, inherit_tools
from agent.extensions.subagents.placement import placed
from agent.extensions.subagents.subagent import Subagent
from agent.model.client import Model
from agent.text import to_json
from tools.base import Json, ToolError
from tools.registry import Toolbox
from tools.shell.shell import Shell
from tools.workspace import Workspace
from tools.worktree.stay import Stay
from tools.worktree.trees import Worktrees

if TYPE_CHECKING:
    from agent.extensions.hooks.live import AgentHooks
    from agent.extensions.skills.library import Skills

DEEPEST = 3


class Kit(Struct):
    """What subagents take from the session around them."""

    main: Session
    role: Callable[[], Definition | None]
    """What --agent made of the main session."""
    catalogue: Catalogue
    hooks: AgentHooks
    skills: Skills
    worktrees: Callable[[], Worktrees]
    build: Callable[[Gate, History, Model, Wishes], Session]
    equip: Callable[[Session], None]
    """Joins the other features: instructions, undo and the like."""

    @property
    def folder(self) -> Path:
        return self.main.file.folder / "subagents"


def open_history(kit: Kit, agent: Subagent) -> History:
    """A new conversation, the parent's as it is right now, or the agent's own from before. Close its file."""
    card, stamp = agent.card, {"sessionId": kit.main.file.id, "isSidechain": True, "agentId": agent.card.id}
    path = kit.folder / f"agent-{card.id}.jsonl"
    file = SessionFile(path, agent.parent.workspace.root, persist=not agent.is_hidden, stamp=stamp)
    if path.exists():
        return History(file, file.resume())
    if not agent.is_hidden:
        with suppress(OSError):  # The session file says so when it cannot be written.
            kit.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            about = {"agentType": card.kind, "description": card.description, "toolUseId": agent.call_id}
            path.with_suffix(".meta.json").write_bytes(to_json(about))
    if card.transcript:  # It ran in the session that this one is a copy of.
        return History(file, file.start_as_copy_of(Path(card.transcript)))
    return fork.copy_conversation(agent.parent, file) if agent.definition is FORK else History(file)


@asynccontextmanager
async def open_session(kit: Kit, agent: Subagent, history: History) -> AsyncIterator[Session]:
    """On leaving, everything that the agent started has ended."""
    parent, definition = agent.parent, agent.definition
    workspace = Workspace(agent.policy.root, dict(parent.workspace.env), agent.policy, history.file)
    async with placed(agent, workspace, kit.worktrees):
        workspace.shared(Shell).inherit(parent.workspace.shared(Shell))
        withheld = [*WITHHELD, *["Agent"] * (agent.depth >= DEEPEST), *["ExitWorktree"] * workspace.shared(Stay).pinned]
        inherit_tools(workspace.shared(Toolbox), parent.toolbox, definition, withheld)
        gate = replace(parent.dispatcher.gate, workspace=workspace, host=agent, seams=Seams(stop_event="SubagentStop"))
        system = definition.prompt if agent.is_hidden else f"{definition.prompt}\n\n{CONDUCT}".strip()
        wishes = Wishes(system, is_local=parent.context.prefix.wishes.is_local)
        session = kit.build(gate, history, agent.model, wishes)
        session.max_turns, session.fallback_models = definition.max_turns, [*parent.fallback_models]
        if agent.is_hidden:  # It runs on the small model, which the provider may lack.
            session.fallback_models.insert(0, parent.model.info.id)
        kit.equip(session)
        if not agent.is_hidden:
            await _add_extensions(kit, agent, session)
        yield session


async def _add_extensions(kit: Kit, agent: Subagent, session: Session) -> None:
    definition, seams, warn = agent.definition, session.seams, kit.catalogue.warn
    guards = [hook for above in agent.ancestors for hook in extras.hooks_of(above, warn) if hook.event == "PreToolUse"]
    own_hooks = guards + extras.hooks_of(definition, warn)
    seams.hooks = kit.hooks.for_subagent(session, agent.card.id, agent.card.kind, own_hooks)
    kit.catalogue.announce_to(session)
    kit.skills.join(session)
    extras.add_knowledge(session, definition, kit.skills)
    await extras.connect_servers(session, definition, kit.skills.config, warn)
    if definition is FORK:
        fork.follow_tools(session, agent.parent)
    if agent.schema is not None:
        _demand_json(session, agent.schema)
    if definition.tools and not session.toolbox.names():
        raise ToolError(f"{definition.name} would have none of its tools here: {', '.join(definition.tools)}.")


def _demand_json(session: Session, schema: Json) -> None:
    from tools.structured_output import StructuredOutput

    try:
        tool = StructuredOutput(session.workspace, schema)
    except ValueError as error:
        raise ToolError(f"That is not a schema that can be used: {error}") from None
    session.toolbox.add(ANSWER_TOOL, lambda workspace: tool, deferred=False, builtin=False)
    session.seams.before_stop.append(tool.reminder)
