"""Building a request's body from parts that are already JSON."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, cast

from msgspec import Raw, Struct
from msgspec.structs import replace

from agent.model.catalogue import EFFORTS, Effort, ModelInfo
from agent.model.transport import ApiError, Request
from agent.text import to_json
from tools.text import Json, text_block

if TYPE_CHECKING:
    from anthropic.types import CacheControlEphemeralParam, TextBlockParam, ThinkingConfigParam
    from anthropic.types.beta import BetaOutputConfigParam

USUAL_OUTPUT_TOKENS = 64_000
LEAST_THINKING_BUDGET = 1024
TASK_BUDGET_BETA = "task-budgets-2026-03-13"
RESUMPTION_BETA = "resumption-2026-10-08"
_OUTPUT_LIMIT = (
    r"max(?:imum |_completion_|_output_|_)tokens\b.*?(?:\d > |at most |equal to |limit of |\[1, ?)([1-9]\d*)"
)

Lifetime = Literal["5m", "1h"]
_MARKS: dict[Lifetime, CacheControlEphemeralParam] = {
    "5m": {"type": "ephemeral"},
    "1h": {"type": "ephemeral", "ttl": "1h"},
}


class Message(Struct):
    role: str
    content: list[Raw]


class Conversation(Struct):
    """What the model reads."""

    system: str
    messages: list[Message]
    tools: Sequence[Json] | Raw = ()
    fields: Json = {}
    """Other fields of the body, such as `container`."""
    betas: list[str] = []
    cached: bool = True

    @classmethod
    def single(cls, system: str, text: str, tools: Sequence[Json] = ()) -> Conversation:
        """A side request, which no later one extends."""
        return cls(system, [Message("user", [Raw(to_json(text_block(text)))])], tools, cached=False)

    def continued(self, content: Sequence[Json]) -> Conversation:
        """With the start of the model's turn appended, for it to go on from."""
        blocks = [Raw(to_json(block)) for block in content if block["type"] != "text" or block["text"].strip()]
        if not blocks:
            return self
        *earlier, last = self.messages
        turn = (
            [Message(last.role, last.content + blocks)]
            if last.role == "assistant"
            else [last, Message("assistant", blocks)]
        )
        return replace(self, messages=[*earlier, *turn])


class Tuning(Struct, frozen=True):
    """How the model is asked to answer. Each setting is left out for a model that would refuse it."""

    effort: Effort | None = None
    thinking: bool = True
    thinking_budget: int | None = None
    thinking_display: Literal["summarized", "omitted"] = "summarized"
    max_output: int | None = None
    task_budget: int | None = None
    caching: bool = True
    cache_lifetime: Lifetime = "5m"
    betas: tuple[str, ...] = ()
    adaptive_thinking: bool = True
    """False asks for a fixed budget, from the models that take either."""
    sends_thinking: bool = True
    """False is for a gateway that refuses the field, whatever it holds."""
    streams_input: bool = False
    """A call's input is sent as it is written, where otherwise nothing comes until a whole field is done."""
    defers_tools: bool = True
    extra_body: Json = {}


def build_request(model: ModelInfo, tuning: Tuning, conversation: Conversation) -> Request:
    fields, betas = _fields_and_betas(model, tuning, conversation)
    return Request(to_json(fields), betas, model.provider)


def warming_request(model: ModelInfo, tuning: Tuning, conversation: Conversation) -> Request | None:
    """The same prompt with no output, which only renews its cache. None if its options demand some output."""
    if model.provider:  # Only Claude's own platforms are known to take that.
        return None
    fields, betas = _fields_and_betas(model, tuning, conversation)
    match fields:
        case {"thinking": {"type": "enabled"}} | {"tool_choice": {"type": "any" | "tool"}}:
            return None
        case {"output_config": {"format": dict()}}:
            return None
    kept = {key: value for key, value in fields.items() if key not in ("stream", "resumption")}
    return Request(to_json(kept | {"max_tokens": 0}), betas)


def cache_settings(model: ModelInfo, tuning: Tuning) -> Json:
    """The options that the API writes into the prompt, so that a change of one loses the cache."""
    return {"effort": _effort(model, tuning), "thinking": _thinking(model, tuning, _max_tokens(model, tuning))}


def effort_in_force(model: ModelInfo, tuning: Tuning) -> Effort | None:
    """None for a model that takes no effort, or whose usual one is not known."""
    return _effort(model, tuning) or (model.usual_effort if model.name and model.efforts else None)


def _max_tokens(model: ModelInfo, tuning: Tuning) -> int:
    asked = tuning.max_output or min(USUAL_OUTPUT_TOKENS, model.max_output)
    return min(asked, model.max_output) if model.output_is_known else asked


def _fields_and_betas(model: ModelInfo, tuning: Tuning, conversation: Conversation) -> tuple[Json, list[str]]:
    mark = _MARKS[tuning.cache_lifetime] if tuning.caching and model.caches and conversation.cached else None
    max_tokens = _max_tokens(model, tuning)
    betas = [*tuning.betas, *conversation.betas]
    output_config = _output_config(model, tuning, conversation)
    if "task_budget" in output_config:
        betas.append(TASK_BUDGET_BETA)
    # With resumption on, only a token may continue a turn. A paused one is sent back without either.
    resumable = RESUMPTION_BETA in betas and conversation.messages[-1].role == "user"
    body: dict[str, Any] = {
        "model": model.id,
        "max_tokens": max_tokens,
        "stream": True,
        "thinking": _thinking(model, tuning, max_tokens),
        "output_config": output_config,
        "resumption": resumable and {"type": "enabled"},
        "system": _system(conversation.system, mark),
        "tools": conversation.tools,
        "messages": _with_breakpoints(conversation.messages, mark) if mark else conversation.messages,
        **conversation.fields,
    }
    fields = {key: value for key, value in body.items() if value}
    if model.provider:  # The user's betas and extra fields are meant for Claude.
        return fields, []
    return fields | tuning.extra_body, list(dict.fromkeys(betas))


def without_refused(model: ModelInfo, error: ApiError) -> ModelInfo:
    """The model without the option that its server has just refused. Unchanged, if the error is about none."""
    if error.status not in (400, 422) or error.is_overflow:
        return model
    if most := re.search(_OUTPUT_LIMIT, str(error)):
        limit = min(int(most[1]), model.max_output) if model.output_is_known else int(most[1])
        return replace(model, max_output=limit, output_is_known=True)
    if error.mentions("output_config", "effort"):
        return replace(model, efforts=(), takes_task_budget=False)
    if error.mentions("thinking") and not error.mentions("messages.", "block", "signature"):
        return replace(model, thinking=None)
    if error.mentions("cache_control") and error.mentions("not permitted", "unknown", "support"):
        return replace(model, caches=False)
    return model


def _effort(model: ModelInfo, tuning: Tuning) -> Effort | None:
    """The highest level that the model has, up to the one asked for."""
    allowed = EFFORTS[: EFFORTS.index(tuning.effort) + 1] if tuning.effort else ()
    return cast("Effort | None", next((level for level in reversed(allowed) if level in model.efforts), None))


def _thinking(model: ModelInfo, tuning: Tuning, max_tokens: int) -> ThinkingConfigParam | None:
    if not (tuning.sends_thinking and model.thinking):
        return None
    if not tuning.thinking and model.can_stop_thinking and _effort(model, tuning) not in ("xhigh", "max"):
        return {"type": "disabled"}
    budget = tuning.thinking_budget
    if model.takes_either_thinking and not tuning.adaptive_thinking:
        budget = budget or (max_tokens // 2 if tuning.thinking else None)
    elif model.thinking == "adaptive":
        return {"type": "adaptive", "display": tuning.thinking_display}
    if budget and max_tokens > LEAST_THINKING_BUDGET:
        return {"type": "enabled", "budget_tokens": min(max(budget, LEAST_THINKING_BUDGET), max_tokens - 1)}
    return None


def _output_config(model: ModelInfo, tuning: Tuning, conversation: Conversation) -> BetaOutputConfigParam:
    config: BetaOutputConfigParam = {}
    if effort := _effort(model, tuning):
        config["effort"] = effort
    if tuning.task_budget and model.takes_task_budget and conversation.cached:  # A side request is not the task.
        config["task_budget"] = {"type": "tokens", "total": tuning.task_budget}
    return config


def _system(text: str, mark: CacheControlEphemeralParam | None) -> list[TextBlockParam]:
    block: TextBlockParam = {"type": "text", "text": text}
    if mark:
        block["cache_control"] = mark
    return [block] if text.strip() else []


def _with_breakpoints(messages: list[Message], mark: CacheControlEphemeralParam) -> list[Message]:
    """Mark where this request's user text ends, for the next one to read from the cache, and where the last one's did.

    The API looks back only 20 blocks from a mark, and one reply with citations can hold more.
    """
    marked = list(messages)
    newest_first = (index for index in reversed(range(len(messages))) if messages[index].role == "user")
    for index in islice(newest_first, 2):
        *blocks, last = messages[index].content
        marked[index] = Message("user", [*blocks, Raw(bytes(last)[:-1] + b',"cache_control":%b}' % to_json(mark))])
    return marked
