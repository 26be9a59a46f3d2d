"""A prompt on the command line is sent, and its output shown, before the editor is loaded."""

import json
import signal
import subprocess
import sys

import pytest

from tests.repl.terminal import ENTER, ESC, ctrl, pasted
from tests.support.replies import Hold, Reply, call

SLOW_IMPORT = """
import pathlib, sys, time

def hold(event, arguments):
    if event == "exec" and getattr(arguments[0], "co_filename", "").endswith({file!r}):
        while not pathlib.Path(__file__).with_name("released").exists():
            time.sleep(0.01)

sys.addaudithook(hold)
"""


@pytest.fixture
def held(start, tmp_path):
    """Starts the REPL, whose import of `module` lasts until `terminal.release()`."""

    def held(*arguments, module="agent.repl.editor", env=None):
        (tmp_path / "sitecustomize.py").write_text(SLOW_IMPORT.format(file=f"{module.replace('.', '/')}.py"))
        terminal = start(*arguments, env={"PYTHONPATH": str(tmp_path), **(env or {})}, ready=False)
        terminal.release = (tmp_path / "released").touch
        terminal.until(lambda: b"\x1b[?2004h" in terminal.output, "the early prompt")
        return terminal

    yield held
    (tmp_path / "released").touch()


def test_a_conversation_runs_without_the_editor_or_the_markdown_parser():
    code = "import sys, agent.repl.repl; print(sorted(sys.modules.keys() & {'prompt_toolkit', 'markdown_it'}))"
    assert subprocess.run([sys.executable, "-I", "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_nothing_is_written_twice_and_keys_typed_meanwhile_reach_the_draft(api, start):
    api.script("A **first** answer.", "A second.")
    terminal = start("begin", ready=False)
    terminal.wait("›")
    terminal.type("and then")
    terminal.wait_idle("A first answer.")
    assert terminal.cursor_line == "› and then"
    terminal.press(ENTER)
    terminal.wait_idle("A second.")
    said = [row for row in terminal.text.splitlines()[1:] if row.strip()]
    assert said[:4] == ["› begin", "A first answer.", "› and then", "A second."]


def test_an_approval_that_comes_at_once_is_asked(api, start, project):
    api.script(call("Write", file_path="made.txt", content="here"), "Made.")
    terminal = start("make it", ready=False)
    terminal.answer("made.txt", "y")
    terminal.wait_idle("Made.")
    assert (project / "made.txt").read_text() == "here"


def test_a_failure_to_open_the_conversation_is_shown_and_ends_the_run(start):
    terminal = start("--resume", "no-such-conversation", "go on", ready=False)
    assert terminal.ended() == 1
    assert "no-such-conversation" in terminal.text


def test_an_answer_that_streams_across_the_hand_over_is_written_once(api, held):
    lines, hold = [f"Paragraph {number}." for number in range(60)], Hold(at=30)
    api.script(Reply("\n\n".join(lines), fault=hold))
    terminal = held("begin")
    terminal.wait("Paragraph 20.")
    terminal.type("and " + pasted("日本"))
    terminal.release()
    terminal.wait("Esc to stop")
    hold.release()
    terminal.wait_idle("Paragraph 59.")
    assert [row for row in terminal.text.splitlines()[1:-1] if row] == ["› begin", *lines, "› and 日本"]


def test_the_title_does_not_depend_on_how_late_the_editor_comes(api, held):
    api.script("Some words of an answer.")
    terminal = held("go")
    terminal.wait("Some words")
    terminal.release()
    terminal.wait_idle()
    assert terminal.emulator.title == "Reins · project"


def test_an_early_escape_stops_the_turn(api, held):
    api.script(Reply("Never said.", fault=Hold()))
    terminal = held("begin")
    terminal.wait("› begin")
    terminal.type(ESC)
    terminal.release()
    terminal.wait_idle("Interrupted.")


def test_an_early_ctrl_c_leaves_with_all_that_was_said(api, held):
    api.script(Reply("One.\n\nTwo.\n\nHalf of a third, and more.", piece=8, fault=Hold(at=5)))
    terminal = held("begin")
    terminal.wait("One.")
    terminal.type(ctrl("c"))
    terminal.wait("reins --resume")
    terminal.release()
    assert terminal.ended() == 130
    assert "Half" in terminal.text and terminal.mode == terminal.first_mode


@pytest.mark.parametrize("module", ["agent.repl.repl", "agent.repl.editor"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_an_early_signal_leaves_the_terminal_as_it_was_found(held, module, number):
    terminal = held(module=module)
    terminal.process.send_signal(number)
    terminal.release()
    assert terminal.ended() == 128 + number
    assert terminal.mode == terminal.first_mode
    assert terminal.output.rfind(b"\x1b[?2004l") > terminal.output.rfind(b"\x1b[?2004h")


def test_keys_that_are_signals_in_a_shell_wait_for_the_editor(api, held):
    api.script("An answer.")
    terminal = held("begin")
    terminal.wait("An answer.")
    terminal.type("kept" + ctrl("\\") + ctrl("z"))
    terminal.wait("› kept")
    terminal.release()
    terminal.until(lambda: b"\x1b[23;0t" in terminal.output, "the title to be returned for the suspension")
    terminal.wait_idle("› kept")


def test_keys_typed_ahead_do_not_answer_a_question_that_was_not_in_view(held):
    terminal = held("begin", env={"ANTHROPIC_API_KEY": None, "ANTHROPIC_BASE_URL": None})
    terminal.type("2 more")
    terminal.wait("› 2 more")
    terminal.release()
    terminal.wait("A question waits until you stop typing")
    assert terminal.cursor_line == "› 2 more"


def test_a_command_on_the_command_line_can_lend_the_terminal(start, tmp_path):
    (editor := tmp_path / "editor").write_text('echo Editing; sleep 0.5; read line; echo "It read $line"')
    terminal = start("/keybindings", env={"EDITOR": f"sh {editor}"}, ready=False)
    terminal.wait("Editing")
    terminal.type("this" + ENTER)
    terminal.wait_idle("It read this")


def test_a_bad_setting_of_the_editor_ends_the_run_before_the_prompt_is_sent(api, start, home):
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(json.dumps({"editorMode": 3}))
    terminal = start("begin", ready=False)
    assert terminal.ended() == 1
    assert "editorMode" in terminal.text.replace("\n", "") and not api.requests


def test_early_output_is_in_the_encoding_of_the_terminal(api, held):
    api.script("Café.")
    terminal = held("begin", env={"PYTHONIOENCODING": "latin-1"})
    terminal.until(lambda: b"Caf\xe9." in terminal.output, "the answer in Latin-1")
    terminal.release()


@pytest.mark.parametrize("prompt", [[], ["go on"]])
def test_a_resumed_conversation_is_drawn_for_the_terminals_background(api, reins, start, prompt):
    api.script(call("Write", file_path="a.py", content="xyzzy = 1\n"), "Made.", "Gone on.")
    session = json.loads(reins("-p", "make it", "--allowedTools", "Write", "--output-format", "json").stdout)
    terminal = start("--resume", session["session_id"], *prompt, background="rgb:ffff/ffff/ffff")
    terminal.wait("xyzzy")
    assert terminal.cell("xyzzy").bg == "d7ffd7"
