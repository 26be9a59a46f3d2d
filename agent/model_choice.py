"""What front ends share when the user picks a model."""

from __future__ import annotations

import re
from contextlib import suppress
from difflib import get_close_matches

from agent import UserError
from agent.commands import one_of
from agent.core.feature import Confirm
from agent.core.session import Session
from agent.model.catalogue import ALIASES, EFFORTS, ModelInfo
from agent.model.endpoint import ANTHROPIC, LOCAL, is_behind_gateway
from agent.model.request import effort_in_force
from agent.text import money, tokens

_MODEL_NAMES = (*ALIASES, "opusplan", "best", "default")


def offered_models(session: Session) -> dict[str, ModelInfo]:
    """Those to choose from. An alias is offered as such, so that a saved choice follows it to newer models."""
    provider, current = session.model.provider, session.model.info
    listed = provider.others.listed if provider.others else []
    names = filter(None, [*ALIASES, session.config.env.get("ANTHROPIC_CUSTOM_MODEL_OPTION"), *listed])
    offered = {}
    for name in names:
        with suppress(UserError):  # The settings or the budget rule it out, or it has no key.
            info = session.model.sibling(name).info
            offered[info.id] = name, info
    offered.setdefault(current.id, (current.id, current))
    return dict(offered.values())


def terms(info: ModelInfo) -> str:
    """What stands beside a model in a list of them."""
    price = (
        f"{money(info.price.input, None)} in, {money(info.price.output, None)} out per million · " if info.price else ""
    )
    return f"{info.id} · {price}{tokens(info.context_window)} context"


async def select_model(session: Session, name: str, source: str, confirm: Confirm | None = None) -> None:
    """Switch to a model whose name a person has typed or picked."""
    if name not in offered_models(session):
        _check_spelling(session, name)
    await session.switch_model(name, source, confirm)


def select_effort(session: Session, typed: str) -> None:
    level = one_of((*EFFORTS, "auto"), typed, "The effort")
    session.tune(effort=None if level == "auto" else level)


def model_now(session: Session) -> str:
    info = session.model.info
    unknown = "" if info.name or info.price else " Reins knows neither its price nor its limits."
    return f"The model is now {info.id}.{unknown}"


def effort_now(session: Session) -> str:
    model = session.model
    chosen, in_force = model.tuning.effort, effort_in_force(model.info, model.tuning)
    differs = f" {model.info.id} " + (f"runs that as {in_force}." if in_force else "has no levels of effort.")
    return f"The effort is now {chosen or 'auto'}.{differs if chosen and chosen != in_force else ''}"


def _check_spelling(session: Session, name: str) -> None:
    """Gateways name their models freely, so only what looks like a slip is refused there."""
    model, config = session.model, session.config
    bare, platform = name.lower().removesuffix("[1m]"), model.provider.platform
    declared = [
        model.info.id,
        config.env.get("ANTHROPIC_CUSTOM_MODEL_OPTION"),
        *config.get("availableModels", list, []),
    ]
    if platform is LOCAL or bare in _MODEL_NAMES or name in declared:
        return
    if len(name.split()) == 1 and model.provider.look_up(name).name:
        return
    is_direct = platform is ANTHROPIC and not is_behind_gateway(platform, config.env)
    word = found[1] if (found := re.match(r"claude-([a-z]+)(?:-|$)", bare)) else bare
    close = get_close_matches(word, _MODEL_NAMES, 1, 0.7)
    is_slip = bool(close) and word.isalpha() and word not in ALIASES
    if is_slip or len(name.split()) != 1 or (is_direct and not re.search(r"^claude-.*\d|[/:]", bare)):
        advice = f"Did you mean {close[0]}?" if close else f"Give one of {', '.join(_MODEL_NAMES)}, or a whole id."
        own = "" if is_direct else " If your gateway has it, name it in ANTHROPIC_CUSTOM_MODEL_OPTION."
        raise UserError(f"There is no model {name}. {advice}{own}")
