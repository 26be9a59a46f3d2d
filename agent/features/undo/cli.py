"""`reins undo`: take back the file changes of the latest prompt in this project."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from agent import UserError
from agent.features.undo.store import Store
from agent.features.undo.views import Plan
from agent.render.console import ask_background, output_columns, plain, show, write_lines
from agent.render.diffs import diff_rows
from agent.render.lines import BOLD, indent
from agent.render.theme import THEME
from agent.settings.load import Overrides, load_config
from agent.subcommand import Parser, agrees
from agent.text import escape_controls
from tools.text import plural

MOST_DIFF_LINES = 60


def main(argv: list[str]) -> int:
    parser = Parser(prog="reins undo", description="Take back the file changes of the latest prompt in this project.")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask; files that you changed since are left")
    parser.add_argument("-n", "--dry-run", action="store_true", help="only show what would be done")
    parser.add_argument("--redo", action="store_true", help="take back the latest restore instead")
    args = parser.parse_args(argv)
    config = load_config(Path.cwd(), os.environ, Overrides())
    THEME.configure(config)
    store = Store(config)
    plan = store.plan_redo() if args.redo else store.plan_undo()
    ask_background()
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
        show(plain(f"  {file.heading}", BOLD))
        rows = list(diff_rows(file.diff, output_columns() - 4)) if diffs else []
        if (more := len(rows) - MOST_DIFF_LINES) > 0:
            rows[MOST_DIFF_LINES:] = [f"and {plural(more, 'more line')}"]
        write_lines(indent(rows, "    "))
    _print("\n".join(plan.not_covered))


def _print(text: str) -> None:
    print(escape_controls(text))
