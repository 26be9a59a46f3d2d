import json
import os
import signal
import subprocess
import time

import pytest

from agent.commands import COMMANDS
from agent.repl.commands import HANDLERS
from tests.support.replies import Hold, Reply, call, error


def wait_for(path):
    deadline = time.monotonic() + 20
    while not (path.exists() and path.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return path.read_text()


def test_it_reads_edits_and_tests_a_project(api, reins, project):
    (project / "add.py").write_text("print(1 - 1)\n")
    api.script(
        call("Grep", pattern="print"),
        call("Read", file_path="add.py"),
        call("Edit", file_path="add.py", old_string="-", new_string="+"),
        call("Bash", command="python add.py"),
        lambda sent: f"It prints {sent.results[-1].text.strip()}.",
    )
    done = reins("-p", "Fix it", "--permission-mode", "acceptEdits", "--allowedTools", "Bash(python *)")
    assert (done.returncode, done.stdout, done.stderr) == (0, "It prints 2.\n", "")


def test_piped_input_follows_the_prompt(api, reins):
    api.script("Ok.")
    reins("-p", "Explain", stdin="\ufeffa log\n")
    assert api.requests[0].messages[0]["content"][-1]["text"] == "Explain\na log\n"


def test_json_lists_denials_and_cost(api, reins):
    api.script(call("Bash", command="touch x"), "Could not.")
    done = reins("-p", "go", "--output-format=json")
    result = json.loads(done.stdout)
    assert done.returncode == 0 and (result["result"], result["num_turns"]) == ("Could not.", 2)
    assert [denial["tool_input"] for denial in result["permission_denials"]] == [{"command": "touch x"}]
    assert result["total_cost_usd"] == pytest.approx(2 * (100 * 2 + 20 * 10) / 1e6)


def test_stream_json_has_one_line_for_each_block(api, reins):
    api.script(Reply("Looking.", call("Glob", pattern="*")), Reply("None."))
    lines = [json.loads(line) for line in reins("-p", "go", "--output-format", "stream-json").stdout.splitlines()]
    assert [line["type"] for line in lines] == ["system", "assistant", "assistant", "user", "assistant", "result"]
    assert lines[3]["tool_use_result"]["numFiles"] == 0
    assert len({line["session_id"] for line in lines}) == 1 and len({line["uuid"] for line in lines}) == 6


@pytest.mark.parametrize(
    ("args", "given", "complaint"),
    [
        (["--nonsense"], {}, "unrecognized arguments: --nonsense"),
        ([], {}, "no prompt"),
        (["go", "--max-turns", "-1"], {}, "not a whole number"),
        (["go", "--input-format", "stream-json"], {}, "needs --output-format"),
        (["go", "--include-partial-messages"], {}, "--include-partial-messages works only with --output-format"),
        (["go", "--system-prompt-file", "absent"], {}, "absent"),
        (["go", "--model", "other", "--max-budget-usd", "1"], {}, "price of other is not known"),
        (["go"], {"env": {"ANTHROPIC_API_KEY": None}}, "--local"),
        (["go"], {"env": {"CLAUDE_CODE_MAX_RETRIES": "many"}}, "CLAUDE_CODE_MAX_RETRIES"),
        (["go"], {"stdin": "x" * (10 * 2**20 + 1)}, "10 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_in_plain_words(api, reins, args, given, complaint):
    done = reins("-p", *args, **given)
    assert done.returncode == 1 and complaint in done.stderr and "Traceback" not in done.stderr
    assert not api.requests


def test_an_api_error_is_a_failure_on_both_streams(api, reins):
    api.script(error(401, "invalid x-api-key"))
    done = reins("-p", "go", "--output-format=json")
    assert done.returncode == 1 and "ANTHROPIC_API_KEY" in done.stderr
    assert json.loads(done.stdout)["api_error_status"] == 401


def test_tool_and_prompt_flags_shape_the_request(api, reins):
    api.script("Ok.")
    reins(
        "-p",
        "go",
        "--tools",
        "Read,Bash",
        "WebFetch",
        "--disallowedTools=Bash",
        "--system-prompt=",
        "--append-system-prompt=Hi.",
    )
    assert list(api.requests[0].tools) == ["Read", "WebFetch"] and api.requests[0].system == "Hi."


def test_an_untrusted_project_is_named_and_trust_lasts(api, reins, project):
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text('{"permissions": {"allow": ["Bash(touch *)"]}}')
    api.script(call("Bash", command="touch a"), "Ok.", "Ok.", call("Bash", command="touch b"), "Ok.")
    assert "--trust" in reins("-p", "go").stderr
    reins("-p", "go", "--trust")
    assert reins("-p", "go").stderr == ""
    assert not (project / "a").exists() and (project / "b").exists()


def test_a_background_command_that_ends_starts_another_turn(api, reins):
    api.script(call("Bash", command="sleep 0.5; echo built", run_in_background=True), "Started.", "It finished.")
    assert reins("-p", "go", "--allowedTools=Bash").stdout == "It finished.\n"
    assert "completed" in api.requests[-1].last_text


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129)])
def test_a_signal_ends_the_run_and_its_children_and_the_session_resumes(api, reins, start, project, number, status):
    api.script(call("Bash", command="echo $$ > pid; exec sleep 60"), "Resumed.")
    process = start("-p", "go", "--allowedTools=Bash")
    process.stdin.close()
    child = int(wait_for(project / "pid"))
    process.send_signal(number)
    assert process.wait(10) == status
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)
    assert reins("-p", "more", "-c").stdout == "Resumed.\n"


def test_a_reader_that_goes_away_ends_the_run_quietly(api, start):
    hold = Hold()
    api.script(Reply(call("Glob", pattern="*"), fault=hold))
    api.responder = lambda sent: call("Glob", pattern="*")
    process = start("-p", "go", "--output-format=stream-json")
    process.stdin.close()
    hold.wait()
    process.stdout.close()
    hold.release()
    assert process.wait(10) == 141 and process.stderr.read() == ""


@pytest.mark.parametrize(
    "line", ["{", "[]", '{"type":"user"}', '{"type":"user","message":{"content":[{"type":"tool_result"}]}}']
)
def test_a_malformed_input_line_fails_the_run_after_earlier_work(api, reins, line):
    api.script("Answered.")
    lines = json.dumps({"type": "user", "message": {"role": "user", "content": "go"}}) + "\r\n" + line + "\n"
    done = reins("--input-format=stream-json", "--output-format=stream-json", stdin=lines)
    assert done.returncode == 1 and "Answered." in done.stdout and "input" in done.stderr


def test_what_cannot_apply_is_named(api, reins):
    api.script("Done.")
    assert "--include-hook-events works only" in reins("-p", "go", "--include-hook-events").stderr
    requests = [{"subtype": "set_model", "novelty": True}, {"subtype": "levitate"}]
    lines = "".join(json.dumps({"type": "control_request", "request_id": 1, "request": one}) + "\n" for one in requests)
    done = reins("--input-format=stream-json", "--output-format=stream-json", stdin=lines)
    assert "field `novelty`" in done.stdout and "does not support the request levitate" in done.stdout


@pytest.mark.parametrize(
    ("wishes", "shown", "hidden"), [("hooks,tools", "Call", "Replied"), ("!tools", "Replied", "Call")]
)
def test_debug_takes_a_filter(api, reins, wishes, shown, hidden):
    api.script(call("Glob", pattern="*"), "Done.")
    trace = reins("-p", "go", "--debug", wishes).stderr
    assert f"reins: {shown}" in trace and f"reins: {hidden}" not in trace


def test_bash_completes_flags_and_their_values(reins):
    script = reins("completion", "bash").stdout
    trial = 'COMP_WORDS=(reins --effort x); COMP_CWORD=2; _reins; echo "${COMPREPLY[@]}"; '
    trial += 'COMP_WORDS=(reins --max-b); COMP_CWORD=1; _reins; echo "${COMPREPLY[@]}"'
    assert subprocess.check_output(["bash", "-c", f"{script}\n{trial}"], text=True) == "xhigh\n--max-budget-usd\n"


def test_every_command_that_needs_the_repl_is_refused(api, reins):
    assert {command.name for command in COMMANDS} == HANDLERS.keys()
    done = reins("-p", "/undo")
    assert done.returncode == 1 and "only in the REPL" in done.stderr and not api.requests


def test_background_commands_can_be_turned_off(api, reins):
    api.script(job := call("Bash", command="echo at-once", run_in_background=True), "Done.")
    reins("-p", "go", env={"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"})
    assert api.result(job).text.strip() == "at-once"


@pytest.mark.parametrize(
    ("typed", "status", "printed"),
    [("/usage", 0, "$0.0000"), ("/new", 0, ""), ("/quit", 1, "/exit works only in the REPL")],
)
def test_other_names_of_a_command_never_reach_the_model(api, reins, typed, status, printed):
    done = reins("-p", typed)
    assert (done.returncode, api.requests) == (status, []) and done.stdout.startswith(printed)
