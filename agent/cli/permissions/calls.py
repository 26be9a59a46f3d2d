"""`check` and `test`: the verdict on one call, and a team's own calls with the verdicts that they must get."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from pathlib import Path

import msgspec
from msgspec import Struct
from rich.console import RenderableType

from agent import UserError
from agent.cli.permissions.evaluator import Call, Evaluator, parse_call, unknown_tool
from agent.cli.permissions.screen import verdict_json
from agent.render.lines import one_line
from agent.render.verdicts import verdict_tree
from agent.settings.files import MAX_BYTES, parse_json, read_bytes
from agent.settings.rules import parse_mode
from permissions import MODES, Mode, Policy
from permissions.families import facts_of
from tools.text import Json, plural

EXIT_CODES = {"allow": 0, "ask": 3, "deny": 4}

EXPECTATIONS = {"allow": {"allow"}, "ask": {"ask"}, "deny": {"deny"}, "not-allow": {"ask", "deny"}}


def check(evaluator: Evaluator, args: Namespace) -> int:
    data, lines = explain(evaluator, _call(args), evaluator.config.policy)
    evaluator.screen.report(data, lines)
    return EXIT_CODES[data["decision"]]


def explain(evaluator: Evaluator, call: Call, policy: Policy) -> tuple[Json, list[RenderableType]]:
    verdict = evaluator.decide(call, policy)
    offers = evaluator.rules_to_save(call, policy) if verdict.decision == "ask" else []
    lines: list[RenderableType] = [verdict_tree(verdict, call.label, evaluator.screen.path)]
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


class Case(Struct):
    line: int
    expect: str
    mode: Mode | None
    call: Call


class JsonCase(Struct):
    tool: str
    expect: str
    input: Json = {}
    mode: str | None = None


def run_cases(evaluator: Evaluator, args: Namespace) -> int:
    screen = evaluator.screen
    results = []
    lines: list[RenderableType] = []
    for case in _read(args.file):
        verdict = evaluator.decide(case.call, evaluator.config.policy.fork(mode=case.mode))
        passed = verdict.decision in EXPECTATIONS[case.expect]
        about = {"line": case.line, "call": case.call.label, "expect": case.expect, "passed": passed}
        results.append(about | verdict_json(verdict))
        if not passed:
            lines.append(f"{one_line(str(args.file))}:{case.line}: expected {case.expect}, got {verdict.decision}")
            lines += [verdict_tree(verdict, case.call.label, screen.path), ""]
    failed = sum(not result["passed"] for result in results)
    lines.append(f"{plural(len(results), 'case')}: {len(results) - failed:,} passed, {failed:,} failed.")
    screen.report({"passed": len(results) - failed, "failed": failed, "cases": results}, lines)
    return 1 if failed else 0


def _read(path: Path) -> list[Case]:
    if not path.exists():
        raise UserError(f"There is no file {path}.")
    try:
        text = read_bytes(path, allow_pipe=True).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    cases = []
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if (line := line.strip()) and not line.startswith("#"):
            try:
                cases.append(_case(number, line))
            except (UserError, msgspec.ValidationError) as error:
                raise UserError(f"{path}:{number}: {error}") from None
    if not cases:
        raise UserError(f"{path} has no cases. Write one a line, as in: deny Bash(git push --force)")
    return cases


def _case(number: int, line: str) -> Case:
    if line.startswith("{"):
        given = msgspec.convert(parse_json(line.encode(), "the line"), JsonCase)
        mode = parse_mode(given.mode) if given.mode else None
        return Case(number, _expectation(given.expect), mode, Call(given.tool, given.input))
    expect, rest = _first_word(line)
    word, call = _first_word(rest)
    if word in MODES:
        return Case(number, _expectation(expect), parse_mode(word), parse_call(call))
    return Case(number, _expectation(expect), None, parse_call(rest))


def _first_word(text: str) -> tuple[str, str]:
    first, rest, *_ = *text.split(maxsplit=1), "", ""
    return first, rest


def _expectation(word: str) -> str:
    if word.lower() not in EXPECTATIONS:
        raise UserError(f"A case starts with one of {', '.join(EXPECTATIONS)}, as in: deny Bash(git push --force)")
    return word.lower()
