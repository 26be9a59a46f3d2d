"""Markdown with front matter, as people really write it.

Much of it is not valid YAML (`description: Use when: ...`, `argument-hint: [a] [b]`), so each field is kept as
written and read as the kind that its user asks for. Only nested values need the YAML library, which is slow to load.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import msgspec

from agent import UserError
from tools.base import ToolError
from tools.files.disk import read_bytes
from tools.files.text import readable

MAX_BYTES = 1 << 20
MAX_VALUES = 10_000
QUOTED = r""" "(?:[^"\\]|\\.)*+" | '(?:[^']|'')*+' """
SHELL_COMMAND = r"(?m)^[ \t]*```![ \t]*\n((?:(?![ \t]*```).*+\n)*+)[ \t]*```[ \t]*$|(?<!\S)!`([^`\n]++)`"
"""In the body of a skill, fenced or inline."""
FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
KNOWN_KEYS = (
    r"name|description|whentouse|argumenthint|arguments|(allowed|disallowed)?tools|disablemodelinvocation|userinvocable"
    r"|model|effort|hooks|paths|agent|shell|permissionmode|maxturns|background|isolation|skills|mcpservers|memory"
    r"|initialprompt|colou?r|version|license|author|category|tags|metadata|keepcodinginstructions"
)


class Document:
    """A key is found however it is spelled: people write `allowed-tools`, `allowed_tools` and `allowedTools`.

    A value of the wrong kind raises UserError, which names file and key.
    """

    def __init__(self, text: str, source: object = "front matter", *, strict: bool = True) -> None:
        """Without `strict`, front matter that is never closed counts as part of the body."""
        self.source = source
        self.body = text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self._fields: dict[str, list[str]] = {}
        if match := re.match(r"\s*+---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", text, re.DOTALL | re.MULTILINE):
            self._fields = _fields(match[1])
            if self._fields or not re.search(r"(?m)^[^#\n]", match[1]):  # Otherwise it is prose between two rulers.
                self.body = text[match.end() :]
        elif strict and re.match(r"\s*+---[ \t]*\n[\w-]+:", text):
            raise UserError(f"{source}: the front matter has no closing --- line.")

    def __contains__(self, key: str) -> bool:
        return _plain(key) in self._fields

    def keys(self) -> list[str]:
        return list(self._fields)

    def text(self, key: str, default: str = "") -> str:
        first, *rest = self._fields.get(_plain(key), [""])
        if re.fullmatch(r"[|>][-+\d]*", _uncommented(first)):
            margin = min((len(line) - len(line.lstrip()) for line in rest if line.strip()), default=0)
            block = "\n".join(line[margin:] for line in rest).strip()
            return (block if first[0] == "|" else _folded(block)) or default
        return _scalar(_folded("\n".join(line.strip() for line in (first, *_content(rest))).strip())) or default

    def items(self, key: str) -> list[str]:
        """A YAML list of either style, or text with commas. A comma within brackets or quotes does not separate."""
        first, *rest = self._fields.get(_plain(key), [""])
        lines = [line.strip() for line in (first, *rest) if line.strip()[:1] not in ("", "#")]
        if lines and re.match(r"-(\s|$)", lines[0]):
            parts = re.split(r"(?m)^-(?:[ \t]+|$)", "\n".join(lines))
        elif (flow := " ".join(map(_uncommented, lines))).startswith("[") and flow.endswith("]"):
            parts = _split_commas(flow[1:-1])
        elif lines and lines[0][0] in "|>":
            parts = [part for line in lines[1:] for part in _split_commas(line)]
        else:
            parts = _split_commas(self.text(key))
        return [item for part in parts if (item := _scalar(_folded(part.strip())))]

    def flag(self, key: str, default: bool = False) -> bool:
        word = self.text(key).lower()
        if word and word not in FLAGS:
            raise UserError(f"{self.source}: {key} must be true or false, not {word!r}.")
        return FLAGS.get(word, default)

    def number(self, key: str) -> int | None:
        word = self.text(key)
        if word and not re.fullmatch(r"\d{1,18}", word):
            raise UserError(f"{self.source}: {key} must be a whole number, not {word!r}.")
        return int(word) if word else None

    def value(self, key: str, kind: Any, default: Any = None) -> Any:
        """A nested value such as `hooks`, read as YAML and converted to `kind`."""
        if key not in self:
            return default
        import yaml

        try:
            found = yaml.safe_load("value: " + "\n".join(self._fields[_plain(key)]))["value"]
            _check_extent(found)
            return default if found is None else msgspec.convert(found, kind, strict=False)
        except (yaml.YAMLError, msgspec.ValidationError, ValueError, RecursionError) as error:
            raise UserError(f"{self.source}: {key} is not valid: {getattr(error, 'problem', None) or error}") from None


def load(path: Path) -> Document:
    return Document(read_markdown(path), path)


def read_markdown(path: Path) -> str:
    """Raises UserError for what is unreadable, not a regular file, over MAX_BYTES or not text."""
    try:
        text = readable(read_bytes(path, MAX_BYTES))
    except ToolError as error:
        raise UserError(str(error)) from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    if "\0" in text:
        raise UserError(f"{path} has NUL bytes: it is binary, or UTF-16 without a byte-order mark.")
    return text


def _plain(key: str) -> str:
    return key.lower().replace("-", "").replace("_", "")


def _fields(header: str) -> dict[str, list[str]]:
    """For each key, the rest of its line and then the lines that continue it."""
    fields: dict[str, list[str]] = {}
    lines: list[str] = []
    margin, last_example_end = None, header.rfind("</example>")
    position, in_example = 0, False
    for line in header.split("\n"):
        match = re.match(r"""( *)["']?(\w[\w.-]*)["']?[ \t]*:(?!//)(.*)""", line)
        in_description = lines is fields.get("description")
        if match and margin in (None, match[1]) and not (in_description and _is_prose(match[2], match[3], in_example)):
            margin = match[1]
            lines = fields[_plain(match[2])] = [match[3].strip()]
        elif not line.startswith("#"):
            lines.append(line)
        position += len(line) + 1
        if tags := re.findall(r"</?example>", line):
            in_example = tags[-1] == "<example>" and position <= last_example_end
    return fields


def _is_prose(word: str, rest: str, in_example: bool) -> bool:
    """Descriptions often go on, unindented, with examples in lines such as `Context: ...` and `user: ...`."""
    if word.lower() == "context":
        return _scalar(rest.strip()).lower() != "fork" and (in_example or word[0].isupper() or " " in rest.strip())
    if re.fullmatch(KNOWN_KEYS, _plain(word)):
        return in_example and (word[0].isupper() or word == "agent")
    return in_example or not word[0].islower() or word in ("user", "assistant", "commentary")


def _content(lines: list[str]) -> list[str]:
    return [line for line in lines if not line.lstrip().startswith("# ")]


def _folded(text: str) -> str:
    """One line break is a space, and a blank line is a line break."""
    return re.sub(r"\n(\n*)", lambda breaks: breaks[1] or " ", text) if "\n" in text else text


def _uncommented(text: str) -> str:
    """`#12` stays: in a description it is an issue number far more often than a comment."""
    return re.split(r"(?:^|\s)#(?:\s|$)", text, maxsplit=1)[0].rstrip() if "#" in text else text


def _scalar(text: str) -> str:
    if not (text.startswith(("'", '"')) and (match := re.fullmatch(rf"(?sx)({QUOTED})(?:\s+\#.*)?", text))):
        return "" if (text := _uncommented(text)) in ("~", "null") else text
    quoted = match[1]
    if quoted[0] == "'":
        return quoted[1:-1].replace("''", "'")
    try:
        return msgspec.json.decode(quoted, type=str)
    except msgspec.DecodeError:  # Backslashes meant as they stand, as in "C:\dir" or "\d+".
        return quoted[1:-1].replace('\\"', '"')


def _split_commas(text: str) -> list[str]:
    parts, depth = [""], 0
    for token in re.findall(rf"""(?sx)(?<![^,])\s*+(?:{QUOTED})|[^,()\[\]{{}}"']+|.""", text):
        if token == "," and not depth:
            parts.append("")
        else:
            depth = max(depth + (token in ("(", "[", "{")) - (token in (")", "]", "}")), 0)
            parts[-1] += token
    return parts


def _check_extent(value: object) -> None:
    """A few lines of YAML aliases can stand for billions of values."""
    pending = [value]
    for item in pending:
        pending += item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
        if len(pending) > MAX_VALUES:
            raise ValueError(f"it holds more than {MAX_VALUES:,} values")
