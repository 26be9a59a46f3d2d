"""`reins acp`: the command that an editor starts."""

from __future__ import annotations

import os

from agent import UserError
from agent.acp.run import run_acp
from agent.cli import auth, flags
from agent.options import STREAM_ONLY, Options
from agent.subcommand import Parser

FOR_SCRIPTS = ("prompt", "print", "output_format", "input_format", "json_schema", "permission_prompt_tool")
FOR_TRACING = ("debug", "debug_file")
FOR_ONE_SESSION = ("continue_latest", "resume", "session_id", "fork_session", "resume_session_at", "name", "worktree")


def main(argv: list[str]) -> int:
    parser = Parser(
        prog="reins acp",
        usage="reins acp [--login] [options]",
        description="Serve an editor through the Agent Client Protocol, on standard input and output.",
        epilog="The flags of reins for the model, permissions and configuration hold for every conversation.",
        allow_abbrev=False,
    )
    parser.add_argument("--login", action="store_true", help="store an API key, and exit")
    args, rest = parser.parse_known_args(argv)
    options = flags.parse(rest)
    if args.login:
        return auth.main(["login"])  # An editor can only add arguments to the command that it starts.
    for name in (*FOR_SCRIPTS, *FOR_TRACING, *STREAM_ONLY, *FOR_ONE_SESSION):
        if getattr(options, name) != getattr(Options(), name):
            flag = {"prompt": "a prompt", "continue_latest": "--continue"}.get(name, f"--{name.replace('_', '-')}")
            raise UserError(f"{flag} does not go with `reins acp`, where the editor opens each conversation")
    if os.isatty(0):
        raise UserError("`reins acp` is for an editor to start. Add it to the editor's settings as a custom agent")
    return run_acp(options)
