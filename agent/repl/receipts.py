"""The receipt that ends a turn which changed files, and carrying out its review."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec import to_builtins

from agent import UserError
from agent.render.changes import ShownReceipt
from agent.text import money
from tools.text import duration, plural

if TYPE_CHECKING:
    from agent.features.undo.views import Receipt
    from agent.repl.repl import Repl
    from agent.repl.review import Review


async def show_receipt(repl: Repl, since: int, until: int, dollars: float, after: str) -> None:
    """For the turn between two readings of `time.time_ns`, which ended with the message `after`."""
    receipt = await repl.app.undo.receipt(since, until)
    if not receipt.files:
        return
    cost = f" · {money(dollars, 2)}" if dollars else ""
    facts = f"{duration(round((until - since) / 1e9))}{cost}"
    review = _offer_review(repl, receipt)
    shown = ShownReceipt(after, review.shown_files, receipt.counted, facts, _ids(receipt))
    repl.app.session.file.remember("receipt", to_builtins(shown))
    write_receipt(repl, shown)


def write_receipt(repl: Repl, shown: ShownReceipt) -> None:
    def rows(columns: int, *, whole: bool = False) -> Iterator[str]:
        is_latest = repl.review is not None and _ids(repl.review.receipt) == shown.records
        return shown.rows(columns, whole=whole, hint=" · Tab to review" if is_latest else "")

    repl.transcript.show(rows, partial(rows, whole=True))


async def resume_review(repl: Repl, shown: ShownReceipt) -> None:
    """Offer the review of a stored receipt, unless that has been carried out, or undo no longer has the changes."""
    if shown.records and shown.records != repl.app.session.file.latest("reviewed"):
        with suppress(UserError):  # Undo may have been turned off since.
            receipt = await repl.app.undo.receipt_again(shown.records)
            if receipt.files and not repl.review:
                _offer_review(repl, receipt)


def _offer_review(repl: Repl, receipt: Receipt) -> Review:
    review = repl.review = repl.editor.review(receipt, lambda: _finish(repl, review))
    return review


def _ids(receipt: Receipt) -> list[int]:
    return [record.id for record in receipt.records]


def _finish(repl: Repl, review: Review) -> None:
    repl.screen.page(None)
    if review.reverts or review.comments({}):
        repl.review = None
        repl.app.session.file.remember("reviewed", _ids(review.receipt))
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
