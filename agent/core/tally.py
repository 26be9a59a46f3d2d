"""The time and the lines that a conversation has taken."""

from __future__ import annotations

import time

from agent.core import events
from tools.text import Json


class Tally:
    """What a conversation has done since it was opened."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._api_seconds = 0.0
        self._added = self._removed = 0

    def count(self, event: events.Event) -> None:
        match event:
            case events.FromSubagent():
                self.count(event.event)
            case events.TurnEnded():
                self._api_seconds += event.api_seconds
            case events.CallFinished(name="Edit" | "Write", result=result) if not result.is_error:
                self._count_lines(result.data)

    def _count_lines(self, change: object) -> None:
        match change:
            case {"type": "create", "content": str(text)}:
                self._added += len(text.splitlines())
            case {"structuredPatch": list(hunks)}:
                signs = [line[:1] for hunk in hunks for line in hunk["lines"]]
                self._added += signs.count("+")
                self._removed += signs.count("-")

    @property
    def totals(self) -> Json:
        return {
            "total_duration_ms": round(1000 * (time.monotonic() - self._began)),
            "total_api_duration_ms": round(1000 * self._api_seconds),
            "total_lines_added": self._added,
            "total_lines_removed": self._removed,
        }
