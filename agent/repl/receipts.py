"""The receipt that ends a turn which changed files, and carrying out its review."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.features.undo.views import Receipt
from agent.render.displays import more
from agent.render.lines import BOLD, CYAN, DIM, indent, paint, wrap
from agent.repl.review import Review, file_rows, totals
from agent.text import duration
from tools.text import plural

if TYPE_CHECKING:
    from agent.repl.repl import Repl

FILES_SHOWN = 15


async def show_receipt(repl: Repl, since: int, until: int, dollars: float) -> None:
    """For the turn between two readings of `time.time_ns`."""
    receipt = await repl.app.undo.receipt(since, until)
    if not receipt.files:
        return
    cost = "" if not dollars else " · <$0.01" if dollars < 0.005 else f" · ${dollars:.2f}"
    facts = f"{duration((until - since) / 1e9)}{cost}"
    repl.screen.show(
        lambda columns: _rows(receipt, facts, columns, FILES_SHOWN),
        lambda columns: _rows(receipt, facts, columns, len(receipt.files)),
    )
    review = repl.review = Review(receipt, lambda: _finish(repl, review))


def _rows(receipt: Receipt, facts: str, columns: int, most: int) -> list[str]:
    files = receipt.files
    title = (
        paint(f"{plural(len(files), 'file')} changed", BOLD) + totals(files) + paint(f" · {facts} · Tab to review", DIM)
    )
    shown = files if len(files) <= most + 1 else files[:most]
    rows = [*wrap(title, columns - 2), *file_rows(shown, columns - 2), *more(len(files) - len(shown), "file")]
    return indent(rows, paint("▌ ", CYAN), paint("▌ ", CYAN))


def _finish(repl: Repl, review: Review) -> None:
    repl.screen.page(None)
    if review.reverts or review.comments({}):
        repl.review = None
        repl.spawn(_carry_out(repl, review))


async def _carry_out(repl: Repl, review: Review) -> None:
    left: dict[str, str] = {}
    if reverts := review.reverts:
        outcome = await repl.app.undo.revert(review.receipt, reverts)
        left = outcome.left
        if outcome.restored:
            names = ", ".join(outcome.restored) if len(outcome.restored) < 4 else plural(len(outcome.restored), "file")
            repl.screen.say(f"Reverted changes in {names}. The model will be told, and /undo takes this back.")
        elif not left:
            repl.screen.say("Those changes had been taken back already.")
        if left:
            repl.screen.say("\n".join(f"Left {path} as it is: {why}." for path, why in left.items()), "warning")
    if comments := review.comments(left):
        repl.submit(comments)
