"""These tests run real bubblewrap, on scratch files and on loopback servers that they start themselves."""

import shutil
import subprocess
import sys
from shlex import quote

import msgspec
import pytest

from permissions import parse_rule
from tools.sandbox import shared_temp
from tools.sandbox.settings import SandboxSettings
from tools.shell.bash import Bash, BashInput


@pytest.fixture(scope="session")
def bubblewrap():
    trial = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    if not shutil.which("bwrap") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("bubblewrap cannot run here")


@pytest.fixture
def configure(workspace):
    """`configure(deny=[rules], network={...})` sets the rules and the `sandbox` settings."""
    if sys.platform != "linux":
        pytest.skip("only Linux has the sandbox")

    def configure(allow=(), deny=(), **settings):
        rules = [*(parse_rule(rule, "allow") for rule in allow), *(parse_rule(rule, "deny") for rule in deny)]
        workspace.policy.set_rules(rules)
        chosen = msgspec.convert({"enabled": True} | settings, SandboxSettings)
        workspace.sandbox_settings = lambda: chosen

    configure()
    return configure


@pytest.fixture
def temp(tmp_path, monkeypatch):
    (folder := tmp_path / "shared").mkdir()
    monkeypatch.setattr(shared_temp, "FOLDER", str(folder))
    return folder


@pytest.fixture
def bash(bubblewrap, configure, use):
    return lambda command, **options: use(Bash, command=command, **options)


@pytest.fixture
def asks(bubblewrap, configure, runner, workspace):
    return lambda command: runner.run(Bash(workspace).access(BashInput(command))).must_ask


@pytest.fixture
def python(bash):
    return lambda code: bash(f"python -c {quote(code)}")


@pytest.fixture
def write(project):
    def write(*names, text="sample-secret"):
        for name in names:
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)

    return write
