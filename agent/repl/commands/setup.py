"""The model, its effort, its instructions, and the keys for editing."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace
from prompt_toolkit.enums import EditingMode

from agent import UserError
from agent.model.catalogue import ALIASES, EFFORTS, ModelInfo
from agent.repl.dialog import Dialog, Option
from agent.repl.outside import edit_file
from agent.text import tokens

if TYPE_CHECKING:
    from agent.model.catalogue import Effort
    from agent.repl.repl import Repl


async def model(repl: Repl, name: str) -> None:
    session = repl.app.session
    if not name:
        names = filter(None, [*ALIASES, repl.app.config.env.get("ANTHROPIC_CUSTOM_MODEL_OPTION")])
        names = filter(session.model.provider.offers, names)
        offered = {info.id: info for info in (*map(session.model.provider.look_up, names), session.model.info)}
        options = [Option(info.id, _terms(info)) for info in offered.values()]
        dialog = Dialog("Model", options, at=list(offered).index(session.model.info.id))
        if not (picked := await repl.screen.ask(dialog, expected=True)):
            return
        name = options[picked.index].label
    repl.app.set_model(name)
    info = session.model.info
    repl.screen.say(
        f"The model is now {info.id}." + (" Reins knows neither its price nor its limits." if not info.name else "")
    )
    _say_price_of_change(repl)


def _say_price_of_change(repl: Repl) -> None:
    if price := repl.app.cache.price_of_change(repl.app.session.model):
        repl.screen.say(price)


def _terms(info: ModelInfo) -> str:
    price = f"${info.price.input:g} in, ${info.price.output:g} out per million · " if info.price else ""
    return f"{price}{tokens(info.context_window)} context"


async def effort(repl: Repl, level: str) -> None:
    session, levels = repl.app.session, (*EFFORTS, "auto")
    if not level:
        dialog = Dialog("Effort", [*map(Option, levels)], at=levels.index(session.model.tuning.effort or "auto"))
        if not (picked := await repl.screen.ask(dialog, expected=True)):
            return
        level = levels[picked.index]
    if (level := level.lower()) not in levels:
        raise UserError(f"The effort is one of {', '.join(levels)}.")
    tuning = replace(session.model.tuning, effort=None if level == "auto" else cast("Effort", level))
    session.model = replace(session.model, tuning=tuning)
    repl.screen.say(f"The effort is now {level}.")
    _say_price_of_change(repl)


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


async def vim(repl: Repl, arguments: str) -> None:
    application = repl.screen.terminal.application
    was_on = application.editing_mode == EditingMode.VI
    application.editing_mode = EditingMode.EMACS if was_on else EditingMode.VI
    repl.screen.say("Vi keys are off." if was_on else 'Vi keys are on. The setting "editorMode": "vim" keeps them.')
