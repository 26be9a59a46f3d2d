"""Where the tokens of the context window go."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct

from agent.core import blocks
from agent.core.history import Entry
from agent.core.session import Session
from agent.text import to_json


class ContextUsage(Struct):
    categories: dict[str, int]
    """Estimates, scaled so that they add up to `total`."""
    total: int
    window: int
    compacts_at: int | None


def context_usage(session: Session) -> ContextUsage:
    context = session.context
    prefix = context.prefix.preview()
    sizes = Counter({"System prompt": len(prefix.system) // 4})
    sizes["Tools"] = len(to_json([prefix.tools, prefix.server_tools])) // 4
    for entry in context.history.entries:
        for block in entry.content:
            sizes[_category(entry, blocks.outline(block).type)] += blocks.estimate_tokens(block)
    estimate = sum(sizes.values())
    total = context.history.tokens if context.has_replies else estimate
    limit = context.timing.threshold(session.model)
    categories = {name: size * total // estimate for name, size in sizes.items() if size}
    return ContextUsage(categories, total, session.model.info.context_window, limit)


def _category(entry: Entry, kind: str) -> str:
    if kind.endswith("tool_result"):
        return "Tool results"
    if kind.endswith("tool_use"):
        return "Tool calls"
    if entry.role == "assistant":
        return "Thinking" if kind in blocks.THINKING else "Replies"
    return "Instructions and notes" if entry.is_meta else "Your messages"
