"""`reins batch FILE.jsonl`."""

from __future__ import annotations

import argparse
import asyncio
import hashlib
import math
import os
import sys
from contextlib import closing
from pathlib import Path

from agent.assemble.app import configure
from agent.assemble.model import choose_route, connect
from agent.assemble.server_tools import wanted_tools
from agent.batch.journal import Begun, Journal
from agent.batch.prompts import read_lines
from agent.batch.requests import Requests
from agent.errors import UserError
from agent.flags import Parser
from agent.model.catalogue import EFFORTS
from agent.model.route import Route
from agent.model.transport import ApiError
from agent.options import Options
from agent.settings.load import Config
from agent.text import harmless, to_json
from permissions import split_rules

CARRY_ON = "Run the same command again to carry on."


def main(argv: list[str]) -> int:
    given = vars(_parser().parse_args(argv))
    source, poll, resubmit = given.pop("file"), given.pop("poll"), given.pop("resubmit")
    lines = read_lines(source)
    output = given.pop("output", None) or source.with_name(f"{source.stem}.results.jsonl")
    options = Options(**given)
    config = configure(options)
    route = choose_route(config)
    _check_available(route, config)
    model = connect(options, config, None)
    wanted = wanted_tools(options, config)
    requests = Requests(lines, model, options.system_prompt or "", wanted, config.policy)
    tell = _Progress()
    for warning in (*config.warnings, *requests.warnings):
        tell(warning)
    with closing(_open_journal(output, _fingerprint(requests, options))) as journal:
        try:
            asyncio.run(_run(requests, journal, route, model.provider.max_retries, poll, resubmit, tell))
        except ApiError as error:
            raise UserError(f"{error.explain()} {CARRY_ON}") from None
        except KeyboardInterrupt:
            tell(f"stopped; what was submitted goes on at the server. {CARRY_ON}")
            return 130
        failed, dollars = _write_answers(output, requests, journal)
    tell(f"{len(lines) - failed} answered and {failed} failed, for ${dollars:.4f}. The results are in {output}")
    return int(failed > 0)


async def _run(
    requests: Requests, journal: Journal, route: Route, retries: int, poll: float, resubmit: bool, tell: _Progress
) -> None:
    from agent.batch.run import Run  # The SDK is slow to import, so bad input is refused first.
    from agent.batch.service import Service

    service = Service(route, requests.betas, retries)
    try:
        await Run(requests, journal, service, poll, tell).finish(resubmit)
    finally:
        await service.close()


class _Progress:
    """Says each thing once, however often it is polled."""

    def __init__(self) -> None:
        self._last = ""

    def __call__(self, text: str) -> None:
        if text != self._last:
            print(f"reins: {harmless(text)}", file=sys.stderr, flush=True)
        self._last = text


def _check_available(route: Route, config: Config) -> None:
    if "batches" in (platform := route.endpoint.platform).lacks:
        raise UserError(f"{platform.title} has no Message Batches API; unset {platform.switch} to use the Claude API")
    if config.get("zeroDataRetention", bool, False):
        raise UserError("the Message Batches API keeps requests and results, and zeroDataRetention is on")


def _fingerprint(requests: Requests, options: Options) -> str:
    asked = [options.model, options.system_prompt, options.effort, options.server_tools, options.advisor]
    return hashlib.sha256(to_json([requests.lines, asked])).hexdigest()


def _open_journal(output: Path, fingerprint: str) -> Journal:
    if output.is_dir():
        raise UserError(f"{output} is a folder; --output takes a file's name")
    path = output.with_name(f"{output.name}.progress")
    if os.path.lexists(output) and not path.exists():
        raise UserError(f"{output} exists already; move it, or give another --output")
    journal = Journal(path)
    if journal.fingerprint != fingerprint:
        if journal.open or journal.results:
            journal.close()
            raise UserError(f"{path} belongs to other prompts or options. Put those back, or give another --output.")
        journal.write(Begun(fingerprint))
    return journal


def _write_answers(output: Path, requests: Requests, journal: Journal) -> tuple[int, float]:
    """Gives the number of failures and the cost. The file appears whole or not at all."""
    failed, dollars, draft = 0, 0.0, output.with_name(f".{output.name}.draft")
    with draft.open("wb") as file:
        for number in requests.lines:
            answer = requests.answer(number, journal.results[number])
            failed, dollars = failed + answer["is_error"], dollars + answer["cost_usd"]
            file.write(to_json(answer) + b"\n")
    draft.replace(output)
    return failed, dollars


def _seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError
    return float(text)


def _parser() -> Parser:
    parser = Parser(
        prog="reins batch",
        description="Answer a prompt on each line of a file, at half price. After a stop, the same command carries on.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("file", type=Path, metavar="FILE.jsonl", help='a line is a JSON string, or {"prompt": ..., "custom_id": ...}')
    add("-o", "--output", type=Path, metavar="FILE", help="where the results go (FILE.results.jsonl)")
    add("--model", help="opus, sonnet, haiku, fable or a model's id")
    add("--effort", choices=EFFORTS, help="how hard the model works")
    add("--system-prompt", metavar="TEXT", help="for each line that has no `system` of its own")
    add("--server-tools", type=split_rules, action="extend", metavar="NAMES", help="tools that the API runs")
    add("--advisor", metavar="MODEL", help="let the model consult a stronger one")
    add("--settings", metavar="FILE_OR_JSON", help="more settings")
    add("--trust", action="store_const", const=True, help="trust this project's own settings, from now on")
    add("--poll", type=_seconds, default=1.0, metavar="SECONDS", help="the first wait between checks (1); it grows")
    add(
        "--resubmit",
        action="store_true",
        default=False,
        help="repeat a submission that got no answer, if it is not found",
    )
    return parser
