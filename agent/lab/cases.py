"""`test`: a team's own calls, each with the verdict that it must get."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import msgspec
from msgspec import Struct
from rich.console import RenderableType

from agent.errors import UserError
from agent.lab.bench import Bench, Call, parse_call
from agent.lab.screen import verdict_json
from agent.repl.render.lines import count, one_line
from agent.repl.render.verdicts import verdict_tree
from agent.settings.files import Json, parse_json, read_bytes
from agent.settings.rules import parse_mode
from permissions import MODES, Mode

EXPECTATIONS = {"allow": {"allow"}, "ask": {"ask"}, "deny": {"deny"}, "not-allow": {"ask", "deny"}}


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


def run(bench: Bench, args: Namespace) -> int:
    screen = bench.screen
    results = []
    lines: list[RenderableType] = []
    for case in _read(args.file):
        verdict = bench.decide(case.call, bench.config.policy.fork(mode=case.mode))
        passed = verdict.decision in EXPECTATIONS[case.expect]
        about = {"line": case.line, "call": case.call.label, "expect": case.expect, "passed": passed}
        results.append(about | verdict_json(verdict))
        if not passed:
            lines.append(f"{one_line(str(args.file))}:{case.line}: expected {case.expect}, got {verdict.decision}")
            lines += [verdict_tree(verdict, case.call.label, screen.path), ""]
    failed = sum(not result["passed"] for result in results)
    lines.append(f"{count(len(results), 'case')}: {len(results) - failed:,} passed, {failed:,} failed.")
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
