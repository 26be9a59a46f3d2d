"""The environment: its numbers, switches and secrets."""

from __future__ import annotations

from collections.abc import Mapping

from tools.base import ToolError

SECRET_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_AWS_API_KEY",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_OAUTH_TOKEN",
)
"""They hold a key to the model, so no child process gets them."""


def number(env: Mapping[str, str], variable: str, default: int, least: int = 1) -> int:
    if not (value := env.get(variable, "").strip()):
        return default
    if not value.isdecimal() or int(value) < least:
        raise ToolError(f"{variable} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def switch(env: Mapping[str, str], variable: str, default: bool = False) -> bool:
    value = env.get(variable, "").strip().lower()
    return value in ("1", "true", "yes", "on") if value else default
