"""`reins plugin`, with the check that needs the readers of other features."""

from __future__ import annotations

from agent.features.plugins import cli
from agent.validation import validate


def main(argv: list[str]) -> int:
    return cli.main(argv, validate)
