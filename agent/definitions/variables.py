"""`${CLAUDE_PLUGIN_ROOT}` and its kin, and putting a value into a shell command so that it stays text."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from typing import Any

from agent import UserError

REFERENCE = r"\$\{(user_config\.)?([\w-]+)\}"

_PLAIN = r"[\w@%+:,./ -]*"
_CLOSED_EXPANSION = r"""\$\([^()'"`\\#<\n]*\)|\$\{\w+\}"""
_STEP = rf"""(?s){_CLOSED_EXPANSION}|\\.|\$[({{\['"]|<<|\(\(|\[\[|."""
_READ_AGAIN = r"\b(?:eval|ssh|su|trap|watch|let)\b|sh\b[^\n;|&]*\s-\w*c\b"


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


def quoted(value: str, words: list[str], *, after: str, plain_only: bool = False) -> str:
    """`value` as it must be written after the start of a command. Outside quotes it stands for `words`."""
    if re.fullmatch(_PLAIN, value) and words == value.split():
        return value
    match None if plain_only or re.search(_READ_AGAIN, after) else _open_quote(after):
        case "":
            return " ".join("'" + word.replace("'", "'\\''") + "'" for word in words)
        case "'":
            return value.replace("'", "'\\''")
        case '"':
            return re.sub(r'[\\"$`]', r"\\\g<0>", value)
    raise UserError(
        f"{shlex.quote(value)} could be taken for shell code where the skill puts it, after `{after.strip()[-60:]}`. "
        "Only letters, digits, spaces and @%+:,./- can go there."
    )


def _open_quote(start: str) -> str | None:
    """The quote that is open at the end, or "". None where it takes more than quotes to tell."""
    quote, position = "", 0
    step = re.compile(_STEP)
    while found := step.match(start, position):
        token, begins_word = found[0], position == 0 or start[position - 1] in " \t\n;&|()<>"
        position = found.end()
        if token == quote:
            quote = ""
        elif token in ("\\", "`", "$(", "${", "$[", '$"') or (token == "$" and position == len(start)):
            return None
        elif quote:
            continue
        elif token in ("$'", "<<", "((", "[["):
            return None
        elif token == '"':
            quote = token
        elif token == "'" or (token == "#" and begins_word):
            if (end := start.find("'" if token == "'" else "\n", position)) < 0:
                return "'" if token == "'" else None
            position = end + 1
    return quote
