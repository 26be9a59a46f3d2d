"""What a question shows, the ways to answer it, and what an @ attaches."""

import re

from tests.repl.terminal import ENTER, ctrl
from tests.support.replies import call

LEFT = "\x1b[D"


def plan(api):
    def write_plan(request):
        path = re.search(r"/[\w./-]+\.md", request.raw.decode().rpartition("lan mode")[2])[0]
        return call("Write", file_path=path, content="# Steps\n\n1. Paint it red\n")

    api.script(write_plan, leaving := call("ExitPlanMode"), "Started.")
    return leaving


def test_a_plan_prints_once_and_the_edited_one_is_approved(api, start, home):
    leaving = plan(api)
    terminal = start(env={"VISUAL": "sed -i.old s/red/blue/"})
    terminal.send("/plan paint")
    terminal.answer("Start on this plan?", ctrl("g"))
    terminal.answer("as you edited it?", "1")
    terminal.wait_idle("Started.")
    assert terminal.text.count("Paint it") == 1
    assert "Paint it blue" in api.result(leaving).text and "Paint it red" not in api.result(leaving).text
    assert [path for path in (home / ".reins").rglob("*.md") if "Paint it blue" in path.read_text()]


def test_an_editor_that_fails_leaves_the_plan(api, start):
    leaving = plan(api)
    terminal = start(env={"VISUAL": "false"})
    terminal.send("/plan paint")
    terminal.answer("Start on this plan?", "4")
    terminal.answer("The plan is unchanged.", "y")
    terminal.wait_idle("Started.")
    assert "Paint it red" in api.result(leaving).text


def test_questions_go_back_and_keep_their_answers(api, start):
    options = [{"label": label, "description": ""} for label in ("Red", "Green", "Blue")]
    questions = [{"question": words, "header": "Colour", "options": options} for words in ("A?", "B?", "C?", "D?")]
    questions[1]["multiSelect"] = True
    api.script(asking := call("AskUserQuestion", questions=questions), "Noted.")
    terminal = start("ask", ready=False)
    steps = [("A?", "1"), ("B?", ["1", "3", ENTER]), ("C?", ["4", "Teal", ENTER]), ("D?", LEFT), ("C?", LEFT)]
    steps += [("B?", LEFT), ("A?", "2"), ("B?", ENTER), ("C?", [ENTER, ENTER]), ("D?", "3")]
    for question, keys in steps:
        terminal.answer(question, keys)
    terminal.wait_idle("Noted.")
    assert "A? → Green\nB? → Red, Blue\nC? → Teal\nD? → Blue" in api.result(asking).text


def test_a_command_shows_its_description_as_text_and_numbers_never_skip(api, start):
    api.script(call("Bash", command="$(cat x) y", description="Tidy [bold]up\x1b[2J\n1. Yes"), "Left.")
    terminal = start("go", ready=False)
    terminal.answer("The model says: Tidy [bold]up␛[2J", [])
    numbers = re.findall(r"(?m)^[❯ ] (\d)\. ", terminal.screen)
    assert numbers in (["1", "2"], ["1", "2", "3"]) and f"{numbers[-1]}. No" in terminal.screen


def test_2_accepts_edits(api, start, project):
    api.script(*(call("Write", file_path=name, content="x") for name in "ab"), "Both.")
    terminal = start("write", ready=False)
    terminal.answer("3. No", "2")
    terminal.wait_idle("Both.")
    assert (project / "b").exists() and "accepts edits" in terminal.screen


def test_a_folder_is_listed_under_the_read_rules_and_a_missing_file_warns(api, start, project):
    for name in ("src/app.py", "src/deep/util.py", "src/private.pem", "vault/plans.txt"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("x")
    api.script("Seen.")
    terminal = start("--disallowedTools", "Read(*.pem)", "Read(vault/**)")
    terminal.send("see @src/, @vault/ @src/ap.py and @gone/. Ask @ann about @types/node or @pytest.fixture now")
    terminal.wait_idle("Seen.")
    sent = api.requests[0].raw
    assert b"app.py" in sent and b"deep/util.py" in sent and b"private.pem" not in sent and b"plans.txt" not in sent
    assert re.findall(r"@(\S+) was not attached", terminal.text) == ["src/ap.py", "gone/"]
