"""`check`: the verdict on one call."""

from __future__ import annotations

import os
import sys
from argparse import Namespace

from rich.console import RenderableType

from agent.errors import UserError
from agent.lab.bench import Bench, Call, parse_call, unknown_tool
from agent.lab.screen import verdict_json
from agent.repl.render.lines import one_line
from agent.repl.render.verdicts import verdict_tree
from agent.settings.files import MAX_BYTES, Json, parse_json
from permissions import Policy
from permissions.families import facts_of

EXIT_CODES = {"allow": 0, "ask": 3, "deny": 4}


def run(bench: Bench, args: Namespace) -> int:
    data, lines = explain(bench, _call(args), bench.config.policy)
    bench.screen.report(data, lines)
    return EXIT_CODES[data["decision"]]


def explain(bench: Bench, call: Call, policy: Policy) -> tuple[Json, list[RenderableType]]:
    verdict = bench.decide(call, policy)
    offers = bench.rules_to_save(call, policy) if verdict.decision == "ask" else []
    lines: list[RenderableType] = [verdict_tree(verdict, call.label, bench.screen.path)]
    if offers:
        lines += ["", f"To stop it asking, allow {one_line(', '.join(offers))}"]
    return verdict_json(verdict) | {"tool": call.tool, "mode": policy.mode, "suggested_rules": offers}, lines


def _call(args: Namespace) -> Call:
    if (args.call is None) == (args.tool is None) or (args.call is not None and args.input is not None):
        raise UserError("Give either a call, as in 'Bash(git push)', or --tool NAME --input JSON.")
    if args.tool is None:
        return parse_call(args.call)
    if facts_of(args.tool) is None and facts_of(args.tool.title()):
        raise unknown_tool(args.tool)
    raw = sys.stdin.buffer.read(MAX_BYTES + 1) if args.input == "-" else os.fsencode(args.input or "")
    if len(raw) > MAX_BYTES:
        raise UserError("--input is over the 2 MB limit.")
    return Call(args.tool, parse_json(raw, "--input"))
