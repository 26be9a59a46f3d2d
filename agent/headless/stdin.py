"""A prompt that is piped in."""

from __future__ import annotations

import os
import select
import sys

from agent.errors import UserError
from agent.headless.output import complain
from tools.files.text import encoding_of

LIMIT = 10 * 1024 * 1024
PATIENCE_SECONDS = 3


def read_prompt(argument: str | None) -> str:
    prompt = "\n".join(part for part in (argument, _piped()) if part and part.strip())
    if not prompt:
        raise UserError("there is no prompt: give one as an argument, or pipe it in")
    return prompt


def _piped() -> str:
    if sys.stdin is None or os.isatty(0):
        return ""
    if not select.select([0], [], [], PATIENCE_SECONDS)[0]:
        complain(
            f"nothing came on standard input in {PATIENCE_SECONDS} s, so it is ignored (< /dev/null skips this wait)"
        )
        return ""
    if len(data := sys.stdin.buffer.read(LIMIT + 1)) > LIMIT:
        raise UserError("piped input is over the limit of 10 MB; put it in a file, and name that in the prompt")
    encoding = encoding_of(data)
    return data[len(encoding.mark) :].decode(encoding.codec, "replace")
