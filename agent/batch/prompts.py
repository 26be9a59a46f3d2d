"""The input file: a prompt on each line."""

from __future__ import annotations

import json
from pathlib import Path

import msgspec
from msgspec import Struct

from agent.errors import UserError
from agent.text import to_json
from tools.base import Json
from tools.files.text import encoding_of

SET_ELSEWHERE = ("tools", "mcp_servers", "stream")
"""Tools come from `serverTools` alone, where the user's rules reach them."""


class Line(Struct, forbid_unknown_fields=True):
    prompt: str | list[Json] | None = None
    system: str | None = None
    model: str | None = None
    params: Json = {}
    """Fields of the Messages API, as in the API's own batch format."""
    custom_id: str | int | None = None
    id: str | int | None = None

    @property
    def messages(self) -> list[Json]:
        return self.params.get("messages") or [{"role": "user", "content": self.prompt}]


def read_lines(path: Path) -> dict[int, Line]:
    """By line number. Blank lines are passed over, and any other fault stops the run before it costs anything."""
    data = path.read_bytes()
    encoding = encoding_of(data)
    try:
        text = data[len(encoding.mark) :].decode(encoding.codec)
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{number}: this is not UTF-8 text. Save the file as UTF-8.") from None
    lines = {}
    for number, written in enumerate(text.split("\n"), 1):
        try:
            if written.strip():
                lines[number] = _parse(written)
        except json.JSONDecodeError as error:
            raise UserError(f"{path}:{number}:{error.colno}: each line must be JSON. {error.msg}.") from None
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise UserError(f"{path}:{number}: {error}") from None
    if not lines:
        raise UserError(f"{path} holds no prompts")
    return lines


def _parse(written: str) -> Line:
    value = msgspec.json.decode(to_json(json.loads(written)))  # The round trip mends half an emoji.
    line = Line(value) if isinstance(value, str) else msgspec.convert(value, Line)
    has_prompt = bool(line.prompt.strip() if isinstance(line.prompt, str) else line.prompt)
    if has_prompt == bool(line.params.get("messages")):
        raise ValueError("a line needs either a `prompt` or `params.messages`")
    if field := next((name for name in SET_ELSEWHERE if name in line.params), None):
        raise ValueError(f"`params.{field}` cannot be set here; tools come from --server-tools or serverTools")
    msgspec.convert(line.messages, list[Json])
    line.model = line.model or msgspec.convert(line.params.get("model"), str | None)
    return line
