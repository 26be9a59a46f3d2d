import json

import pytest

from permissions.families import TOOLS


def test_every_tool_is_listed_without_a_key_a_server_or_a_hook(api, reins, project, home):
    touch = {"type": "command", "command": "touch ran"}
    settings = {
        "permissions": {"deny": ["WebFetch"]},
        "apiKeyHelper": "touch ran",
        "hooks": {event: [{"hooks": [touch]}] for event in ("SessionStart", "SessionEnd")},
    }
    (home / ".claude.json").write_text(json.dumps({"mcpServers": {"one": {"command": "touch", "args": ["ran"]}}}))
    done = reins("tools", "--json", "--settings", json.dumps(settings), env={"ANTHROPIC_API_KEY": None})
    rows = {row.pop("name"): row for row in json.loads(done.stdout)}
    assert list(rows) == list(TOOLS) and len(rows) == 42
    assert rows["Bash"] == rows["RemoteTrigger"] == {"available": True, "asks": True, "needs": ""}
    assert rows["AskUserQuestion"]["available"] and not rows["Read"]["asks"]
    assert "deny rule WebFetch" in rows["WebFetch"]["needs"] and not rows["WebFetch"]["available"]
    assert not list(project.iterdir()) and not api.traffic


def test_the_table_says_what_would_enable_a_tool(reins):
    def row(**env):
        return next(line.split() for line in reins("tools", env=env).stdout.splitlines() if "TodoWrite" in line)

    assert row() == ["TodoWrite", "no", "no", "(CLAUDE_CODE_ENABLE_TASKS=0)"]
    assert row(CLAUDE_CODE_ENABLE_TASKS="0") == ["TodoWrite", "no", "yes"]


@pytest.mark.anyio
async def test_every_tool_that_is_named_by_a_string_can_be_built(session_of):
    server = {"command": "never-started", "extensionToLanguage": {".py": "python"}}
    async with session_of(
        approve=lambda approval: None, settings=json.dumps({"lspServers": {"one": server}})
    ) as session:
        made = {name: offer.make(session.workspace) for name, offer in session.toolbox.offered.items()}
    assert len(made) >= 39 and all(tool.name == name and tool.schema() for name, tool in made.items())
