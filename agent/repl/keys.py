"""What each key does. Line editing, history search and vi mode are prompt_toolkit's own."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition, Filter, has_focus, vi_insert_mode, vi_mode, vi_navigation_mode
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyPressEvent
from prompt_toolkit.key_binding.vi_state import InputMode
from prompt_toolkit.keys import Keys

from agent.repl import outside
from agent.repl.attachments import save_clipboard_image
from agent.repl.auto_mode import sandbox_works
from agent.repl.pager import Pager

if TYPE_CHECKING:
    from agent.assemble import App
    from agent.repl.repl import Repl

TWICE_SECONDS = 1.0
CYCLE = ("default", "acceptEdits", "plan", "auto")
SHIFT_ENTER = ("\x1b[13;2u", "\x1b[27;2;13~")
HELP = (
    ("Enter", "Send. While Reins works: join the turn at its next step"),
    ("Ctrl+Q", "Queue for after the turn. Up takes queued text back"),
    ("\\ Enter, Ctrl+J, Alt+Enter", "New line, as is Shift+Enter where the terminal reports it"),
    ("Esc", "Stop the turn and keep its work"),
    ("Esc Esc", "Clear the draft or, with none, rewind"),
    ("Tab", "Complete or, with no draft, review the last turn's changes"),
    ("Shift+Tab", "Next permission mode"),
    ("/  @  !", "Commands, files, your own shell command"),
    ("Up, Down, Ctrl+R", "History, and its search"),
    ("Ctrl+G", "Write the draft in $EDITOR"),
    ("Ctrl+S", "Stash the draft, or bring it back"),
    ("Ctrl+V", "Paste an image"),
    ("Ctrl+O", "The whole transcript"),
    ("Ctrl+T", "Hide or show the checklist"),
    ("Ctrl+B", "Move the running command to the background"),
    ("Ctrl+L, Ctrl+Z", "Redraw, suspend"),
    ("Ctrl+C, Ctrl+D", "Stop or clear. Twice to leave"),
)


class Keyboard:
    def __init__(self, repl: Repl) -> None:
        self.repl, self.screen, self.draft, self.menu = repl, repl.screen, repl.draft, repl.suggestions
        self.shows_help = False
        self._armed = ("", 0.0)
        self._in_burst = False
        ANSI_SEQUENCES.update(dict.fromkeys(SHIFT_ENTER, Keys.ControlJ))
        self._processor = self.screen.terminal.application.key_processor
        # Alt+B arrives as Esc and B together. An Esc with nothing behind it need not wait to find out.
        self._alone = Condition(lambda: not self._processor.input_queue)
        self._bind_draft()
        self._bind_dialog()
        self._bind_pager()
        self._bind("c-z", lambda: self.screen.terminal.application.suspend_to_background())
        self._bind("c-l", lambda: self.screen.terminal.application.renderer.clear())
        self._bind("c-o", self._toggle_transcript)
        self.draft.buffer.on_text_changed += lambda _: setattr(self, "shows_help", False)

    @property
    def hint(self) -> str:
        """What a second press of the last key would do."""
        hint, at = self._armed
        if (left := at + TWICE_SECONDS - time.monotonic()) <= 0 or self.draft.changed_at > at:
            return ""
        self.screen.terminal.refresh(left)
        return hint

    def _bind(self, keys: str, act: Callable[[], object], when: Filter | bool = True) -> None:
        for sequence in keys.split(", "):
            eager = self._alone if sequence == "escape" else True
            self.screen.keys.add(*sequence.split(), filter=when, eager=eager)(self._guarded(lambda event: act()))

    def _guarded(self, act: Callable[[KeyPressEvent], object]) -> Callable[[KeyPressEvent], None]:
        def handle(event: KeyPressEvent) -> None:
            with self.repl.reporting():
                act(event)

        return handle

    def _bind_draft(self) -> None:
        repl, draft, buffer, bind = self.repl, self.draft, self.draft.buffer, self._bind
        drafting = has_focus(buffer)
        empty = drafting & Condition(lambda: not buffer.text)
        suggesting = drafting & Condition(lambda: bool(self.menu.items))
        self.screen.keys.add(Keys.BracketedPaste, filter=drafting)(lambda event: draft.paste(event.data))
        bind("enter", self._enter, drafting)
        bind("c-j", lambda: buffer.insert_text("\n"), drafting)
        bind("escape enter", lambda: buffer.insert_text("\n"), drafting & ~vi_mode)
        bind("c-q", lambda: self._send(joins_turn=False), drafting)
        bind("escape", self._escape, drafting & (~vi_mode | self._alone))
        bind("c-c, <sigint>", self._interrupt, drafting)
        bind("c-d", self._end_of_input, empty)
        bind("tab", self._tab, drafting)
        bind("s-tab", self._next_mode, drafting)
        bind("up", repl.take_back, drafting & Condition(self._can_take_back))
        bind("up, c-p", lambda: self.menu.move(-1), suggesting)
        bind("down, c-n", lambda: self.menu.move(1), suggesting)
        bind("c-g, c-x c-e", lambda: repl.spawn(outside.edit_draft(repl)), drafting)
        bind("c-t", lambda: setattr(repl.view, "shows_checklist", not repl.view.shows_checklist), drafting)
        bind("c-s", draft.swap_stash, drafting)
        bind("c-v", lambda: repl.spawn(self._paste_image()), drafting)
        bind("c-b", self._to_background, drafting & Condition(lambda: bool(repl.view.calls)))
        bind("?", self._toggle_help, empty & self._alone & ~vi_navigation_mode)
        bind("backspace", self._delete_paste, drafting & Condition(lambda: bool(draft.paste_at_cursor)))

    def _bind_dialog(self) -> None:
        screen, entry = self.screen, self.screen.entry
        asking = Condition(lambda: screen.dialog is not None)

        def handle(event: KeyPressEvent) -> None:
            assert screen.dialog
            dialog, key = screen.dialog, event.key_sequence[0].key
            if key in (Keys.Escape, Keys.ControlC):
                dialog.back()
            elif key == Keys.ControlM:
                dialog.confirm(entry.text if dialog.entry else "")
            elif key == Keys.ControlI:
                dialog.comment()
            elif key in (Keys.Up, Keys.ControlP, Keys.Down, Keys.ControlN):
                dialog.move(-1 if key in (Keys.Up, Keys.ControlP) else 1)
            elif key == Keys.BracketedPaste and (asks := dialog.entry or (dialog.current and dialog.current.asks)):
                dialog.entry = asks  # An API key that is pasted early must not land in the draft.
                entry.insert_text(" ".join(event.data.split()))
            elif key == Keys.BracketedPaste:
                self.draft.paste(event.data)
            elif len(key) > 1 or not dialog.comments:
                dialog.press(key)
            elif any(len(press.key) == 1 for press in self._processor.input_queue) or not dialog.press(key):
                screen.hold_question()  # The user is writing, and has not seen it.
                self.draft.buffer.insert_text(key)

        screen.keys.add(Keys.Any, filter=asking & Condition(lambda: not screen.entry_prompt), eager=True)(handle)
        for key in ("c-c", "enter", "tab", "up", "down", "c-p", "c-n", Keys.BracketedPaste):
            screen.keys.add(key, filter=asking, eager=True)(handle)
        screen.keys.add("escape", filter=asking, eager=self._alone)(handle)

    def _bind_pager(self) -> None:
        screen = self.screen
        paging = Condition(lambda: screen.pager is not None)
        reading = paging & Condition(lambda: not screen.entry_prompt)

        def enter(text: str) -> None:
            assert screen.pager
            screen.pager.enter(text)
            screen.entry.reset()

        def press(event: KeyPressEvent) -> None:
            assert screen.pager
            screen.pager.press(event.key_sequence[0].key)

        screen.keys.add(Keys.Any, filter=reading, eager=True)(press)
        self._bind("q, escape, c-c", lambda: screen.page(None), reading)
        self._bind("enter", lambda: enter(screen.entry.text), paging & ~reading)
        self._bind("escape, c-c", lambda: enter(""), paging & ~reading)

    def _enter(self) -> None:
        buffer, behind = self.draft.buffer, self._processor.input_queue
        # Without bracketed paste, a paste is a burst of keys: an Enter within it, or at its end, is a new line.
        was_in_burst, self._in_burst = self._in_burst, any(press.key != Keys.CPRResponse for press in behind)
        if self._in_burst or was_in_burst:
            buffer.insert_text("\n")
            self._in_burst = any(press.key == Keys.ControlM for press in behind)
        elif buffer.document.char_before_cursor == "\\" and buffer.cursor_position:
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif not self.menu.items or self.menu.is_stale or self.menu.is_typed_out or self.menu.accept():
            self._send(joins_turn=True)

    def _send(self, *, joins_turn: bool) -> None:
        if self.draft.buffer.text.strip():
            text = self.draft.take()
            self.menu.close()
            self.screen.terminal.application.vi_state.reset()
            self.repl.submit(text, joins_turn=joins_turn)

    def _escape(self) -> None:
        if self.menu.items or self.shows_help:
            self.menu.close()
            self.shows_help = False
        elif vi_insert_mode() and not (self.repl.is_busy and not self.draft.buffer.text):
            self.draft.buffer.cursor_left()
            self.screen.terminal.application.vi_state.input_mode = InputMode.NAVIGATION
        elif self.repl.is_busy:
            self.repl.interrupt()
        elif vi_mode() and self.draft.buffer.text:
            self.screen.terminal.application.vi_state.operator_func = None
        elif self.draft.buffer.text:
            if self._twice("Esc again to clear"):
                self.draft.take()
        elif self._twice("Esc again to rewind"):
            self.repl.submit("/rewind")

    def _interrupt(self) -> None:
        if self.screen.terminal.is_lent:
            return
        if self._twice("Ctrl+C again to leave"):
            self.repl.leave()
        elif self.repl.is_busy:
            self.repl.interrupt()
        else:
            self.draft.take()
            self.menu.close()

    def _end_of_input(self) -> None:
        if self._twice("Ctrl+D again to leave"):
            self.repl.leave()

    def _twice(self, hint: str) -> bool:
        again = self.hint == hint
        self._armed = ("", 0) if again else (hint, time.monotonic())
        return again

    def _tab(self) -> None:
        if any(press.key != Keys.CPRResponse for press in self._processor.input_queue):
            self.draft.buffer.insert_text("\t")
        elif self.menu.items:
            self.menu.accept()
        elif self.draft.paste_at_cursor:
            self.draft.unfold()
        elif self.repl.review and not self.draft.buffer.text and not self.repl.is_busy:
            self.screen.page(self.repl.review)
        else:
            self.menu.complete_path()

    def _next_mode(self) -> None:
        if app := self.repl.opened:
            modes = [*CYCLE, *["bypassPermissions"] * app.may_bypass]
            if self.repl.first_mode not in modes:
                modes.append(self.repl.first_mode)
            mode = app.config.policy.mode
            following, after, *_ = modes[modes.index(mode) + 1 :] + modes if mode in modes else modes
            if following == "auto" and self.repl.first_mode != "auto":
                self.repl.spawn(self._try_auto(app, mode, after))
            else:
                app.set_mode(following)

    async def _try_auto(self, app: App, mode: str, otherwise: str) -> None:
        works = await sandbox_works(app)
        if app.config.policy.mode == mode:
            app.set_mode("auto" if works else otherwise)

    def _can_take_back(self) -> bool:
        return bool(self.repl.queued) and self.draft.buffer.document.on_first_line

    def _toggle_transcript(self) -> None:
        screen = self.screen
        screen.page(None if screen.pager else Pager("Transcript", screen.transcript, from_end=True))

    def _toggle_help(self) -> None:
        self.shows_help = not self.shows_help

    def _delete_paste(self) -> None:
        self.draft.buffer.delete_before_cursor(len(self.draft.paste_at_cursor))

    def _to_background(self) -> None:
        if not self.repl.app.builtin_tools.users_shell.move_to_background():
            self.draft.buffer.cursor_left()

    async def _paste_image(self) -> None:
        path = await save_clipboard_image(self.repl.app.session.workspace)
        gap = " " if self.draft.buffer.document.text_before_cursor[-1:].strip() else ""
        self.draft.buffer.insert_text(f"{gap}{shlex.quote(str(path))} ")
