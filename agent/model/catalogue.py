"""The models that Reins knows: their limits, prices and ways of thinking."""

from __future__ import annotations

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Effort = Literal["low", "medium", "high", "xhigh", "max"]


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
    efforts: tuple[str, ...] = EFFORTS
    usual_effort: Effort = "high"
    """What the API takes when a request names none."""
    takes_task_budget: bool = True
    takes_either_thinking: bool = False
    """It takes a thinking budget in place of adaptive thinking."""
    caches: bool = True
    output_is_known: bool = True
    """Else `max_output` is a guess, which the user may exceed."""
    date: str = ""
    """Ends the full id of a model from before Claude 4.6."""
    phases: tuple[ModelInfo, ModelInfo] | None = None
    """For `opusplan`: the model that works and the one that plans. This is one of the two."""
    id: str = ""
    """As it is sent, which on a cloud platform or a gateway differs from `name`."""
    name: str = ""
    """The catalogue's name for it; empty for a model that the catalogue lacks."""
    provider: str = ""
    """The entry of the `providers` setting that serves it, if any. That name and a slash then start the id."""

    @property
    def needs_retention(self) -> bool:
        """Anthropic serves it only to accounts that let it keep requests for 30 days."""
        return self.name == "opus-5-6" or "claude-fable-" in self.id

    def in_mode(self, mode: str) -> ModelInfo:
        if not self.phases:
            return self
        working, planning = self.phases
        wanted = planning if mode == "plan" else working
        return self if wanted.id == self.id else replace(wanted, phases=self.phases)


def _dated(price: Price, date: str, max_output: int = 64_000) -> ModelInfo:
    return ModelInfo(price, "budget", True, 200_000, max_output, False, (), takes_task_budget=False, date=date)


_OPUS, _SONNET, _FIRST_OPUS = Price(5, 25, 0.50), Price(3, 15, 0.30), Price(15, 75, 1.50)
_HAIKU = Price(0.10, 0.50, 0.01, long_prompt_factor=5)
_OLDER_OPUS = ModelInfo(_OPUS, can_stop_thinking=True)
_OPUS_4_6 = replace(
    _OLDER_OPUS, efforts=("low", "medium", "high", "max"), takes_task_budget=False, takes_either_thinking=True
)
MODELS = {
    "opus-5-6": ModelInfo(Price(4, 20, 0.20), usual_effort="medium"),
    "sonnet-5-6": ModelInfo(Price(2, 10, 0.10), usual_effort="medium"),
    "fable-5-2": ModelInfo(Price(8, 40, 0.20)),
    "haiku-5-5": ModelInfo(_HAIKU, can_stop_thinking=True, usual_effort="medium"),
    "opus-5-5": ModelInfo(Price(4, 20, 0.20), usual_effort="medium"),
    "sonnet-5-5": ModelInfo(Price(2, 10, 0.10)),
    "fable-5-1": ModelInfo(Price(10, 50, 0.25)),
    "fable-5": ModelInfo(Price(10, 50, 1)),
    "opus-5": _OLDER_OPUS,
    "sonnet-5": ModelInfo(Price(2, 10, 0.20), can_stop_thinking=True, takes_task_budget=False),
    "opus-4-8": _OLDER_OPUS,
    "opus-4-7": _OLDER_OPUS,
    "opus-4-6": _OPUS_4_6,
    "sonnet-4-6": replace(_OPUS_4_6, price=_SONNET),
    "opus-4-5": replace(_dated(_OPUS, "20251101"), efforts=("low", "medium", "high")),
    "sonnet-4-5": _dated(_SONNET, "20250929"),
    "haiku-4-5": _dated(Price(1, 5, 0.10), "20251001"),
    "opus-4-1": _dated(_FIRST_OPUS, "20250805", 32_000),
    "opus-4": _dated(_FIRST_OPUS, "20250514", 32_000),
    "sonnet-4": _dated(_SONNET, "20250514"),
    "3-7-sonnet": _dated(_SONNET, "20250219"),
    "3-5-haiku": replace(_dated(Price(0.80, 4, 0.08), "20241022", 8192), thinking=None),
}
UNKNOWN = ModelInfo(thinking="budget", context_window=200_000, max_output=32_000, output_is_known=False)


def describe(model_id: str) -> ModelInfo:
    """What is known of an id, however a platform or a gateway spells it."""
    found = re.search(r"claude-([a-z]+-\d+(?:-\d\d?\b)?|3-\d-[a-z]+)", model_id.lower().replace(".", "-"))
    if found and (name := found[1].removesuffix("-0")) in MODELS:
        return replace(MODELS[name], id=model_id, name=name)
    return replace(UNKNOWN, id=model_id)
