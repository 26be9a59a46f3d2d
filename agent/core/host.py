"""The whole of a front end, as the core sees it: it shows events and answers questions."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Protocol

import msgspec
from msgspec import Struct

from agent.core.events import Event
from agent.settings.updates import ACCEPT_EDITS, describe_update
from agent.text import to_json
from tools.display import Diff, Display, Text
from tools.text import Json

if TYPE_CHECKING:
    from permissions import Verdict

AskClient = Callable[..., Awaitable[Json]]
"""Sends a control request to the program that drives a run."""

NETWORK_ACCESS = "SandboxNetworkAccess"
"""The `tool` of an approval that is about a running command's connection, and not about a call."""


class Approval(Struct):
    """A call that waits for the user's word."""

    call_id: str
    tool: str
    input: Json
    label: str
    verdict: Verdict
    preview: Display | None
    always: list[Json]
    """The permission updates that "don't ask again" would make. Empty when that is not on offer."""
    agent: str = ""
    """The subagent that asks, if one does."""
    agent_id: str = ""
    registries: list[Json] = []
    """The updates that would allow all the project's package registries, when the question is about one of them."""

    @property
    def shown(self) -> Display:
        """What the user approves."""
        return self.preview or Text(msgspec.json.format(to_json(self.input)).decode(), "json")

    def is_plan(self, mode: str) -> bool:
        return mode == "plan" and isinstance(self.preview, Text) and self.preview.language == "markdown"

    def ways_to_allow(self, mode: str) -> dict[str, tuple[str, Answer]]:
        """By a name that does not change, the words for each and what it stands for. The plain yes is first."""
        ways: dict[str, tuple[str, list[Json]]] = {"allow": ("Yes", [])}
        if self.is_plan(mode):
            ways["acceptEdits"] = "Yes, and accept edits without asking", [ACCEPT_EDITS]
        elif self.tool == NETWORK_ACCESS:
            ways["allow"] = "Yes, for this session", []
            if self.always:
                ways["always"] = "Yes, always for this project", self.always
            if self.registries:
                ways["registries"] = "Yes, always for all of this project's package registries", self.registries
        else:
            if isinstance(self.preview, Diff) and mode == "default":
                ways["acceptEdits"] = "Yes, and accept edits from now on", [ACCEPT_EDITS]
            if self.always:
                ways["always"] = f"Always allow {'; '.join(map(describe_update, self.always))}", self.always
        return {name: (words, Answer(True, updates=updates)) for name, (words, updates) in ways.items()}


class Answer(Struct):
    allow: bool
    comment: str = ""
    """For the model, whichever way the answer goes."""
    input: Json | None = None
    """Replaces the call's input, which is then judged again."""
    updates: list[Json] = []
    """Permission updates to make, in the control protocol's form."""
    interrupt: bool = False
    """Also stop the turn."""


STOP = Answer(allow=False, interrupt=True)


class Host(Protocol):
    @property
    def can_ask(self) -> bool:
        """When false, a call that would ask is denied, and `approve` is never called."""

    @property
    def watches_output(self) -> bool:
        """Whether live command output is wanted."""

    def show(self, event: Event) -> None: ...

    async def approve(self, approval: Approval) -> Answer:
        """Called for one approval at a time. Cancelled when the turn is interrupted."""
