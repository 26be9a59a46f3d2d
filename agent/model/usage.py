"""Tokens used, and what they cost."""

from __future__ import annotations

from msgspec import Struct

from agent.model.catalogue import ModelInfo, describe
from tools.text import Json

DOLLARS_PER_SEARCH = 0.01
LONG_PROMPT = 100_000
BATCH_FACTOR = 0.5


class Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_creation_input_tokens + self.cache_read_input_tokens

    def add(self, reported: Json) -> Usage:
        for field in self.__struct_fields__:
            setattr(self, field, getattr(self, field) + _count(reported, field))
        return self


class Spending(Struct):
    """One model's share of a session."""

    model: ModelInfo
    usage: Usage
    searches: int = 0
    dollars: float = 0


class Ledger:
    """Everything that a session has spent, side requests and subagents included."""

    def __init__(self, budget: float | None = None) -> None:
        self.budget = budget
        self.by_model: dict[str, Spending] = {}

    @property
    def dollars(self) -> float:
        return sum(spending.dollars for spending in self.by_model.values())

    @property
    def exhausted(self) -> bool:
        return self.budget is not None and self.dollars >= self.budget

    def record(self, model: ModelInfo, reported: Json, *, batched: bool = False) -> None:
        spending = self.by_model.setdefault(model.id, Spending(model, Usage()))
        spending.usage.add(reported)
        spending.searches += _searches(reported)
        spending.dollars += cost(model, reported, batched=batched)
        for step in _steps(reported):  # These two kinds are missing from a response's totals.
            if step.get("type") == "advisor_message":
                self.record(describe(str(step.get("model"))), step, batched=batched)
            elif step.get("type") == "compaction":
                self.record(model, step, batched=batched)


def cost(model: ModelInfo, reported: Json, *, batched: bool = False) -> float:
    """Dollars for one response. A model without a known price counts as free."""
    if not (price := model.price):
        return 0
    usage = Usage().add(reported)
    kept_an_hour = _count(reported.get("cache_creation"), "ephemeral_1h_input_tokens")
    written = 1.25 * (usage.cache_creation_input_tokens - kept_an_hour) + 2 * kept_an_hour
    millionths = (
        (usage.input_tokens + written) * price.input
        + usage.cache_read_input_tokens * price.cache_read
        + usage.output_tokens * price.output
    )
    # With server tools the totals are a sum over several prompts, none of which need be long.
    steps = [Usage().add(step) for step in _steps(reported) if step.get("type") == "message"]
    is_long = any(step.prompt_tokens > LONG_PROMPT for step in steps or [usage])
    factor = (price.long_prompt_factor if is_long else 1) * (BATCH_FACTOR if batched else 1)
    return millionths * factor / 1e6 + _searches(reported) * DOLLARS_PER_SEARCH


def _searches(reported: Json) -> int:
    return _count(reported.get("server_tool_use"), "web_search_requests")


def _steps(reported: Json) -> list[Json]:
    steps = reported.get("iterations")
    return [step for step in steps if isinstance(step, dict)] if isinstance(steps, list) else []


def _count(counts: object, key: str) -> int:
    """Gateways fill in usage loosely, and a count that makes no sense is no reason to lose the reply."""
    count = counts.get(key) if isinstance(counts, dict) else None
    return int(count) if isinstance(count, int | float) and 0 <= count < 2**53 else 0
