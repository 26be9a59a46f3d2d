"""`reins tools`: every built-in tool, and whether a session here would have it. It starts and contacts nothing."""

from __future__ import annotations

import asyncio
import os
import sys

from msgspec import Struct
from rich.text import Text

from agent.assemble import App, open_app
from agent.core.build import configure
from agent.core.events import Event
from agent.core.host import Answer, Approval
from agent.options import Options
from agent.render.console import grid, plain, show
from agent.subcommand import Parser
from agent.text import to_json
from permissions.families import TOOLS

ALSO_ASK = ("RemoteTrigger",)
"""The rules let their look-ups through, and ask about everything else."""
_RESOURCES = "connect an MCP server that has resources"
ARRIVE_LATER = {
    "ListMcpResourcesTool": _RESOURCES,
    "ReadMcpResourceTool": _RESOURCES,
    "WaitForMcpServers": "add an MCP server, and set ENABLE_TOOL_SEARCH=false",
}


class Row(Struct):
    name: str
    available: bool
    asks: bool
    needs: str
    """What would make it available."""


class _Onlooker:
    """Has the tools of a session in which somebody can answer."""

    can_ask = True
    watches_output = False

    def show(self, event: Event) -> None:
        pass

    async def approve(self, approval: Approval) -> Answer:
        return Answer(allow=False)


def main(argv: list[str]) -> int:
    parser = Parser(prog="reins tools", description="List the built-in tools: which ask, and which are available.")
    parser.add_argument("--json", action="store_true", help="print a list of objects")
    parser.add_argument("--settings", metavar="FILE_OR_JSON", help="more settings")
    parser.add_argument("--plugin-dir", metavar="DIR", action="append", default=[], help="load a plugin from a folder")
    given = parser.parse_args(argv)
    environ = {**os.environ, "ANTHROPIC_API_KEY": "never-sent"}
    options = Options(print=True, persist=False, environ=environ, settings=given.settings, plugin_dir=given.plugin_dir)
    rows = asyncio.run(_survey(options))
    if given.json:
        sys.stdout.buffer.write(to_json(rows) + b"\n")
    else:
        show(grid([("Tool", "Asks", "Available"), *map(_cells, rows)]))
    return 0


async def _survey(options: Options) -> list[Row]:
    async with open_app(options, configure(options), _Onlooker()) as app:
        app.session.workspace.cleanup.pop_all()  # Nothing has begun, so SessionEnd hooks must not run.
        needs = {name: _needs(app, name) for name in TOOLS}
    return [Row(name, not need, TOOLS[name].asks or name in ALSO_ASK, need) for name, need in needs.items()]


def _needs(app: App, name: str) -> str:
    toolbox, policy = app.session.toolbox, app.config.policy
    if policy.hides(name):
        rule = next(rule for rule in policy.rules if rule.behavior == "deny" and rule.spec is None and rule.names(name))
        return f"remove {rule}"
    if not (offer := toolbox.offered.get(name)):
        return ARRIVE_LATER.get(name, "not in this version")
    return offer.unavailable or ("" if toolbox.chosen(name) else "the `agent` setting leaves it out")


def _cells(row: Row) -> tuple[str, str, Text]:
    return row.name, "yes" if row.asks else "no", plain("yes" if row.available else f"no ({row.needs})")
