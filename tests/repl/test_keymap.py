"""Key bindings from `keybindings.json`."""

import json
import random

import pytest
from prompt_toolkit.key_binding import KeyBindings

from agent.repl.keymap import Keymap
from tests.repl.terminal import ENTER, ESC, ctrl
from tests.support.replies import call


def bind(folder, **contexts):
    folder.mkdir(exist_ok=True)
    blocks = [{"context": context, "bindings": bindings} for context, bindings in contexts.items()]
    (path := folder / "keybindings.json").write_text(json.dumps({"bindings": blocks}, indent=1), "utf-8-sig")
    return path


def test_claude_codes_file_holds_and_help_shows_the_keys_in_force(api, start, home):
    chat = {"enter": "chat:newline", "ctrl+enter": "chat:submit", "ctrl+u": None, "ctrl+s": None}
    bind(home / ".claude", Chat=chat | {"ctrl+k ctrl+s": "chat:stash", "meta+s": "command:status"})
    api.script("Got both.")
    terminal = start(rows=40)
    terminal.press("?")
    terminal.wait("Ctrl+K Ctrl+S Stash")
    assert terminal.shows("Ctrl+Enter Send") and terminal.shows("Alt+S /status")
    for key in ("one", ENTER, "two", ctrl("u"), ctrl("s"), ctrl("k"), ctrl("s")):
        terminal.press(key)
    terminal.wait("brings back the stash")
    for key in (ctrl("k"), ctrl("s"), "\x1b[13;5u"):
        terminal.press(key)
    terminal.wait_idle("Got both.")
    assert api.requests[0].last_text.endswith("one\ntwo")
    terminal.press(ESC + "s")
    terminal.wait("Key from")


def test_the_help_fits_a_small_window(start):
    terminal = start(columns=80, rows=24)
    terminal.press("?")
    terminal.wait("Twice to leave")


def test_keys_in_an_approval(api, start, home, project):
    bind(
        home / ".claude",
        Confirmation={"y": None, "ctrl+y": "confirm:yes", "j": "confirm:next", "k": "confirm:previous"},
    )
    api.script(call("Write", file_path="a", content="x"), "Written.")
    terminal = start("write", ready=False)
    terminal.answer("Allow Write a?", ["y", "j"])
    terminal.wait("❯ 2.")
    assert not (project / "a").exists()
    terminal.answer("Allow Write a?", ["k", ctrl("y")])
    terminal.wait_idle("Written.")


def test_a_faulty_file_is_reported_and_a_mended_one_holds_at_once(start, home, project):
    bind(home / ".claude").write_text('{"bindings": [\n// mine\n]}')
    terminal = start(columns=240, env={"VISUAL": "sed -i.old s/Chat/Chta/"})  # So that no path is wrapped.
    terminal.wait("keybindings.json:2:1: JSON has no comments.")
    bind(home / ".claude", Chat={"ctrl+e": "command:status", "meta+o": "chat:fastMode"})
    terminal.press(ctrl("e"))
    terminal.wait_idle("Key from")
    terminal.send("/keybindings")
    terminal.wait("there is no context 'Chta'. Did you mean Chat?")
    terminal.wait("Reins lacks chat:fastMode")
    assert (home / ".reins/keybindings.json").exists()


@pytest.mark.parametrize(
    ("bindings", "cause"),
    [
        ({"ctrl+e": "chat:stahs"}, "Did you mean chat:stash?"),
        ({"crtl+e": "chat:stash"}, "'crtl' is no modifier"),
        ({"ctrl+entr": "chat:stash"}, "no key named 'entr'"),
        ({"ctrl+c": "chat:stash"}, "cannot be rebound"),
        ({"ctrl+e": 3}, "Expected `str | null`"),
        ({"enter": None, "ctrl+q": None}, "Enter still sends"),
    ],
)
def test_a_fault_names_its_cause(tmp_path, bindings, cause):
    keymap = Keymap([bind(tmp_path, Chat=bindings)], ["chat:stash"])
    assert len(keymap.faults) == 1 and cause in keymap.faults[0]
    assert keymap.labels("chat:submit") == ["Enter"]


def test_any_keystroke_is_bound_or_explained(tmp_path):
    chance = random.Random(1)
    parts = [*"+++ Kß1-_é", "ctrl+", "Shift+", "opt+", "cmd+", "tab", "Esc", "space", "f5", "up", "return", "<any>"]
    written = {"".join(chance.choices(parts, k=chance.randrange(5))): "chat:stash" for _ in range(600)}
    keymap = Keymap([bind(tmp_path, Help=written)], ["chat:stash"])
    for binding in keymap.bindings:
        KeyBindings().add(*binding.keys)(print)
    assert keymap.faults and keymap.unused and len(keymap.labels("chat:stash")) > 20


def test_safe_mode_has_neither_the_users_keys_nor_their_status_line(api, start, home, project):
    bind(home / ".claude", Chat={"enter": "chat:newline", "ctrl+t": "chat:submit"})
    (home / ".claude/settings.json").write_text(json.dumps({"statusLine": {"command": "touch ran"}}))
    api.script("Enter sent it.")
    terminal = start("--safe-mode")
    terminal.send("go")
    terminal.wait_idle("Enter sent it.")
    assert not (project / "ran").exists()
