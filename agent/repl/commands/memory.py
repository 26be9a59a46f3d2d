"""/memory: editing the instruction files and the model's notes."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from agent.repl.dialog import Dialog, Option
from agent.repl.outside import edit_file

if TYPE_CHECKING:
    from agent.repl.repl import Repl


async def memory(repl: Repl, arguments: str) -> None:
    app, places = repl.app, repl.config.places
    loaded = app.instructions.loaded if app.instructions else []
    usual = [places.checkout / name for name in ("CLAUDE.md", "AGENTS.md", "CLAUDE.local.md")]
    paths = list(dict.fromkeys([*loaded, *usual, *filter(Path.exists, [places.claude / "CLAUDE.md"])]))
    options = [
        Option(app.session.workspace.shown(path), "loaded" if path in loaded else "" if path.exists() else "new")
        for path in paths
    ]
    if app.memory:
        paths.append(app.memory.path)
        options.append(Option("Memory", "the model's notes on this project"))
    if not (picked := await repl.screen.ask(Dialog("Edit an instruction file", options), expected=True)):
        return
    path = paths[picked.index]
    if app.memory and path == app.memory.path:
        path.parent.mkdir(parents=True, exist_ok=True)
    before = path.read_bytes() if path.exists() else b""
    await edit_file(repl, path)
    if path.exists() and path.read_bytes() != before:
        if app.session.history.entries:
            app.session.context.note(f"The user has changed the instructions in {path}. Read it before you go on.")
        repl.screen.say(f"Saved {options[picked.index].label}.")
