"""A session's model and effort are stored with it, as its cache and its thinking are bound to them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent import UserError
from agent.core.session_file import SessionFile
from agent.core.session_outline import last_model_of
from agent.model.catalogue import ALIASES, Effort, ModelInfo
from agent.model.client import Model
from agent.model.endpoint import ANTHROPIC, provider_platform
from agent.model.names import LONG_WINDOW

if TYPE_CHECKING:
    from agent.core.history import History
    from agent.options import Options
    from agent.settings.load import Config

KIND = "model"


class _Kept(Struct):
    name: str
    effort: Effort | None = None
    window: int = 0
    platform: str = ANTHROPIC.title
    server: str = ""
    """For a name that the catalogue lacks, which means nothing to another server."""


def keep_model(model: Model, file: SessionFile, config: Config) -> None:
    info = model.info
    name, server = "opusplan" if info.phases else info.id, "" if info.name else _server(config)
    kept = _Kept(name, model.tuning.effort, info.context_window, model.platform.title, server)
    if (value := msgspec.to_builtins(kept)) != file.latest(KIND):
        file.remember(KIND, value)


def resumed_model(model: Model, history: History, options: Options, config: Config) -> Model:
    """What a flag or a variable chooses for this run wins. The settings are for new sessions."""
    if history.entries and options.local is None:
        model = _as_kept(model, history, options, config)
    if options.continue_latest or options.resume:
        model.provider.check(model.info)
    return model


def _as_kept(model: Model, history: History, options: Options, config: Config) -> Model:
    file, env = history.file, config.env
    kept = file.latest(KIND, None, _Kept) or _Kept(last_model_of(file.read_from), model.tuning.effort)
    if not (options.effort or env.get("CLAUDE_CODE_EFFORT_LEVEL")):
        model = replace(model, tuning=replace(model.tuning, effort=kept.effort))
    if options.model or env.get("ANTHROPIC_MODEL") or not kept.name:
        return model
    why = "your settings no longer have that provider"
    try:
        if info := _usable(kept, model, config):
            return replace(model, info=info)
    except UserError as error:  # The settings may have ruled it out since.
        why = str(error)
    if kept.platform == provider_platform(kept.name.partition("/")[0]).title:  # It goes to no other unasked.
        raise UserError(f"this conversation was with {kept.name}, but {why}. --model goes on with another model")
    return model


def _usable(kept: _Kept, model: Model, config: Config) -> ModelInfo | None:
    provider = model.provider
    info = model.sibling(kept.name).info
    family = next((alias for alias in ALIASES if alias in info.name), "")
    if config.env.get(f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL") and not (info.phases or info.provider):
        info = provider.look_up(family)
    elif kept.window == LONG_WINDOW > info.context_window:
        info = provider.look_up(f"{kept.name}[1m]")
    is_same_server = info.name or info.provider or kept.server == _server(config)
    is_served = kept.platform == replace(model, info=info).platform.title and is_same_server
    return info if is_served else None


def _server(config: Config) -> str:
    """Without a login that its address may hold."""
    address = config.env.get("ANTHROPIC_BASE_URL", "").rpartition("//")[2].rpartition("@")[2]
    return address.partition("/")[0] or "default"
