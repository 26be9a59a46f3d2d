"""`reins mcp`, with the servers that plugins bring."""

from __future__ import annotations

from agent.features.mcp import cli
from agent.features.plugins.find import enabled_plugins


def main(argv: list[str]) -> int:
    return cli.main(argv, enabled_plugins)
