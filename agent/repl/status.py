"""The row under the draft: mode, model, context and cost, or the user's own `statusLine`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from agent import __version__
from agent.repl.render.lines import (
    CYAN,
    DIM,
    GREEN,
    MAGENTA,
    RED,
    YELLOW,
    count,
    fit,
    one_line,
    only_styles,
    paint,
    width,
)
from agent.text import to_json

if TYPE_CHECKING:
    from agent.assemble.app import App

MODES = {
    "default": ("asks first", DIM),
    "acceptEdits": ("accepts edits", GREEN),
    "plan": ("plan mode", CYAN),
    "dontAsk": ("never asks", YELLOW),
    "auto": ("auto mode", MAGENTA),
    "bypassPermissions": ("permissions bypassed", RED),
}


def status_row(app: App, hint: str, columns: int) -> str:
    """Where the window is narrow, the hint goes first, and then the facts from the end."""
    session = app.session
    model, running = session.model, len(session.workspace.tasks.running)
    used = 100 * session.context.history.tokens // model.info.context_window
    facts = [
        paint(*MODES[session.workspace.policy.mode]),
        *[paint(count(running, "background task"), YELLOW)] * bool(running),
        paint(one_line(f"{model.info.name or model.info.id[-40:]} {model.tuning.effort or ''}".strip()), DIM),
        paint(f"{used}% context", YELLOW if used >= 70 else DIM),
        *[paint(f"${model.provider.ledger.dollars:.2f}", DIM)] * bool(model.info.price),
    ]
    row = "  " + paint(" · ", DIM).join(facts)
    gap = columns - width(row) - width(hint) - 1
    return row + " " * gap + paint(hint, DIM) if gap >= 2 else fit(row, columns)


class Setting(Struct):
    command: str = ""
    padding: int = 0


class StatusLine:
    """Runs the user's command when something has changed, and never on a timer."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._stale = asyncio.Event()

    def invalidate(self) -> None:
        self._stale.set()

    async def keep(self, app: App, setting: Setting, changed: Callable[[], None]) -> None:
        from tools.shell.process import run

        workspace, argv = app.session.workspace, ["/bin/sh", "-c", setting.command]
        while True:
            self._stale.clear()
            try:
                done = await run(argv, cwd=workspace.cwd, env=workspace.env, stdin=_facts(app), timeout=5, limit=8000)
                text = done.stdout.decode(errors="replace")
            except OSError as error:
                text = f"statusLine: {error}"
            margin = " " * (2 + min(setting.padding, 40))
            self.lines = [margin + only_styles(line) for line in text.strip("\n").splitlines()[:4]]
            changed()
            await self._stale.wait()
            await asyncio.sleep(0.3)


def _facts(app: App) -> bytes:
    session = app.session
    info, tokens, cwd = session.model.info, session.context.history.tokens, session.workspace.cwd
    used = round(100 * tokens / info.context_window)
    spent = [spending.usage for spending in session.model.provider.ledger.by_model.values()]
    facts = {
        "session_id": session.file.id,
        "transcript_path": session.file.path,
        "cwd": cwd,
        "version": __version__,
        "model": {"id": info.id, "display_name": info.name or info.id},
        "workspace": {"current_dir": cwd, "project_dir": session.workspace.root},
        "cost": {"total_cost_usd": session.model.provider.ledger.dollars},
        "context_window": {
            "context_window_size": info.context_window,
            "total_input_tokens": sum(usage.prompt_tokens for usage in spent),
            "total_output_tokens": sum(usage.output_tokens for usage in spent),
            "used_percentage": used,
            "remaining_percentage": 100 - used,
        },
    }
    return to_json(facts)
