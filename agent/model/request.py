"""Building a request's body from parts that are already JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Raw, Struct

from agent.model.catalogue import ModelInfo
from agent.model.transport import Request
from agent.text import to_json
from tools.base import Json

if TYPE_CHECKING:
    from anthropic.types import OutputConfigParam, TextBlockParam, ThinkingConfigParam

Effort = Literal["low", "medium", "high", "xhigh", "max"]
USUAL_OUTPUT_TOKENS = 64_000
LEAST_THINKING_BUDGET = 1024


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
        return cls(system, [Message("user", [Raw(to_json({"type": "text", "text": text}))])], tools, cached=False)


class Tuning(Struct, frozen=True):
    """How the model is asked to answer. Each setting is left out for a model that would refuse it."""

    effort: Effort | None = None
    thinking: bool = True
    thinking_budget: int | None = None
    thinking_display: Literal["summarized", "omitted"] = "summarized"
    max_output: int | None = None
    task_budget: int | None = None
    caching: bool = True
    betas: tuple[str, ...] = ()


def build_request(model: ModelInfo, tuning: Tuning, conversation: Conversation) -> Request:
    cached = tuning.caching and conversation.cached
    max_tokens = tuning.max_output or min(USUAL_OUTPUT_TOKENS, model.max_output)
    if model.name:
        max_tokens = min(max_tokens, model.max_output)
    body: dict[str, Any] = {
        "model": model.id,
        "max_tokens": max_tokens,
        "stream": True,
        "thinking": _thinking(model, tuning, max_tokens),
        "output_config": _output_config(model, tuning),
        "system": _system(conversation.system, cached),
        "tools": conversation.tools,
        "messages": _with_breakpoint(conversation.messages) if cached else conversation.messages,
        **conversation.fields,
    }
    betas = list(dict.fromkeys([*tuning.betas, *conversation.betas]))
    return Request(to_json({key: value for key, value in body.items() if value}), betas)


def _thinking(model: ModelInfo, tuning: Tuning, max_tokens: int) -> ThinkingConfigParam | None:
    if not tuning.thinking and model.can_stop_thinking and tuning.effort not in ("xhigh", "max"):
        return {"type": "disabled"}
    if model.thinking == "adaptive":
        return {"type": "adaptive", "display": tuning.thinking_display}
    if tuning.thinking_budget and max_tokens > LEAST_THINKING_BUDGET:
        budget = min(max(tuning.thinking_budget, LEAST_THINKING_BUDGET), max_tokens - 1)
        return {"type": "enabled", "budget_tokens": budget}
    return None


def _output_config(model: ModelInfo, tuning: Tuning) -> OutputConfigParam | None:
    return {"effort": tuning.effort} if tuning.effort and model.thinking != "budget" else None


def _system(text: str, cached: bool) -> list[TextBlockParam]:
    block: TextBlockParam = {"type": "text", "text": text}
    if cached:
        block["cache_control"] = {"type": "ephemeral"}
    return [block] if text.strip() else []


def _with_breakpoint(messages: list[Message]) -> list[Message]:
    """Mark the end of the newest user message, so that the next request reads all up to there from the cache."""
    index = len(messages) - (1 if messages[-1].role == "user" else 2)
    *blocks, last = messages[index].content
    marked = Raw(bytes(last)[:-1] + b',"cache_control":{"type":"ephemeral"}}')
    return [*messages[:index], Message("user", [*blocks, marked]), *messages[index + 1 :]]
