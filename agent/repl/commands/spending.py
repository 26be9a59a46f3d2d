"""Where the tokens and the dollars go."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING

from agent.core.context_usage import ContextUsage, context_usage
from agent.repl.render.lines import (
    BLUE,
    BOLD,
    CYAN,
    DIM,
    GREEN,
    MAGENTA,
    RED,
    YELLOW,
    fit,
    one_line,
    paint,
    tokens,
    wrap,
)

if TYPE_CHECKING:
    from agent.repl.repl import Repl


async def context(repl: Repl, arguments: str) -> None:
    usage = context_usage(repl.app.session)
    repl.screen.show(lambda columns: [fit(line, columns) for line in _chart(usage, columns)])


def _chart(usage: ContextUsage, columns: int) -> list[str]:
    cells = min(columns, 64)
    filled = min(max(1, round(cells * usage.total / usage.window)), cells)
    lines = [
        f"{paint(tokens(usage.total), BOLD)} of {tokens(usage.window)} tokens ({usage.total / usage.window:.0%})",
        "█" * filled + paint("░" * (cells - filled), DIM),
        "",
    ]
    largest, room = max(usage.categories.values(), default=1), max(cells - 36, 4)
    colours = cycle((BLUE, CYAN, GREEN, YELLOW, MAGENTA, RED))
    for name, size in sorted(usage.categories.items(), key=lambda item: -item[1]):
        bar = paint("■" * max(1, round(room * size / max(largest, 1))), next(colours))
        lines.append(f"{name:23}{tokens(size):>6} {paint(f'{size / max(usage.total, 1):4.0%}', DIM)}  {bar}")
    compacts = f"Compacts at {tokens(usage.compacts_at)}" if usage.compacts_at else "Automatic compaction is off"
    return [*lines, "", paint(f"{compacts}. The shares are estimates.", DIM)]


async def cost(repl: Repl, arguments: str) -> None:
    ledger = repl.app.session.model.provider.ledger
    budget = f" of a budget of ${ledger.budget:.2f}" if ledger.budget else ""
    lines = [f"{paint(f'${ledger.dollars:.4f}', BOLD)}{budget} {paint('since Reins started, at list prices', DIM)}"]
    for name, spent in ledger.by_model.items():
        usage = spent.usage
        facts = [
            f"${spent.dollars:.4f}" if spent.model.price else "price unknown",
            f"{tokens(usage.prompt_tokens)} in",
            f"{usage.cache_read_input_tokens / max(usage.prompt_tokens, 1):.0%} of it from the cache",
            f"{tokens(usage.output_tokens)} out",
            *[f"{spent.searches} searches"] * bool(spent.searches),
        ]
        lines.append(f"{paint(one_line(name), CYAN)}  {' · '.join(facts)}")
    repl.screen.show(lambda columns: [row for line in lines for row in wrap(line, columns)])
