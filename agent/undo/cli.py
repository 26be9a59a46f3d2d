"""`reins undo`: take back the file changes of the latest prompt in this project."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from agent.errors import UserError
from agent.flags import Parser
from agent.settings.load import Overrides, load_config
from agent.text import harmless
from agent.undo.store import Store
from agent.undo.views import Plan
from agent.yes_or_no import agrees

MOST_DIFF_LINES = 60


def main(argv: list[str]) -> int:
    parser = Parser(prog="reins undo", description="Take back the file changes of the latest prompt in this project.")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask; files that you changed since are left")
    parser.add_argument("-n", "--dry-run", action="store_true", help="only show what would be done")
    parser.add_argument("--redo", action="store_true", help="take back the latest restore instead")
    args = parser.parse_args(argv)
    store = Store(load_config(Path.cwd(), os.environ, Overrides()))
    plan = store.plan_redo() if args.redo else store.plan_undo()
    _show(plan, diffs=args.dry_run or not args.yes)
    if args.dry_run:
        return 0
    overwrite = False
    if not args.yes:
        if not sys.stdin or not sys.stdin.isatty():
            raise UserError("nothing was changed, since there is no terminal to ask on. Give --yes to go ahead.")
        if not agrees("Go ahead?"):
            print("Nothing was changed.")
            return 1
        if plan.conflicts:
            _print("\n".join(f"  {file.path}: {file.conflict}" for file in plan.conflicts))
            overwrite = agrees("Overwrite these too?")
    outcome = store.restore(plan, overwrite=overwrite)
    _print(outcome.summary)
    if outcome.restored and not args.redo:
        print("`reins undo --redo` takes this back.")
    return int(outcome.failed)


def _show(plan: Plan, *, diffs: bool) -> None:
    _print(f"{plan.title}:")
    for file in plan.files:
        _print(f"  {file.heading}")
        lines = [line for hunk in file.diff.hunks if diffs for line in (f"@@ line {hunk.old_start}", *hunk.lines)]
        for line in lines[:MOST_DIFF_LINES]:
            _print(f"      {line}")
        if len(lines) > MOST_DIFF_LINES:
            print(f"      and {len(lines) - MOST_DIFF_LINES:,} more lines")
    _print("\n".join(plan.not_covered))


def _print(text: str) -> None:
    print(harmless(text))
