"""`reins doctor --live`: one small turn on the user's own endpoint. It holds nothing of their project."""

from __future__ import annotations

import re
import time
from collections.abc import AsyncIterator

from msgspec.structs import replace

from agent import UserError
from agent.core.blocks import THINKING, encoded, result_block
from agent.core.connect import connect
from agent.features.doctor.checks import Finding
from agent.model.assembly import text_of
from agent.model.client import Model
from agent.model.request import LEAST_THINKING_BUDGET, Conversation, Message
from agent.model.transport import ApiError, Retrying
from agent.model.usage import Usage
from agent.options import Options
from agent.settings.load import Config
from agent.text import money
from tools.base import Result
from tools.text import Json, text_block

MOST_OUTPUT_TOKENS = 2000
SYSTEM = "This is a check of the connection. Be brief. The lines below only make the prompt long enough to be cached.\n"
FILLER = "This line is here to take up some room.\n"  # Ten tokens, at the least.
# A model that decides for itself whether to think needs a reason to.
QUESTION = (
    "Work out the smallest number that leaves 3 when divided by 7, 4 when divided by 11 and 5 when divided by 13. "
    "Call open_locker with it, then tell me the word inside."
)
TOOL = {
    "name": "open_locker",
    "description": "Gives the word that is kept in a locker.",
    "input_schema": {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]},
}
WORD = "marzipan"


async def try_endpoint(options: Options, config: Config) -> AsyncIterator[Finding]:
    model = connect(options, config, None)
    model.provider.max_retries = min(model.provider.max_retries, 1)
    model.tuning = replace(model.tuning, max_output=MOST_OUTPUT_TOKENS, thinking_budget=LEAST_THINKING_BUDGET)
    try:
        async for found in _turn(model):
            yield found
    finally:
        await model.provider.transport.close()
    if (ledger := model.provider.ledger).by_model:
        yield Finding("note", "Cost", f"{money(ledger.dollars)} at list prices" if model.info.price else "not known")


async def _turn(model: Model) -> AsyncIterator[Finding]:
    conversation = Conversation(_system(model), [Message("user", encoded([text_block(QUESTION)]))], [TOOL])
    began, arrivals = time.monotonic(), list[float]()

    def watch(event: Json | Retrying) -> None:
        if isinstance(event, Retrying):
            arrivals.clear()
        elif event.get("type") == "content_block_delta":
            arrivals.append(time.monotonic() - began)

    try:
        first = await model.send(conversation, watch)
    except (ApiError, UserError) as error:
        yield Finding("error", "Streaming", _explained(error))
        return
    yield _streaming(arrivals, len(first["content"]))

    calls = [block for block in first["content"] if block["type"] == "tool_use"]
    if fault := _fault_in_calls(first, calls):
        yield fault
        return
    has_thought = any(block["type"] in THINKING for block in first["content"])
    conversation = conversation.continued(first["content"])
    conversation.messages.append(Message("user", encoded([result_block(call["id"], Result(WORD)) for call in calls])))
    try:
        second = await model.send(conversation)
    except (ApiError, UserError) as error:
        if has_thought and re.search("(?i)thinking|signature", str(error)):
            yield Finding("error", "Thinking", f"was refused when it was sent back. {_explained(error)}")
        else:
            yield Finding("error", "Tool call", f"its result was refused. {_explained(error)}")
        return
    yield _answer(second)
    yield _thinking(model, has_thought)
    yield _cache(model, Usage().add(second["usage"]))


def _system(model: Model) -> str:
    """Models cache a prompt from 1,024 tokens or fewer since version 5. Some before it need 4,096."""
    is_recent = re.match(r"[a-z]+-[5-9]", model.info.name)
    return SYSTEM + FILLER * (110 if is_recent else 420)


def _explained(error: ApiError | UserError) -> str:
    return error.explain() if isinstance(error, ApiError) else str(error)


def _streaming(arrivals: list[float], blocks: int) -> Finding:
    """`arrivals` holds the seconds from the request to each piece of the reply."""
    if len(arrivals) <= blocks:
        return Finding("warning", "Streaming", "the reply came whole, so answers will show only once they are done")
    if arrivals[0] > 1 and arrivals[-1] - arrivals[0] < 0.01:
        return Finding("warning", "Streaming", "the pieces came all at once. A proxy may be buffering the stream")
    return Finding("ok", "Streaming", f"{len(arrivals)} pieces, the first after {arrivals[0]:.1f} s")


def _fault_in_calls(reply: Json, calls: list[Json]) -> Finding | None:
    if reply.get("stop_reason") == "max_tokens":
        return Finding("warning", "Tool call", f"not checked: the model used up its {MOST_OUTPUT_TOKENS} tokens first")
    if not calls:
        said = text_of(reply["content"])[:200]
        return Finding("error", "Tool call", f"none was made, so the endpoint may drop tools. The model said: {said!r}")
    for call in calls:
        if call["name"] != TOOL["name"] or "number" not in call["input"]:
            return Finding("error", "Tool call", f"arrived damaged: {call['name']} with {str(call['input'])[:200]}")
    return None


def _answer(reply: Json) -> Finding:
    if WORD in (said := text_of(reply["content"])).lower():
        return Finding("ok", "Tool call", "the model made one, and read its result")
    return Finding("warning", "Tool call", f"the model made one, but its answer lacks the result: {said[:200]!r}")


def _thinking(model: Model, has_thought: bool) -> Finding:
    if has_thought:
        return Finding("ok", "Thinking", "was accepted when it was sent back")
    if model.info.provider and not model.info.thinking:
        return Finding("note", "Thinking", "the model showed none")
    if not model.tuning.thinking:
        return Finding("note", "Thinking", "is turned off in your settings")
    return Finding("warning", "Thinking", "not checked: the model did not think, or the endpoint left it out")


def _cache(model: Model, usage: Usage) -> Finding:
    if read := usage.cache_read_input_tokens:
        return Finding("ok", "Cache", f"{read:,} of {usage.prompt_tokens:,} tokens were read from it")
    if not model.tuning.caching:
        return Finding("note", "Cache", "is turned off in your settings")
    return Finding("warning", "Cache", "no hit was reported, so each request may pay for the whole conversation again")
