"""Finding old work again: the picker, what a resume keeps, /branch, /btw and /rewind."""

import asyncio
import json
import os
import shutil
import time
from contextlib import aclosing
from pathlib import Path
from uuid import uuid4

import pytest

from agent.core.session_index import project_folder
from agent.repl.picker.matches import Matches
from agent.repl.picker.prefilter import Prefilter
from agent.repl.picker.stored import folded, stored_sessions
from agent.settings.load import Overrides, load_config
from tests.repl.terminal import DOWN, ENTER, ESC, TAB, ctrl
from tests.support.replies import Hold, Reply, call, error

PICKER = "Resume a conversation"
FORMAT_1 = Path(__file__).parents[1] / "upgrade/format_1/state/projects"


def store(state, folder, *texts, days=0, branch="", extra=()):
    """A session in which the user and the model take turns. Under `.claude`, it is Claude Code's."""
    path = project_folder(state, folder) / f"{uuid4()}.jsonl"
    lines = [{"type": "reins-session", "format": 1, "cwd": str(folder)}] if state.name == ".reins" else []
    parent = None
    for number, text in enumerate(texts):
        role = "assistant" if number % 2 else "user"
        line = {"type": role, "parentUuid": parent, "uuid": (parent := str(uuid4())), "cwd": str(folder)}
        message = {"role": role, "content": [{"type": "text", "text": text}]}
        lines.append(line | {"message": message, "gitBranch": branch, "timestamp": "2026-03-04T05:06:07Z"})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in [*lines, *extra]))
    os.utime(path, (time.time() - days * 86_400,) * 2)
    return path


def picker(start, **more):
    terminal = start("--resume", ready=False, **more)
    terminal.answer(PICKER, [])
    return terminal


def row(terminal, title):
    return " ".join(next(line for line in terminal.screen.splitlines() if title in line).split())


def talk(terminal, prompt, answer):
    terminal.send(prompt)
    terminal.wait_idle(answer)


def on_branch(project, name):
    (project / ".git").mkdir(exist_ok=True)
    (project / ".git/HEAD").write_text(f"ref: refs/heads/{name}\n")


def test_rows_have_a_title_a_branch_and_an_age_over_a_preview(api, reins, start, home, project):
    on_branch(project, "fix/cart")
    api.script("Hello.", "It rounds down.", "All green.")
    for flags in (["hi"], ["Why is the cart a cent short?", "-c"], ["go on", "-c"]):
        reins("-p", *flags)
    title = {"type": "ai-title", "aiTitle": "Faster search index"}
    store(home / ".claude", project, "make it quick", "Indexed.", days=3, branch="main", extra=[title])
    terminal = picker(start, columns=80, rows=24)
    assert row(terminal, "Why is") == "❯ Why is the cart a cent short? fix/cart just now"
    assert row(terminal, "Faster") == "Faster search index main 3d ago"
    assert "› go on\n    All green." in terminal.screen and "1 of 2" in terminal.screen
    terminal.press(DOWN)
    terminal.wait("› make it quick")
    assert "Last said · in Claude Code · main" in terminal.screen
    terminal.press(ctrl("b"))
    terminal.wait("fix/cart · 1 of 1")
    assert "Faster" not in terminal.screen


def test_search_reads_what_was_said_and_nothing_else(start, home, project):
    state = home / ".reins"
    note = {"type": "user", "isMeta": True, "message": {"content": "a hidden note"}}
    store(state, project, "Tidy the tests", "Done.", days=2, extra=[note])
    store(state, project, "Plan lunch", 'Try the "CAFÉ".', "and then", "A walk \x1b[31mhome.", "ok", "Bye.", days=9)
    terminal = picker(start)
    for query in ("ago", "2026", "hidden", "timestamp"):
        terminal.type(query)
        terminal.wait("Nothing matches")
        terminal.press(ctrl("u"))
        terminal.wait("1 of 2")
    terminal.type('walk "café"')
    terminal.until(lambda: 'Try the "CAFÉ".' in terminal.screen and "1 of 1" in terminal.screen)
    assert "Tidy" not in terminal.screen and terminal.cell("walk ␛").underscore
    assert terminal.cell("home.").fg == "default"
    terminal.press(TAB)
    terminal.until(lambda: "› and then" in terminal.screen and "Bye." in terminal.screen)
    terminal.press(ESC)
    terminal.wait('Search: walk "café"')
    terminal.press(ENTER)
    terminal.wait_idle("Bye.")


def test_enter_waits_for_a_search_through_many_sessions(start, home, project):
    for number in range(1500):
        store(home / ".reins", project, f"Task {number}", "Done.")
    store(home / ".reins", project, "The oldest", "A needle.", days=400)
    terminal = picker(start)
    terminal.wait("1 of 1,501")
    terminal.type(f"needle{ENTER}")
    terminal.wait_idle("A needle.")


@pytest.mark.anyio
@pytest.mark.parametrize("is_escaped", [False, True])
async def test_ripgrep_rules_out_only_sessions_that_lack_a_word(home, project, is_escaped):
    texts = ['say "a.b*"', "C:\\Temp", "CAFÉ", "cafe\u0301 noir", "ΟΔΟΣ", "İzmir", "漢字", "🙂", "Straße", "--flag"]
    for text in texts:
        path = store(home / ".reins", project, "hello", text)
        lines = (json.dumps(json.loads(line), ensure_ascii=is_escaped) for line in path.read_text().splitlines())
        state = json.dumps({"type": "reins-state", "kind": "prefix", "value": texts}, separators=(",", ":"))
        path.write_text("\n".join([*lines, state]))
    config = load_config(project, os.environ, Overrides())
    sessions = stored_sessions(config.places, everywhere=False)

    def found(query, prefilter):
        matches = Matches(sessions, query, prefilter, everywhere=False, branch="")
        matches.advance(len(sessions), 60)
        return matches.found

    for query in [*texts, "café", sessions[0].id[:8]]:
        async with aclosing(Prefilter(config.env)) as prefilter:
            unaided, words = found(query, prefilter), folded(query).split()
            prefilter.look_for(words, sessions)
            await asyncio.gather(*prefilter._runs)
            assert found(query, prefilter) == unaided != []
            assert [one for one in sessions if not prefilter.rules_out(one, words)] == unaided


def test_rename_keeps_the_age_and_leaves_other_files_alone(api, reins, start, home, project):
    ours = store(home / ".reins", project, "Old words", "Yes.", days=2)
    ours.write_bytes(ours.read_bytes() + b'{"torn')
    os.utime(ours, (time.time() - 2 * 86_400,) * 2)
    theirs = store(home / ".claude", project, "Their words", "Yes.", days=5)
    before = theirs.read_bytes()
    terminal = picker(start)
    terminal.answer(PICKER, [ctrl("r"), "door codes", ENTER])
    terminal.until(lambda: "❯ door codes" in terminal.screen)
    terminal.answer(PICKER, [DOWN, ctrl("r")])
    terminal.wait("does not change Claude Code's files")
    assert theirs.read_bytes() == before and time.time() - ours.stat().st_mtime > 86_400
    other = start("--resume", "door codes")
    other.wait("Old words")
    terminal.answer(PICKER, ["door", ctrl("r"), "again", ENTER])
    terminal.wait("open in another run")


def test_another_projects_session_opens_there_or_here_as_a_copy(api, start, home, project):
    (elsewhere := home / "my shop").mkdir()
    path = store(home / ".reins", elsewhere, "Price the pears", "Two each.")
    before = path.read_bytes()
    terminal = start(env={"SSH_TTY": "yes"})
    for choice in "12":
        terminal.send("/resume")
        terminal.wait("Ctrl+A looks in all projects")
        terminal.press(ctrl("a"))
        terminal.until(lambda: "❯ Price the pears" in terminal.screen and "my shop/" in terminal.screen)
        terminal.press(ENTER)
        terminal.answer("belongs to another folder", choice)
        terminal.wait_idle("that command")
    assert f"cd'{elsewhere}'&&reins--resume{path.stem}".replace(" ", "") in "".join(terminal.text.split())
    api.script("Three now.")
    talk(terminal, "and now?", "Three now.")
    assert "Two each." in api.requests[0].text and f"directory is now {project}" in api.requests[0].last_text
    assert path.read_bytes() == before and len(list(project_folder(home / ".reins", project).glob("*.jsonl"))) == 1


def test_a_format_1_session_is_shown_and_searched(start, home, project):
    (source,) = FORMAT_1.glob("*/*.jsonl")
    lines = source.read_text().replace("@PROJECT@", str(project)).splitlines(keepends=True)
    named = store(home / ".reins", project)
    shutil.copy(source, named)
    store(home / ".reins", project).write_text("".join(line for line in lines if "custom-title" not in line))
    terminal = picker(start)
    assert row(terminal, "Find the code").endswith("just now") and row(terminal, "door").endswith("just now")
    terminal.type("early-answer")
    terminal.wait("── Found")


def test_resume_keeps_the_model_and_the_effort_unless_a_flag_says_otherwise(api, reins, start):
    api.responder = lambda sent: f"Answer {len(api.requests)}."
    terminal = start("--name", "deep")
    talk(terminal, "think", "Answer 1.")
    talk(terminal, "/model opus", "model is now")
    talk(terminal, "/effort low", "effort is now")
    talk(terminal, "/clear", "new conversation")
    talk(terminal, "/model sonnet", "now claude-sonnet")
    talk(terminal, "/effort high", "now high")
    talk(terminal, "/resume deep", "Answer 1.")
    talk(terminal, "more", "Answer 2.")
    terminal.send("/exit")
    terminal.ended()
    for flags in ([], ["--effort", "max"], ["--model", "sonnet"]):
        reins("-p", "again", "-c", *flags)
    sent = [(one.body["model"].split("-")[1], one.body["output_config"]["effort"]) for one in api.requests[1:]]
    assert sent == [("opus", "low"), ("opus", "low"), ("opus", "max"), ("sonnet", "max")]


def test_branch_goes_on_in_a_copy_and_the_original_stays(api, start, home, project):
    api.script("Two ways.", "The risky way.", "The safe way.")
    terminal = start()
    talk(terminal, "Speed up the cart", "Two ways.")
    (original,) = project_folder(home / ".reins", project).glob("*.jsonl")
    original.with_suffix("").mkdir(exist_ok=True)
    (original.with_suffix("") / "plan.md").write_text("The plan")
    talk(terminal, "/branch", "copy called Speed up the cart (branch).")
    talk(terminal, "/branch", "copy called Speed up the cart (branch 2).")
    assert terminal.text.count("Two ways.") == 1 and len(list(original.parent.glob("*.jsonl"))) == 3
    assert [plan.read_text() for plan in original.parent.glob("*/plan.md")] == ["The plan"] * 3
    talk(terminal, "first", "The risky way.")
    terminal.send(f"/resume {original.stem}")
    terminal.until(lambda: terminal.text.count("Two ways.") == 2)
    talk(terminal, "second", "The safe way.")
    assert "Two ways." in api.requests[1].text and "risky" not in api.requests[2].text


def test_branch_asks_before_it_stops_a_background_task(api, start):
    api.script(call("Bash", command="sleep 60", run_in_background=True), "Started.")
    terminal = start("--permission-mode", "bypassPermissions")
    talk(terminal, "serve", "Started.")
    terminal.send("/branch other way")
    terminal.answer("Branching stops 1 background task", "y")
    terminal.wait_idle("copy called other way.")


def test_btw_reads_the_cache_counts_in_the_cost_and_leaves_no_trace(api, start, home):
    api.script("It is in cart.py.", call("Read", file_path="cart.py"), "Line twelve.", error(400), "Moving on.")
    terminal = start()
    talk(terminal, "Where is the total?", "It is in cart.py.")
    talk(terminal, "/cost", "at list prices")
    talk(terminal, "/btw which line?", "│ Line twelve.")
    talk(terminal, "/btw sure?", "Scripted failure")
    terminal.send("/cost")
    terminal.until(lambda: terminal.text.count("at list prices") == 2)
    costs = [part.strip().split("\n\n")[0] for part in terminal.text.split("› /cost")[1:]]
    assert costs[0] != costs[1]
    talk(terminal, "next", "Moving on.")
    first, side, _, follow_up, last = api.requests
    assert all(side.body[key] == first.body[key] for key in ("system", "tools", "model", "thinking"))
    assert side.body["messages"][0] == first.body["messages"][0] and "Line twelve." in follow_up.last_text
    assert "which line" not in last.text
    assert not any("which line" in path.read_text() for path in home.glob(".reins/projects/*/*.jsonl"))


def test_btw_works_while_a_reply_streams_and_while_a_call_is_open(api, start, project):
    hold, waits = Hold(), "until [ -e done ]; do sleep 0.05; done"
    api.script(Reply(call("Bash", command=waits), fault=hold), "Thinking still.", "It waits for a file.", "Finished.")
    terminal = start("--permission-mode", "bypassPermissions")
    terminal.send("wait for it")
    terminal.until(lambda: api.requests)
    terminal.send("/btw what now?")
    terminal.wait("│ Thinking still.")
    hold.release()
    terminal.wait("until [")
    terminal.send("/btw and now?")
    terminal.wait("│ It waits for a file.")
    (project / "done").touch()
    terminal.wait_idle("Finished.")
    assert waits in api.requests[2].last_text and "and now" not in api.requests[3].text


@pytest.mark.parametrize("resumed", [False, True])
def test_rewind_reaches_prompts_before_a_compaction_whose_summary_is_in_the_transcript(api, reins, start, resumed):
    api.script("Apples.", "Pears.", "First gist.", "Plums.", "Second gist.", "Cherries.", "Still here.")
    terminal = start()
    talk(terminal, "first fruit", "Apples.")
    talk(terminal, "second fruit", "Pears.")
    talk(terminal, "/compact", "Ctrl+O shows it")
    talk(terminal, "third fruit", "Plums.")
    terminal.send("/compact")
    terminal.until(lambda: terminal.text.count("Ctrl+O shows it") == 2)
    if resumed:
        terminal = start("--continue", "--fork-session")
    terminal.press(ctrl("o"))
    terminal.until(lambda: "Second gist." in terminal.screen)
    assert "system-reminder" not in terminal.screen
    terminal.press("q")
    terminal.wait_idle()
    terminal.send("/rewind")
    terminal.answer("which prompt?", ["second", ENTER])
    terminal.answer("Restore the conversation only", ENTER)
    terminal.wait_idle("back to before that prompt")
    terminal.press(ENTER)
    terminal.wait_idle("Cherries.")
    reins("-p", "and?", "--continue")
    for sent in api.requests[-2:]:
        assert "Apples." in sent.text and "Pears." not in sent.text and "gist" not in sent.text
