"""Reaching a user who is looking elsewhere: the terminal's title, and notifications."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agent.core.session_outline import names_a_subject, title_of
from agent.render.lines import fit, one_line
from agent.repl.terminal import Terminal
from agent.settings.layers import merged_value
from tools.text import single_spaced
from tools.variables import switch

if TYPE_CHECKING:
    from agent.repl.repl import Repl

LONG_TURN = 10
"""Seconds."""
PRESENT_SECONDS = 3
"""Whoever pressed a key this recently is watching."""
TITLE_COLUMNS, MESSAGE_COLUMNS = 60, 160


class Attention:
    def __init__(self, repl: Repl, terminal: Terminal) -> None:
        self._repl, self._terminal = repl, terminal
        self._task = ""
        self._questions = 0
        self._pressed_at = time.monotonic()
        self._reminder: asyncio.TimerHandle | None = None
        self._terminal.application.key_processor.before_key_press += self._pressed

    def settle_in(self, *, is_resumed: bool) -> None:
        """Take up the conversation that has just been opened."""
        session = self._repl.app.session
        has_task = is_resumed and not session.file.title  # A name is shown only if the setting lets it.
        self._task = title_of(session.file.read_from) if has_task else ""
        self.update()

    def prompted(self, text: str) -> None:
        """As in the picker, the task is the first prompt that names a subject."""
        if not names_a_subject(self._task) and names_a_subject(text):
            self._task = text[:400]
            self.update()

    def update(self) -> None:
        repl = self._repl
        if repl.opened and not switch(repl.config.env, "CLAUDE_CODE_DISABLE_TERMINAL_TITLE"):
            state = "? Waiting" if self._questions else "● Working" if repl.is_working else "Reins"
            self._terminal.set_title(f"{state} · {self._subject}")

    @contextmanager
    def question(self, text: str) -> Iterator[None]:
        self._questions += 1
        self.update()
        if not self._reminder:
            self._remind(text)
        try:
            yield
        finally:
            self._questions -= 1
            if self._reminder and not self._questions:
                self._reminder.cancel()
                self._reminder = None
            self.update()

    def turn_ended(self, seconds: float, *, failed: bool) -> None:
        if self._channel != "auto" or (seconds >= LONG_TURN and self._until_away <= 0):
            self.notify(f"{'Failed' if failed else 'Done'}: {self._subject}")

    def notify(self, text: str) -> None:
        self._terminal.send(notification(self._channel, _short(text, MESSAGE_COLUMNS), self._repl.config.env))

    def _remind(self, text: str) -> None:
        self._reminder = None
        if self._channel == "auto" and (wait := self._until_away) > 0:
            self._reminder = asyncio.get_running_loop().call_later(wait, self._remind, text)
        else:
            self.notify(text)

    def _pressed(self, _: object) -> None:
        self._pressed_at = time.monotonic()

    @property
    def _until_away(self) -> float:
        return self._pressed_at + PRESENT_SECONDS - time.monotonic()

    @property
    def _channel(self) -> str:
        """A value of the wrong type counts as none, since an error here would take a question or a turn with it."""
        value = merged_value(self._repl.config.layers, "preferredNotifChannel")
        return value if value and isinstance(value, str) else "auto"

    @property
    def _subject(self) -> str:
        app, config = self._repl.opened, self._repl.config
        shows_name = merged_value(config.layers, "terminalTitleFromRename") is not False
        name = app.session.file.title if app and shows_name else ""
        return _short(name or self._task or config.places.launch.name, TITLE_COLUMNS)


def notification(channel: str, text: str, env: Mapping[str, str]) -> str:
    """What to send to the terminal. `text` is one harmless line."""
    if channel == "notifications_disabled":
        return ""
    in_tmux, rings = bool(env.get("TMUX")), channel in ("terminal_bell", "iterm2_with_bell")
    sequences = {
        "terminal_bell": "",
        "iterm2": f"\x1b]9;Reins: {text}\x1b\\",
        "kitty": f"\x1b]99;i=reins:d=0;Reins\x1b\\\x1b]99;i=reins:p=body;{text}\x1b\\",
        "ghostty": f"\x1b]777;notify;Reins;{text.replace(';', ',')}\x1b\\",
    }
    if (kind := channel.removesuffix("_with_bell")) not in sequences:
        # Other terminals know iTerm2's sequence too. tmux may drop any of them, but marks a window that rings.
        known = _terminal_kind(env)
        kind, rings = known or ("terminal_bell" if env.get("TERM") == "linux" else "iterm2"), in_tmux or not known
    if (sequence := sequences[kind]) and in_tmux:
        sequence = "\x1bPtmux;" + sequence.replace("\x1b", "\x1b\x1b") + "\x1b\\"
    return sequence + ("\a" if rings else "")


def _terminal_kind(env: Mapping[str, str]) -> str:
    """tmux replaces `TERM` and `TERM_PROGRAM`, and passes the terminal's own variables on."""
    names = " ".join(env.get(name, "") for name in ("TERM", "TERM_PROGRAM", "LC_TERMINAL")).lower()
    signs = {"kitty": "KITTY_WINDOW_ID", "ghostty": "GHOSTTY_RESOURCES_DIR", "iterm2": "ITERM_SESSION_ID"}
    named = (kind for kind in signs if kind.removesuffix("2") in names)
    inherited = (kind for kind, variable in signs.items() if env.get("TMUX") and env.get(variable))
    return next(named, "") or next(inherited, "")


def _short(text: str, columns: int) -> str:
    return fit(one_line(single_spaced(text, 4 * columns)), columns)
