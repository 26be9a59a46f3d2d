"""Side requests, such as summarising a page, go to the small model where there is one."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec.structs import replace

from agent.model.client import RETRIES_BEFORE_FALLBACK, Model
from agent.model.names import SMALL
from agent.model.transport import ApiError

Value = TypeVar("Value")


async def on_small_model(main: Model, ask: Callable[[Model], Awaitable[Value]]) -> Value:
    """Gateways and clouds refuse a model that they lack with almost any status. The main one is known to work."""
    small = main.sibling(SMALL)
    if small.info.id == main.info.id or (main.provider.ledger.budget and not small.info.price):
        return await ask(main)
    impatient = replace(small.provider, max_retries=min(small.provider.max_retries, RETRIES_BEFORE_FALLBACK))
    try:
        return await ask(replace(small, provider=impatient))
    except ApiError as error:
        if error.status == 401:
            raise
        return await ask(main)
