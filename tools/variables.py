"""The environment: its numbers, switches, secrets and programs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from permissions.git_layout import top_of
from permissions.paths import locate, real_path, within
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


@cache
def _writable_folders() -> set[str]:
    """For the whole process, as a program that one agent plants is a danger to all. It begins with the project."""
    try:
        launch = os.getcwd()
    except OSError:
        return set()
    return {launch, top_of(launch) or launch}


def distrust(folders: Iterable[str]) -> None:
    """A sandboxed command can write in these, so no program there is to be started outside unless the user names it."""
    _writable_folders().update(folders)


def _unplanted(paths: Iterable[str]) -> Iterator[str]:
    """Those that lead through no writable folder. A project that holds the home folder or /usr/bin only comes last."""
    last = []
    for path in filter(os.path.isabs, paths):
        hops = locate(path).hops
        if not (holders := [folder for folder in [*_writable_folders()] if any(within(hop, folder) for hop in hops)]):
            yield path
        elif all(within(real_path(os.path.expanduser("~")), one) or within("/usr/bin", one) for one in holders):
            last.append(path)
    yield from last


def find_program(name: str, env: Mapping[str, str]) -> str | None:
    """Look a program up in PATH, but not in the project. An absolute name is the user's choice, wherever it leads."""
    if os.path.isabs(name):
        return name if _is_program(name) else None
    paths = (os.path.join(folder, name) for folder in os.get_exec_path(env))
    return next(_unplanted(filter(_is_program, paths)), None)


def planted_program(name: str, folders: Iterable[str]) -> str | None:
    """What a shell would find in these folders, if that lies where a sandboxed command can write."""
    found = [path for folder in folders if _is_program(path := os.path.join(folder, name))]
    return found[0] if found and found[0] != next(_unplanted(found), None) else None


def _is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)


def system_program(name: str, env: Mapping[str, str]) -> str | None:
    """The system's copy, if it has one."""
    return find_program(name, {"PATH": os.defpath}) or find_program(name, env)


def with_own_path(env: Mapping[str, str]) -> dict[str, str]:
    """For a program that `find_program` gave, which looks up others in its turn, as npm does `node`."""
    return {**env, "PATH": os.pathsep.join(_unplanted(os.get_exec_path(env))) or os.defpath}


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
