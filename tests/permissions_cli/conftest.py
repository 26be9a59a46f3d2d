import io
import json
import sys
from types import SimpleNamespace

import pytest

from agent.cli.permissions import main


@pytest.fixture
def lab(capsysbinary, monkeypatch):
    def lab(*argv, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = main([str(word) for word in argv])
        out, err = (stream.decode() for stream in capsysbinary.readouterr())
        lines = [json.loads(line) for line in out.splitlines()] if "--json" in argv else [None]
        return SimpleNamespace(status=status, out=out, err=err, json=lines[0], lines=lines)

    return lab


@pytest.fixture
def rules(project):
    def rules(**permissions):
        path = project / ".claude/settings.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"permissions": permissions}, indent=2))
        return path

    return rules
