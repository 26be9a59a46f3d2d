"""Writing, sending, queueing, stopping and leaving."""

import json
import os
import signal
import termios

import pytest
from PIL import Image

from tests.repl.terminal import BACKSPACE, ENTER, ESC, SHIFT_TAB, TAB, UP, ctrl, pasted
from tests.support.replies import Hold, Reply, call

FREE = "--dangerously-skip-permissions"


def program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def test_keys_typed_during_start_up_all_arrive(api, start):
    api.script("Heard.")
    terminal = start(ready=False)
    terminal.until(lambda: not terminal.mode[3] & termios.ECHO)
    for number in range(60):
        terminal.type(f"ж{number}")
        terminal.pause(0.008)
    terminal.press(ENTER)
    terminal.wait_idle("Heard.")
    assert "".join(f"ж{number}" for number in range(60)) in api.requests[0].last_text


def test_new_lines_and_pastes_never_send(api, start):
    api.script("Got it.")
    long = "".join(f"line {number}\n" for number in range(50))
    terminal = start()
    for key in ("a\\", ENTER, "b", ctrl("j"), "c", ESC + ENTER, "d", "\x1b[13;2u", pasted("e\r\nf\r"), "g\r\th\r"):
        terminal.press(key)
    terminal.press(pasted(long))
    terminal.wait("[Paste #1: 50 lines]")
    terminal.press(pasted(long))
    terminal.press(BACKSPACE)
    assert not api.requests
    terminal.press(ENTER)
    terminal.wait_idle("Got it.")
    assert api.requests[0].last_text.endswith(f"a\nb\nc\nd\ne\nf\ng\n\th\n{long}")
    terminal.press(pasted(long))
    terminal.press(TAB)
    terminal.wait("  line 49")


def test_the_editor_is_not_a_namesake_in_the_project(start, home, project):
    for folder, word in ((project / "bin", "planted"), (home / "bin", "mine")):
        folder.mkdir()
        program(folder / "edit", f'echo {word} "$1" > "$2"')
    terminal = start(env={"EDITOR": "edit wait", "PATH": f"{project}/bin:{home}/bin:{os.environ['PATH']}"})
    terminal.press(ctrl("g"))
    terminal.wait("mine wait")
    (home / "bin/edit").unlink()
    terminal.press(ctrl("g"))
    terminal.wait("Commands can change")


def test_line_editing_the_stash_and_the_editor(start, home):
    terminal = start(env={"EDITOR": program(home / "edit", 'sed -i.old "s/two/2/" "$1"')})
    for keys, line in [
        ("one two three", "one two three"),
        (ctrl("w"), "one two"),
        (ctrl("a") + ctrl("y"), "three" + "one two"),
        (ctrl("_"), "one two"),
        (ctrl("e") + ESC + "b" + ctrl("k"), "one"),
        ("two", "one two"),
        (ctrl("s"), ""),
        (ctrl("s"), "one two"),
        (ctrl("g"), "one 2"),
        (" two" + ctrl("x") + ctrl("e"), "one 2 2"),
        (ctrl("l"), "one 2 2"),
        (ESC + ESC, ""),
        (UP, "one 2 2"),
        (ctrl("c"), ""),
    ]:
        terminal.press(keys)
        terminal.until(lambda line=line: terminal.cursor_line == f"› {line}".strip(), line)


def test_history_is_saved_privately_and_searchable(api, start, home):
    api.script("One.", "Two.")
    first = start()
    for prompt, answer in (("fix the Parser", "One."), ("run the tests", "Two.")):
        first.send(prompt)
        first.wait_idle(answer)
    second = start()
    second.press(UP)
    second.wait("› run the tests")
    for key in (ctrl("r"), "parser", ENTER):
        second.press(key)
    second.until(lambda: second.cursor_line == "› fix the Parser")
    assert (home / ".reins/history.jsonl").stat().st_mode & 0o777 == 0o600 and len(api.requests) == 2


def test_vi_mode(start):
    terminal = start("--settings", json.dumps({"editorMode": "vim"}))
    for key in ("one two", ESC):
        terminal.press(key)
    terminal.wait("NORMAL")
    terminal.type("0dwA!")
    terminal.until(lambda: terminal.cursor_line == "› two!")


@pytest.mark.parametrize("keys", ["v", "V", "R", "r", "d"])
def test_escape_leads_from_every_vi_mode_to_the_normal_one(start, keys):
    terminal = start("--settings", json.dumps({"editorMode": "vim"}))
    for key in ("one two", ESC, keys):
        terminal.press(key)
    terminal.wait_gone("NORMAL")
    terminal.press(ESC)
    terminal.wait("NORMAL")
    terminal.type("0x")
    terminal.until(lambda: terminal.cursor_line == "› ne two")


def test_escape_stops_a_stream_or_a_command_and_keeps_the_work(api, start, project):
    api.script(
        Reply("The start of an answer, and its rest.", fault=Hold(at=4)),
        call("Bash", command="echo $$ > pid; echo begun; exec sleep 60"),
    )
    terminal = start(FREE)
    terminal.send("one")
    terminal.wait("The start of an")
    terminal.press(ESC)
    terminal.wait_idle("Interrupted")
    terminal.send("two")
    terminal.wait("\n  begun")
    terminal.send("queued words")
    terminal.press(ESC)
    terminal.wait_idle("› queued words")
    assert b"The start of an" in api.requests[1].raw and len(api.requests) == 2
    assert "\n  begun" in terminal.text
    with pytest.raises(ProcessLookupError):
        os.kill(int((project / "pid").read_text()), 0)


def test_text_typed_while_busy_is_queued_editable_and_joins_the_next_step(api, start):
    hold = Hold()
    api.script(Reply(call("Glob", pattern="*"), fault=hold), "First done.", "Second done.")
    terminal = start()
    terminal.send("go")
    terminal.until(hold.reached.is_set)
    terminal.send("use tabs")
    terminal.wait("next step › use tabs")
    terminal.press(UP)
    terminal.send(", please")
    terminal.type("then lint")
    terminal.press(ctrl("q"))
    terminal.wait("afterwards › then lint")
    terminal.send("/cost")
    terminal.wait("since Reins started")
    hold.release()
    terminal.wait_idle("Second done.")
    assert "use tabs, please" in api.requests[1].last_text and b"then lint" not in api.requests[1].raw
    assert "then lint" in api.requests[2].last_text


def test_files_complete_without_those_that_rules_hide(api, start, project):
    (project / "src/deep dir").mkdir(parents=True)
    (project / "src/deep dir/handler.py").write_text("the handler's text")
    (project / "src/handler.secret").write_text("x")
    api.script("Read it.")
    terminal = start("--disallowed-tools", "Read(*.secret)")
    terminal.type("see @hndlr")
    terminal.wait("❯ src/deep dir/handler.py")
    assert "secret" not in terminal.screen
    terminal.press(ENTER)
    terminal.until(lambda: terminal.cursor_line == r"› see @src/deep\ dir/handler.py")
    terminal.press(ENTER)
    terminal.wait_idle("Read it.")
    assert "the handler's text" in api.requests[0].last_text


def test_images_by_path_and_from_the_clipboard(api, start, home):
    for name in ("my shot.png", "private.png"):
        Image.new("RGB", (8, 8), "red").save(home / name)
    program(home / "bin/wl-paste", 'cat "$HOME/my shot.png"')
    api.script("Two pictures.")
    terminal = start("--disallowed-tools", "Read(~/private.png)", env={"PATH": f"{home}/bin:{os.environ['PATH']}"})
    terminal.send("see ~/private.png")
    terminal.wait_idle("Cannot attach")
    assert terminal.cursor_line == "› see ~/private.png"
    for key in (ctrl("u"), pasted(f"'{home}/my shot.png'"), ctrl("v")):
        terminal.press(key)
    terminal.until(lambda: "clipboard-" in terminal.screen.replace("\n  ", ""))
    terminal.press(ENTER)
    terminal.wait_idle("Two pictures.")
    assert api.requests[0].raw.count(b'"type":"image"') == 2


def test_the_users_own_command_is_not_judged_and_joins_the_conversation(api, start):
    api.script("Seen.")
    terminal = start("--disallowed-tools", "Bash(echo *)")
    terminal.send("!echo sum $((40 + 2))")
    terminal.wait_idle("sum 42")
    terminal.send("!echo so $((1 + 1)) far; sleep 60")
    terminal.wait("so 2 far")
    terminal.press(ESC)
    terminal.wait_idle("Stopped before it finished")
    terminal.send("well?")
    terminal.wait_idle("Seen.")
    assert "sum 42" in api.requests[0].last_text and "so 2 far" in api.requests[0].last_text


def test_a_command_moves_to_the_background_and_can_be_stopped_there(api, start):
    api.script(call("Bash", command="echo serving; sleep 60"), "It runs.")
    terminal = start(FREE)
    terminal.send("serve")
    terminal.wait("Ctrl+B to background")
    terminal.press(ctrl("b"))
    terminal.wait_idle("1 background task")
    terminal.send("/tasks")
    terminal.answer("Background tasks", "1")
    terminal.answer("Stop it", "2")
    terminal.wait_idle("stopped: echo serving")
    assert "1 background task" not in terminal.screen


def test_news_from_the_background_starts_a_turn(api, start, project):
    waiting = call("Bash", command="until [ -e go ]; do sleep 0.02; done", run_in_background=True)
    api.script(waiting, "Started.", "It has ended.")
    terminal = start(FREE)
    terminal.send("go")
    terminal.wait_idle("Started.")
    (project / "go").touch()
    terminal.wait_idle("It has ended.")


def test_two_interrupts_with_typing_between_them_only_clear_the_draft(start):
    terminal = start()
    terminal.type(f"one{ctrl('c')}two{ctrl('c')}three")
    terminal.wait("› three")
    assert terminal.process.poll() is None


def test_shift_tab_cycles_the_modes(start):
    terminal = start()
    for mode in ("accepts edits", "plan mode"):
        terminal.press(SHIFT_TAB)
        terminal.wait(mode)
    terminal.press(SHIFT_TAB)
    terminal.wait_gone("plan mode")
    if terminal.shows("auto mode"):  # Where the sandbox works.
        terminal.press(SHIFT_TAB)
    terminal.wait("asks first")


@pytest.mark.parametrize(
    ("how", "status"), [(ctrl("c"), 0), (ctrl("d"), 0), (signal.SIGTERM, 143), (signal.SIGHUP, 129)]
)
def test_every_way_out_restores_the_terminal(api, start, how, status):
    api.script(Reply("Never", fault=Hold(at=2)))
    terminal = start("go")
    terminal.until(lambda: api.requests)
    if isinstance(how, str):
        terminal.type(how + how)
    else:
        terminal.press(ctrl("o"))
        terminal.process.send_signal(how)
    assert terminal.ended() == status
    assert terminal.mode == terminal.first_mode and "reins --resume" in terminal.text
    assert not terminal.emulator.main and not terminal.emulator.cursor.hidden
    assert terminal.output.rfind(b"\x1b[?2004l") > terminal.output.rfind(b"\x1b[?2004h")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--settings", "{broken"), "--settings"),
        (("--resume", "nothing"), "No conversation found"),
        (("--output-format", "json"), "--output-format works only with -p"),
    ],
)
def test_a_start_that_fails_says_why_and_restores_the_terminal(start, flags, message):
    terminal = start(*flags, ready=False)
    assert terminal.ended() == 1
    assert message in terminal.text and terminal.mode == terminal.first_mode


def test_a_closed_window_ends_the_program_and_its_command(api, start, project):
    api.script(call("Bash", command="echo $$ > pid; echo begun; exec sleep 60"))
    terminal = start(FREE, "go")
    terminal.wait("\n  begun")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), terminal.fd)
    terminal.process.wait(20)
    with pytest.raises(ProcessLookupError):
        os.kill(int((project / "pid").read_text()), 0)
