import json
import subprocess

import pytest

from agent.settings import places
from agent.settings.load import Overrides, load_config


@pytest.fixture
def managed(tmp_path, monkeypatch):
    monkeypatch.setattr(places, "MANAGED", tmp_path / "managed")
    return places.MANAGED


@pytest.fixture
def load(home, project, managed):
    def load(cwd=project, env=None, **flags):
        return load_config(cwd, {"HOME": str(home), **(env or {})}, Overrides(**flags))

    return load


@pytest.fixture
def write():
    def write(path, data=None, **permissions):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps((data or {}) | ({"permissions": permissions} if permissions else {}), indent=2))
        return path

    return write


@pytest.fixture
def git(project):
    def git(*args, cwd=project):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *args], cwd=cwd, check=True, capture_output=True)

    git("init")
    return git
