"""A prompt on the command line is sent, and its output shown, before the editor is loaded."""

import subprocess
import sys

from tests.repl.terminal import ENTER
from tests.support.replies import call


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
