"""`reins permissions`: try rules without a model, a key or a network."""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import ExitStack
from pathlib import Path

from agent import UserError
from agent.cli.permissions.audit import NEWEST_CALLS, audit
from agent.cli.permissions.calls import check, run_cases
from agent.cli.permissions.evaluator import Evaluator
from agent.cli.permissions.history import replay
from agent.cli.permissions.playground import try_rules
from agent.cli.permissions.rules import lint_rules, list_rules
from agent.cli.permissions.screen import Screen, warn
from agent.cli.permissions.suggestions import suggest
from agent.settings.load import Overrides, load_config
from agent.subcommand import Parser
from agent.text import to_json
from permissions import MODES, split_rules
from tools.base import ToolError
from tools.text import plural

COMMANDS = {
    "audit": (audit, "check your rules against your history: denies that never held, and prompts to be rid of"),
    "check": (check, "show the verdict on one call, part by part (exit 0 allow, 3 ask, 4 deny)"),
    "list": (list_rules, "show the rules in force, by source"),
    "lint": (lint_rules, "find rules that do not do what they seem to (exit 1 on an error or a warning)"),
    "test": (run_cases, "check a file of calls against their expected verdicts (exit 1 on a mismatch)"),
    "replay": (replay, "run past sessions' calls against changed rules"),
    "suggest": (suggest, "find the few rules that would remove most prompts"),
    "try": (try_rules, "watch the verdict change as you type a command or edit a rule"),
}
BAD_INPUT = 1


def main(argv: list[str]) -> int:
    try:
        return _run(argv)
    except (UserError, ToolError) as error:
        warn(str(error))
        if "--json" in argv:
            print(to_json({"error": str(error)}).decode())
        return BAD_INPUT
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit complains again.
        return 141


def _run(argv: list[str]) -> int:
    parser = _parser()
    args, unread = parser.parse_known_args(argv)
    if unread:
        hint = ". A call or a rule goes in quotes, as in 'Bash(git push)'" if unread[0][:1] != "-" else ""
        parser.error(f"unrecognized arguments: {' '.join(unread)}{hint}")
    if args.command is None:
        parser.print_help()
        return 0
    config = load_config(Path.cwd(), os.environ, _overrides(args))
    if args.command != "lint":  # It reports both as findings.
        for warning in config.warnings:
            warn(warning)
    if args.command not in ("lint", "list") and args.trust is None and (held := config.held_back):
        warn(f"This project is not trusted, which holds back {plural(len(held), 'grant')}. Add --trust to count them.")
    run, _ = COMMANDS[args.command]
    with ExitStack() as cleanup:
        return run(Evaluator(config, Screen(config.places, args.json), cleanup), args)


def _overrides(args: argparse.Namespace) -> Overrides:
    return Overrides(
        settings=args.settings,
        sources=None if args.setting_sources is None else args.setting_sources.replace(",", " ").split(),
        allow=args.allow,
        ask=args.ask,
        deny=args.deny,
        mode=args.permission_mode,
        directories=args.add_dir,
        trust=args.trust,
        store_trust=False,
    )


def _parser() -> Parser:
    parser = Parser("reins permissions", description="Try permission rules without a model, a key or a network.")
    group = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands = {name: group.add_parser(name, help=text, description=text) for name, (_, text) in COMMANDS.items()}

    add = commands["check"].add_argument
    add("call", nargs="?", help="'Bash(git push)', 'Read(.env)', 'Tool {JSON}', or a plain shell command")
    add("--tool", metavar="NAME", help="the tool's name, instead of CALL")
    add("--input", metavar="JSON", help="the input of --tool; - reads it from stdin")
    commands["test"].add_argument("file", type=Path, help="lines such as: deny Bash(git push --force)")
    commands["try"].add_argument("call", nargs="?", default="", help="a call to start with")
    for name in ("replay", "suggest"):
        text = "transcripts, or folders of them (default: this project's sessions, Claude Code's too)"
        commands[name].add_argument("paths", nargs="*", type=Path, metavar="PATH", help=text)
    add = commands["audit"].add_argument
    add("--all", action="store_true", help="read the history of every project, under your user rules")
    add("--calls", type=int, default=NEWEST_CALLS, metavar="N", help="read the newest N calls (default: %(default)s)")
    add("--save", action="store_true", help="add the rules without asking")
    add = commands["replay"].add_argument
    add("--without", action="extend", type=split_rules, default=[], metavar="RULE", help="try leaving a rule out")
    add("--before", metavar="FILE", help="compare with this earlier version of the project's settings")
    add = commands["suggest"].add_argument
    add("--limit", type=int, default=8, metavar="N", help="suggest at most N rules (default: 8)")
    add("--save", action="store_true", help="add them to .claude/settings.local.json")

    for command in commands.values():
        _add_common(command)
    return parser


def _add_common(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print JSON")
    add("--settings", metavar="FILE|JSON", help="more settings, above the project's")
    add("--setting-sources", metavar="LIST", help="which of user, project and local to read")
    add("--permission-mode", metavar="MODE", help=", ".join(MODES))
    for names in (("--allow", "--allowedTools"), ("--ask",), ("--deny", "--disallowedTools")):
        add(*names, action="extend", type=split_rules, default=[], metavar="RULE", help=f"add {names[0][2:]} rules")
    add("--add-dir", action="append", default=[], metavar="DIR", help="add a working directory")
    add("--trust", action=argparse.BooleanOptionalAction, help="judge as if the project were trusted; stores nothing")
