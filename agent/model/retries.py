"""Which failures deserve another attempt, and how long to wait for it."""

from __future__ import annotations

import random
from contextlib import suppress

from msgspec import Struct

from agent.model.transport import ApiError

LONGEST_WAIT = 600
"""Seconds. A server that asks for more has in effect said no."""
_LASTING = (
    "enforced_spend_limit_reached",
    "insufficient_quota",  # OpenAI's spend limit, and LiteLLM's. Both can come as 429.
    "budget_exceeded",
    "image input is not supported",  # llama-server answers 500 to an image that its model cannot see.
)


class Retrying(Struct):
    """The attempt so far, with whatever it streamed, is void."""

    attempt: int
    max_retries: int
    delay: float
    status: int | None
    reason: str


def delay_before_retry(error: ApiError, attempt: int) -> float | None:
    """Seconds to wait after failed attempt number `attempt`, counted from 1. None means give up."""
    if not _is_transient(error):
        return None
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            asked = float(error.headers[header]) * unit
            return max(asked, 0) if asked <= LONGEST_WAIT else None
    return min(0.5 * 2.0 ** min(attempt - 1, 4), 8) * random.uniform(0.75, 1)


def _is_transient(error: ApiError) -> bool:
    if error.is_overflow or error.mentions(*_LASTING):
        return False
    if advice := error.headers.get("x-should-retry"):
        return advice == "true"
    return error.status is None or error.status in (408, 409, 429) or error.status >= 500
