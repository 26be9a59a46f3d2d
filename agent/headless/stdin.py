"""A prompt that is piped in."""

from __future__ import annotations

import os
import select
import stat
import sys
import time

from agent.errors import UserError
from agent.headless.output import complain
from tools.files.text import encoding_of

LIMIT = 10 * 1024 * 1024
PATIENCE_SECONDS = 3
ADVICE = "if there is none, close it or add < /dev/null"


def read_prompt(argument: str | None) -> str:
    piped = _piped(is_needed=not (argument or "").strip())
    prompt = "\n".join(part for part in (argument, piped) if part and part.strip())
    if not prompt:
        raise UserError("there is no prompt: give one as an argument, or pipe it in")
    return prompt


def _piped(is_needed: bool) -> str:
    if sys.stdin is None or os.isatty(0):
        return ""
    data = bytearray()
    notice_at: float | None = time.monotonic() + PATIENCE_SECONDS
    while len(data) <= LIMIT:
        if select.select([0], [], [], notice_at and max(notice_at - time.monotonic(), 0))[0]:
            if not (chunk := os.read(0, 1 << 20)):
                encoding = encoding_of(bytes(data[:4]))
                return data[len(encoding.mark) :].decode(encoding.codec, "replace")
            data += chunk
        elif not (data or is_needed) and stat.S_ISSOCK(os.fstat(0).st_mode):
            # Node gives each child a socket, and leaves it open even with nothing to send.
            complain(f"nothing came on standard input in {PATIENCE_SECONDS} s, so it is ignored ({ADVICE})")
            return ""
        else:
            complain(f"waiting for standard input to end ({ADVICE})")
            notice_at = None
    raise UserError("piped input is over the limit of 10 MB; put it in a file, and name that in the prompt")
