"""A skill's text with its arguments filled in.

It is cut into prose and commands first, and filled in one pass. So neither an argument nor a command's output is ever
taken for a command or a placeholder.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from msgspec import Struct

from agent.extensions.skills.quoting import quoted
from agent.extensions.variables import REFERENCE, fill

_COMMAND = r"(?m)^[ \t]*```![ \t]*\n((?:(?![ \t]*```).*+\n)*+)[ \t]*```[ \t]*$|(?<!\S)!`([^`\n]++)`"
_NUMBER = r"\d{1,9}+(?![A-Za-z0-9_]|[.,]\d)"
"""Not the start of `2,500` or `0.75`."""
_AWK_PROGRAM = r"""\b[gm]?awk(?:[ \t]++(?:-F[ \t]*+\S++|-v[ \t]*+\S++))*+[ \t]++'[^']*+'"""
_FENCE = r"(?m)^[ \t]*```(?P<language>.*)\n(?:(?![ \t]*```).*+\n)*+[ \t]*```"
_FOR_ARGUMENTS = ("", "!", "bash", "sh", "shell", "zsh", "console", "text", "markdown", "md")
"""The languages of fences in which people do write placeholders."""


class Piece(Struct):
    text: str
    is_command: bool = False


class Template:
    def __init__(
        self, arguments: str, names: list[str], variables: dict[str, str], plain_only: bool = False, hint: str = ""
    ) -> None:
        """`plain_only` is for a shell whose quoting is not that of sh. `hint` is the skill's `argument-hint`."""
        self._plain_only = plain_only
        self._raw = arguments.strip()
        self._words = _words(self._raw)
        self._names = names
        self._variables = variables
        self._declared = max(len(names), len(re.findall(r"\[[^]]*+]|<[^>]*+>|\S+", hint)))
        self._highest = 0
        """A bare `$N` above it is a price."""
        self._used: set[int] = set()
        named = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
        self._placeholder = re.compile(
            r"(?P<escape>\\)?\$(?:ARGUMENTS\[(?P<index>\d{1,9})\]|(?P<all>ARGUMENTS)(?![A-Za-z0-9_])"
            rf"|(?P<digit>{_NUMBER}|(?<=\\\$)\d)|(?P<name>{named})(?![A-Za-z0-9_]))|{REFERENCE}"
        )

    def pieces(self, body: str) -> list[Piece]:
        """Raises UserError if an argument cannot be put into a command safely."""
        pieces, position = [], 0
        self._highest = self._highest_number(body)
        for found in re.finditer(_COMMAND, body):
            command = (found[1] or found[2] or "").strip()
            pieces += [Piece(self._fill(body[position : found.start()], False)), Piece(self._fill(command, True), True)]
            position = found.end()
        pieces.append(Piece(self._fill(body[position:], False)))
        # Where nothing is declared, `$1` may have been a price after all, so no word of the arguments may go missing.
        if self._raw and not (self._used and (self._declared or len(self._used) == len(self._words))):
            pieces.append(Piece(f"\n\nARGUMENTS: {self._raw}"))
        return [piece for piece in pieces if piece.text]

    def _highest_number(self, body: str) -> int:
        """Arguments are numbered without gaps, from zero or from one, or else they are declared."""
        numbers = {int(found["index"] or found["digit"] or 0) for found in self._found_in(body) if not found["escape"]}
        highest = self._declared
        while highest + 1 in numbers:
            highest += 1
        return highest

    def _found_in(self, text: str) -> Iterator[re.Match[str]]:
        """The placeholders. In awk, SQL or a shell function, `$1` belongs to the code."""
        code = list(re.finditer(_AWK_PROGRAM, text))
        if not self._declared:
            fences = re.finditer(_FENCE, text)
            code += [one for one in fences if one["language"].strip().lower() not in _FOR_ARGUMENTS or "() {" in one[0]]
        own = {part.start() + sign.start() for part in code for sign in re.finditer(r"\$", part[0])}
        return (found for found in self._placeholder.finditer(text) if not (found["digit"] and found.start() in own))

    def _fill(self, text: str, is_command: bool) -> str:
        parts, position = [], 0
        for found in self._found_in(text):
            parts.append(text[position : found.start()])
            position = found.end()
            if found["escape"]:
                parts.append(found[0] if is_command else found[0][1:])
            elif (value := self._value(found)) is None:
                parts.append(found[0])
            elif is_command:
                words = self._words if found["all"] else [value] if value else []
                parts.append(quoted(value, words, after="".join(parts), plain_only=self._plain_only))
            else:
                parts.append(value)
        return "".join(parts) + text[position:]

    def _value(self, found: re.Match[str]) -> str | None:
        """None leaves the placeholder as it is."""
        if found[0].startswith("${"):
            return None if (value := fill(found[0], self._variables)) == found[0] else value
        if found["all"]:
            self._used.update(range(len(self._words)))
            return self._raw
        index = self._names.index(found["name"]) if found["name"] else int(found["index"] or found["digit"])
        if index >= len(self._words) or (found["digit"] and index > self._highest):
            return "" if found["name"] else None
        self._used.add(index)
        return self._words[index]


def has_commands(body: str) -> bool:
    return re.search(_COMMAND, body) is not None


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:  # Prose, with an apostrophe in it.
        return text.split()
