"""The ways in which the REPL leads to the sandbox."""

import pytest

from tests.repl.terminal import SHIFT_TAB
from tests.support.replies import call
from tests.tools.sandbox.conftest import bubblewrap  # noqa: F401

pytestmark = pytest.mark.usefixtures("bubblewrap")
QUESTION = "Work in the sandbox?"


@pytest.mark.parametrize(("key", "mode"), [("y", "auto mode"), ("n", "asks first")])
def test_the_first_run_recommends_it_once_and_scripts_keep_their_default(api, start, reins, key, mode):
    terminal = start(first_run=True, ready=False)
    terminal.answer(QUESTION, key)
    terminal.wait_gone(QUESTION)
    terminal.wait(mode)
    api.script("Hello.", command := call("Bash", command="python -c pass"), "done")
    again = start(first_run=True)
    again.send("hi")
    again.wait_idle("Hello.")
    assert again.shows(mode) and QUESTION not in again.text
    reins("-p", "go")
    assert "needs approval" in api.result(command).text


def test_a_prompt_typed_over_the_question_is_sent_and_is_no_answer(api, start, home):
    api.script("Hello.")
    terminal = start(first_run=True, ready=False)
    terminal.answer(QUESTION, "f")
    terminal.send("ix my cart")
    assert not (home / ".reins/repl-mode").exists()
    terminal.answer(QUESTION, "n")
    terminal.wait_idle("Hello.")
    assert api.requests[0].last_text.endswith("fix my cart") and terminal.shows("asks first")


@pytest.mark.parametrize("arguments", [["hi"], ["--permission-mode", "default"]])
def test_a_prompt_or_a_mode_is_not_held_up(api, start, arguments):
    api.script("Hello.")
    terminal = start(*arguments, first_run=True)
    if arguments != ["hi"]:
        terminal.send("hi")
    terminal.wait_idle("Hello.")
    assert QUESTION not in terminal.text


def test_an_approval_offers_it_and_the_command_runs_inside(api, start, home, project):
    first, second = (call("Bash", command=f"python -c pass && touch {path}") for path in (home / "a", "b"))
    api.script(first, second, "Finished.")
    terminal = start()
    terminal.send("go")
    terminal.answer("switch to auto mode", SHIFT_TAB)
    terminal.wait_idle("Finished.")
    assert terminal.shows("auto mode") and (project / "b").exists() and not (home / "a").exists()


def test_shift_tab_reaches_it(start):
    terminal = start()
    for mode in ("accepts edits", "plan mode", "auto mode", "asks first"):
        terminal.press(SHIFT_TAB)
        terminal.wait(mode)
