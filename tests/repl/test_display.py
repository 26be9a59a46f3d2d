"""What the screen shows of a turn."""

import json
import re

from agent.render.lines import unstyled
from agent.render.stream import render_markdown
from tests.repl.terminal import ENTER, ESC, ctrl
from tests.support.replies import (
    Cut,
    Hold,
    Reply,
    call,
    citation,
    error,
    search_result,
    server_call,
    server_error,
    text,
)

FREE = "--dangerously-skip-permissions"
SECTION = "## Part {0}\n\nSome **bold** 漢字 words that go on and on, well past the end of one row of this window.\n\n"
ANSWER = "".join(
    SECTION.format(n) + f"- a\n- b\n\n```python\ndef part_{n}():\n    return {n}\n```\n\n" for n in range(8)
)


def test_a_streamed_answer_is_written_once_while_the_draft_stays_live(api, start):
    hold = Hold(at=40)
    api.script(Reply(ANSWER + "The end.", fault=hold, pace=0.004))
    terminal = start(columns=60, rows=16)
    terminal.send("explain")
    terminal.wait("Part 3")
    terminal.type("typed meanwhile")
    terminal.wait("› typed meanwhile")
    hold.release()
    terminal.wait_idle("The end.")
    assert "\n".join(map(unstyled, render_markdown(ANSWER + "The end.", 60))) in terminal.text
    assert terminal.text.count("Part 3") == terminal.text.count("typed meanwhile") == 1
    assert terminal.cell("def part_7").fg == "magenta"
    frames = re.findall(rb"\x1b\[\?2026h(.*?)\x1b\[\?2026l", terminal.output, re.DOTALL)
    assert all("›".encode() in frame for frame in frames if b"\x1b[J" in frame), "a frame lacked the prompt"
    assert b"\x1b[6n" not in terminal.output and b"\x1b[2J" not in terminal.output


def test_calls_take_a_line_each_with_diffs_live_output_and_a_full_transcript(api, start, project):
    (project / "a.py").write_text("limit = 10 + offset\n")
    api.script(
        call("Read", file_path="a.py"),
        call("Edit", file_path="a.py", old_string="10", new_string="25"),
        call("Bash", command="seq 101 160; until [ -e go ]; do sleep 0.02; done"),
        call("Read", file_path="missing.py"),
        "Finished.",
    )
    terminal = start(FREE)
    terminal.send("work")
    terminal.wait("  160")
    assert "○ Bash seq" in terminal.screen
    (project / "go").touch()
    terminal.wait_idle("Tab to review")
    assert "● Read a.py" in terminal.text and "✘ Read missing.py" in terminal.text
    assert "● Edit a.py  +1 -1\n  1 - limit = 10 + offset\n  1 + limit = 25 + offset" in terminal.text
    assert (terminal.cell("limit = 10").bg, terminal.cell("limit = 25").bg) == ("5f0000", "005f00")
    assert terminal.cell("25 + offset").bg == "008700"
    assert "  101\n  … 56 more lines (Ctrl+O)\n  158" in terminal.text
    before = terminal.text
    terminal.press(ctrl("o"))
    terminal.type("/120")
    terminal.press(ENTER)
    terminal.wait("  119\n  120\n  121")
    terminal.press("q")
    terminal.until(lambda: terminal.text == before)


def test_escapes_from_the_model_and_commands_are_only_shown(api, start):
    api.script(call("Bash", command=r"printf '\033[31m\033]0;output\007'"), "Say \x1b[2J\x1b]0;model\x07 done")
    terminal = start(FREE)
    terminal.send("go")
    terminal.wait_idle("Say ␛[2J␛]0;model␇ done")
    assert "␛[31m" not in terminal.text and "␛]0;output" not in terminal.text
    assert b"\x1b]0;output" not in terminal.output and b"\x1b]0;model" not in terminal.output


def test_retries_and_errors_are_shown_and_the_session_goes_on(api, start):
    api.script(error(529, "Overloaded", headers={"retry-after": "60"}))
    api.script(Reply("Half of an answer, cut", fault=Cut(at=4)), error(403, "Not for you"), "Back again.")
    terminal = start()
    terminal.send("one")
    terminal.wait("Trying again in")
    assert "Overloaded (retry 1 of 10)" in terminal.screen
    terminal.press(ESC)
    terminal.wait_idle("Interrupted")
    terminal.send("two")
    terminal.type("my draft")
    terminal.wait_idle("Not for you")
    assert "retry 1" not in terminal.text and "broke off" in terminal.text
    assert terminal.cursor_line == "› my draft"
    terminal.press(ENTER)
    terminal.wait_idle("Back again.")


def test_server_calls_their_errors_and_citations(api, start):
    found, failed = server_call("web_search", query="tide tables"), server_call("web_search", query="more")
    url = "https://tides.test/today"
    cited = text("noon", [citation(url, title="Tides")])
    blocks = [found, search_result(found, url), failed, server_error(failed, "max_uses_exceeded")]
    api.script([*blocks, text("High tide is at "), cited, text(" today.")])
    terminal = start("--server-tools", "web_search")
    terminal.send("when?")
    terminal.wait_idle(f"High tide is at noon today.\n\nSources\n• Tides {url}")
    assert "● web_search tide tables  Found 1 page" in terminal.text
    assert "✘ web_search more" in terminal.text and "max_uses_exceeded" in terminal.text


def test_the_checklist_is_live_and_goes_when_it_is_done(api, start):
    def todos(*states):
        steps = zip(("Parse", "Print"), states, strict=True)
        return call("TodoWrite", todos=[{"content": step, "status": state} for step, state in steps])

    hold = Hold()
    api.script(todos("completed", "in_progress"), Reply(todos("completed", "completed"), fault=hold), "All done.")
    terminal = start(env={"CLAUDE_CODE_ENABLE_TASKS": "0"})
    terminal.send("go")
    terminal.wait("✔ Parse\n  ▸ Print")
    hold.release()
    terminal.wait_idle("All done.")
    assert "▸" not in terminal.text and "✔ Parse\n✔ Print\n" in terminal.text


def test_no_colour_a_narrow_window_and_a_resize(api, start):
    api.script("`code` and **bold** words, enough of them for a few rows.\n\n```python\nimport os\n```")
    terminal = start(env={"NO_COLOR": "1"})
    terminal.resize(24, 10)
    terminal.send("go")
    terminal.wait("import os\n───")
    terminal.wait_gone("Writing")
    assert "code and bold words,\nenough of them for a few\nrows." in terminal.text
    assert not re.search(rb"\x1b\[(\d+;)*(3[1-7]|9\d)[;m]", terminal.output) and terminal.cell("bold").bold
    terminal.resize(80, 10)
    terminal.wait("? for keys")
    assert terminal.text.count("asks first") == 1


def test_during_a_turn_the_cursor_waits_where_a_resize_cannot_mislead_it(api, start):
    api.script(Reply("Hello.", fault=(hold := Hold())))
    terminal = start("hi")
    cursor = terminal.emulator.cursor
    terminal.until(lambda: "Waiting for the model" in terminal.screen and cursor.hidden)
    assert terminal.screen.split("\n")[cursor.y - 1] == "› hi" and terminal.emulator.buffer[cursor.y + 3][2].reverse
    terminal.type("draft")
    terminal.until(lambda: terminal.cursor_line == "› draft" and not cursor.hidden)
    assert not terminal.cell("draft").reverse
    hold.release()
    terminal.wait_idle("Hello.")


def test_nothing_is_drawn_while_idle(api, start):
    api.script(Reply("Hello.", usage={"input_tokens": 250_000}))
    terminal = start()
    terminal.send("hi")
    terminal.wait_idle("25% context · $0.50")
    terminal.until(lambda: not terminal.read(0.7), "the frames to end", seconds=5)


def test_the_users_status_line_gets_facts_and_keeps_only_its_colours(start):
    command = r"""printf '\033[32mgreen\033[0m \033[2J'; grep -o '"display_name":"[^"]*"'"""
    terminal = start("--settings", json.dumps({"statusLine": {"type": "command", "command": command}}))
    terminal.wait('green ␛[2J"display_name":"sonnet')
    assert terminal.cell("green").fg == "green"
    terminal.press("?")
    terminal.wait("Next permission mode")
    terminal.press(ESC)
    terminal.wait_gone("Next permission mode")


def test_a_subagents_steps_stay_under_its_call(api, start):
    hold = Hold()
    errand = call("Agent", description="Find users", prompt="look", subagent_type="general-purpose")
    api.script(errand, call("Grep", pattern="needle"), Reply("Nobody uses it.", fault=hold), "So it can go.")
    terminal = start("go")
    terminal.until(lambda: re.search(r"○ Agent .*Find users.*\n  Grep needle", terminal.screen))
    hold.release()
    terminal.wait_idle("So it can go.")
    assert "1 call" in terminal.text and "Grep needle" not in terminal.text
    terminal.press(ctrl("o"))
    terminal.wait("  Grep needle")
