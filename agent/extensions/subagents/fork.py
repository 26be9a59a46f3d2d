"""Giving a subagent its parent's conversation, so exactly that the thinking and the cache stay valid."""

from __future__ import annotations

from agent.core.history import History
from agent.core.session import Session
from agent.core.session_file import SessionFile
from agent.core.session_lines import Record, StoredMessage
from agent.text import new_uuid

# Every value of these is kept, and the latest of the others.
GROWING = ("dropped", "instructions_used", "loaded_tool", "seen")
LATEST = ("prefix", "announced_tools", "agent_types", "checklist", "container", "instructions", "skills")


def copy_conversation(parent: Session, file: SessionFile) -> History:
    for kind in (*GROWING, *LATEST):
        for value in parent.file.recall(kind)[0 if kind in GROWING else -1 :]:
            file.remember(kind, value)
    records: list[Record] = []
    for entry in parent.context.history.entries:
        uuid, before = new_uuid(), records[-1].uuid if records else None
        # Usage stays out of the file, where it would be counted a second time.
        message = {"role": entry.role, "content": entry.content}
        line = {"type": entry.role, "uuid": uuid, "parentUuid": before, "message": message, "isMeta": entry.is_meta}
        file.write_message(line)
        records.append(Record(entry.role, uuid, before, StoredMessage(entry.content, entry.usage), entry.is_meta))
    history = History(file, records)
    history.close_calls("The result of this call goes to the agent that you were forked from.")
    return history


def follow_tools(session: Session, parent: Session) -> None:
    """Loaded tools and server tools are part of the prefix. Rules may take the latter away at any time."""
    session.toolbox.requested = [*parent.toolbox.requested]
    own, theirs = session.context.prefix.wishes, parent.context.prefix.wishes

    def follow() -> str:
        own.server_tools, own.fields, own.betas = theirs.server_tools, theirs.fields, theirs.betas
        return ""

    follow()
    session.seams.reminders.append(follow)
