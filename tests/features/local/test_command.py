"""`reins --local`, from the command line to the changed file."""

import os
import shlex
import shutil

import pytest

from tests.support.fake_api import KEY
from tests.support.replies import Reply, call

GGUF = os.environ.get("REINS_TEST_GGUF")
BUGGY = "def add(a, b):\n    return a - b\n"


def test_a_server_at_a_url_does_the_work_and_sees_no_key(api, reins, project):
    (project / "calc.py").write_text(BUGGY)
    api.route("GET", "/props", lambda request: {"default_generation_settings": {"n_ctx": 8192}})
    api.route("GET", "/v1/models", lambda request: {"data": [{"id": "small"}]})
    api.script(
        Reply("Reading.", call("Read", file_path="calc.py"), llama=True, then_drop=True),
        Reply(call("Edit", file_path="calc.py", old_string="-", new_string="+"), llama=True, then_drop=True),
        Reply("Fixed.", llama=True),
    )
    env = {"ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_CUSTOM_HEADERS": f"x-key: {KEY}", "ANTHROPIC_MODEL": "opus"}

    done = reins("-p", "Fix it", "--local", api.url, "--permission-mode", "acceptEdits", env=env)

    assert (done.returncode, done.stdout) == (0, "Fixed.\n"), done.stderr
    assert (project / "calc.py").read_text() == BUGGY.replace("-", "+")
    assert not [sent.path for sent in api.traffic if KEY in f"{sent.headers}{sent.raw}"]
    assert [sent.body["model"] for sent in api.requests] == ["small"] * 3
    assert api.requests[0].body["max_tokens"] < 8192


def test_the_model_flag_chooses_among_a_servers_models(api, reins):
    api.route("GET", "/v1/models", lambda request: {"data": [{"id": "one"}, {"id": "two"}]})
    api.script("Hello")
    assert reins("-p", "Hi", "--local", api.url, "--model", "two").stdout == "Hello\n"
    assert api.requests[0].body["model"] == "two"


@pytest.mark.skipif(not GGUF, reason="set REINS_TEST_GGUF to a model file to run a real model")
@pytest.mark.timeout(1800)
def test_a_real_model_reads_and_edits_a_file(reins, project, tmp_path):
    """One instruction a run, which even a model of 1.7 billion parameters can follow."""
    server = [shutil.which("llama-server"), "--temp", "0", *shlex.split(os.environ.get("REINS_TEST_LLAMA_FLAGS", ""))]
    assert server[0], "llama-server is not on PATH"
    (tmp_path / "llama-server").write_text(f'#!/bin/sh\nexec {shlex.join(server)} "$@"\n')
    (tmp_path / "llama-server").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "ANTHROPIC_API_KEY": None, "ANTHROPIC_BASE_URL": None}
    flags = ["--local", GGUF, "--tools", "Read,Edit", "--permission-mode", "acceptEdits", "--max-turns", "2"]
    flags += ["--output-format", "stream-json", "--verbose"]
    (project / "calc.py").write_text(BUGGY)

    read = reins("-p", "Use the Read tool to read calc.py.", *flags, env=env, timeout=900)
    assert "return a - b" in read.stdout, read.stdout + read.stderr

    instruction = 'Use the Edit tool on calc.py to replace "a - b" with "a + b".'
    edit = reins("-p", instruction, "--continue", *flags, env=env, timeout=900)
    assert (project / "calc.py").read_text() == BUGGY.replace("-", "+"), edit.stdout + edit.stderr
