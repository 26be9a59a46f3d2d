"""Reins inside a program of your own. See docs/python-api.md."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any

from agent import UserError
from agent.assemble import open_app
from agent.core.build import configure
from agent.core.events import Event, Notice, TurnEnded
from agent.core.host import Answer, Approval
from agent.core.session import Session
from agent.features.local import local_server
from agent.options import Options
from tools.base import Call, Result, ToolError
from tools.registry import Offer
from tools.tool import Tool

__all__ = [
    "Answer",
    "Approval",
    "Call",
    "Event",
    "Options",
    "Result",
    "Session",
    "Tool",
    "ToolError",
    "TurnEnded",
    "UserError",
    "open_session",
]
Approver = Callable[[Approval], Awaitable[Answer]]


class _Callbacks:
    watches_output = False

    def __init__(self, on_event: Callable[[Event], None], approver: Approver | None) -> None:
        self.can_ask = approver is not None
        self._on_event = on_event
        self._approver = approver

    def show(self, event: Event) -> None:
        self._on_event(event)

    async def approve(self, approval: Approval) -> Answer:
        assert self._approver
        return await self._approver(approval)


@asynccontextmanager
async def open_session(
    options: Options | None = None,
    *,
    tools: Iterable[type[Tool[Any]]] = (),
    on_event: Callable[[Event], None] = lambda event: None,
    approve: Approver | None = None,
) -> AsyncIterator[Session]:
    """A session with the user's settings, as the command would have it. Without `approve`, what would ask is denied."""
    options = options or Options()
    config = configure(options)
    with local_server(options, config, None, lambda line: on_event(Notice(line))) as local:
        async with open_app(options, config, _Callbacks(on_event, approve), local) as app:
            for tool in tools:
                app.session.toolbox.add(Offer(tool.name, tool, deferred=False, builtin=False))
            if app.mcp:
                await app.mcp.ready()
            yield app.session
