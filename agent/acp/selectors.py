"""The mode, the model and the effort, which an editor shows as menus."""

from __future__ import annotations

from typing import Any

from acp import schema

from agent import UserError
from agent.assemble import App
from agent.model_choice import offered_models, select_effort, select_model, terms

_MODES = {
    "default": ("Ask", "Ask before edits and commands"),
    "acceptEdits": ("Accept edits", "Edit the project's files without asking"),
    "plan": ("Plan", "Change nothing until you approve a plan"),
    "auto": ("Auto", "Run edits and commands without asking, in the sandbox"),
    "dontAsk": ("Don't ask", "Deny whatever no rule allows"),
    "bypassPermissions": ("Bypass", "Ask only where a rule says so"),
}


def state(app: App) -> dict[str, Any]:
    """For the response that opens a conversation. Older editors know only `modes`."""
    modes = [schema.SessionMode(id=id, name=name, description=about) for id, (name, about) in _modes(app).items()]
    current = app.config.policy.mode
    return {
        "modes": schema.SessionModeState(current_mode_id=current, available_modes=modes),
        "config_options": options(app),
    }


def options(app: App) -> list[schema.SessionConfigOptionSelect]:
    model, models = app.session.model, offered_models(app.session)
    name = next(name for name, info in models.items() if info.id == model.info.id)
    menus = [
        _menu("mode", "mode", app.config.policy.mode, _modes(app)),
        _menu("model", "model", name, {name: (name, terms(info)) for name, info in models.items()}),
    ]
    if model.info.efforts:
        effort = model.tuning.effort or "auto"
        levels = {level: (level, "") for level in ("auto", *model.info.efforts, effort)}
        menus.append(_menu("effort", "thought_level", effort, levels))
    return menus


async def choose(app: App, selector: str, value: str) -> None:
    if not (menu := next((menu for menu in options(app) if menu.id == selector), None)):
        raise UserError(f"There is no option named {selector} here.")
    values = [option.value for option in menu.options if isinstance(option, schema.SessionConfigSelectOption)]
    if selector == "mode":
        app.set_mode(value)
    elif selector == "model":
        await select_model(app.session, value, "sdk")
    elif value in values:
        select_effort(app.session, value)
    else:
        raise UserError(f"The {selector} is one of {', '.join(values)}.")


def _modes(app: App) -> dict[str, tuple[str, str]]:
    permitted = {"bypassPermissions": app.may_bypass, "auto": app.config.may_use_auto}
    return {mode: words for mode, words in _MODES.items() if permitted.get(mode, True)}


def _menu(id: str, category: str, now: str, choices: dict[str, tuple[str, str]]) -> schema.SessionConfigOptionSelect:
    listed = [
        schema.SessionConfigSelectOption(value=value, name=name, description=about or None)
        for value, (name, about) in choices.items()
    ]
    return schema.SessionConfigOptionSelect(
        id=id, name=id.title(), category=category, current_value=now, options=listed
    )
