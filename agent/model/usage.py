"""Tokens used, and what they cost."""

from __future__ import annotations

from collections import defaultdict

from msgspec import Struct

from agent.model.catalogue import ModelInfo, describe
from tools.text import Json

DOLLARS_PER_SEARCH = 0.01
LONG_PROMPT = 100_000
BATCH_FACTOR = 0.5
WRITE_FACTORS = {"5m": 1.25, "1h": 2}
WRITES, READS, UNCACHED = "Cache writes", "Cache reads", "Uncached input"

LIFETIMES = {"5m": 300.0, "1h": 3600.0}
"""Of the prompt cache, in seconds."""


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
            setattr(self, field, getattr(self, field) + count_in(reported, field))
        return self


class Spending(Struct):
    """One model's share of a session."""

    model: ModelInfo
    usage: Usage
    searches: int = 0
    dollars: float = 0


class Miss(Struct):
    """A request that had to write to the cache what had been there before."""

    time: float
    tokens: int
    dollars: float
    """Over what a hit would have cost."""
    reason: str


Source = tuple[str, str]
"""Where text in a prompt came from: a tool or the like, and the file if there is one."""


class Shares:
    """What each source of one conversation's text has cost, from when it was first sent to the latest request."""

    def __init__(self) -> None:
        self._sizes = defaultdict[Source, int](int)
        self._size = 0
        self._dollars = defaultdict[Source, float](float)
        self._rate = 0.0
        """All that one token from the start has cost to send again. With it, no request visits every source."""

    def charge(self, new: dict[Source, int], for_new: float, for_old: float) -> None:
        added = sum(new.values())
        if not (self._size and added):
            for_new, for_old = (for_new + for_old, 0) if added else (0, for_new + for_old)
        self._rate += for_old / max(self._size, 1)
        for source, size in new.items():
            self._sizes[source] += size
            self._dollars[source] += size * (for_new / max(added, 1) - self._rate)
        self._size += added

    def dollars(self) -> dict[Source, float]:
        return {source: self._dollars[source] + size * self._rate for source, size in self._sizes.items()}


class Ledger:
    """Everything that a session has spent, side requests and subagents included."""

    def __init__(self, budget: float | None = None) -> None:
        self.budget = budget
        self.by_model: dict[str, Spending] = {}
        self.by_kind = defaultdict[str, float](float)
        self.shares: list[Shares] = []
        self.misses: list[Miss] = []
        self.warmings = 0
        self.warming_dollars = 0.0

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
        costs = cost_by_kind(model, reported, batched=batched)
        spending.dollars += sum(costs.values())
        for kind, dollars in costs.items():
            self.by_kind[kind] += dollars
        for step in _steps(reported):  # These two kinds are missing from a response's totals.
            if step.get("type") == "advisor_message":
                self.record(describe(str(step.get("model"))), step, batched=batched)
            elif step.get("type") == "compaction":
                self.record(model, step, batched=batched)


def cost(model: ModelInfo, reported: Json, *, batched: bool = False) -> float:
    """Dollars for one response. A model without a known price counts as free."""
    return sum(cost_by_kind(model, reported, batched=batched).values())


def cost_by_kind(model: ModelInfo, reported: Json, *, batched: bool = False) -> dict[str, float]:
    if not (price := model.price):
        return {}
    usage = Usage().add(reported)
    kept_an_hour = count_in(reported.get("cache_creation"), "ephemeral_1h_input_tokens")
    kept_briefly = usage.cache_creation_input_tokens - kept_an_hour
    # With server tools the totals are a sum over several prompts, none of which need be long.
    steps = [Usage().add(step) for step in _steps(reported) if step.get("type") == "message"]
    is_long = any(step.prompt_tokens > LONG_PROMPT for step in steps or [usage])
    factor = (price.long_prompt_factor if is_long else 1) * (BATCH_FACTOR if batched else 1) / 1e6
    return {
        WRITES: (WRITE_FACTORS["5m"] * kept_briefly + WRITE_FACTORS["1h"] * kept_an_hour) * price.input * factor,
        READS: usage.cache_read_input_tokens * price.cache_read * factor,
        UNCACHED: usage.input_tokens * price.input * factor,
        "Output": usage.output_tokens * price.output * factor,
        "Web searches": _searches(reported) * DOLLARS_PER_SEARCH,
    }


def writing_cost(model: ModelInfo, tokens: int, lifetime: str) -> float:
    return cost(
        model, {"cache_creation_input_tokens": tokens, "cache_creation": {f"ephemeral_{lifetime}_input_tokens": tokens}}
    )


def reading_cost(model: ModelInfo, tokens: int) -> float:
    return cost(model, {"cache_read_input_tokens": tokens})


def _searches(reported: Json) -> int:
    return count_in(reported.get("server_tool_use"), "web_search_requests")


def _steps(reported: Json) -> list[Json]:
    steps = reported.get("iterations")
    return [step for step in steps if isinstance(step, dict)] if isinstance(steps, list) else []


def count_in(counts: object, key: str) -> int:
    """Gateways fill in usage loosely, and a count that makes no sense is no reason to lose the reply."""
    count = counts.get(key) if isinstance(counts, dict) else None
    return int(count) if isinstance(count, int | float) and 0 <= count < 2**53 else 0
