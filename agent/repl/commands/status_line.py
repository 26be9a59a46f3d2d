"""/statusline: the user's own rows under the draft, from a command that they give or describe."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from agent import UserError
from agent.model.transport import ApiError
from agent.render.console import prose
from agent.render.displays import render_display
from agent.repl.commands.preferences import remember
from agent.repl.dialog import Dialog, Option
from agent.repl.footer import Setting
from agent.repl.status_facts import status_facts
from tools.display import Text

if TYPE_CHECKING:
    from agent.repl.repl import Repl

_WRITER = """\
Write a command for /bin/sh that prints the status line which the user describes, for a terminal coding agent. It \
runs in the project's folder after every reply, so it must be quick, change nothing and use no network. It may print \
up to four lines, with ANSI colours. Rely only on POSIX tools, git and python3. Reply with the command alone. \
Its standard input is JSON like this:
"""


async def status_line(repl: Repl, arguments: str) -> None:
    word, _, rest = arguments.strip().partition(" ")
    if not word:
        command = await _ask(repl)
    elif word.lower() in ("off", "clear", "remove", "delete") and not rest:
        command = ""
    elif word == "command" and rest:
        command = rest.strip()
    else:
        command = await _written_for(repl, arguments)
    if command is not None:
        repl.screen.say("The status line is set." if command else "The status line is off.")
        remember(repl, "statusLine", {"type": "command", "command": command})
        repl.editor.footer.watch(repl.app)


async def _ask(repl: Repl) -> str | None:
    now = repl.config.get("statusLine", Setting, Setting()).command
    options = [
        Option("Describe it", "the model writes a command, and you approve it", asks="It should show: "),
        Option("Give a command", "it gets the session as JSON on its input", asks="Command: "),
        Option("Turn it off"),
    ]
    dialog = Dialog("Status line", options, lambda columns: prose(f"Now: {now or 'none'}", columns))
    if not (picked := await repl.screen.ask(dialog, expected=True)):
        return None
    if picked.index == 2:
        return ""
    return await _written_for(repl, picked.text) if picked.text and picked.index == 0 else picked.text or None


async def _written_for(repl: Repl, wish: str) -> str | None:
    repl.view.begin("Writing the command")
    try:
        facts = await status_facts(repl.app)
        reply = await repl.app.session.model.ask(_WRITER + facts.decode(), wish)
    except ApiError as error:
        raise UserError(error.explain()) from None
    finally:
        repl.view.end()
    fenced = re.search(r"^```\w*\n(.*?)^```", reply, re.DOTALL | re.MULTILINE)
    if not (command := (fenced[1] if fenced else reply).strip()):
        raise UserError("The model wrote no command.")
    dialog = Dialog(
        "Run this after every reply, in every project, outside the sandbox?",
        [Option("Yes", key="y"), Option("No", key="n")],
        lambda columns: render_display(Text(command, "bash"), columns),
        at=1,
    )
    picked = await repl.screen.ask(dialog)
    return command if picked and picked.index == 0 else None
