"""The `/commands` that work in an editor."""

from __future__ import annotations

from agent import UserError
from agent.acp import approvals
from agent.acp.calls import Content, diff_content, text_content
from agent.acp.view import EDITOR_COMMANDS, View
from agent.assemble import App
from agent.commands import CLEAR, SlashCommand
from agent.features.undo.views import MOST_LISTED, FileChange, Plan, first_few
from agent.text_commands import answer_in_text
from tools.text import fenced, plural


async def run(app: App, view: View, command: SlashCommand, arguments: str) -> str:
    """Gives the task that is left for the model, if there is one."""
    if command is CLEAR or not (command.headless or command.name in EDITOR_COMMANDS):
        view.say(f"/{command.name} works only in the terminal. The editor has its own menus and new conversations.")
        return ""
    if command.name == "plan":
        app.set_mode("plan")
        view.say("Plan mode is on: nothing changes until you approve a plan.")
        return arguments
    try:
        view.say(await _answer(app, view, command, arguments))
    except UserError as error:
        view.say(str(error))
    return ""


async def _answer(app: App, view: View, command: SlashCommand, arguments: str) -> str:
    if command.name in ("undo", "redo"):
        return await _restore(app, view, await (app.undo.plan_undo if command.name == "undo" else app.undo.plan_redo)())
    if command.name == "diff":
        if files := await app.undo.session_diff():
            view.send_own_call("Changes in this conversation", "completed", _changes(app, view, files))
        return f"{plural(len(files), 'file')} changed."
    said = await answer_in_text(app, command, arguments)
    return fenced(said) if "\n" in said else said


async def _restore(app: App, view: View, plan: Plan) -> str:
    ways: dict[str, approvals.Kind] = {"Restore the files": "allow_once"}
    if plan.conflicts:
        ways = {"Restore, except what changed afterwards": "allow_once", "Restore those too": "allow_once"}
    notes = [text_content("\n".join(plan.not_covered))] if plan.not_covered else []
    picked = await approvals.pick(
        view, plan.title, [*_changes(app, view, plan.files), *notes], ways | {"Cancel": "reject_once"}
    )
    if picked is None or picked == len(ways):
        return "Nothing was changed."
    return (await app.undo.restore(plan, overwrite=picked == 1)).summary


def _changes(app: App, view: View, files: list[FileChange]) -> list[Content]:
    headings = text_content(fenced("\n".join(first_few([file.heading for file in files]))))
    shown = (file for file in files[:MOST_LISTED] if file.diff.hunks)
    return [
        headings,
        *(diff_content(file.diff, view.link.spelled(app.config.places.checkout / file.path)) for file in shown),
    ]
