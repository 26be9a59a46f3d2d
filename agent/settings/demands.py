"""What managed settings demand of the program and its login, without which no session starts."""

from __future__ import annotations

import re

from agent import COMPATIBLE_VERSION, UserError
from agent.model.endpoint import ANTHROPIC, STORED, is_behind_gateway
from agent.settings.load import Config


def check_version(config: Config) -> None:
    """The bounds name releases of Claude Code, so they are held against the one whose settings Reins follows."""
    for key, is_floor in (("requiredMinimumVersion", True), ("requiredMaximumVersion", False)):
        if (text := config.managed(key, str)) and (bound := _version_numbers(text)):
            own = _version_numbers(COMPATIBLE_VERSION)
            if own < bound if is_floor else own > bound:
                raise UserError(
                    f"Managed settings set {key} to {text}, and this release of Reins stands for Claude Code "
                    f"{COMPATIBLE_VERSION}. Ask your administrator."
                )


def check_login(config: Config, source: str) -> None:
    """For a key to Claude's API or to a gateway. Reins can prove neither a claude.ai account nor an organization."""
    method = config.managed("forceLoginMethod", str)
    is_pinned = config.managed("forceLoginOrgUUID", str | list[str]) is not None
    if (method or is_pinned) and not (method == "console" and source == STORED):
        key = "forceLoginMethod" if method else "forceLoginOrgUUID"
        way = "Use a key from `reins auth login`." if method == "console" else "Ask your administrator."
        raise UserError(f"Managed settings require a kind of login ({key}), and this key is not that kind. {way}")
    if config.managed("forceRemoteSettingsRefresh", bool) and not is_behind_gateway(ANTHROPIC, config.env):
        raise UserError(
            "Managed settings require the policy on Anthropic's server (forceRemoteSettingsRefresh), "
            "and Reins cannot fetch it. Ask your administrator."
        )


def _version_numbers(version: str) -> tuple[int, ...]:
    found = re.fullmatch(r"v?(\d+)\.(\d+)\.(\d+)(?:[-+].*)?", version.strip())
    return tuple(map(int, found.groups())) if found else ()
