"""The rows around the draft: what is queued above it, and suggestions, key help or the status below."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct, convert, field
from prompt_toolkit.filters import vi_mode, vi_navigation_mode, vi_selection_mode

from agent.core import events
from agent.core.tally import Tally
from agent.render.console import draw, grid, plain
from agent.render.lines import CYAN, DIM, GREEN, MAGENTA, RED, YELLOW, fit, indent, one_line, only_styles, paint, width
from agent.repl.keys import Keyboard
from agent.repl.screen import Screen
from agent.repl.status_facts import status_facts
from agent.repl.suggestions import Suggestions
from agent.repl.team import team_rows
from agent.text import money
from tools.shell.process import run
from tools.text import plural

if TYPE_CHECKING:
    from agent.assemble import App
    from agent.repl.repl import Repl

MODES = {
    "default": ("asks first", DIM),
    "acceptEdits": ("accepts edits", GREEN),
    "plan": ("plan mode", CYAN),
    "dontAsk": ("never asks", YELLOW),
    "auto": ("auto mode", MAGENTA),
    "bypassPermissions": ("permissions bypassed", RED),
}

QUEUE_ROWS = 4


def status_row(app: App, hint: str, columns: int) -> str:
    """Where the window is narrow, the hint goes first, and then the facts from the end."""
    session = app.session
    model, running = session.model, len(session.workspace.tasks.running)
    used = 100 * session.history.tokens // model.info.context_window
    facts = [
        paint(*MODES[session.workspace.policy.mode]),
        *([paint(plural(running, "background task"), YELLOW)] if running else []),
        paint(one_line(f"{model.info.name or model.info.id[-40:]} {model.tuning.effort or ''}".strip()), DIM),
        paint(f"{used}% context", YELLOW if used >= 70 else DIM),
        *([paint(money(model.provider.ledger.dollars, 2), DIM)] if model.info.price else []),
    ]
    row = "  " + paint(" · ", DIM).join(facts)
    gap = columns - width(row) - width(hint) - 1
    return row + " " * gap + paint(hint, DIM) if gap >= 2 else fit(row, columns)


class Setting(Struct):
    command: str = ""
    padding: int = 0
    refresh_seconds: float | None = field(default=None, name="refreshInterval")


def _permitted_setting(app: App) -> Setting:
    """It is a command like a hook's, and is turned off with those."""
    config = app.config
    if config.hook_sources == "none":
        return Setting()
    if config.hook_sources == "managed" or app.options.safe_mode:
        return convert(config.managed("statusLine", Setting) or {}, Setting)
    return config.get("statusLine", Setting, Setting())


class StatusLine:
    """Runs the user's command when something has changed, and on a timer only if the setting asks for one."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.tally = Tally()
        self.vim_mode = ""
        self._stale = asyncio.Event()

    def invalidate(self) -> None:
        self._stale.set()

    async def keep(self, app: App, setting: Setting, changed: Callable[[], None]) -> None:
        workspace, argv = app.session.workspace, ["/bin/sh", "-c", setting.command]
        pause = max(setting.refresh_seconds, 1) if setting.refresh_seconds else None
        while True:
            self._stale.clear()
            facts = await status_facts(app, self.tally, self.vim_mode)
            try:
                done = await run(argv, cwd=workspace.cwd, env=workspace.env, stdin=facts, timeout=5, limit=8000)
                text = done.stdout.decode(errors="replace")
            except OSError as error:
                text = f"statusLine: {error}"
            margin = " " * (2 + min(setting.padding, 40))
            self.lines = [margin + only_styles(line) for line in text.strip("\n").splitlines()[:4]]
            changed()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), pause)
            await asyncio.sleep(0.3)


def _vim_mode() -> str:
    if not vi_mode():
        return ""
    return "VISUAL" if vi_selection_mode() else "NORMAL" if vi_navigation_mode() else "INSERT"


def key_help(keyboard: Keyboard, columns: int) -> list[str]:
    rows = ((plain(keys, CYAN), plain(meaning)) for keys, meaning in keyboard.help())
    return indent(draw(columns - 2, grid(rows)), "  ")


class Footer:
    def __init__(self, repl: Repl, screen: Screen, menu: Suggestions, keyboard: Keyboard) -> None:
        self._repl, self._menu, self._keyboard = repl, menu, keyboard
        self._status_line = StatusLine()
        self._keeper: asyncio.Task[None] | None = None
        screen.above, screen.below = self._above, self._below

    def watch(self, app: App) -> None:
        if self._keeper:
            self._keeper.cancel()
        self._status_line.lines = []
        if (setting := _permitted_setting(app)).command:
            self._keeper = self._repl.spawn(self._status_line.keep(app, setting, self._repl.screen.terminal.refresh))

    def start_counting(self) -> None:
        self._status_line.tally = Tally()

    def follow(self, event: events.Event) -> None:
        self._status_line.tally.count(event)
        app, view = self._repl.opened, self._repl.view
        if app and app.subagents.team and (listing := app.session.workspace.checklist.listing()) != view.checklist:
            view.follow_checklist(listing)  # Teammates change it too.
            self._repl.screen.terminal.refresh()

    def changed(self) -> None:
        self._status_line.invalidate()

    def _above(self, columns: int) -> list[str]:
        repl = self._repl
        lines = repl.view.live(columns)
        if repl.is_busy and (queued := repl.queued):
            lines.append("")
            for prompt in queued[-QUEUE_ROWS:]:
                when = "next step" if prompt.joins_turn else "afterwards"
                lines.append(fit(f"  {paint(f'{when} ›', DIM)} {one_line(prompt.text[:columns])}", columns))
            lines.append(paint(fit(f"  {len(queued)} queued · Up to edit", columns), DIM))
        return lines

    def _below(self, columns: int) -> list[str]:
        repl = self._repl
        if (mode := _vim_mode()) != self._status_line.vim_mode:
            self._status_line.vim_mode = mode
            self.changed()
        if self._menu.items:
            return self._menu.rows(columns)
        if self._keyboard.shows_help:
            return key_help(self._keyboard, columns)
        if urgent := self._keyboard.hint:
            return ["", paint(fit(f"  {urgent}", columns), YELLOW)]
        if not repl.opened:
            return []
        own = [fit(line, columns) for line in self._status_line.lines]
        teammates = team_rows(team, columns) if (team := repl.opened.subagents.team) else []
        return ["", *teammates, status_row(repl.opened, self._hint(), columns), *own]

    def _hint(self) -> str:
        draft = self._repl.draft
        if vi_navigation_mode():
            return "NORMAL"
        if draft.paste_at_cursor:
            return "Tab unfolds the paste"
        if draft.buffer.text.startswith("!"):
            return "runs in your shell"
        if draft.stashed:
            return "Ctrl+S brings back the stash"
        if draft.buffer.text or self._repl.is_working:  # The row of the activity has the keys that matter then.
            return ""
        return "Tab to review" if self._repl.review and not self._repl.is_busy else "? for keys"
