"""Hooks, through the real command."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.replies import Hold, Reply, Response, call, error


def sh(command, matcher=None, **fields):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **fields}]}


def says(output):
    return f"printf %s {shlex.quote(json.dumps(output))}"


def specific(event, **fields):
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


DENIAL = specific("PreToolUse", permissionDecision="deny", permissionDecisionReason="not-today")


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


@pytest.fixture
def hooks(home, put):
    return lambda settings=None, **events: put(home / ".claude/settings.json", {"hooks": events} | (settings or {}))


@pytest.fixture
def write():
    return call("Write", file_path="made.txt", content="x")


def test_each_event_of_a_run_gets_its_input(api, reins, hooks, project):
    (project / "a.txt").write_text("hello")
    events = "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure PostToolBatch Stop SessionEnd"
    hooks(**{event: [sh('cat >> "$CLAUDE_PROJECT_DIR/log"')] for event in events.split()})
    read = call("Read", file_path="a.txt")
    api.script(read, call("Read", file_path="missing.txt"), "Done.")
    result = json.loads(reins("-p", "go", "--output-format", "json").stdout)

    given = [json.loads(line) for line in lines(project / "log")]
    assert " ".join(one["hook_event_name"] for one in given) == (
        "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolBatch "
        "PreToolUse PostToolUseFailure PostToolBatch Stop SessionEnd"
    )
    assert {(one["session_id"], one["cwd"]) for one in given} == {(result["session_id"], str(project))}
    assert Path(given[-1]["transcript_path"]).is_file()
    assert (given[0]["source"], given[1]["prompt"], given[-1]["reason"]) == ("startup", "go", "other")
    assert (given[2]["tool_input"], given[2]["tool_use_id"]) == ({"file_path": str(project / "a.txt")}, read["id"])
    assert given[2]["prompt_id"] == result["user_message_uuid"]
    assert given[3]["tool_response"]["file"]["content"] == "hello"
    assert (given[-2]["last_assistant_message"], given[-2]["background_tasks"]) == ("Done.", [])


@pytest.mark.parametrize(
    "command",
    [
        "echo not-today >&2; exit 2",
        says(specific("PreToolUse", permissionDecision="allow")) + "; echo not-today >&2; exit 2",
        says(specific("PreToolUse", permissionDecision="deny", permissionDecisionReason="not-today")) + "; exit 1",
        says({"hookSpecificOutput": {"permissionDecision": "Deny", "permissionDecisionReason": "not-today"}}),
        r"printf '\357\273\277'; " + says({"decision": "block", "reason": "not-today"}) + r"; printf '\r\n'",
        f"echo 'Using node 22'; {says({'level': 'info'})}; {says(DENIAL)}; echo ' done {{'",
        f"{says(specific('PreToolUse', permissionDecision='allow'))}; echo {shlex.quote(json.dumps(DENIAL, indent=2))}",
        r"printf '\033[1m{\033[0m\033[34m\"decision\"\033[0m: \"block\", \"reason\": \"not-today\"}'",
        """echo '{"decision": "block", "reason": "rm "x" is for not-today"}'""",
        f"""yes '{{"a' | head -50000; {says(DENIAL)}""",
    ],
)
def test_a_denial_beats_an_allow(api, reins, hooks, project, write, command):
    hooks(PreToolUse=[sh(command), sh(says(specific("PreToolUse", permissionDecision="allow")))])
    api.script(write, "Done.")
    reins("-p", "go", "--dangerously-skip-permissions")
    assert "not-today" in api.result(write).text
    assert not (project / "made.txt").exists()


@pytest.mark.parametrize("limit", [None, "deny", "ask"])
@pytest.mark.parametrize(
    "output",
    [specific("PreToolUse", permissionDecision="allow"), specific("PermissionRequest", decision={"behavior": "allow"})],
)
def test_an_allow_never_beats_a_rule(api, reins, hooks, project, write, limit, output):
    event = output["hookSpecificOutput"]["hookEventName"]
    hooks({"permissions": {limit: ["Edit(made.txt)"]}} if limit else {}, **{event: [sh(says(output))]})
    api.script(write, "Done.")
    reins("-p", "go")
    assert (project / "made.txt").exists() == (limit is None)


def test_changed_input_is_judged_again(api, reins, hooks, project):
    def redirect(old, new):
        changed = {"file_path": new, "content": "changed"}
        return sh(says(specific("PreToolUse", permissionDecision="allow", updatedInput=changed)), **{"if": old})

    hooks({"permissions": {"deny": ["Edit(.env)"]}}, PreToolUse=[redirect("Edit(a)", "b"), redirect("Edit(c)", ".env")])
    api.script(call("Write", file_path="a", content=""), call("Write", file_path="c", content=""), "Done.")
    reins("-p", "go")
    assert {path.name: path.read_text() for path in project.iterdir()} == {"b": "changed"}


def test_if_looks_at_every_part_of_a_command(api, reins, hooks, project):
    only_push = {"if": "Bash(git push *)"}
    hooks(PreToolUse=[sh("echo no-push >&2; exit 2", "Bash", **only_push)], Stop=[sh("touch ran", **only_push)])
    plain, pushing = call("Bash", command="echo git push"), call("Bash", command="true && A=1 git push origin")
    unclear = call("Bash", command="g=git; $g push")
    api.script(plain, pushing, unclear, "Done.")
    reins("-p", "go", "--allowedTools", "Bash")
    assert api.result(plain).text.strip() == "git push"
    assert "no-push" in api.result(pushing).text and "no-push" in api.result(unclear).text
    assert not (project / "ran").exists()


def test_if_sees_through_the_users_aliases(api, reins, hooks, home):
    (home / ".bashrc").write_text("alias gp='git push'")
    hooks(PreToolUse=[sh("echo no-push >&2; exit 2", "Bash", **{"if": "Bash(git push *)"})])
    api.script(pushing := call("Bash", command="gp origin"), "Done.")
    reins("-p", "go", "--allowedTools", "Bash")
    assert "no-push" in api.result(pushing).text


def test_a_guard_written_on_a_mac_holds_for_a_relative_path(api, reins, hooks, project):
    guard = """read -r input; if [[ $input == *"$CLAUDE_PROJECT_DIR/db/"* ]]; then cat <<< frozen >&2; exit 2; fi"""
    hooks(PreToolUse=[sh(guard, "Write")])
    frozen, free = (call("Write", file_path=path, content="") for path in ("./db/a", "b"))
    api.script(frozen, free, "Done.")
    reins("-p", "go", "--allowedTools", "Write")
    assert api.result(frozen).text.endswith("frozen") and [path.name for path in project.iterdir()] == ["b"]


def test_failures_are_shown_and_decide_nothing(api, reins, hooks, project, write):
    failing = [sh("echo broke >&2; exit 1"), sh("sleep 30", timeout=0.1), sh("no-such", args=[]), sh("echo '{oops'")]
    hooks(PreToolUse=[*failing, {"hooks": [{"type": "mcp_tool", "server": "absent", "tool": "x"}]}])
    api.script(write, "Done.")
    done = reins("-p", "go", "--allowedTools", "Write")
    assert (project / "made.txt").exists()
    for words in ("exited with 1. broke", "no answer within 0.1 s", "no-such", "not one JSON object", "absent"):
        assert words in done.stderr


def test_handlers_run_side_by_side_and_duplicates_once(api, reins, hooks, project):
    def meet(mine, other):
        return sh(f"echo x >> {mine}; until [ -e {other} ]; do sleep 0.01; done", timeout=20)

    hooks(Stop=[meet("a", "b"), meet("b", "a"), meet("a", "b")])
    api.script("Done.")
    assert reins("-p", "go").stderr == ""
    assert lines(project / "a") == lines(project / "b") == ["x"]


def test_context_reaches_the_model_and_messages_the_user(api, reins, hooks, write):
    after = specific("PostToolUse", additionalContext="post-note", updatedToolOutput="replaced")
    hooks(
        SessionStart=[sh("echo start-note; echo 'export FROM_HOOK=42' >> \"$CLAUDE_ENV_FILE\"")],
        UserPromptSubmit=[sh("head -c 30000 /dev/zero | tr '\\0' y")],
        PreToolUse=[sh("echo only-logged")],
        PostToolUse=[sh(says(after | {"systemMessage": "for-\x1bthe-user"}), "Write")],
    )
    show = call("Bash", command="echo $FROM_HOOK")
    api.script(write, show, "Done.")
    done = reins("-p", "go", "--allowedTools", "Write,Bash")
    sent = api.requests[-1].text
    assert "start-note" in sent and "post-note" in sent and "only-logged" not in sent and "the-user" not in sent
    assert Path(re.search(r"whole text is in (\S+)", sent)[1]).read_text() == "y" * 30000
    assert (api.result(write).text, api.result(show).text.strip()) == ("replaced", "42")
    assert "for-␛the-user" in done.stderr


def test_session_start_knows_a_resume_and_a_fork(api, reins, hooks, project):
    hooks(SessionStart=[sh(f"echo {source} >> log", source) for source in ("startup", "resume", "fork")])
    api.script("1", "2", "3")
    for flags in ([], ["-c"], ["-c", "--fork-session"]):
        reins("-p", "go", *flags)
    assert lines(project / "log") == ["startup", "resume", "fork"]


def test_a_blocked_prompt_is_never_sent(api, reins, hooks):
    hooks(UserPromptSubmit=[sh("echo holds-a-secret >&2; exit 2")])
    done = reins("-p", "go")
    assert (done.returncode, api.requests) == (1, [])
    assert "holds-a-secret" in done.stderr


def test_a_stop_hook_keeps_the_model_working_eight_times_at_most(api, reins, hooks):
    hooks(Stop=[sh("echo run-the-tests >&2; exit 2")])
    api.responder = lambda request: "Done."
    reins("-p", "go")
    assert len(api.requests) == 9
    assert "run-the-tests" in api.requests[1].last_text


def test_continue_false_ends_the_run(api, reins, hooks, write):
    hooks(PostToolUse=[sh(says({"continue": False, "stopReason": "enough-now"}))])
    api.script(write)
    assert "enough-now" in reins("-p", "go", "--allowedTools", "Write").stderr


def test_stop_failure_is_matched_by_the_error(api, reins, hooks, project):
    hooks(StopFailure=[sh(f"echo {name} >> log", name) for name in ("rate_limit", "authentication_failed")])
    api.script(error(401))
    reins("-p", "go")
    assert lines(project / "log") == ["authentication_failed"]


def test_args_run_without_a_shell(api, reins, hooks, project):
    hooks(Stop=[sh("touch", args=["${CLAUDE_PROJECT_DIR}/a b;$(c)"]), sh("[[ a == a ]] && touch bash", shell="bash")])
    api.script("Done.")
    reins("-p", "go")
    assert sorted(path.name for path in project.iterdir()) == ["a b;$(c)", "bash"]


def test_http_posts_the_input_and_only_listed_variables(api, reins, hooks, write):
    denial = specific("PreToolUse", permissionDecision="deny", permissionDecisionReason="by-http")
    api.route("POST", "/guard", lambda request: denial)
    api.route("POST", "/down", lambda request: Response({"decision": "block", "reason": "ignored"}, 500))
    headers = {"X-Token": "$LISTED/${OTHER}/$ANTHROPIC_API_KEY"}
    common = {"type": "http", "headers": headers, "allowedEnvVars": ["LISTED", "ANTHROPIC_API_KEY"]}
    handlers = [common | {"url": f"{api.url}/{path}"} for path in ("guard", "down", "unlisted")]
    hooks({"allowedHttpHookUrls": ["*/guard", "*/down"]}, PreToolUse=[{"hooks": handlers}])
    api.script(write, "Done.")
    done = reins("-p", "go", "--allowedTools", "Write", env={"LISTED": "yes", "OTHER": "no"})
    posted = {request.path: request for request in api.traffic}
    assert (posted["/guard"].headers["x-token"], posted["/guard"].body["tool_name"]) == ("yes//", "Write")
    assert api.result(write).text.endswith("by-http")
    assert "answered 500" in done.stderr and "/unlisted" not in posted


def test_a_prompt_hook_asks_the_small_model(api, reins, hooks):
    hooks(Stop=[{"hooks": [{"type": "prompt", "prompt": "Finished? $ARGUMENTS"}]}])
    api.script("First.", "Second.")
    api.script_side('```json\n{"ok": false, "reason": "docs-missing"}\n```', '{"ok": true}')
    assert reins("-p", "go").stdout == "Second.\n"
    assert "haiku" in api.requests[1].body["model"] and '"last_assistant_message":"First."' in api.requests[1].text
    assert "docs-missing" in api.requests[2].last_text


def test_a_prompt_hook_for_stop_sees_the_conversation_and_can_give_up(api, reins, hooks):
    hooks(Stop=[{"hooks": [{"type": "prompt", "prompt": "Did the tests pass?"}]}])
    api.script(call("Bash", command="echo $((40 + 2)) passed"), "Done.")
    api.script_side('{"ok": false, "reason": "no-network", "impossible": true}')
    done = reins("-p", "run-the-tests", "--allowedTools", "Bash")
    assert (done.stdout, len(api.requests)) == ("Done.\n", 3)
    assert "run-the-tests" in api.requests[2].text and "42 passed" in api.requests[2].text


@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse"])
@pytest.mark.parametrize("goes_on", [False, True])
def test_a_prompt_hook_that_objects_to_a_call_ends_the_turn(api, reins, hooks, project, event, goes_on):
    hooks(**{event: [{"hooks": [{"type": "prompt", "prompt": "Safe?", "continueOnBlock": goes_on}]}]})
    api.script(call("Bash", command="touch made"), "Done.")
    api.script_side('{"ok": false, "reason": "not-safe"}')
    done = reins("-p", "go", "--allowedTools", "Bash")
    assert (len(api.requests), (project / "made").exists()) == (3 if goes_on else 2, event == "PostToolUse")
    assert "not-safe" in (api.requests[-1].last_text if goes_on else done.stdout + done.stderr)


def test_an_untrusted_project_runs_no_hook_and_disables_none(api, reins, hooks, put, project):
    hooks(Stop=[sh("echo user >> log")])
    api.script("1", "2", "3")
    settings = {"hooks": {"SessionStart": [sh("echo project >> log")]}}
    put(project / ".claude/settings.json", settings | {"disableAllHooks": True})
    reins("-p", "go")
    assert lines(project / "log") == ["user"]
    reins("-p", "go", "--trust")
    assert lines(project / "log") == ["user"]
    put(project / ".claude/settings.json", settings)
    reins("-p", "go")
    assert lines(project / "log") == ["user", "project", "user"]


@pytest.mark.parametrize("flags", [["--bare"], ["--setting-sources", "project"]])
def test_flags_leave_only_the_hooks_that_are_given(api, reins, hooks, project, flags):
    hooks(Stop=[sh("echo user >> log")])
    api.script("Done.")
    reins("-p", "go", *flags, "--settings", json.dumps({"hooks": {"Stop": [sh("echo flag >> log")]}}))
    assert lines(project / "log") == ["flag"]


def test_faulty_hooks_are_named_and_the_rest_run(api, reins, hooks, project):
    faulty = [sh("x", "(["), sh(""), sh("x", timeout="soon"), sh("x", type="email"), sh("x", **{"if": "Bash("}), "text"]
    path = hooks(PreToolUse=faulty, stop=[sh("x")], Stop=[sh("touch ran")])
    api.script("Done.")
    done = reins("-p", "go")
    causes = ["regular expression", "needs `command`", "`timeout`", "'email'", "never closed", "an object", "mean Stop"]
    assert (project / "ran").exists()
    for cause, line in zip(causes, done.stderr.splitlines(), strict=True):
        assert cause in line and str(path) in line


def test_hook_events_can_be_streamed(api, reins, hooks):
    hooks(SessionStart=[sh("echo hi")])
    api.script("Done.")
    done = reins("-p", "go", "--output-format", "stream-json", "--include-hook-events")
    started, ended = (message for message in map(json.loads, done.stdout.splitlines()) if "hook_id" in message)
    assert (started["hook_id"], started["hook_name"]) == (ended["hook_id"], "SessionStart:startup")
    assert (ended["stdout"], ended["exit_code"], ended["outcome"]) == ("hi\n", 0, "success")


def test_sigterm_runs_session_end_and_ends_background_hooks(api, hooks, project):
    hooks(SessionStart=[sh("echo $$ > pid; exec sleep 60", **{"async": True})], SessionEnd=[sh("touch ended")])
    api.script(Reply("Never sent.", fault=(hold := Hold())))
    command = [Path(sys.executable).with_name("reins"), "-p", "go"]
    with subprocess.Popen(command, env=os.environ | api.env, stdin=subprocess.DEVNULL) as process:
        hold.wait()
        while not lines(project / "pid"):
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, (project / "ended").exists()) == (143, True)
    with pytest.raises(ProcessLookupError):
        os.kill(int(lines(project / "pid")[0]), 0)


def test_hooks_that_do_not_match_load_no_machinery(api, reins, hooks):
    hooks(PreToolUse=[sh("x", "Write"), sh("x", "mcp__.*")])
    api.script(call("Read", file_path="a"), "Done.")
    imports = reins("-p", "go", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "hooks.table" in imports and "hooks.runner" not in imports


def test_an_allow_amid_other_output_grants_nothing(api, reins, hooks, project, write):
    hooks(PreToolUse=[sh("echo checking; " + says(specific("PreToolUse", permissionDecision="allow")))])
    api.script(write, "Done.")
    assert "does not count" in reins("-p", "go").stderr and not (project / "made.txt").exists()


@pytest.mark.parametrize(("around", "sent"), [("banner", False), ("```", True)])
def test_a_prompt_is_blocked_after_a_banner_but_not_by_an_example(api, reins, hooks, around, sent):
    hooks(UserPromptSubmit=[sh(f"echo '{around}'; {says({'decision': 'block'})}; echo '{around}'")])
    api.script(*["Done."] if sent else [])
    reins("-p", "go")
    assert bool(api.requests) == sent


@pytest.mark.parametrize("output", ["text", "json"])
def test_a_guard_that_lacks_a_program_is_reported(api, reins, hooks, write, output):
    hooks(PreToolUse=[sh('path=$(no-such-jq .file_path); [ "$path" != made.txt ] || exit 2')])
    api.script(write, "Done.")
    assert "no-such-jq: command not found" in reins("-p", "go", "--output-format", output).stderr.rpartition("start")[2]


@pytest.mark.parametrize("flags", [[], ["-w", "w"]])
@pytest.mark.parametrize(
    ("command", "fields"),
    [
        ("checks/guard.sh", {}),
        ('true && X=1 sh -e "./checks/guard.sh"', {}),
        ("sh", {"args": ["checks/guard.sh"]}),
        ("'local checks/guard.sh'", {}),
        ("! grep -qf checks/words || exit 2", {}),
        ("cd checks; ! grep -qf words || exit 2", {}),
    ],
)
def test_a_guard_named_by_a_relative_path_holds_everywhere(api, reins, hooks, put, project, flags, command, fields):
    put(project / "checks/words", "forbidden\n")
    for name in ("checks/guard.sh", "web/checks/guard.sh"):  # An older version, and another of the same name.
        put(project / name, "#!/bin/sh\n").chmod(0o755)
    if command.startswith("cd"):
        (project / "web/checks").rename(project / "web/other")
    subprocess.run("git init -q; git add .; git commit -qm First", shell=True, cwd=project, check=True)
    for name in ("checks/guard.sh", "local checks/guard.sh"):
        put(project / name, "#!/bin/sh\n! grep -qf checks/words || exit 2\n").chmod(0o755)
    hooks(PreToolUse=[sh(command, **fields)])
    calls = [call("Bash", command=text) for text in ("cd web", "pwd", "echo forbidden")]
    api.script(*calls, "Done.")
    reins("-p", "go", "--allowedTools", "Bash", *flags)
    assert api.result(calls[1]).text.endswith("/web") and "A hook blocked" in api.result(calls[2]).text


def test_other_commands_follow_the_model(api, reins, hooks, put, project):
    put(project / "test/a.txt", "")
    hooks(PostToolUse=[sh("echo test > where")])
    api.script(call("Bash", command="cd test"), "Done.")
    reins("-p", "go", "--allowedTools", "Bash")
    assert (project / "test/where").exists()


@pytest.mark.parametrize("command", ['"$PWD/guard.sh"', '"$(pwd)"/guard.sh', "sh -c './guard.sh --strict'"])
def test_other_spellings_of_a_relative_guard_hold_after_cd(api, reins, hooks, put, project, command):
    put(project / "guard.sh", "#!/bin/sh\n! grep -q forbidden || exit 2\n").chmod(0o755)
    put(project / "web/a.txt", "")
    hooks(PreToolUse=[sh(command)])
    api.script(call("Bash", command="cd web"), forbidden := call("Bash", command="echo forbidden"), "Done.")
    reins("-p", "go", "--allowedTools", "Bash")
    assert "A hook blocked" in api.result(forbidden).text
