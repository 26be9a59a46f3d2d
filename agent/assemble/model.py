"""Choosing the model, the way to it, and how it is asked to answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal, cast

from msgspec.structs import replace

from agent.errors import UserError
from agent.model import catalogue
from agent.model.client import Model, Provider
from agent.model.endpoint import LocalServer, local_endpoint, remote_endpoint
from agent.model.platforms import Platform
from agent.model.request import Effort, Tuning
from agent.model.route import Route
from agent.model.usage import Ledger
from agent.options import Options
from agent.settings.load import Config
from tools.variables import number, switch

STALL_MILLISECONDS = 300_000
LOCAL_STALL_MILLISECONDS = 1_800_000
"""A laptop may be silent for many minutes while it reads a long prompt."""


def connect(options: Options, config: Config, local: LocalServer | None) -> Model:
    env, route = config.env, choose_route(config, local)
    platform, zero_retention = route.endpoint.platform, config.get("zeroDataRetention", bool, False)
    provider = Provider(
        route,
        _local_look_up(local) if local else _remote_look_up(env, platform, zero_retention),
        Ledger(options.max_budget_usd),
        number(env, "CLAUDE_CODE_MAX_RETRIES", 10, least=0),
        route.endpoint.key_source,
        platform,
        zero_retention,
    )
    wanted = options.model or env.get("ANTHROPIC_MODEL") or config.get("model", str, "") or catalogue.DEFAULT_MODEL
    info = provider.look_up(wanted)
    if options.max_budget_usd and not info.price and not local:
        raise UserError(f"--max-budget-usd cannot be kept, because the price of {info.id} is not known")
    return Model(provider, info, Tuning(caching=False) if local else _tuning(options, config))


def choose_route(config: Config, local: LocalServer | None = None) -> Route:
    env, helper = config.env, config.get("apiKeyHelper", str, "")
    endpoint = local_endpoint(local) if local else remote_endpoint(env, config.places.state, has_helper=bool(helper))
    stall = number(env, "API_TIMEOUT_MS", LOCAL_STALL_MILLISECONDS if local else STALL_MILLISECONDS) / 1000
    route = Route(endpoint, env, stall)
    route.through_sdk |= config.get("transport", Literal["direct", "sdk"], "direct") == "sdk"
    if endpoint.key_source == "apiKeyHelper":
        from agent.model.key_helper import KeyHelper

        route.key_helper = KeyHelper(helper, config.places.launch, env)
    return route


def _remote_look_up(
    env: Mapping[str, str], platform: Platform, zero_retention: bool
) -> Callable[[str], catalogue.ModelInfo]:
    """Every model of a session is named through this: the main one, fallbacks, subagents' and the advisor."""

    def look_up(name: str) -> catalogue.ModelInfo:
        info = catalogue.look_up(name, env)
        if zero_retention and info.needs_retention:
            raise UserError(f"{info.id} needs 30 days of data retention, and zeroDataRetention is on")
        return replace(info, id=platform.model_prefix + info.id) if info.id.startswith("claude-") else info

    return look_up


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
