"""The models that Reins knows: their limits, prices and ways of thinking."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

DEFAULT_MODEL = "claude-sonnet-5-6"
ALIASES = {
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
    "fable": "claude-fable-5-2",
}
EFFORTS = ("low", "medium", "high", "xhigh", "max")


class Price(Struct, frozen=True):
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    long_prompt_factor: float = 1
    """Applies to the whole request once the prompt passes 100,000 tokens."""


class ModelInfo(Struct, frozen=True):
    price: Price | None = None
    thinking: Literal["adaptive", "budget"] | None = "adaptive"
    can_stop_thinking: bool = False
    context_window: int = 1_000_000
    max_output: int = 128_000
    calls_from_code: bool = True
    """It can call tools from the API's code execution, which dynamic filtering needs."""
    id: str = ""
    """As it is sent, which on a cloud platform or a gateway differs from `name`."""
    name: str = ""
    """The catalogue's name for it; empty for a model that the catalogue lacks."""

    @property
    def needs_retention(self) -> bool:
        """Anthropic serves it only to accounts that let it keep requests for 30 days."""
        return self.name == "opus-5-6" or "claude-fable-" in self.id


_OLDER_OPUS = ModelInfo(Price(5, 25, 0.50), can_stop_thinking=True)
MODELS = {
    "opus-5-6": ModelInfo(Price(4, 20, 0.20)),
    "sonnet-5-6": ModelInfo(Price(2, 10, 0.10)),
    "fable-5-2": ModelInfo(Price(8, 40, 0.20)),
    "haiku-5-5": ModelInfo(Price(0.10, 0.50, 0.01, long_prompt_factor=5), can_stop_thinking=True),
    "opus-5-5": ModelInfo(Price(4, 20, 0.20)),
    "sonnet-5-5": ModelInfo(Price(2, 10, 0.10)),
    "fable-5-1": ModelInfo(Price(10, 50, 0.25)),
    "opus-5": _OLDER_OPUS,
    "sonnet-5": ModelInfo(Price(2, 10, 0.20), can_stop_thinking=True),
    "opus-4-8": _OLDER_OPUS,
    "opus-4-7": _OLDER_OPUS,
    "opus-4-6": _OLDER_OPUS,
    "sonnet-4-6": ModelInfo(Price(3, 15, 0.30), can_stop_thinking=True),
    "haiku-4-5": ModelInfo(Price(1, 5, 0.10), "budget", True, 200_000, 64_000, calls_from_code=False),
}
UNKNOWN = ModelInfo(thinking=None, context_window=200_000, max_output=32_000)


def look_up(wanted: str, env: Mapping[str, str]) -> ModelInfo:
    """The model behind an alias or an id. Platform prefixes and date suffixes are seen through."""
    model = wanted.strip().removesuffix("[1m]")
    if (alias := model.lower()) in ALIASES:
        model = env.get(f"ANTHROPIC_DEFAULT_{alias.upper()}_MODEL") or ALIASES[alias]
    elif alias == "default":
        model = DEFAULT_MODEL
    found = re.search(r"claude-([a-z]+-\d+(?:-\d\d?\b)?)", model)
    if found and found[1] in MODELS:
        return replace(MODELS[found[1]], id=model, name=found[1])
    return replace(UNKNOWN, id=model)
