"""`${CLAUDE_PLUGIN_ROOT}` and its kin, as hooks, skills and plugins write them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

REFERENCE = r"\$\{(user_config\.)?([\w-]+)\}"


def option_variable(key: str) -> str:
    """The variable behind a plugin's `${user_config.KEY}`."""
    return "CLAUDE_PLUGIN_OPTION_" + re.sub(r"[^A-Z0-9]", "_", key.upper())


def fill(text: str, variables: Mapping[str, str]) -> str:
    """A name that is not among `variables` stays as written."""
    return re.sub(REFERENCE, lambda found: variables.get(_name(found), found[0]), text) if "${" in text else text


def fill_deep(value: Any, variables: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: fill_deep(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [fill_deep(item, variables) for item in value]
    return fill(value, variables) if isinstance(value, str) else value


def fill_for_shell(command: str, variables: Mapping[str, str]) -> str:
    """For a shell that has `variables` in its environment. It expands whichever value could be taken for code.

    The others are written out, so that they also work between single quotes.
    """
    plain = {
        name: value if re.fullmatch(r"[\w@%+=:,./-]+", value) else f"${{{name}}}" for name, value in variables.items()
    }
    return fill(command, plain)


def _name(found: re.Match[str]) -> str:
    return option_variable(found[2]) if found[1] else found[2]
