"""The time and the lines that a conversation has taken."""

from __future__ import annotations

import time

from agent.core import events
from tools.base import Result
from tools.display import Diff, line_counts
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
            case events.CallFinished(name="Edit" | "Write", result=Result(is_error=False, display=Diff() as diff)):
                added, removed = line_counts(diff)
                self._added += added
                self._removed += removed

    @property
    def totals(self) -> Json:
        return {
            "total_duration_ms": round(1000 * (time.monotonic() - self._began)),
            "total_api_duration_ms": round(1000 * self._api_seconds),
            "total_lines_added": self._added,
            "total_lines_removed": self._removed,
        }
