"""`reins plugin`."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from pathlib import Path

from agent import UserError
from agent.features.plugins.commands import Help, PluginCommands, Validate, parse
from agent.render.console import grid, plain, show
from agent.render.lines import one_line
from agent.settings.load import Overrides, load_config
from agent.subcommand import agrees


def main(argv: list[str], validate: Validate) -> int:
    try:
        given = parse("reins plugin", argv)
    except Help as text:
        print(text)
        return 0
    commands = PluginCommands(load_config(Path.cwd(), os.environ, Overrides()), _Terminal(given.yes), validate)
    asyncio.run(given.run(commands, given))
    return 0


class _Terminal:
    def __init__(self, always_agrees: bool) -> None:
        self._always_agrees = always_agrees

    def say(self, *lines: str) -> None:
        print(*map(one_line, lines), sep="\n", flush=True)

    def tabulate(self, rows: list[tuple[str, str]]) -> None:
        show(grid(map(plain, row) for row in rows))

    async def agrees(self, question: str) -> bool:
        if self._always_agrees:
            return True
        if not sys.stdin.isatty():
            raise UserError("nothing was changed, since there is no terminal to ask on. Give --yes to go ahead.")
        usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # asyncio's own would not end the wait.
        try:
            return agrees(question)
        finally:
            signal.signal(signal.SIGINT, usual)
