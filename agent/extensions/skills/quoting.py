"""Putting a value into a shell command so that it stays text.

The value is written out, not passed in a variable, because the permission rules have to see it.
"""

from __future__ import annotations

import re
import shlex

from agent.errors import UserError

_PLAIN = r"[\w@%+:,./ -]*"
_CLOSED_EXPANSION = r"""\$\([^()'"`\\#<\n]*\)|\$\{\w+\}"""
_STEP = rf"""(?s){_CLOSED_EXPANSION}|\\.|\$[({{\['"]|<<|\(\(|\[\[|."""
_READ_AGAIN = r"\b(?:eval|ssh|su|trap|watch|let)\b|sh\b[^\n;|&]*\s-\w*c\b"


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
