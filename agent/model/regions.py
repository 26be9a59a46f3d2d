"""Where a cloud serves each model, and what it calls the model there."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Mapping

from agent.errors import UserError
from agent.model.catalogue import ModelInfo, describe
from agent.model.platforms import BEDROCK, MANTLE, VERTEX, Platform
from tools.variables import switch

BEDROCK_PREFIXES = ("us", "eu", "apac", "jp", "au", "global")


def id_on(platform: Platform, model: ModelInfo, env: Mapping[str, str]) -> str:
    """An id in Anthropic's own form is translated. Any other is the user's word, and stays."""
    if not model.id.startswith("claude-"):
        return model.id
    stem, date = model.id, ""
    if plain := re.fullmatch(rf"(claude-{model.name})(?:-0|-latest|-(\d{{8}}))?", model.id):
        stem, date = plain[1], plain[2] or model.date
    if platform is BEDROCK:
        version = f"-{date}-v1:0" if date else "-v1" if stem == "claude-opus-4-6" else ""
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
    return next(filter(None, (env.get(name, "").strip() for name in names)), "") or _profile_region(env) or "us-east-1"


def _is_small(model: ModelInfo, env: Mapping[str, str]) -> bool:
    named = env.get("ANTHROPIC_SMALL_FAST_MODEL") or env.get("ANTHROPIC_DEFAULT_HAIKU_MODEL", "")
    return "haiku" in model.name or named.strip() == model.id


def _profile_region(env: Mapping[str, str]) -> str:
    """Read here, because AWS's library does not see the settings' `env` and takes long to load."""
    profile = env.get("AWS_PROFILE", "").strip() or "default"
    for variable, usual, sections in (
        ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", [profile]),
        ("AWS_CONFIG_FILE", "~/.aws/config", [f"profile {profile}", profile]),
    ):
        path, file = os.path.expanduser(env.get(variable) or usual), configparser.RawConfigParser(strict=False)
        try:
            file.read(path, "utf-8-sig")
        except (configparser.Error, UnicodeError):  # Its words would quote a line, which may hold a key.
            raise UserError(f"{path} cannot be read for the region; mend it, or set AWS_REGION") from None
        for section in sections:
            if region := file.get(section, "region", fallback=""):
                return region
    return ""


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
