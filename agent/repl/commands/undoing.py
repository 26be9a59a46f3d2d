"""Looking at what has changed, and taking it back."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from agent import UserError
from agent.features.undo import Checkpoint
from agent.features.undo.views import FileChange, Plan
from agent.render.console import prose
from agent.render.diffs import diff_rows, diff_summary
from agent.render.displays import render_brief
from agent.render.lines import BOLD, DIM, YELLOW, cached, fit, indent, indented, one_line, paint, wrap
from agent.repl.dialog import Dialog, Option
from agent.repl.pager import Pager
from tools.text import plural, single_spaced

if TYPE_CHECKING:
    from agent.repl.repl import Repl

FILES_WITH_DIFFS, ROWS_A_FILE = 20, 20


async def diff(repl: Repl, arguments: str) -> None:
    repl.view.begin("Comparing files")
    if not (files := await repl.app.undo.session_diff()):
        repl.screen.say("No file has changed in this conversation.")
        return
    screen = repl.screen
    room = max(screen.terminal.size.rows - 4, 0)
    if len(list(islice(_changes(files, screen.columns, whole=True), room))) < room:
        screen.show(lambda columns: _changes(files, columns, whole=True))
    else:
        screen.show(lambda columns: [row for file in files for row in _heading(file, columns)])
        screen.page(Pager("Changes", lambda columns: _changes(files, columns, whole=True)))


async def undo(repl: Repl, arguments: str) -> None:
    repl.view.begin("Comparing files")
    await _offer(repl, await repl.app.undo.plan_undo())


async def redo(repl: Repl, arguments: str) -> None:
    repl.view.begin("Comparing files")
    await _offer(repl, await repl.app.undo.plan_redo())


async def _offer(repl: Repl, plan: Plan) -> None:
    if await _choose(repl, plan, ["Restore the files"]) is not None:
        await _restore(repl, plan)


async def rewind(repl: Repl, arguments: str) -> None:
    if not (point := await _pick_prompt(repl)):
        return
    repl.view.begin("Comparing files")
    try:
        plan = await repl.app.undo.plan_rewind(point.uuid)
    except UserError as error:  # The conversation can go back even where the files cannot.
        plan = Plan("", [], [str(error)], [], {})
    plan.title = f'Go back to before "{_label(point)}"'
    ways = {
        "Restore the files and the conversation": (True, True),
        "Restore the conversation only": (False, True),
        "Restore the files only": (True, False),
    }
    offered = [
        way for way, (files, talk) in ways.items() if files <= bool(plan.files) and talk <= point.in_conversation
    ]
    if not offered:
        raise UserError(" ".join(["There is nothing to restore from before that prompt.", *plan.not_covered]))
    if (chosen := await _choose(repl, plan, offered)) is None:
        return
    files, talk = ways[chosen]
    if (not files or await _restore(repl, plan)) and talk:
        repl.draft.put_back([repl.app.undo.rewind_conversation(point.uuid)])
        repl.screen.say("The conversation is back to before that prompt. What followed it above no longer counts.")


async def _pick_prompt(repl: Repl) -> Checkpoint | None:
    if not (points := (await repl.app.undo.checkpoints())[::-1]):
        raise UserError("There is no prompt to go back to yet.")
    options = [
        Option(
            _label(point),
            (f"changed {plural(len(point.files), 'file')}" if point.files else ""),
        )
        for point in points
    ]
    picked = await repl.screen.ask(Dialog("Go back to before which prompt?", options, searchable=True), expected=True)
    return points[picked.index] if picked else None


def _label(point: Checkpoint) -> str:
    return fit(one_line(single_spaced(point.text, 400)), 56)


async def _choose(repl: Repl, plan: Plan, ways: list[str]) -> str | None:
    @cached
    def preview(columns: int) -> Iterator[str]:
        notes = [row for note in plan.not_covered for row in prose(note, columns, DIM)]
        yield from _changes(plan.files, columns) if plan.files else ["No file would change."]
        yield from ["", *notes] if notes else []

    repl.transcript.remember(lambda columns: _changes(plan.files, columns, whole=True))
    options = [Option(way, key=("y" if len(ways) == 1 else "")) for way in ways]
    picked = await repl.screen.ask(Dialog(plan.title, [*options, Option("Cancel", key="n")], preview))
    return ways[picked.index] if picked and picked.index < len(ways) else None


async def _restore(repl: Repl, plan: Plan) -> bool:
    """False if the user thought better of it."""
    overwrite = False
    if conflicts := plan.conflicts:
        dialog = Dialog(
            f"{plural(len(conflicts), 'file')} changed after Reins was done",
            [Option("Keep these, and restore the rest"), Option("Restore these too")],
            lambda columns: [row for file in conflicts for row in _heading(file, columns)],
        )
        if not (picked := await repl.screen.ask(dialog)):
            return False
        overwrite = picked.index == 1
    repl.view.begin("Restoring files")
    outcome = await repl.app.undo.restore(plan, overwrite=overwrite)
    advice = "\n/redo takes this back." if outcome.restored else ""
    repl.screen.say(outcome.summary + advice, "warning" if outcome.left else "info")
    return True


def _changes(files: list[FileChange], columns: int, *, whole: bool = False) -> Iterator[str]:
    for number, file in enumerate(files):
        yield from _heading(file, columns)
        if whole:
            yield from indented(diff_rows(file.diff, columns - 2), "  ")
        elif number < FILES_WITH_DIFFS:
            yield from indent(render_brief(file.diff, columns - 2, ROWS_A_FILE), "  ")


def _heading(file: FileChange, columns: int) -> list[str]:
    heading = paint(one_line(file.heading), BOLD, *([YELLOW] if file.conflict else []))
    return wrap(f"{heading}  {diff_summary(file.diff)}" if file.diff.hunks else heading, columns)
