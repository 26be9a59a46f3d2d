"""Starting a subagent's session: its history, its tools and its role."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from agent.core.build import build_session
from agent.core.dispatch import SMALL_WINDOW
from agent.core.feature import Around, Feature
from agent.core.history import History
from agent.core.prefix import RequestedPrefix
from agent.core.session import Session
from agent.core.session_file import SessionFile
from agent.core.transcript import Record, StoredMessage
from agent.features.subagents.assignment import ConnectServers
from agent.features.subagents.definition import CONDUCT, FORK
from agent.features.subagents.limits import WITHHELD, inherit_tools
from agent.features.subagents.role import connect_servers, take_role
from agent.features.subagents.subagent import Subagent
from agent.text import new_uuid, to_json
from tools.base import ToolError

# Every value of these is kept, and the latest of the others.
GROWING = ("dropped", "instructions_used", "loaded_tool", "seen")
LATEST = ("prefix", "announced_tools", "agent_types", "checklist", "container", "instructions", "skills")

MAX_DEPTH = 3

Equip = Callable[[Session, Subagent], Around]
"""Opens a subagent's session with the other features."""


def copy_conversation(parent: Session, file: SessionFile) -> History:
    for kind in (*GROWING, *LATEST):
        for value in parent.file.recall(kind)[0 if kind in GROWING else -1 :]:
            file.remember(kind, value)
    records: list[Record] = []
    for entry in parent.history.entries:
        uuid, before = new_uuid(), records[-1].uuid if records else None
        # Usage stays out of the file, where it would be counted a second time.
        message = {"role": entry.role, "content": entry.content}
        line = {"type": entry.role, "uuid": uuid, "parentUuid": before, "message": message, "isMeta": entry.is_meta}
        file.write_message(line)
        records.append(Record(entry.role, uuid, before, StoredMessage(entry.content, entry.usage), entry.is_meta))
    history = History(file, records)
    history.close_calls("The result of this call goes to the agent that you were forked from.")
    return history


class ParentsTools(Feature):
    """Loaded tools and server tools are part of the prefix. Rules may take the latter away at any time."""

    def __init__(self, session: Session, parent: Session) -> None:
        session.toolbox.requested = [*parent.toolbox.requested]
        self._own, self._theirs = session.requested, parent.requested
        self.before_request()

    def before_request(self) -> None:
        own, theirs = self._own, self._theirs
        own.server_tools, own.fields, own.betas = theirs.server_tools, theirs.fields, theirs.betas


def transcripts_of(main: Session) -> Path:
    return main.file.folder / "subagents"


def open_history(main: Session, agent: Subagent) -> History:
    """A new conversation, the parent's as it is right now, or the agent's own from before. Close its file."""
    record, stamp = agent.record, {"sessionId": main.file.id, "isSidechain": True, "agentId": agent.record.id}
    folder = transcripts_of(main)
    path = folder / f"agent-{record.id}.jsonl"
    file = SessionFile(path, agent.parent.workspace.root, persist=not agent.is_hidden, stamp=stamp)
    if path.exists():
        return History(file, file.resume())
    if not agent.is_hidden:
        with suppress(OSError):  # The session file says so when it cannot be written.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            about = {"agentType": record.kind, "description": record.description, "toolUseId": agent.call_id}
            path.with_suffix(".meta.json").write_bytes(to_json(about))
    if record.transcript:  # It ran in the session that this one is a copy of.
        return History(file, file.start_as_copy_of(Path(record.transcript)))
    return copy_conversation(agent.parent, file) if agent.definition is FORK else History(file)


@asynccontextmanager
async def open_session(
    agent: Subagent, history: History, equip: Equip, connect: ConnectServers, warn: Callable[[str], None]
) -> AsyncIterator[Session]:
    """On leaving, everything that the agent started has ended."""
    parent, definition = agent.parent, agent.definition
    system = definition.prompt if agent.is_hidden else f"{definition.prompt}\n\n{CONDUCT}".strip()
    requested = RequestedPrefix(system, is_local=parent.requested.is_local)
    session = build_session(parent.config, agent, agent.model, history, requested, agent.policy, parent)
    session.max_turns, session.fallback_models = definition.max_turns, [*parent.fallback_models]
    if window := definition.auto_compact_window:
        timing = session.context.timing
        timing.window = min(max(window, SMALL_WINDOW), timing.window_of(agent.model))
    # A hidden agent runs on the small model, which the provider may lack.
    if agent.is_hidden and parent.model.provider.offers(parent.model.info.id):
        session.fallback_models.insert(0, parent.model.info.id)
    withheld = set(WITHHELD)
    if agent.depth >= MAX_DEPTH:
        withheld.add("Agent")
    inherit_tools(session.toolbox, parent.toolbox, definition, withheld)
    async with equip(session, agent):
        take_role(session, definition, agent.ancestors, warn)
        await connect_servers(session, definition, connect, warn)
        if definition is FORK:
            session.add(ParentsTools(session, parent))
        if definition.tools and not session.toolbox.names() and not agent.is_hidden:
            raise ToolError(f"{definition.name} would have none of its tools here: {', '.join(definition.tools)}.")
        yield session
