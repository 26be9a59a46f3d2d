"""`reins` on a terminal. Little is imported here, because the prompt comes first."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from agent import UserError
from agent.options import STREAM_ONLY, Options
from agent.repl.early import EarlyPrompt

if TYPE_CHECKING:
    from agent.model.endpoint import LocalServer

HEADLESS_ONLY = ("output_format", "json_schema", "debug", "permission_prompt_tool", *STREAM_ONLY)


def run_repl(options: Options) -> int:
    if os.environ.get("TERM") == "dumb":
        raise UserError("this terminal cannot move its cursor (TERM=dumb). Use -p, and -c to go on")
    for name in HEADLESS_ONLY:
        if getattr(options, name) != getattr(Options(), name):
            raise UserError(f"--{name.replace('_', '-')} works only with -p")
    if options.local is None:
        status = _converse(options, None)
        if options.local is None:  # A first run may end with the choice of a local model.
            return status
    from agent.repl.local_model import local_model

    with local_model(options) as local:
        return _converse(options, local)


def _converse(options: Options, local: LocalServer | None) -> int:
    with EarlyPrompt().shown() as early:
        from agent.repl.repl import converse

        return converse(options, local, early)
