import json

import pytest

from tests.repl.conftest import start  # noqa: F401
from tests.tools.shell.waiting import is_alive


@pytest.fixture
def plugin(tmp_path):
    root = tmp_path / "my plugins/ops"
    (root / "monitors").mkdir(parents=True)
    (root / "commands").mkdir()
    (root / "commands/debug.md").write_text("Debug it.")
    (root / "status").write_text("all green\n")
    monitors = [
        {"name": "status", "command": 'echo $$ > pid; exec tail -f "${CLAUDE_PLUGIN_ROOT}/status"'},
        {"name": "errors", "command": "echo traced", "when": "on-skill-invoke:debug"},
        {"name": "broken"},
    ]
    (root / "monitors/monitors.json").write_text(json.dumps(monitors))
    return str(root)


def test_they_start_with_the_repl_or_with_their_skill(api, start, plugin, project):  # noqa: F811
    api.responder = lambda request: "Heard green." if "> all green" in request.last_text else "Noted."
    terminal = start("--plugin-dir", plugin)
    terminal.wait_idle("Heard green.")
    assert "Skipped a monitor of the plugin ops" in terminal.text and "traced" not in api.requests[-1].text
    terminal.send("/ops:debug")
    terminal.wait_idle("Monitor ops: errors: traced")
    terminal.send("/exit")
    terminal.ended()
    assert not is_alive(int((project / "pid").read_text()))


def test_a_script_starts_none(api, reins, plugin, project):
    api.script("Done.")
    assert reins("-p", "go", "--plugin-dir", plugin).stdout == "Done.\n" and not (project / "pid").exists()
