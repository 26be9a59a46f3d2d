"""From the name that a user gives a model to the id that is sent, with all that the user has declared about it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from agent import UserError
from agent.model.catalogue import ALIASES, EFFORTS, MODELS, ModelInfo, describe
from agent.model.endpoint import BEDROCK, MANTLE, VERTEX, Platform
from tools.variables import number, switch

BEDROCK_PREFIXES = ("us", "eu", "apac", "jp", "au", "global")

SMALL = "small-fast"
"""The model for side requests."""
LONG_WINDOW, USUAL_WINDOW = 1_000_000, 200_000
_PINS = {alias: f"ANTHROPIC_DEFAULT_{alias.upper()}_MODEL" for alias in ALIASES}


def id_on(platform: Platform, model: ModelInfo, env: Mapping[str, str]) -> str:
    """An id in Anthropic's own form is translated. Any other is the user's word, and stays."""
    if not model.id.startswith("claude-"):
        return model.id
    stem, date = model.id, ""
    if plain := re.fullmatch(rf"(claude-{model.name or '3-[a-z0-9-]+?'})(?:-0|-latest|-(\d{{8}}))?", model.id):
        stem, date = plain[1], plain[2] or model.date
    if platform is BEDROCK:
        revision = 2 if (stem, date) == ("claude-3-5-sonnet", "20241022") else 1
        version = f"-{date}-v{revision}:0" if date else "-v1" if stem == "claude-opus-4-6" else ""
        return f"{_bedrock_prefix(aws_region(env, model), env)}.anthropic.{stem}{version}"
    if platform is MANTLE:
        return f"anthropic.{stem}"
    return f"{stem}@{date}" if platform is VERTEX and date else model.id


def destination(platform: Platform, model_id: str, env: Mapping[str, str]) -> tuple[Platform, dict[str, str]]:
    """The platform that takes a model's requests, and the variables that say in which region."""
    model = describe(model_id)
    if platform is VERTEX:
        region = _vertex_region(env, model)
        return platform, {"CLOUD_ML_REGION": region} if region else {}
    if platform not in (BEDROCK, MANTLE):
        return platform, {}
    is_mantle_id = model_id.startswith("anthropic.") and not re.search(r"-v\d", model_id)
    return MANTLE if is_mantle_id and switch(env, MANTLE.switch) else platform, {"AWS_REGION": aws_region(env, model)}


def aws_region(env: Mapping[str, str], model: ModelInfo | None = None) -> str:
    names = ["AWS_REGION", "AWS_DEFAULT_REGION"]
    if model and _is_small(model, env):
        names.insert(0, "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION")
    named = next(filter(None, (env.get(name, "").strip() for name in names)), "")
    return named or profile_entry(env).get("region") or "us-east-1"


def _is_small(model: ModelInfo, env: Mapping[str, str]) -> bool:
    named = env.get("ANTHROPIC_SMALL_FAST_MODEL") or env.get("ANTHROPIC_DEFAULT_HAIKU_MODEL", "")
    return "haiku" in model.name or named.strip() == model.id


def profile_entry(env: Mapping[str, str]) -> dict[str, str]:
    """Read here, because AWS's library does not see the settings' `env` and takes long to load."""
    import configparser

    profile = env.get("AWS_PROFILE", "").strip() or "default"
    entry: dict[str, str] = {}
    for variable, usual, sections in (
        ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", [profile]),
        ("AWS_CONFIG_FILE", "~/.aws/config", [f"profile {profile}", profile]),
    ):
        path, file = os.path.expanduser(env.get(variable) or usual), configparser.RawConfigParser(strict=False)
        try:
            file.read(path, "utf-8-sig")
        except (configparser.Error, UnicodeError):  # Its words would quote a line, which may hold a key.
            raise UserError(f"{path} cannot be read for the region; mend it, or set AWS_REGION") from None
        for section in filter(file.has_section, sections):
            entry = dict(file[section]) | entry
    return entry


def _bedrock_prefix(region: str, env: Mapping[str, str]) -> str:
    if region.startswith("us-gov-"):
        return "us-gov"
    if (chosen := env.get("ANTHROPIC_BEDROCK_REGION_PREFIX", "").strip().lower().rstrip(".")) in BEDROCK_PREFIXES:
        return chosen
    return {"us": "us", "eu": "eu", "ap": "apac"}.get(region.partition("-")[0], "global")


def _vertex_region(env: Mapping[str, str], model: ModelInfo) -> str:
    """The variables put the family before the version for some models, and after it for others."""
    parts = model.name.upper().split("-")
    family, version = "".join(filter(str.isalpha, parts)), "_".join(filter(str.isdecimal, parts))
    spellings = (f"{version}_{family}", f"{version}_0_{family}", f"{family}_{version}")
    return next(filter(None, (env.get(f"VERTEX_REGION_CLAUDE_{name}", "").strip() for name in spellings)), "")


class NotAvailable(UserError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is not among the availableModels in your settings")


def _is_listed(model: ModelInfo, entries: Sequence[str], alias: str = "") -> bool:
    """An entry is a family, the start of an id, or an id. One version of a family switches off the family's entry."""
    versions = [entry for entry in entries if entry not in ALIASES]
    if any(entry == model.id or _is_version(entry, model) for entry in versions):
        return True
    family = next((name for name in ALIASES if name in (model.name or model.id)), alias)
    return family in entries and not any(family in entry for entry in versions)


def _newest_listed(family: str, entries: Sequence[str]) -> str | None:
    ids = [f"claude-{name}" for name in sorted(MODELS, reverse=True) if name.startswith(family)]
    return next((model_id for model_id in ids if _is_listed(describe(model_id), entries)), None)


def _is_version(entry: str, model: ModelInfo) -> bool:
    name = describe(entry).name or entry.removeprefix("claude-")
    return bool(model.name) and f"{model.name}-".startswith(f"{name}-")


class Names(Struct):
    """Every model of a session is named through this: the main one, fallbacks, subagents' and the advisor."""

    env: Mapping[str, str]
    platform: Platform
    overrides: Mapping[str, str] = {}
    """The `modelOverrides` setting: from Anthropic's ids to those of a deployment."""
    zero_retention: bool = False
    available: list[str] | None = None
    """The `availableModels` setting."""
    limits_default: bool = False
    """`enforceAvailableModels`: the list holds for the default model too."""

    def look_up(self, wanted: str) -> ModelInfo:
        if self.available is None:
            return self._named(wanted)
        if wanted.lower() != "default":
            return self._listed(wanted, self.available)
        choices = [
            self._variable("ANTHROPIC_DEFAULT_MODEL"),
            *(["sonnet", *self.available] if self.limits_default else []),
        ]
        for name in filter(None, choices):
            with suppress(NotAvailable):
                return self._listed(name, self.available)
        return self._named("sonnet")

    def _listed(self, wanted: str, available: list[str]) -> ModelInfo:
        info, alias = self._named(wanted), _split(wanted)[0].lower()
        entries = [_split(entry)[0] for entry in available]
        if all(_is_listed(one, entries, alias) for one in info.phases or [info]):
            return info
        if alias in ALIASES and (older := _newest_listed(alias, entries)):
            return self._named(older)
        if info.phases:
            return self._listed("sonnet", available)
        raise NotAvailable(wanted)

    def _named(self, wanted: str) -> ModelInfo:
        name, suffix = _split(wanted)
        for alias, meaning in self._indirect():
            if name.lower() == alias:
                name, suffix = _split(meaning + suffix)
        if name.lower() == "opusplan":
            phases = self._named(f"sonnet{suffix}"), self._named(f"opus{suffix}")
            return replace(phases[0], phases=phases)
        if (alias := name.lower()) in ALIASES:
            name, suffix = _split((self._variable(_PINS[alias]) or ALIASES[alias]) + suffix)
        info = self._sized(self._as_declared(self._identified(name), name), is_long=bool(suffix))
        if self.zero_retention and info.needs_retention:
            raise UserError(f"{info.id} needs 30 days of data retention, and zeroDataRetention is on")
        return info

    def _variable(self, name: str) -> str:
        return self.env.get(name, "").strip()

    def _indirect(self) -> list[tuple[str, str]]:
        """Names that stand for another name. A deployment that pins Opus and not Fable has no Fable."""
        lacks_fable = self._variable(_PINS["opus"]) and not self._variable(_PINS["fable"])
        return [
            (SMALL, self._variable("ANTHROPIC_SMALL_FAST_MODEL") or "haiku"),
            ("default", self._variable("ANTHROPIC_DEFAULT_MODEL") or "default"),
            ("default", "sonnet"),
            ("best", "opus" if lacks_fable else "fable"),
        ]

    def _identified(self, name: str) -> ModelInfo:
        info = describe(name)
        for usual, own in self.overrides.items():
            known = describe(usual)
            if name in (usual, own) or (name.startswith("claude-") and info.name and info.name == known.name):
                return replace(known, id=own)
        if not self.platform.switch:
            return info
        return replace(info, id=id_on(self.platform, info, self.env))

    def _as_declared(self, info: ModelInfo, name: str) -> ModelInfo:
        pins = [*_PINS.values(), "ANTHROPIC_CUSTOM_MODEL_OPTION"]
        pinned_by = [pin for pin in pins if _split(self._variable(pin))[0] == name]
        for pin in pinned_by:
            if listed := self._variable(f"{pin}_SUPPORTED_CAPABILITIES"):
                info = _capable_of(info, listed.lower().replace(",", " ").split())
        families = [alias for alias, pin in _PINS.items() if alias in info.name or (pin in pinned_by and not info.name)]
        if any(switch(self.env, f"DISABLE_PROMPT_CACHING_{family.upper()}") for family in families):
            info = replace(info, caches=False)
        return info

    def _sized(self, info: ModelInfo, is_long: bool) -> ModelInfo:
        window = LONG_WINDOW if is_long and not info.name else info.context_window
        if switch(self.env, "CLAUDE_CODE_DISABLE_1M_CONTEXT"):
            window = min(window, USUAL_WINDOW)
        if declared := number(self.env, "CLAUDE_CODE_MAX_CONTEXT_TOKENS", 0, least=0):
            window = min(window, declared) if info.name else declared
            info = replace(info, max_output=min(info.max_output, window // 2))
        return replace(info, context_window=window)


def _split(name: str) -> tuple[str, str]:
    """A name, and the `[1m]` that may follow it."""
    bare = name.strip()
    while bare.lower().endswith("[1m]"):
        bare = bare[: -len("[1m]")]
    return bare, "" if bare == name.strip() else "[1m]"


def _capable_of(info: ModelInfo, listed: list[str]) -> ModelInfo:
    needs = {"xhigh": "xhigh_effort", "max": "max_effort"}
    efforts = tuple(level for level in EFFORTS if needs.get(level, "effort") in listed)
    if "adaptive_thinking" in listed:
        return replace(info, efforts=efforts, thinking="adaptive")
    if "thinking" in listed:
        return replace(info, efforts=efforts, thinking="budget")
    return replace(info, efforts=efforts, thinking=None)
