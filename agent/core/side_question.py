"""Questions about the conversation that do not become part of it."""

from __future__ import annotations

from collections import deque

from msgspec.structs import replace

from agent import UserError
from agent.core import blocks, compaction
from agent.core.history import Pairing
from agent.core.session import Session
from agent.model.assembly import text_of
from agent.model.request import Conversation
from agent.model.transport import ApiError
from tools.base import Result
from tools.text import text_block

REQUEST = """\
The user has a question on the side. Answer it briefly, from this conversation and what you know. \
No tool will run, so call none, and say so if you would need one. \
Do not go on with the work: that happens elsewhere, and neither this question nor your answer will be kept there."""
NO_TOOLS = "No tool runs for a side question. Answer in words."
EXCHANGES_KEPT = 20
RUNNING_CHARACTERS = 20_000


class SideQuestions:
    """The earlier ones are kept in memory only, so that a later one can refer to them."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.exchanges: deque[tuple[str, str]] = deque(maxlen=EXCHANGES_KEPT)

    async def ask(self, question: str) -> str:
        session = self._session
        model = session.model
        if model.provider.ledger.exhausted:
            raise UserError("The budget is used up.")
        if not session.inbox.busy:
            session.context.turn_to(model)
        conversation, running = _as_cached(session)
        earlier = [f"An earlier side question: {asked}\nYour answer: {answer}" for asked, answer in self.exchanges]
        notes = [*earlier, *([f"This step is still running:\n{running}"] if running else []), REQUEST]
        conversation = compaction.extended(conversation, [blocks.note_block("\n\n".join(notes)), text_block(question)])
        try:
            # Forbidding tools by `tool_choice` would lose the cache, so a call is refused once instead.
            content = (await model.send(conversation))["content"]
            if calls := [block["id"] for block in content if block["type"] == "tool_use"]:
                refusals = [blocks.result_block(call, Result(NO_TOOLS, is_error=True)) for call in calls]
                content = (await model.send(compaction.extended(conversation.continued(content), refusals)))["content"]
        except ApiError as error:
            raise UserError(error.explain()) from None
        if not (answer := text_of(content).strip()):
            raise UserError("The model gave no answer without tools. Ask it in the conversation.")
        self.exchanges.append((question, answer))
        return answer


def _as_cached(session: Session) -> tuple[Conversation, str]:
    """No question may follow an open call. So the request ends before that step, which is told as text."""
    history, prefix = session.history, session.context.prefix
    if not history.entries:  # The prefix is not settled yet, and nothing is cached.
        return Conversation(session.requested.system, [], cached=False), ""
    # Bringing the prefix up to date could change it under a reply that is being written.
    conversation = prefix.last_used if session.inbox.busy and prefix.last_used else prefix.conversation()
    settled, pairing = history.settled_count, Pairing()
    for entry in history.entries[:settled]:
        pairing.add(entry.role, entry.content)
    running = compaction.transcript(history.entries[settled:], RUNNING_CHARACTERS)
    return replace(conversation, messages=pairing.messages), running
