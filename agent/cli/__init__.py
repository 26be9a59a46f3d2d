"""From a command line to a front end, and from its end to an exit status."""

from __future__ import annotations

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from agent import UserError
from agent.cli import flags
from agent.cli.module_finder import ModuleFinder
from agent.options import Options
from agent.text import escape_controls
from tools.base import ToolError
from tools.git_status import GitStatus

GIT_WAIT_SECONDS = 0.05
"""About as long as the imports take, so that a large repository holds nothing up."""


def main() -> NoReturn:
    sys.meta_path.insert(0, ModuleFinder())
    _stand_in_for_closed_streams()
    try:
        status = _run(sys.argv[1:])
    except SystemExit as done:
        status = done.code if isinstance(done.code, int) else int(bool(done.code))
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 141
    except (UserError, ToolError, OSError) as error:
        with suppress(OSError):  # The terminal may have hung up.
            print(f"reins: {escape_controls(str(error))}", file=sys.stderr)
        status = 1
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(status)  # All is closed and saved by now; taking the interpreter apart would only cost time.


def _stand_in_for_closed_streams() -> None:
    """Left closed, a stream's number would go to the next file that is opened."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w" if number else "r"))  # noqa: SIM115


def _run(argv: list[str]) -> int:
    if argv and argv[0] in flags.SHORT_FORMS:
        argv = flags.SHORT_FORMS[argv[0]] + argv[1:]
    if argv and argv[0] in flags.SUBCOMMANDS:
        gc.enable()
        status: int = import_module(flags.SUBCOMMANDS[argv[0]][0]).main(argv[1:])
        return status
    flags.check_is_not_refused(argv[0] if argv else "")
    options = flags.parse(argv)
    if (options.print or options.prompt) and not (options.continue_latest or options.resume or options.bare):
        options.git_status = GitStatus.start(os.curdir, os.environ, GIT_WAIT_SECONDS)
    try:
        return _run_front_end(options)
    finally:
        if options.git_status:
            options.git_status.close()


def _run_front_end(options: Options) -> int:
    is_scripted = options.print or options.input_format != "text" or options.setup == "init-only"
    if is_scripted or not (os.isatty(0) and os.isatty(1)):
        from agent.headless.run import run_headless

        return run_headless(options)
    from agent.repl.run import run_repl

    return run_repl(options)
