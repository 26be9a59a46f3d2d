"""`reins doctor` tries what it reports on."""

import os
import shutil
import sys
import threading

import pytest

from agent.core.build import configure
from agent.features.doctor.checks import try_programs
from agent.options import Options
from tests.support.replies import Cut, Hold, Reply, Response, call, error, raw_call, thinking
from tests.tools.sandbox.conftest import bubblewrap  # noqa: F401
from tools.sandbox import namespace
from tools.shell import process

OPENS = call("open_locker", number=213)
ANSWER = Reply("Marzipan.", usage={"cache_read_input_tokens": 1400})


def program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def tried(runner):
    return lambda: {found.subject: found for found in runner.run(try_programs(configure(Options())))}


def test_a_healthy_machine_passes_with_nothing_sent_or_left(api, reins, project):
    done = reins("doctor")
    assert (done.returncode, done.stderr) == (0, "")
    assert all(line in done.stdout for line in ("✔ Shell", "✔ ripgrep", "✔ git", "not contacted"))
    assert not api.traffic and not os.listdir(project)


def test_what_is_missing_or_broken_is_an_error(reins, home):
    lacking = reins("doctor", "--live", env={"ANTHROPIC_API_KEY": None, "PATH": os.devnull})
    assert (lacking.returncode, lacking.stderr) == (1, "")
    assert "✘ Model" in lacking.stdout and "so no undo" in lacking.stdout
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"permissions": ')
    broken = reins("doctor")
    assert broken.returncode == 1 and "settings.json:1" in broken.stdout


@pytest.mark.parametrize(
    ("name", "script", "subject", "level", "words"),
    [
        ("bash", "echo bad library >&2; exit 127", "Shell", "error", "bad library"),
        ("bash", "exit 0", "Shell", "error", "printed nothing"),
        ("rg", "echo bad library >&2; exit 127", "ripgrep", "error", "bad library"),
        ("rg", "exit 1", "ripgrep", "error", "Is it ripgrep?"),
        ("git", "echo no developer tools >&2; exit 1", "git", "note", "no developer tools"),
    ],
)
def test_a_program_that_is_there_but_does_not_work(tried, home, name, script, subject, level, words):
    program(home / "bin" / name, script)
    os.environ.update(PATH=f"{home}/bin:{os.environ['PATH']}", SHELL="bash")
    found = tried()[subject]
    assert found.level == level and words in found.text


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"CLAUDE_CODE_USE_VERTEX": "1"}, "ANTHROPIC_VERTEX_PROJECT_ID"),
        ({"ANTHROPIC_BASE_URL": "https://127.0.0.1:9", "CLAUDE_CODE_CLIENT_CERT": "gone.pem"}, "PEM certificate"),
    ],
)
def test_a_provider_that_cannot_be_set_up_is_an_error(api, reins, env, words):
    done = reins("doctor", env=env)
    assert "✘ Model" in done.stdout and words in done.stdout


def test_a_python_that_cannot_start_a_child(tried, monkeypatch):
    def refuse():
        raise NotImplementedError("setsid")

    monkeypatch.setattr(process.GROUPS, "prepare", refuse)
    found = tried()["Shell"]
    assert (found.level, found.text) == ("error", "NotImplementedError('setsid')")


@pytest.mark.usefixtures("bubblewrap")
def test_the_sandbox_is_started(tried):
    assert tried()["Sandbox"].level == "ok"


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("nsenter"), reason="the sandbox needs Linux")
@pytest.mark.parametrize(
    ("switch", "complaint", "is_apparmor"),
    [
        ("1", "loopback: Failed RTM_NEWADDR: Operation not permitted", True),
        ("1", "setting up uid map: Permission denied", True),
        ("0", "setting up uid map: Permission denied", False),
        ("1", "No space left on device", False),
    ],
)
def test_apparmor_is_named_when_it_is_the_cause(tried, home, monkeypatch, switch, complaint, is_apparmor):
    bwrap = program(home / "bin/bwrap", f"echo 'bwrap: {complaint}' >&2; exit 1")
    (home / "switch").write_text(f"{switch}\n")
    monkeypatch.setattr(namespace, "system_program", lambda name, env: bwrap)
    monkeypatch.setattr(namespace, "APPARMOR_SWITCH", home / "switch")
    found = tried()["Sandbox"]
    assert found.level == "note" and complaint in found.text
    assert ("/etc/apparmor.d/bwrap" in found.text) == is_apparmor
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"sandbox": {"enabled": true}}')
    assert tried()["Sandbox"].level == "error"


@pytest.mark.parametrize(("model", "least_words"), [("sonnet", 1000), ("claude-haiku-4-5", 3700)])
def test_live_makes_one_small_turn(api, reins, project, model, least_words):
    (project / "CLAUDE.md").write_text("private")
    api.script(OPENS, ANSWER)
    done = reins("doctor", "--live", "--model", model)
    assert done.returncode == 0, done.stdout
    assert all(f"✔ {subject}" in done.stdout for subject in ("Streaming", "Tool call", "Thinking", "Cache"))
    assert "$0.00" in done.stdout
    first, second = api.requests
    assert model in first.body["model"] and first.body["max_tokens"] == 2000 and b"private" not in second.raw
    assert first.body["system"] == second.body["system"] and "cache_control" in first.body["system"][0]
    assert len(first.body["system"][0]["text"].split()) > least_words
    assert second.body["messages"][1]["content"][0]["signature"]


WHOLE = {"type": "message", "role": "assistant", "content": [OPENS], "stop_reason": "tool_use", "usage": {}}
FORGED = thinking() | {"signature": "rewritten"}


@pytest.mark.parametrize(
    ("replies", "status", "words"),
    [
        ([error(401, "bad key")], 1, "✘ Streaming   API error 401: bad key"),
        ([Reply("Half of it", fault=Cut(at=2))] * 2, 1, "✘ Streaming"),
        ([Response(WHOLE), ANSWER], 0, "! Streaming   the reply came whole"),
        (["I have no tools."], 1, "✘ Tool call   none was made"),
        ([raw_call("open_locker", '{"numb')], 1, "✘ Tool call   arrived damaged"),
        ([Reply(thinking(), stop_reason="max_tokens")], 0, "! Tool call   not checked"),
        ([OPENS, error(400, "unknown block")], 1, "✘ Tool call   its result was refused"),
        ([OPENS, "It was empty."], 0, "! Tool call   the model made one, but"),
        ([Reply(OPENS, piece=5), ANSWER], 0, "! Thinking    not checked"),
        ([OPENS, "Marzipan."], 0, "! Cache       no hit"),
    ],
)
def test_live_names_the_step_that_fails(api, reins, replies, status, words):
    api.script(*replies)
    done = reins("doctor", "--live")
    assert (done.returncode, done.stderr) == (status, "") and words in done.stdout
    assert len(api.requests) == len(replies)


def test_live_notices_a_gateway_that_alters_thinking(api, reins):
    api.script(Reply(FORGED, OPENS))
    api.expect_rejection("Invalid `signature`")
    done = reins("doctor", "--live")
    assert done.returncode == 1 and "✘ Thinking    was refused" in done.stdout


def test_live_notices_a_buffered_stream(api, reins):
    hold = Hold()

    def late(request):
        threading.Timer(1.1, hold.release).start()
        return Reply(OPENS, fault=hold, piece=5)

    api.script(late, ANSWER)
    assert "! Streaming   the pieces came all at once" in reins("doctor", "--live").stdout


def test_live_does_not_blame_the_endpoint_for_what_is_turned_off(api, reins):
    api.script(OPENS, "Marzipan.")
    env = {"DISABLE_PROMPT_CACHING": "1", "MAX_THINKING_TOKENS": "0"}
    done = reins("doctor", "--live", "--model", "haiku", env=env)
    assert done.stdout.count("is turned off in your settings") == 2
