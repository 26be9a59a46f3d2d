"""The environment: its numbers, switches, secrets and programs."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from tools.base import ToolError

VARIABLE = r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}"
KEY_PASSPHRASE = "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"
SECRET_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_AWS_API_KEY",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_OAUTH_TOKEN",
    KEY_PASSPHRASE,
)
"""They hold a key to the model, so no child process gets them."""
KEY_VARIABLES = "REINS_KEY_VARIABLES"
"""It names the variables that hold the keys of other providers, which a shell's start-up files may set again."""


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in SECRET_VARIABLES}


def number(env: Mapping[str, str], variable: str, default: int, least: int = 1) -> int:
    if not (value := env.get(variable, "").strip()):
        return default
    if not value.isdecimal() or int(value) < least:
        raise ToolError(f"{variable} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def switch(env: Mapping[str, str], variable: str, default: bool = False) -> bool:
    value = env.get(variable, "").strip().lower()
    return value in ("1", "true", "yes", "on") if value else default


def find_program(name: str, env: Mapping[str, str]) -> str | None:
    """Look a program up in PATH. Relative entries are skipped, since they would find a project's files."""
    paths = (os.path.join(folder, name) for folder in os.get_exec_path(env) if os.path.isabs(folder))
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def system_program(name: str, env: Mapping[str, str]) -> str | None:
    """System folders come first: PATH often leads into the project, where a confined command can plant a program."""
    return find_program(name, {"PATH": os.defpath}) or find_program(name, env)


def program_outside(name: str, env: Mapping[str, str], project: str) -> str | None:
    """The user's own, in PATH's order. A folder in the project comes last: a confined command can plant one there."""
    folders = sorted(os.get_exec_path(env), key=lambda folder: f"{folder}/".startswith(f"{project}/"))
    return find_program(name, {"PATH": os.pathsep.join(folders)})


def find_shell(env: Mapping[str, str]) -> str | None:
    """The one that runs the model's commands: the user's own if that is bash or zsh."""
    for wanted in (env.get("CLAUDE_CODE_SHELL", ""), env.get("SHELL", ""), "bash", "/bin/bash", "zsh"):
        if os.path.basename(wanted).startswith(("bash", "zsh")) and (program := find_program(wanted, env)):
            return program
    return None


def fill_variables(text: str, env: Mapping[str, str]) -> str:
    """With `${VAR}` and `${VAR:-default}` filled in. A variable that is not set stays as written."""

    def value(found: re.Match[str]) -> str:
        return env.get(found[1], found[0]) if found[2] is None else env.get(found[1]) or found[2]

    return re.sub(VARIABLE, value, text)
