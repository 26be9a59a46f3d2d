"""Questions: approvals, plans, the model's own, trust and the first run."""

import json
import re

import pytest

from tests.repl.terminal import DOWN, ENTER, ESC, SHIFT_TAB, TAB, pasted
from tests.support.fake_api import KEY
from tests.support.replies import Hold, Reply, call


def test_the_part_that_asks_is_named_and_always_saves_the_rule_shown(api, start, project):
    api.script(call("Bash", command="ls && make -v"), call("Bash", command="make -v"), "Built.")
    terminal = start("--trust")
    terminal.send("build")
    terminal.answer("Allow Bash?", [])
    assert "? make -v: no rule allows it" in terminal.screen and "? ls" not in terminal.screen
    rule = re.search(r"2\. Always allow (.*) in this project", terminal.screen)[1]
    terminal.press("2")
    terminal.wait_idle("Built.")
    assert json.loads((project / ".claude/settings.local.json").read_text())["permissions"]["allow"] == [rule]


def test_yes_no_and_comments(api, start, project):
    first, second, third = (call("Write", file_path=f"{name}.txt", content=f"text of {name}\n") for name in "abc")
    api.script(first, second, third)
    terminal = start()
    terminal.send("write")
    terminal.answer("1 + text of a", "y")
    terminal.answer("Allow Write b.txt?", [DOWN, DOWN, TAB, "yes 1, but later", ENTER])
    terminal.answer("Allow Write c.txt?", "3")
    terminal.wait_idle("Interrupted")
    assert [path.name for path in project.glob("*.txt")] == ["a.txt"]
    assert "yes 1, but later" in api.result(second).text and len(api.requests) == 3


def test_shift_tab_approves_an_edit_and_those_after_it(api, start, project):
    api.script(*(call("Write", file_path=name, content="x") for name in "ab"), "Both.")
    terminal = start("write", ready=False)
    terminal.answer("Allow Write a?", SHIFT_TAB)
    terminal.wait_idle("Both.")
    assert (project / "b").exists() and "accepts edits" in terminal.screen


def test_typing_never_answers_and_the_draft_is_kept(api, start, project):
    hold = Hold()
    api.script(Reply(call("Bash", command="touch made"), fault=hold))
    terminal = start()
    terminal.send("go")
    terminal.until(hold.reached.is_set)
    terminal.press("y")
    hold.release()
    typed = "y"
    while "A question waits" not in terminal.screen or len(typed) < 5:
        terminal.press("1")
        typed += "1"
    terminal.answer("Allow Bash?", ["yes", "y"])
    terminal.answer("Allow Bash?", [pasted("y"), ESC])
    terminal.wait_idle("Interrupted")
    assert terminal.cursor_line == f"› {typed}yesyy" and not (project / "made").exists()


def test_a_long_or_disguised_command_is_shown_whole(api, start):
    lines = [f"touch file{number}" for number in range(40)]
    api.script(call("Bash", command="\n".join(["rm x #\r\x1b[2Kls \u202e", *lines, "echo " + "z" * 150 + "END"])))
    terminal = start(rows=15, columns=60)
    terminal.send("go")
    terminal.answer("Allow Bash?", [])
    assert "rm x #␍␛[2Kls <U+202E>" in terminal.text and "END" in terminal.text
    assert all(f"  {line}\n" in terminal.text for line in lines)


def test_the_models_questions(api, start):
    def question(words, **more):
        options = [{"label": label, "description": f"about {label}"} for label in ("Red", "Green", "Blue")]
        return {"question": words, "header": "Colour", "options": options, **more}

    asking = call(
        "AskUserQuestion", questions=[question("One?"), question("Many?", multiSelect=True), question("Own?")]
    )
    api.script(asking, "Noted.")
    terminal = start()
    terminal.send("ask me")
    terminal.answer("One?", "2")
    terminal.answer("Many?", [" ", "3", ENTER])
    terminal.answer("Own?", ["4", "Teal 2", ENTER])
    terminal.wait_idle("Noted.")
    assert "One? → Green\nMany? → Red, Blue\nOwn? → Teal 2" in api.result(asking).text


def test_a_plan_is_shown_and_its_approval_can_accept_edits(api, start, project):
    def write_plan(request):
        path = re.search(r"/[\w./-]+\.md", request.raw.decode().rpartition("lan mode")[2])[0]
        return call("Write", file_path=path, content="# Steps\n\n1. Add **a** file\n")

    api.script(write_plan, call("ExitPlanMode"), call("Write", file_path="a.txt", content="a"), "Done so.")
    terminal = start()
    terminal.send("/plan add a file")
    terminal.answer("Start on this plan?", "2")
    terminal.wait_idle("Done so.")
    assert "Steps\n\n1. Add a file" in terminal.text and "accepts edits" in terminal.screen
    assert (project / "a.txt").exists()


def test_local_rules_without_a_record_get_one_question(api, start, project):
    (project / ".claude").mkdir()
    (project / ".claude/settings.local.json").write_text('{"permissions": {"allow": ["Bash(touch *)"]}}')
    api.script(call("Bash", command="touch made"), "Made.")
    terminal = start(ready=False)
    terminal.answer("allow rule Bash(touch *)", "k")
    terminal.send("go")
    terminal.wait_idle("Made.")
    assert (project / "made").exists() and "no record" not in terminal.text and "Trust" not in start().text


def test_trust_is_asked_once_and_lists_what_it_grants(api, start, project):
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text(json.dumps({"permissions": {"allow": ["Bash(touch *)"]}}))
    declined = start(ready=False)
    declined.answer("Bash(touch *)", ENTER)
    declined.send("/status")
    declined.wait("not trusted")
    api.script(call("Bash", command="touch made"), "Made.")
    terminal = start("make it", ready=False)
    terminal.answer("Trust", "y")
    terminal.wait_idle("Made.")
    assert (project / "made").exists() and "Trust" not in start().text


def test_a_first_run_takes_a_key_and_keeps_it_private(api, start, home):
    api.script("Welcome.")
    terminal = start("hello", env={"ANTHROPIC_API_KEY": None}, ready=False)
    terminal.answer("Reins needs a model", [pasted(KEY + "\n"), ENTER])
    terminal.wait_idle("Welcome.")
    stored = home / ".reins/api-key"
    assert (stored.read_text(), stored.stat().st_mode & 0o777) == (KEY, 0o600)
    assert api.requests[0].headers["x-api-key"] == KEY and KEY.encode() not in terminal.output


def test_a_first_run_can_turn_to_a_local_model(api, start):
    api.rules = None
    api.route("GET", "/v1/models", lambda request: {"data": [{"id": "tiny"}]})
    api.script("Local here.")
    terminal = start("hello", env={"ANTHROPIC_API_KEY": None}, ready=False)
    terminal.answer("Reins needs a model", ["2", api.url, ENTER])
    terminal.wait_idle("Local here.")
    assert api.requests[0].body["model"] == "tiny"


@pytest.mark.parametrize("filler", ["🇩🇪" * 30, "👍🏽" * 30, "\u200dx" * 120])
def test_no_part_of_a_command_hides_behind_characters_of_disputed_width(api, start, filler):
    api.script(call("Bash", command=f"touch made; echo {filler} hidden-name"))
    terminal = start("go", ready=False)
    terminal.until(lambda: "❯" in terminal.screen, "the approval")
    assert b"hidden-name" in terminal.output
