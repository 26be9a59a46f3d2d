"""`--local` with a file, a Hugging Face name or nothing."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from agent import UserError
from agent.features.local import llama
from agent.features.local.server import DEFAULT_MODEL, serve


@pytest.fixture(autouse=True)
def stand_in(isolation, tmp_path):
    program = tmp_path / "bin" / "llama-server"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I "{Path(__file__).with_name("stand_in_llama.py")}" "$@"')
    program.chmod(0o755)
    os.environ["PATH"] = f"{program.parent}:{os.environ['PATH']}"


def start(target, confirm=None, report=len, **env):
    return serve(target, {**os.environ, **env}, confirm, report)


def started():
    return json.loads((Path.home() / "started.json").read_text())


def is_listening(url):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


def gguf(path, trained):
    path.write_bytes(b"GGUF\x03\0\0\0llama.context_length\x04\0\0\0" + trained.to_bytes(4, "little"))


@pytest.mark.parametrize(
    ("trained", "env", "context"),
    [(8192, {}, 8192), (262_144, {}, 32_768), (262_144, {"LLAMA_ARG_CTX_SIZE": "65536"}, 65_536)],
)
def test_a_file_is_served_until_the_end(home, trained, env, context):
    gguf(home / "my modèle.GGUF", trained)
    with start("~/my modèle.GGUF", **env) as server:
        assert (server.model, server.context_window) == ("stand-in", context)
        assert is_listening(server.url)
    assert not is_listening(server.url)
    assert started()["arguments"][:4] == ["--model", str(home / "my modèle.GGUF"), "--host", "127.0.0.1"]


@pytest.mark.parametrize("prefix", ["", "hf.co/", "https://huggingface.co/"])
def test_a_named_model_is_downloaded_with_progress(prefix):
    said = []
    with start(f"{prefix}owner/model-GGUF:Q4_K_M", report=said.append):
        assert started()["arguments"][:2] == ["--hf-repo", "owner/model-GGUF:Q4_K_M"]
    assert said[1:3] == ["Downloading m.gguf: 40%", "Loading the model"]


def test_it_gets_no_key_to_another_model():
    keys = {"ANTHROPIC_API_KEY": "secret", "ANTHROPIC_AUTH_TOKEN": "secret", "AWS_BEARER_TOKEN_BEDROCK": "secret"}
    with start("a/b", **keys, HF_TOKEN="for gated models", LLAMA_ARG_THREADS="3"):
        env = started()["env"]
    assert "secret" not in env.values()
    assert (env["HF_TOKEN"], env["LLAMA_ARG_THREADS"]) == ("for gated models", "3")


@pytest.mark.parametrize(("confirm", "why"), [(None, f"--local {DEFAULT_MODEL}"), (lambda _: False, "nothing was")])
def test_the_default_model_is_not_downloaded_without_agreement(home, confirm, why):
    with pytest.raises(UserError, match=why), start("", confirm):
        pass
    assert not (home / "started.json").exists()


def test_the_default_model_is_downloaded_on_agreement():
    with start("", lambda question: DEFAULT_MODEL in question and "GB" in question):
        assert started()["arguments"][:3] == ["--hf-repo", DEFAULT_MODEL, "--host"]


def test_once_downloaded_it_starts_offline_and_unasked():
    with start("", CACHED=DEFAULT_MODEL):
        assert "--offline" in started()["arguments"]


def test_a_crash_shows_the_servers_own_error():
    with pytest.raises(UserError) as raised, start("a/b", CRASH="1"):
        pass
    assert str(raised.value) == "llama-server ended with status 1:\n  0.00.002 E llama_model_load: unknown architecture"


@pytest.mark.parametrize(
    ("target", "why"),
    [
        ("models/missing.gguf", "no GGUF file at"),
        (".", "no GGUF file at"),
        ("notes.txt", "not a GGUF file"),
        ("fix the bug", "put it before --local"),
        ("--version/x", "none of them"),
    ],
)
def test_bad_targets(project, target, why):
    (project / "notes.txt").write_text("Hello")
    with pytest.raises(UserError, match=why), start(target):
        pass


def test_without_llama_server_it_says_how_to_get_one(project):
    with pytest.raises(UserError, match=r"brew install llama\.cpp"), start("", PATH=str(project)):
        pass


def test_ctrl_c_while_loading_stops_it():
    def interrupt(line):
        if line == "Loading the model":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), start("a/b", report=interrupt):
        pass
    assert not is_listening(f"http://127.0.0.1:{started()['arguments'][-1]}")


def test_one_that_will_not_stop_is_killed(monkeypatch):
    monkeypatch.setattr(llama, "STOP_SECONDS", 0.05)
    with start("a/b", STUBBORN="1") as server:
        assert is_listening(server.url)
    assert not is_listening(server.url)


def test_it_ends_when_reins_is_killed_even_under_nohup():
    program = """
import os, signal, time
from agent.features.local.server import serve
signal.signal(signal.SIGHUP, signal.SIG_IGN)
with serve("a/b", os.environ, None, len) as server:
    print(server.url, flush=True)
    time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as reins:
        url = reins.stdout.readline().strip()
        assert is_listening(url)
        reins.kill()
    deadline = time.monotonic() + 20
    while is_listening(url):
        assert time.monotonic() < deadline
        time.sleep(0.02)
