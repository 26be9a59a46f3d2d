"""Requests about the model, the permissions and the other settings."""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from agent import UserError
from agent.assemble import App
from agent.model.catalogue import Effort, ModelInfo
from agent.model_choice import offered_models
from agent.settings.layers import KNOWN, merged_value
from agent.settings.updates import save_setting
from permissions import Verdict
from tools.text import Json

_SOURCES = {"managed": "policySettings", "session": "session"}
_FOLLOWED = {
    "permissions",
    "permissionNotes",
    "hooks",
    "disableAllHooks",
    "allowedHttpHookUrls",
    "httpHookAllowedEnvVars",
}
"""The keys that are read each time that they are needed."""


class _SessionKeys(Struct, rename="camel"):
    """The keys that are read at the start, and that a running session can take up all the same."""

    model: str | None = None
    effort_level: Effort | None = None
    always_thinking_enabled: bool | None = None
    output_style: str | None = None


def models(app: App) -> list[Json]:
    default = app.session.model.provider.look_up("default")
    return [_model(name, info) for name, info in ({"default": default} | offered_models(app.session)).items()]


def _model(name: str, info: ModelInfo) -> Json:
    return {
        "value": name,
        "resolvedModel": info.id,
        "displayName": name.title() if name.isalpha() else name,
        "description": info.id,
        "supportsEffort": bool(info.efforts),
        "supportedEffortLevels": list(info.efforts),
        "supportsAdaptiveThinking": info.thinking == "adaptive",
    }


async def list_models(app: App) -> Json:
    return {"models": models(app)}


async def set_model(app: App, *, model: str | None = None) -> Json:
    await app.session.switch_model(model, "sdk")
    return {"model": app.session.model.info.id}


async def set_permission_mode(app: App, *, mode: str) -> Json:
    app.set_mode(mode, announce=False)
    return {"mode": app.session.workspace.policy.mode}


async def set_max_thinking_tokens(
    app: App,
    *,
    max_thinking_tokens: Annotated[int, Meta(ge=0)] | None = None,
    thinking_display: Literal["summarized", "omitted"] | None = None,
) -> Json:
    """0 turns thinking off, and null lifts the limit."""
    display = thinking_display or app.session.model.tuning.thinking_display
    app.session.tune(thinking=max_thinking_tokens != 0, thinking_budget=max_thinking_tokens, thinking_display=display)
    return {}


async def apply_flag_settings(app: App, *, settings: Json) -> Json:
    """All of them apply, or none. Each key replaces the earlier one whole, and null removes it."""
    config, keys = app.config, _session_keys(app, settings)
    earlier = next((layer.data for layer in config.layers if layer.scope == "flag"), {})
    changed = [key for key, value in settings.items() if value != earlier.get(key) and (value or key in KNOWN)]
    if "agent" in settings and settings["agent"] != (app.options.agent or app.session.file.latest("agent")):
        raise UserError("Reins cannot change agent in a running session.")
    if fixed := [key for key in changed if key not in _FOLLOWED and key not in _SessionKeys.__struct_encode_fields__]:
        raise UserError(f"Reins cannot change {', '.join(fixed)} in a running session.")
    if "model" in settings:
        await app.session.switch_model(keys.model, "sdk", along=lambda: config.change_flag_settings(settings))
    else:
        config.change_flag_settings(settings)
    if "effortLevel" in settings:
        app.session.tune(effort=keys.effort_level)
    if "alwaysThinkingEnabled" in settings:
        app.session.tune(thinking=config.get("alwaysThinkingEnabled", bool, True))
    if "outputStyle" in settings:
        _follow_output_style(app)
    return {}


async def update_settings(app: App, *, source: Literal["localSettings", "userSettings"], settings: Json) -> Json:
    key = {"localSettings": "outputStyle", "userSettings": "effortLevel"}[source]
    if source.removesuffix("Settings") not in app.config.sources:
        raise UserError(f"--setting-sources leaves out {source}.")
    if list(settings) != [key] or not settings[key]:
        raise UserError(f"update_settings can set only {key} in {source}.")
    _session_keys(app, settings)
    save_setting(app.config, key, settings[key], source)
    if key == "outputStyle":
        _follow_output_style(app)
    return {}


def _session_keys(app: App, settings: Json) -> _SessionKeys:
    try:
        keys = msgspec.convert(settings, _SessionKeys)
    except msgspec.ValidationError as error:
        raise UserError(f"The settings are not valid: {error}") from None
    if keys.output_style and keys.output_style not in (styles := app.output_style.available()):
        raise UserError(f"There is no output style named {keys.output_style}. Choose from: {', '.join(styles)}.")
    return keys


def _follow_output_style(app: App) -> None:
    name = app.config.get("outputStyle", str, "default")
    app.output_style.choose(name if name in app.output_style.available() else "default")


async def get_settings(app: App) -> Json:
    app.config.refresh()
    layers, model = app.config.layers, app.session.model
    return {
        "effective": {key: merged_value(layers, key) for layer in layers for key in layer.data},
        "sources": [{"source": source_name(layer.scope), "settings": layer.data} for layer in layers],
        "applied": {"model": model.info.id, "effort": model.tuning.effort},
    }


async def list_permission_rules(app: App, *, live_reply: bool = False) -> Json:
    config = app.config
    config.refresh()
    editability = dict.fromkeys(("user", "project", "local"), "persistent") | {"session": "session"}
    rules = [
        {
            "behavior": rule.behavior,
            "source": source_name(rule.source.scope),
            "rule": rule.text,
            "editability": editability.get(rule.source.scope, "readonly"),
        }
        for rule in config.policy.rules
    ]
    folders = [{"path": path, "source": "session"} for path in config.policy.directories]
    place = {"workspaceDirectories": folders, "originalCwd": config.places.launch}
    return {"state": {"rules": rules, "managedOnly": config.managed_rules_only} | place}


def ask_rule_of(verdict: Verdict) -> Json | None:
    if not (rule := next((part.rule for part in verdict.parts if part.rule and part.rule.behavior == "ask"), None)):
        return None
    about = {"source": source_name(rule.source.scope), "tool_name": rule.tool}
    return about | ({"rule_content": rule.text.partition("(")[2].removesuffix(")")} if rule.spec else {})


def source_name(scope: str) -> str:
    return _SOURCES.get(scope, f"{scope}Settings")


REQUESTS = (
    list_models,
    set_model,
    set_permission_mode,
    set_max_thinking_tokens,
    apply_flag_settings,
    update_settings,
    get_settings,
    list_permission_rules,
)
