"""One run of a subagent, as its parent sees it: it shows its events and asks its questions through the parent."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from agent.core import events
from agent.core.host import Answer, Approval
from agent.extensions.subagents.definition import Definition
from agent.extensions.subagents.limits import Capped
from agent.model.assembly import text_of
from agent.model.client import Model
from agent.model.usage import Usage
from tools.base import Json

if TYPE_CHECKING:
    from agent.core.session import Session


class Card(Struct):
    """What is stored of a subagent with the main conversation, so that it can be resumed."""

    kind: str
    description: str
    model: str
    effort: str | None = None
    name: str = ""
    isolated: bool = False
    id: str = field(default_factory=lambda: f"a{os.urandom(6).hex()}")
    transcript: str = ""

    @property
    def address(self) -> str:
        return self.name or self.id


class Subagent:
    watches_output = False

    def __init__(self, card: Card, definition: Definition, parent: Session, model: Model, call_id: str) -> None:
        self.card, self.definition, self.parent, self.model, self.call_id = card, definition, parent, model, call_id
        self.policy = Capped(parent.workspace.policy, definition.permission_mode)
        above = parent.host
        self.ancestors: list[Definition] = [*above.ancestors, above.definition] if isinstance(above, Subagent) else []
        """The types of the subagents between the main agent and this one. Their limits hold for it too."""
        self.depth = len(self.ancestors) + 1
        self.in_background = False
        self.is_hidden = False
        """It works for a hook: nobody sees it, and it sets off no hook itself."""
        self.schema: Json | None = None
        """What its answer must fit, if it has to be JSON."""
        self.on_step: Callable[[events.CallStarted], None] = lambda step: None
        self.session: Session | None = None
        """While it works."""
        self.ending: events.Ending | None = None
        self.is_gone = asyncio.Event()
        self.mail: list[str] = []
        """Messages that came before it had started."""
        self.usage = Usage()
        self.tokens = self.calls = 0
        self.last_words = ""
        self.answer: Any = None
        """The JSON that it gave for `schema`."""
        self.remarks: list[str] = []
        """What the parent should know besides the report."""
        self.stopped_by_user = False
        self._began = time.monotonic()

    @property
    def title(self) -> str:
        return self.card.name or f"{self.card.kind} ({self.card.description[:60]})"

    @property
    def totals(self) -> Json:
        milliseconds = round((time.monotonic() - self._began) * 1000)
        return {"total_tokens": self.tokens, "tool_uses": self.calls, "duration_ms": milliseconds}

    @property
    def can_ask(self) -> bool:
        return self.parent.host.can_ask

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.Replied):
            reported = event.message.get("usage") or {}
            latest = Usage().add(reported)
            self.usage.add(reported)
            self.tokens = latest.prompt_tokens + latest.output_tokens
            self.last_words = text_of(event.message["content"]).strip() or self.last_words
        if isinstance(event, events.TurnEnded):
            self.parent.denials += event.denials
        if not self.is_hidden:
            self.parent.host.show(events.FromSubagent(self.call_id, self.title, event))
        if isinstance(event, events.CallStarted):
            self.calls += 1
            self.on_step(event)

    async def approve(self, approval: Approval) -> Answer:
        named = approval if approval.agent else replace(approval, agent=self.title, agent_id=self.card.id)
        answer = await self.parent.host.approve(named)
        if self.in_background:  # Esc then refuses the one call, and the agent goes on.
            return replace(answer, interrupt=False)
        self.stopped_by_user |= answer.interrupt
        return answer

    def as_data(self, report: str, prompt: str) -> Json:
        return {
            "status": "completed",
            "agentId": self.card.id,
            "agentType": self.card.kind,
            "content": [{"type": "text", "text": report}],
            "totalToolUseCount": self.calls,
            "totalDurationMs": self.totals["duration_ms"],
            "totalTokens": self.tokens,
            "usage": msgspec.to_builtins(self.usage),
            "prompt": prompt,
        }
