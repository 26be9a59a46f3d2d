"""What each key does. Line editing, history search and vi mode are prompt_toolkit's own."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from prompt_toolkit import search
from prompt_toolkit.filters import (
    Always,
    Condition,
    Filter,
    has_focus,
    is_searching,
    vi_mode,
    vi_navigation_mode,
)
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyPressEvent
from prompt_toolkit.key_binding.vi_state import InputMode
from prompt_toolkit.keys import Keys

from agent.repl import outside
from agent.repl.attachments import save_clipboard_image
from agent.repl.auto_mode import sandbox_works
from agent.repl.keymap import CTRL_ENTER, FILE, SHIFT_ENTER, Binding, Keymap
from agent.repl.pager import Pager
from agent.repl.screen import Screen
from agent.repl.suggestions import Suggestions
from agent.repl.team import send_to_teammate
from agent.settings.load import stamp
from tools.text import single_spaced

if TYPE_CHECKING:
    from agent.assemble import App
    from agent.repl.repl import Repl

TWICE_SECONDS = 1.0
CYCLE = ("default", "acceptEdits", "plan", "auto")
HELP = (
    ("chat:submit", "Send, or join the turn at its next step"),
    ("chat:queue", "Queue for after the turn. Up takes it back"),
    ("chat:newline", "New line, as is \\ Enter"),
    ("chat:cancel", "Stop. Twice: clear the draft, or rewind"),
    ("Tab", "Complete. With no draft: review the changes"),
    ("chat:cycleMode", "Next permission mode"),
    ("chat:modelPicker", "Change the model"),
    ("/  @  !", "Commands, files, your own shell command"),
    ("history:previous history:next history:search", "History, and its search"),
    ("chat:externalEditor", "Write the draft in $EDITOR"),
    ("chat:stash", "Stash the draft, or bring it back"),
    ("chat:imagePaste", "Paste an image"),
    ("chat:undo", "Undo a change to the draft"),
    ("app:toggleTranscript", "The whole transcript"),
    ("app:toggleTodos", "Hide or show the checklist"),
    ("task:background", "Move the running command to the background"),
    ("app:redraw chat:clearInput chat:clearScreen", "Lay the recent conversation out again"),
    ("Ctrl+Z", "Suspend"),
    ("Ctrl+C, Ctrl+D", "Stop or clear. Twice to leave"),
)
"""Actions, whose keys the user may change, or else fixed keys."""
_DIALOG_KEYS = {
    Keys.ControlM: ("confirm:yes", "select:accept"),
    Keys.Escape: ("confirm:no", "select:cancel"),
    Keys.Up: ("confirm:previous", "select:previous"),
    Keys.Down: ("confirm:next", "select:next"),
    Keys.ControlI: ("confirm:nextField",),
    Keys.BackTab: ("confirm:cycleMode",),
    " ": ("confirm:toggle",),
}
_Action = tuple[Callable[[], object], Filter]
"""What it does, and when it can."""
_always: Filter = Always()


class Keyboard:
    def __init__(self, repl: Repl, screen: Screen, menu: Suggestions) -> None:
        self.repl, self.screen, self.draft, self.menu = repl, screen, screen.draft, menu
        self.shows_help = False
        self._armed = ("", 0.0)
        self._in_burst = False
        ANSI_SEQUENCES.update(dict.fromkeys(("\x1b[13;2u", "\x1b[27;2;13~"), Keys(SHIFT_ENTER)))
        self._processor = self.screen.terminal.application.key_processor
        # Alt+B arrives as Esc and B together. An Esc with nothing behind it need not wait to find out.
        self._alone = Condition(lambda: not self._processor.input_queue)
        self._bind_draft()
        self._bind_dialog()
        self._bind_pager()
        self._bind("c-z", self.screen.terminal.suspend)
        self._actions, self._contexts = self._list_actions(), self._list_contexts()
        folders = () if repl.options.safe_mode else (repl.config.places.claude, repl.config.places.state)
        self._files = [folder / FILE for folder in folders]
        self._stamps: list[object] | None = None
        self._mapped: list[Callable[[KeyPressEvent], None]] = []
        self.draft.buffer.on_text_changed += lambda _: setattr(self, "shows_help", False)
        self.follow_files()
        self._processor.before_key_press += lambda _: self.follow_files()

    @property
    def hint(self) -> str:
        """What a second press of the last key would do."""
        hint, at = self._armed
        if (left := at + TWICE_SECONDS - time.monotonic()) <= 0 or self.draft.changed_at > at:
            return ""
        self.screen.terminal.refresh(left)
        return hint

    def help(self) -> list[tuple[str, str]]:
        rows = [(", ".join(self.keymap.labels(*keys.split())) if ":" in keys else keys, what) for keys, what in HELP]
        commands = [one for one in self.keymap.bindings if one.action and one.action.startswith("command:")]
        rows += [(one.label, str(one.action).replace("command:", "/", 1)) for one in commands]
        return [(keys, what) for keys, what in rows if keys]

    def follow_files(self) -> None:
        """Take up the key bindings anew if a file has changed."""
        if (stamps := [*map(stamp, self._files)]) == self._stamps:
            return
        self._stamps, self.keymap = stamps, Keymap(self._files, list(self._actions))
        for fault in self.keymap.faults:
            self.screen.say(fault, "warning")
        while self._mapped:
            self.screen.keys.remove(self._mapped.pop())
        bindings = self.keymap.bindings
        ctrl_enter = Keys(CTRL_ENTER) if any(CTRL_ENTER in one.keys for one in bindings) else Keys.ControlM
        ANSI_SEQUENCES.update(dict.fromkeys(("\x1b[13;5u", "\x1b[27;5;13~"), ctrl_enter))
        prefixes = {one.keys[:end] for one in bindings if one.action for end in range(1, len(one.keys))}
        for binding in bindings:
            self._map(binding, self._alone if binding.keys == ("escape",) else binding.keys not in prefixes)

    def _map(self, binding: Binding, eager: Filter | bool) -> None:
        keys, action, when = binding.keys, binding.action, self._contexts[binding.context]
        is_text, at_prompt = len(keys[0]) == 1, binding.context not in ("Confirmation", "Select", "Transcript")
        act: Callable[[], object]
        if action is None:
            if (len(keys) > 1 and keys[0] != "escape") or (is_text and at_prompt):
                return  # A chord's first key is free again, and a letter is typed.
            act, can = (lambda: None), _always
        elif action.startswith("command:"):
            act, can = partial(self.repl.submit, action.replace("command:", "/", 1)), self._contexts["Chat"]
        else:
            act, can = self._actions[action]
        if is_text:  # Not within a paste, or a dialog's text field.
            when &= self._alone & Condition(lambda: not self.screen.entry_prompt)
        if keys[0] == "escape" and at_prompt:  # Vi needs Esc to leave insert mode.
            leaves_insert = len(keys) == 1 and action in ("chat:cancel", "autocomplete:dismiss")
            when &= ~vi_mode | self._alone if leaves_insert else ~vi_mode
        self._mapped.append(handler := self._guarded(lambda event: act()))
        self.screen.keys.add(*keys, filter=when & can, eager=eager, save_before=lambda _: action != "chat:undo")(
            handler
        )

    def _list_contexts(self) -> dict[str, Filter]:
        screen, drafting = self.screen, has_focus(self.draft.buffer)
        return {
            "Global": _always,
            "Chat": drafting,
            "Task": drafting & Condition(lambda: bool(self.repl.view.calls)),
            "Help": drafting & Condition(lambda: self.shows_help),
            "Autocomplete": drafting & Condition(lambda: bool(self.menu.items)),
            "HistorySearch": is_searching,
            "Confirmation": Condition(lambda: screen.dialog is not None),
            "Select": Condition(lambda: screen.dialog is not None and not screen.dialog.comments),
            "Transcript": Condition(lambda: isinstance(screen.pager, Pager) and not screen.entry_prompt),
        }

    def _list_actions(self) -> dict[str, _Action]:
        repl, screen, buffer, back = self.repl, self.screen, self.draft.buffer, search.SearchDirection.BACKWARD
        drafting, asking = has_focus(buffer), Condition(lambda: screen.dialog is not None)
        at_prompt: dict[str, Callable[[], object]] = {
            "app:interrupt": self._interrupt,
            "app:exit": self._end_of_input,
            "app:toggleTodos": lambda: setattr(repl.view, "shows_checklist", not repl.view.shows_checklist),
            "chat:submit": self._enter,
            "chat:queue": lambda: self._send(joins_turn=False),
            "chat:newline": lambda: buffer.insert_text("\n"),
            "chat:cancel": self._escape,
            "chat:cycleMode": self._next_mode,
            "chat:modelPicker": lambda: repl.submit("/model"),
            "chat:undo": buffer.undo,
            "chat:externalEditor": lambda: repl.spawn(outside.edit_draft(repl)),
            "chat:stash": self.draft.swap_stash,
            "chat:imagePaste": lambda: repl.spawn(self._paste_image()),
            "history:previous": lambda: repl.take_back() if self._can_take_back() else buffer.auto_up(),
            "history:next": buffer.auto_down,
            "task:background": self._to_background,
            "help:dismiss": lambda: setattr(self, "shows_help", False),
            "autocomplete:accept": self._tab,
            "autocomplete:dismiss": self.menu.close,
            "autocomplete:previous": lambda: self.menu.move(-1),
            "autocomplete:next": lambda: self.menu.move(1),
        }
        actions: dict[str, _Action] = {name: (act, drafting) for name, act in at_prompt.items()}
        for key, names in _DIALOG_KEYS.items():
            actions |= dict.fromkeys(names, (partial(self._in_dialog, key), asking))
        redraw = (self._redraw, _always)
        return actions | {
            **dict.fromkeys(("app:redraw", "chat:clearInput", "chat:clearScreen"), redraw),
            "app:toggleTranscript": (self._toggle_transcript, _always),
            "transcript:exit": (lambda: screen.page(None), _always),
            "history:search": (lambda: search.start_search(direction=back), drafting & ~vi_navigation_mode),
            "historySearch:next": (lambda: search.do_incremental_search(back), is_searching),
            "historySearch:accept": (search.accept_search, is_searching),
            "historySearch:execute": (search.accept_search, is_searching),
            "historySearch:cancel": (search.stop_search, is_searching),
        }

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
        draft, buffer, bind = self.draft, self.draft.buffer, self._bind
        drafting = has_focus(buffer)
        empty = drafting & Condition(lambda: not buffer.text)
        self.screen.keys.add(Keys.BracketedPaste, filter=drafting)(lambda event: draft.paste(event.data))
        bind("c-c, <sigint>", self._interrupt, drafting)
        bind("c-d", self._end_of_input, empty)
        bind("tab", self._tab, drafting)
        bind("?", self._toggle_help, empty & self._alone & ~vi_navigation_mode)
        bind("backspace", self._delete_paste, drafting & Condition(lambda: bool(draft.paste_at_cursor)))

    def _bind_dialog(self) -> None:
        screen = self.screen
        asking = Condition(lambda: screen.dialog is not None)

        def handle(event: KeyPressEvent) -> None:
            self._in_dialog(event.key_sequence[0].key, event.data)

        screen.keys.add(Keys.Any, filter=asking & Condition(lambda: not screen.entry_prompt), eager=True)(handle)
        for key in ("c-c", "enter", "tab", "up", "down", "c-p", "c-n", Keys.BracketedPaste):
            screen.keys.add(key, filter=asking, eager=True)(handle)
        screen.keys.add("escape", filter=asking, eager=self._alone)(handle)

    def _in_dialog(self, key: str, data: str = "") -> None:
        screen, entry = self.screen, self.screen.entry
        assert screen.dialog
        dialog = screen.dialog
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
            entry.insert_text(single_spaced(data))
        elif key == Keys.BracketedPaste:
            self.draft.paste(data)
        elif len(key) > 1 or not dialog.yields_to_typing:
            dialog.press(key)
        elif any(len(press.key) == 1 for press in self._processor.input_queue) or not dialog.press(key):
            screen.hold_question()  # The user is writing, and has not seen it.
            self.draft.buffer.insert_text(key)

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
            if not send_to_teammate(self.repl, text):
                self.repl.submit(text, joins_turn=joins_turn)

    def _escape(self) -> None:
        if self.menu.items or self.shows_help:
            self.menu.close()
            self.shows_help = False
        elif vi_mode() and not vi_navigation_mode() and (self.draft.buffer.text or not self.repl.is_busy):
            self._to_normal_mode()
        elif self.repl.is_busy:
            self.repl.interrupt()
        elif self.draft.buffer.text:
            if not vi_mode() and self._twice("Esc again to clear"):
                self.draft.take()
        elif self._twice("Esc again to rewind"):
            self.repl.submit("/rewind")

    def _to_normal_mode(self) -> None:
        state = self.screen.terminal.application.vi_state
        if state.input_mode in (InputMode.INSERT, InputMode.REPLACE):
            self.draft.buffer.cursor_left()
        self.draft.buffer.exit_selection()
        state.input_mode = InputMode.NAVIGATION  # This also drops an operator that waits for its motion.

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
            modes = [*CYCLE, "bypassPermissions"] if app.may_bypass else [*CYCLE]
            if self.repl.first_mode not in modes:
                modes.append(self.repl.first_mode)
            if not app.config.may_use_auto:
                modes.remove("auto")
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
        screen.page(None if screen.pager else Pager("Transcript", screen.transcript.whole, from_end=True))

    def _redraw(self) -> None:
        if self.screen.pager:
            self.screen.terminal.application.renderer.clear()
        else:
            self.screen.redraw()
            self.repl.view.write_answer_again()

    def _toggle_help(self) -> None:
        self.shows_help = not self.shows_help

    def _delete_paste(self) -> None:
        self.draft.buffer.delete_before_cursor(len(self.draft.paste_at_cursor))

    def _to_background(self) -> None:
        if not self.repl.app.session.workspace.shell.runner.move_to_background():
            self.draft.buffer.cursor_left()

    async def _paste_image(self) -> None:
        path = await save_clipboard_image(self.repl.app.session.workspace)
        gap = " " if self.draft.buffer.document.text_before_cursor[-1:].strip() else ""
        self.draft.buffer.insert_text(f"{gap}{shlex.quote(str(path))} ")
