"""Where the tokens and the dollars go."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING

from rich.progress_bar import ProgressBar
from rich.text import Text

from agent.core.context_usage import context_usage
from agent.model.usage import Spending
from agent.repl.render.console import grid, plain
from agent.repl.render.lines import (
    BLUE,
    BOLD,
    CYAN,
    DIM,
    GREEN,
    MAGENTA,
    RED,
    YELLOW,
    tokens,
)

if TYPE_CHECKING:
    from agent.repl.repl import Repl


async def context(repl: Repl, arguments: str) -> None:
    usage = context_usage(repl.app.session)
    largest, colours = max(usage.categories.values(), default=1), cycle((BLUE, CYAN, GREEN, YELLOW, MAGENTA, RED))
    shares = [
        (
            name,
            tokens(size),
            plain(f"{size / max(usage.total, 1):.0%}", DIM),
            _bar(size, size, max(28 * size // largest, 1), next(colours)),
        )
        for name, size in sorted(usage.categories.items(), key=lambda item: -item[1])
    ]
    compacts = f"Compacts at {tokens(usage.compacts_at)}" if usage.compacts_at else "Automatic compaction is off"
    repl.screen.draw(
        Text.assemble(
            (tokens(usage.total), BOLD), f" of {tokens(usage.window)} tokens ({usage.total / usage.window:.0%})"
        ),
        _bar(usage.total, usage.window, 64, CYAN),
        "",
        grid(shares, 1, 2),
        "",
        plain(f"{compacts}. The shares are estimates.", DIM),
    )


def _bar(part: int, whole: int, cells: int, colour: str) -> ProgressBar:
    """Never empty, so that a small share still shows."""
    least = whole / cells
    return ProgressBar(whole, max(part, least), cells, style=DIM, complete_style=colour, finished_style=colour)


async def cost(repl: Repl, arguments: str) -> None:
    ledger = repl.app.session.model.provider.ledger
    budget = f" of a budget of ${ledger.budget:.2f}" if ledger.budget else ""
    total = Text.assemble((f"${ledger.dollars:.4f}", BOLD), budget, (" since Reins started, at list prices", DIM))
    repl.screen.draw(total, grid((plain(name, CYAN), _facts(spent)) for name, spent in ledger.by_model.items()))


def _facts(spent: Spending) -> str:
    usage = spent.usage
    facts = [
        f"${spent.dollars:.4f}" if spent.model.price else "price unknown",
        f"{tokens(usage.prompt_tokens)} in",
        f"{usage.cache_read_input_tokens / max(usage.prompt_tokens, 1):.0%} of it from the cache",
        f"{tokens(usage.output_tokens)} out",
    ]
    if spent.searches:
        facts.append(f"{spent.searches} searches")
    return " · ".join(facts)
