"""The `reins doctor` command."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator

from agent import UserError
from agent.core.build import configure
from agent.features.doctor.checks import Finding, examine, finding_row
from agent.features.doctor.live import try_endpoint
from agent.options import Options
from agent.render.console import show
from agent.subcommand import Parser


def main(argv: list[str]) -> int:
    parser = Parser(prog="reins doctor", description="Check the installation and the settings. Exits 1 on an error.")
    parser.add_argument(
        "--live",
        action="store_true",
        help="also try streaming, a tool call, thinking and the cache on your endpoint, which costs about a cent",
    )
    parser.add_argument("--model", help="the model to check, in place of your usual one")
    args = parser.parse_args(argv)
    return asyncio.run(_report(_findings(Options(model=args.model), args.live)))


async def _findings(options: Options, live: bool) -> AsyncIterator[Finding]:
    try:
        config = configure(options)
    except UserError as error:
        yield Finding("error", "Settings", str(error))
        return
    findings = await examine(options, config)
    for found in findings:
        yield found
    if not live:
        yield Finding("note", "Endpoint", "not contacted. `reins doctor --live` tries it, for about a cent")
    elif not any(found.level == "error" and found.subject == "Model" for found in findings):
        async for found in try_endpoint(options, config):
            yield found


async def _report(findings: AsyncIterator[Finding]) -> int:
    status = 0
    async for found in findings:
        show(finding_row(found))
        if found.level == "error":
            status = 1
    return status
