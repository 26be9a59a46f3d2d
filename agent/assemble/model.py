"""Choosing the model, the way to it, and how it is asked to answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from msgspec.structs import replace

from agent.errors import UserError
from agent.model import catalogue
from agent.model.client import Model, Provider
from agent.model.endpoint import LocalServer, local_endpoint, remote_endpoint
from agent.model.request import Effort, Tuning
from agent.model.usage import Ledger
from agent.options import Options
from agent.settings.load import Config
from tools.variables import number, switch

STALL_MILLISECONDS = 300_000
LOCAL_STALL_MILLISECONDS = 1_800_000
"""A laptop may be silent for many minutes while it reads a long prompt."""


def connect(options: Options, config: Config, local: LocalServer | None) -> Model:
    from agent.model.direct import DirectTransport

    env = config.env
    endpoint = local_endpoint(local) if local else remote_endpoint(env, config.places.state)
    stall = number(env, "API_TIMEOUT_MS", LOCAL_STALL_MILLISECONDS if local else STALL_MILLISECONDS) / 1000
    provider = Provider(
        DirectTransport(endpoint, env, stall),
        _local_look_up(local) if local else lambda name: catalogue.look_up(name, env),
        Ledger(options.max_budget_usd),
        number(env, "CLAUDE_CODE_MAX_RETRIES", 10, least=0),
        endpoint.key_source,
    )
    wanted = options.model or env.get("ANTHROPIC_MODEL") or config.get("model", str, "") or catalogue.DEFAULT_MODEL
    info = provider.look_up(wanted)
    if options.max_budget_usd and not info.price and not local:
        raise UserError(f"--max-budget-usd cannot be kept, because the price of {info.id} is not known")
    return Model(provider, info, Tuning(caching=False) if local else _tuning(options, config))


def _local_look_up(server: LocalServer) -> Callable[[str], catalogue.ModelInfo]:
    """A local server has one model, which stands in for every name."""
    window = server.context_window
    info = replace(catalogue.UNKNOWN, id=server.model, context_window=window, max_output=min(window // 2, 32_000))
    return lambda name: info


def _tuning(options: Options, config: Config) -> Tuning:
    env = config.env
    effort = options.effort or env.get("CLAUDE_CODE_EFFORT_LEVEL") or config.get("effortLevel", str, None)
    if effort not in (*catalogue.EFFORTS, "auto", None):
        raise UserError(f"the effort level {effort!r} is none of {', '.join(catalogue.EFFORTS)}")
    budget = options.max_thinking_tokens
    if budget is None and env.get("MAX_THINKING_TOKENS"):
        budget = number(env, "MAX_THINKING_TOKENS", 0, least=0)
    thinks = options.thinking != "disabled" if options.thinking else config.get("alwaysThinkingEnabled", bool, True)
    return Tuning(
        effort=None if effort == "auto" else cast("Effort | None", effort),
        thinking=thinks and budget != 0,
        thinking_budget=budget if thinks else None,
        thinking_display=options.thinking_display,
        max_output=number(env, "CLAUDE_CODE_MAX_OUTPUT_TOKENS", 0) or None,
        task_budget=options.task_budget,
        caching=not switch(env, "DISABLE_PROMPT_CACHING"),
        betas=tuple(options.betas),
    )
