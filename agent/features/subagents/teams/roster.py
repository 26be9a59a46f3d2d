"""Who is in the team, and the messages that wait for them. Both are stored with the lead's conversation."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Literal

import msgspec
from msgspec import Struct, field

from agent.core.session_file import SessionFile
from agent.text import new_uuid

LEAD = "team-lead"

State = Literal["working", "idle", "paused", "stopped"]
"""A paused teammate was working or idle when an earlier run ended."""


class Teammate(Struct):
    name: str
    agent_id: str
    state: State = "working"
    must_plan: bool = False
    """It stays in plan mode until the lead approves."""
    asked_to_leave: bool = False


class Message(Struct):
    to: str
    text: str
    id: str = field(default_factory=new_uuid)


class Roster:
    def __init__(self, file: SessionFile) -> None:
        self._file = file
        self.members: dict[str, Teammate] = {mate.name: mate for mate in file.each("teammate", Teammate)}
        for mate in self.members.values():
            if mate.state != "stopped":
                mate.state = "paused"

    def find(self, address: str) -> Teammate | None:
        return next((mate for mate in self.members.values() if address in (mate.name, mate.agent_id)), None)

    def save(self, mate: Teammate) -> None:
        self.members[mate.name] = mate
        self._file.remember("teammate", msgspec.to_builtins(mate))

    def named(self, *states: State) -> list[str]:
        return [mate.name for mate in self.members.values() if mate.state in states]


class Mailbox:
    """The session file logs each message as it is posted, and its id once it is in the reader's own transcript."""

    def __init__(self, file: SessionFile) -> None:
        self._file = file
        unread: dict[str, Message] = {}
        for change in file.each("team_mail", Message | str):
            if isinstance(change, str):
                unread.pop(change, None)
            else:
                unread[change.id] = change
        self._unread: defaultdict[str, list[Message]] = defaultdict(list)
        for message in unread.values():
            self._unread[message.to].append(message)

    def post(self, to: str, text: str) -> None:
        self._unread[to].append(message := Message(to, text))
        self._file.remember("team_mail", msgspec.to_builtins(message))

    def has_mail(self, name: str) -> bool:
        return bool(self._unread.get(name))

    def take(self, name: str) -> str:
        messages = self._unread.pop(name, [])
        for message in messages:
            self._file.remember("team_mail", message.id)
        return "\n\n".join(message.text for message in messages)


def quoted(text: str) -> str:
    """An agent's words, set apart so that no line of them can pass for the heading of another message."""
    return re.sub(r"(?m)^", "> ", "\n".join(text.strip().splitlines()))
