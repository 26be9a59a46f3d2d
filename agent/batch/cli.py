"""`reins batch FILE.jsonl`."""

from __future__ import annotations

import argparse
import asyncio
import hashlib
import math
import os
from contextlib import closing
from pathlib import Path

from agent import UserError
from agent.batch.journal import Begun, Journal
from agent.batch.requests import Requests, read_lines
from agent.core.build import configure
from agent.core.connect import choose_route, connect
from agent.features.server_tools.declare import wanted_tools
from agent.model.catalogue import EFFORTS
from agent.model.route import Route
from agent.model.transport import ApiError
from agent.options import Options
from agent.render.progress import Report
from agent.settings.load import Config
from agent.subcommand import Parser
from agent.text import money, to_json
from permissions import split_rules
from tools.files.atomic import write_file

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
    report = Report("reins: ")
    for warning in (*config.warnings, *requests.warnings):
        report.say(warning)
    with closing(_open_journal(output, _fingerprint(requests, options))) as journal:
        try:
            asyncio.run(_run(requests, journal, route, model.provider.max_retries, poll, resubmit, report))
        except ApiError as error:
            raise UserError(f"{error.explain()} {CARRY_ON}") from None
        except KeyboardInterrupt:
            report.say(f"stopped; what was submitted goes on at the server. {CARRY_ON}")
            return 130
        failed, dollars = _write_answers(output, requests, journal)
    report.say(f"{len(lines) - failed} answered and {failed} failed, for {money(dollars)}. The results are in {output}")
    return int(failed > 0)


async def _run(
    requests: Requests, journal: Journal, route: Route, retries: int, poll: float, resubmit: bool, report: Report
) -> None:
    from agent.batch.run import Run, Service

    service = Service(route, requests.betas, retries)
    try:
        await Run(requests, journal, service, poll, report).finish(resubmit)
    finally:
        report.close()
        await service.close()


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
    answers = [requests.answer(number, journal.results[number]) for number in requests.lines]
    write_file(output, b"".join(to_json(answer) + b"\n" for answer in answers))
    return sum(answer["is_error"] for answer in answers), sum(answer["cost_usd"] for answer in answers)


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
