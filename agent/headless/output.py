"""The front end of a run that nobody watches."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from agent.core import events
from agent.core.host import Answer, Approval
from agent.headless.messages import messages_for
from agent.options import Options
from agent.text import harmless, mend, new_uuid, to_json
from tools.base import Json

if TYPE_CHECKING:
    from agent.assemble.app import App


def complain(text: str) -> None:
    print(f"reins: {harmless(text)}", file=sys.stderr, flush=True)


class Output:
    can_ask = False
    watches_output = False

    def __init__(self, options: Options) -> None:
        self.app: App | None = None
        self.on_closed: Callable[[], object] = lambda: None
        """Told when nobody reads the output any more."""
        self._format = options.output_format
        self._verbose = options.verbose
        self._collected: list[Json] = []
        self._last: events.TurnEnded | None = None

    def show(self, event: events.Event) -> None:
        match event:
            case events.Notice():
                complain(event.text)
            case events.Retrying():
                complain(f"{event.reason}; attempt {event.attempt + 1} in {event.delay:.1f} s")
            case events.TurnEnded():
                self._last = event
                if event.ending != "completed":
                    complain(event.text)
        wanted = self._format == "stream-json" or (self._format == "json" and (self._verbose or event is self._last))
        if wanted and self.app:
            for message in messages_for(event, self.app):
                self.send(message | {"uuid": message.get("uuid") or new_uuid(), "session_id": self.app.session.file.id})

    async def approve(self, approval: Approval) -> Answer:
        return Answer(allow=False)

    def send(self, message: Json) -> None:
        if self._format == "stream-json":
            self._write(to_json(message))
        else:
            self._collected.append(message)

    def finish(self) -> None:
        """Text and json speak once, at the end."""
        if self._last and self._format == "json":
            self._write(to_json(self._collected if self._verbose else self._collected[-1]))
        elif self._last and self._format == "text":
            value = self._last.structured_output
            text = mend(self._last.text) if value is None else to_json(value).decode()
            self._write((harmless(text) if os.isatty(1) else text).encode())

    def _write(self, line: bytes) -> None:
        try:
            sys.stdout.buffer.write(line + b"\n")
            sys.stdout.buffer.flush()
        except OSError:
            self.on_closed()
