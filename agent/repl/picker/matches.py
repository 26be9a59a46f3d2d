"""The sessions that fit what was typed. They are found newest first, a little at a time, so keys never wait."""

from __future__ import annotations

import time
from collections.abc import Iterator

from agent.core.session_outline import Said
from agent.repl.picker.prefilter import Prefilter
from agent.repl.picker.stored import Stored, folded


class Matches:
    def __init__(
        self, sessions: list[Stored], query: str, prefilter: Prefilter, *, everywhere: bool, branch: str
    ) -> None:
        self.found: list[Stored] = []
        self.passages: dict[Stored, list[Said]] = {}
        self.words = folded(query).split()
        self.is_complete = False
        self.looked_at = 0
        self.sessions = sessions
        self._prefilter, self._everywhere, self._branch = prefilter, everywhere, branch
        self._steps = self._search()

    @property
    def possible(self) -> list[Stored]:
        """All that a longer query could still find."""
        return self.found + self.sessions[self.looked_at :]

    def advance(self, wanted: int, seconds: float) -> bool:
        """Go on until there are that many. False if the time was up first."""
        deadline = time.thread_time() + seconds
        while len(self.found) < wanted and not self.is_complete:
            if time.thread_time() > deadline:
                return False
            next(self._steps, None)
        return True

    def _search(self) -> Iterator[None]:
        for one in self.sessions:
            if self._is_candidate(one) and (passages := (yield from one.search(self.words))) is not None:
                self.found.append(one)
                self.passages[one] = passages
            self.looked_at += 1
            self.is_complete = self.looked_at == len(self.sessions)
            yield
        self.is_complete = True

    def _is_candidate(self, one: Stored) -> bool:
        """What needs no file to be opened is asked first."""
        if self._prefilter.rules_out(one, self.words) or not (self._everywhere or one.is_here):
            return False
        return (not self._branch or one.branch == self._branch) and bool(one.title)
