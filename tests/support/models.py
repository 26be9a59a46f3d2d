"""What each model accepts. Kept apart from the product's catalogue, so that a slip there shows up here."""

import re

from msgspec import Struct

EFFORTS = ("low", "medium", "high", "xhigh", "max")


class Facts(Struct):
    version: float
    thinking: tuple[str, ...] = ("adaptive",)
    thinks_unasked: bool = True
    binds: bool = True
    forced_tools: bool = False
    system_messages: bool = True
    efforts: tuple[str, ...] = EFFORTS
    window: int = 1_000_000
    max_tokens: int = 128_000


OPTIONAL = ("adaptive", "disabled")
BUDGETED = ("enabled", "disabled")
OLDER = {"binds": False, "forced_tools": True}
OLDEST = OLDER | {"thinks_unasked": False, "system_messages": False}
DATED = OLDEST | {"thinking": BUDGETED, "efforts": (), "window": 200_000, "max_tokens": 64_000}
NO_XHIGH = ("low", "medium", "high", "max")

MODELS = {
    "opus-5-6": Facts(5.6),
    "sonnet-5-6": Facts(5.6),
    "fable-5-2": Facts(5.2),
    "haiku-5-5": Facts(5.5, OPTIONAL, forced_tools=True),
    "opus-5-5": Facts(5.5),
    "sonnet-5-5": Facts(5.5, ("adaptive", "between_tools")),
    "fable-5-1": Facts(5.1),
    "fable-5": Facts(5.0, **OLDER),
    "opus-5": Facts(5.0, OPTIONAL, **OLDER),
    "sonnet-5": Facts(5.0, OPTIONAL, system_messages=False, **OLDER),
    "opus-4-8": Facts(4.8, OPTIONAL, thinks_unasked=False, **OLDER),
    "opus-4-7": Facts(4.7, OPTIONAL, **OLDEST),
    "opus-4-6": Facts(4.6, ("adaptive", *BUDGETED), efforts=NO_XHIGH, **OLDEST),
    "sonnet-4-6": Facts(4.6, ("adaptive", *BUDGETED), efforts=NO_XHIGH, **OLDEST),
    "opus-4-5": Facts(4.5, **DATED | {"efforts": ("low", "medium", "high")}),
    "sonnet-4-5": Facts(4.5, **DATED),
    "haiku-4-5": Facts(4.5, **DATED),
    "opus-4-1": Facts(4.1, **DATED | {"max_tokens": 32_000}),
    "opus-4": Facts(4.0, **DATED | {"max_tokens": 32_000}),
    "sonnet-4": Facts(4.0, **DATED),
}
UNKNOWN = Facts(4.6, ("adaptive", *BUDGETED), **OLDEST)


def facts(model):
    """For an id as any platform spells it. A gateway's or a local server's model gets the benefit of the doubt."""
    found = re.search(r"claude-([a-z]+-\d(?:-\d(?!\d))?)", model)
    return MODELS.get(found[1], UNKNOWN) if found else UNKNOWN


def thinks(body):
    kind = (body.get("thinking") or {}).get("type")
    return kind != "disabled" if kind else facts(body["model"]).thinks_unasked
