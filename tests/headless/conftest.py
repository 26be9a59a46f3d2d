import os
import shutil
import subprocess

import claude_agent_sdk as sdk
import pytest

from tests.headless.peer import STREAM, Peer


@pytest.fixture
def client_of(api, project):
    """The official claude-agent-sdk client, with only `cli_path` changed."""
    return lambda **more: sdk.ClaudeSDKClient(
        sdk.ClaudeAgentOptions(cli_path=shutil.which("reins"), cwd=project, env=api.env, **more)
    )


@pytest.fixture
def start(api):
    started = []

    def start(*args):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(["reins", *args], env=os.environ | api.env, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def connect(start):
    def connect(*flags, **fields):
        peer = Peer(start(*STREAM, *flags))
        peer.introduction = peer.ask("initialize", **fields)
        return peer

    return connect
