"""Git worktrees: the two tools, -w, isolated subagents, and coming back into one on resume."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from agent.core.feature import Around, Feature
from agent.core.session import Session
from agent.definitions import entries
from agent.options import Options
from tools.registry import Offer, lazily
from tools.text import Json

if TYPE_CHECKING:
    from agent.features.worktrees.placement import Placement


class Worktrees(Feature):
    def __init__(self, session: Session, options: Options, earlier: Worktrees | None) -> None:
        self._session = session
        self._name = None if earlier else options.worktree
        self._kept: Json | None = earlier._kept if earlier else None
        """The worktree that lasts through a /clear."""
        places, copies = session.config.places, session.config.policy.copies
        with suppress(OSError):
            present = (entry.path for entry in entries(places.project / ".claude/worktrees"))
            copies += [path for path in present if path not in (*copies, str(places.checkout))]

    def tools(self) -> Iterator[Offer]:
        for name in ("EnterWorktree", "ExitWorktree"):
            yield Offer(name, lazily(f"agent.features.worktrees.tools:{name}", lambda: self.placement))

    async def start(self) -> None:
        if self._name is not None or self._kept or self._session.file.latest("worktree"):
            await self.placement.start(self._name, self._kept)

    def place_subagent(self, child: Session, own_name: str, remark: Callable[[str], None]) -> Around:
        return self.placement.subagent(child, own_name, remark)

    async def close(self) -> None:
        """The policy outlasts this conversation."""
        session = self._session
        self._kept = session.file.latest("worktree") if session.end_reason == "clear" else None
        session.config.policy.move_to(session.config.places.launch)

    @cached_property
    def placement(self) -> Placement:
        from agent.features.worktrees.placement import Placement

        return Placement(self._session)
