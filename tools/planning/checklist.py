"""The session's checklist, which is stored with the conversation."""

from __future__ import annotations

from typing import Literal

import msgspec
from msgspec import Struct

from tools.base_workspace import Journal
from tools.display import Item, Listing
from tools.text import Json

Status = Literal["pending", "in_progress", "completed"]

Milestone = Literal["created", "completed"]
"""What hooks may object to."""


class Step(Struct, rename="camel"):
    id: str
    subject: str
    description: str = ""
    status: Status = "pending"
    active_form: str = ""
    owner: str = ""
    blocked_by: list[str] = []
    metadata: Json = {}


class Stored(Struct):
    steps: dict[str, Step] = {}
    last_id: int = 0


class Checklist:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        saved = journal.recall("checklist")
        stored = msgspec.convert(saved[-1], Stored) if saved else Stored()
        self.steps, self._last_id = stored.steps, stored.last_id

    def draft(self, subject: str) -> Step:
        """A step with an id of its own, which is not yet on the list."""
        self._last_id += 1
        return Step(str(self._last_id), subject)

    def add(self, step: Step) -> None:
        self.steps[step.id] = step

    def remove(self, step: Step) -> None:
        del self.steps[step.id]
        for other in self.blocked_by(step):
            other.blocked_by.remove(step.id)

    def save(self) -> None:
        self._journal.remember("checklist", msgspec.to_builtins(Stored(self.steps, self._last_id)))

    def blocked_by(self, step: Step) -> list[Step]:
        return [other for other in self.steps.values() if step.id in other.blocked_by]

    def waits_for(self, step: Step) -> list[str]:
        return [other for other in step.blocked_by if self.steps[other].status != "completed"]

    def listing(self) -> Listing:
        return Listing([Item(_wording(step), step.status) for step in self.steps.values()])

    def describe(self) -> str:
        return "\n".join(map(self._line, self.steps.values()))

    def _line(self, step: Step) -> str:
        owner = f" ({step.owner})" if step.owner else ""
        waits = f" [blocked by #{', #'.join(ids)}]" if (ids := self.waits_for(step)) else ""
        return f"#{step.id} [{step.status}] {step.subject}{owner}{waits}"


def _wording(step: Step) -> str:
    text = step.active_form if step.status == "in_progress" and step.active_form else step.subject
    return f"{text} ({step.owner})" if step.owner else text
