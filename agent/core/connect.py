"""Choosing the model, the way to it, and how it is asked to answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal, cast

import msgspec
from msgspec.structs import replace

from agent import UserError
from agent.model import catalogue
from agent.model.catalogue import Effort
from agent.model.client import Model, Provider
from agent.model.cloud_login import CloudLogin
from agent.model.endpoint import (
    ANTHROPIC,
    BEDROCK,
    CLOUDS,
    LocalServer,
    Platform,
    is_behind_gateway,
    local_endpoint,
    remote_endpoint,
)
from agent.model.names import Names, NotAvailable
from agent.model.request import Tuning
from agent.model.route import KeyHelper, Route
from agent.model.usage import Ledger
from agent.options import Options
from agent.settings.demands import check_login, check_version
from agent.settings.load import Config
from tools.text import Json
from tools.variables import number, switch

STALL_MILLISECONDS = 300_000
LOCAL_STALL_MILLISECONDS = 1_800_000
"""A laptop may be silent for many minutes while it reads a long prompt."""


def connect(options: Options, config: Config, local: LocalServer | None) -> Model:
    check_version(config)
    has_providers = not local and config.has_providers
    needs_key = not has_providers and options.setup != "init-only"
    env, route = config.env, choose_route(config, local, needs_key=needs_key)
    platform, zero_retention = route.endpoint.platform, config.get("zeroDataRetention", bool, False)
    names = Names(env, platform, config.get("modelOverrides", dict[str, str], {}), zero_retention)
    names.available = _available_models(config)
    names.limits_default = config.get("enforceAvailableModels", bool, False)
    provider = Provider(
        route,
        _local_look_up(local) if local else names.look_up,
        Ledger(options.max_budget_usd),
        number(env, "CLAUDE_CODE_MAX_RETRIES", 10, least=0),
        route.endpoint.key_source,
        platform,
        zero_retention,
    )
    if local or has_providers:
        _add_others(provider, route, config, local)
    try:
        info = provider.look_up(wanted := wanted_model(options, config))
    except NotAvailable as error:
        if provider.others and "/" in wanted:  # The default model is at another provider.
            raise
        info = provider.look_up("default")
        config.warnings.append(f"{error}, so {info.id} is used.")
    if has_providers and options.trust is None and not (options.model or env.get("ANTHROPIC_MODEL")):
        _check_no_provider_waits(config)
    is_resumed = options.continue_latest or options.resume
    if not (has_providers and is_resumed):  # That conversation may have a model of its own.
        provider.check(info)
    return Model(provider, info, Tuning(caching=False) if local else _tuning(options, config, platform))


def _add_others(provider: Provider, route: Route, config: Config, local: LocalServer | None) -> None:
    from agent.model.others.providers import Entry, Providers, local_transport

    if local:
        provider.transport = local_transport(route, local.format)
        return
    entries = config.get("providers", dict[str, Entry], {})
    held_back = [
        name for one in config.layers if isinstance(held := one.held_back.get("providers"), dict) for name in held
    ]
    look_up, others = provider.look_up, Providers(entries, held_back, config.provider_keys, route)
    provider.transport = provider.others = others
    provider.look_up = lambda name: others.described(look_up(name))


def _available_models(config: Config) -> list[str] | None:
    """No other scope can add to a managed list."""
    everywhere = config.get("availableModels", list[str], None)
    only: list[str] | None = config.managed("availableModels", list[str])
    return everywhere if only is None else only


def wanted_model(options: Options, config: Config) -> str:
    return options.model or config.env.get("ANTHROPIC_MODEL") or config.get("model", str, "") or "default"


def choose_route(config: Config, local: LocalServer | None = None, *, needs_key: bool = True) -> Route:
    env, helper = config.env, config.get("apiKeyHelper", str, "")
    endpoint = (
        local_endpoint(local)
        if local
        else remote_endpoint(env, config.places.state, has_helper=bool(helper), needs_key=needs_key)
    )
    if endpoint.platform is ANTHROPIC and config.overrides.trust is None:
        _check_no_cloud_waits(config)
    if endpoint.platform is ANTHROPIC and endpoint.key_source != "none":
        check_login(config, endpoint.key_source)
    usual = number(env, "API_TIMEOUT_MS", LOCAL_STALL_MILLISECONDS if local else STALL_MILLISECONDS)
    stall = max(usual, number(env, "CLAUDE_STREAM_IDLE_TIMEOUT_MS", 0, least=0)) / 1000
    route = Route(endpoint, env, stall)
    route.through_sdk |= config.get("transport", Literal["direct", "sdk"], "direct") == "sdk"
    if endpoint.key_source == "apiKeyHelper":
        route.key_helper = KeyHelper(helper, config.places.launch, env)
    if commands := {key: text for key in endpoint.platform.login_settings if (text := config.get(key, str, ""))}:
        route.cloud_login = CloudLogin(commands, config.places.launch, env)
    return route


def _check_no_cloud_waits(config: Config) -> None:
    """A team that keeps its code on one cloud must not find it sent elsewhere from a fresh clone."""
    for layer in config.layers:
        held = layer.held_back.get("env")
        env = {name: str(value) for name, value in held.items()} if isinstance(held, dict) else {}
        if chosen := [cloud.title for name, cloud in CLOUDS.items() if switch(env, name)]:
            raise UserError(
                f"{layer.path} chooses {chosen[0]}, and this project is not trusted. "
                "Give --trust to use that platform, or --no-trust to use your own."
            )


def _check_no_provider_waits(config: Config) -> None:
    """Nor must the code of a project that chooses a provider's model go to Claude, only because trust is lacking."""
    for layer in config.layers:
        env = layer.held_back.get("env")
        name = (isinstance(env, dict) and env.get("ANTHROPIC_MODEL")) or layer.held_back.get("model")
        if isinstance(name, str) and "/" in name and name != config.get("model", str, ""):
            raise UserError(
                f"{layer.path} chooses {name!r}, and this project is not trusted. "
                "Give --trust to use that model, or --model or --no-trust to use your own."
            )


def _local_look_up(server: LocalServer) -> Callable[[str], catalogue.ModelInfo]:
    """A local server has one model, which stands in for every name."""
    window = server.context_window
    info = replace(catalogue.UNKNOWN, id=server.model, context_window=window, max_output=min(window // 2, 32_000))
    return lambda name: info


def _tuning(options: Options, config: Config, platform: Platform) -> Tuning:
    env = config.env
    effort = options.effort or env.get("CLAUDE_CODE_EFFORT_LEVEL") or config.get("effortLevel", str, None)
    if effort not in (*catalogue.EFFORTS, "auto", None):
        raise UserError(f"the effort level {effort!r} is none of {', '.join(catalogue.EFFORTS)}")
    budget = options.max_thinking_tokens
    if budget is None and env.get("MAX_THINKING_TOKENS"):
        budget = number(env, "MAX_THINKING_TOKENS", 0, least=0)
    thinks = options.thinking != "disabled" if options.thinking else config.get("alwaysThinkingEnabled", bool, True)
    experimental = not switch(env, "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS")
    streams = switch(env, "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING", not is_behind_gateway(platform, env))
    an_hour = switch(env, "ENABLE_PROMPT_CACHING_1H") or (
        platform is BEDROCK and switch(env, "ENABLE_PROMPT_CACHING_1H_BEDROCK")
    )
    return Tuning(
        effort=None if effort == "auto" else cast("Effort | None", effort),
        thinking=thinks and budget != 0,
        thinking_budget=budget if thinks else None,
        thinking_display=options.thinking_display,
        max_output=number(env, "CLAUDE_CODE_MAX_OUTPUT_TOKENS", 0) or None,
        task_budget=options.task_budget if experimental else None,
        caching=not switch(env, "DISABLE_PROMPT_CACHING"),
        cache_lifetime="1h" if an_hour and not switch(env, "FORCE_PROMPT_CACHING_5M") else "5m",
        betas=(*options.betas, *env.get("ANTHROPIC_BETAS", "").replace(",", " ").split()),
        adaptive_thinking=not switch(env, "CLAUDE_CODE_DISABLE_ADAPTIVE_THINKING"),
        sends_thinking=not switch(env, "CLAUDE_CODE_DISABLE_THINKING"),
        streams_input=experimental and streams,
        defers_tools=experimental,
        extra_body=_extra_body(env),
    )


def _extra_body(env: Mapping[str, str]) -> Json:
    if not (text := env.get("CLAUDE_CODE_EXTRA_BODY", "").strip()):
        return {}
    try:
        fields = msgspec.json.decode(text, type=Json)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UserError(f"CLAUDE_CODE_EXTRA_BODY must be a JSON object: {error}") from None
    if taken := sorted(fields.keys() & {"messages", "stream"}):
        raise UserError(f"CLAUDE_CODE_EXTRA_BODY cannot set `{taken[0]}`")
    return fields
