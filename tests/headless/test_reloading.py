"""Skills, plugins and servers that change while a client is connected."""

import json

import pytest

from tests.headless.peer import put


def test_plugins_and_skills_load_at_the_start_and_later(api, connect, project, home):
    api.script("Done.")
    put(project / "p/commands/hi.md", "Greet.")
    put(project / "p/.mcp.json", json.dumps({"mcpServers": {"s": {"command": "false"}}}))
    put(project / "q/commands/bye.md", "Take your leave.")
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "echo x >> stopped"}]}]}
    put(project / "q/hooks/hooks.json", json.dumps({"hooks": hooks}))
    peer = connect("--await-initialize", plugins=[{"type": "local", "path": "p", "skipMcpDiscovery": True}])
    assert peer.introduction["plugins_applied"]
    put(home / ".claude/skills/late/SKILL.md", "---\ndescription: Late\n---\nHi")
    assert {"late", "p:hi"} <= {skill["name"] for skill in peer.ask("reload_skills")["skills"]}
    peer.ask("reload_plugins", add_plugins=[{"type": "local", "path": "q"}])
    assert peer.ask("reload_plugins")["mcpServers"] == []
    peer.turn("/q:bye")
    assert "Take your leave." in api.requests[0].text and (project / "stopped").read_text() == "x\n"


def test_the_client_hears_of_new_commands_before_its_reload_returns(connect, home):
    peer = connect()
    peer.ask("reload_skills")
    assert not peer.heard("commands_changed")
    put(home / ".claude/skills/late/SKILL.md", "---\ndescription: Came late\n---\nDo it.")
    assert "late" in [skill["name"] for skill in peer.ask("reload_skills")["skills"]]
    [change] = peer.heard("commands_changed")
    assert {"late", "compact"} <= {command["name"] for command in change["commands"]}


@pytest.mark.parametrize(("subtype", "key"), [("reload_skills", "skills"), ("reload_plugins", "commands")])
@pytest.mark.parametrize("verdict", [{}, {"decision": "block"}])
def test_a_reload_leaves_out_a_skill_until_its_review_is_over(api, connect, home, subtype, key, verdict):
    def is_loaded():
        return "late" in [one["name"] for one in peer.ask(subtype)[key]]

    api.script("One.", "Two.")
    peer = connect(hooks={"ConfigChange": [{"hookCallbackIds": ["review"]}]})
    peer.turn("go")
    put(home / "late.md", "Do it.")
    (home / ".claude/commands").mkdir(parents=True)
    (home / "late.md").rename(home / ".claude/commands/late.md")
    review = peer.until("control_request")
    assert not is_loaded() and "control_cancel_request" not in [line["type"] for line in peer.passed]
    answer = {"subtype": "success", "request_id": review["request_id"], "response": verdict}
    peer.send({"type": "control_response", "response": answer})
    peer.turn("more")
    assert is_loaded() == (not verdict)


def test_a_new_command_of_the_users_is_not_refused_as_one_that_reins_lacks(api, connect, home):
    api.script("Counted.")
    peer = connect()
    assert peer.turn("/stats")["is_error"]
    put(home / ".claude/commands/stats.md", "Count the lines.")
    assert peer.turn("/stats")["result"] == "Counted."


def test_enabling_a_server_that_is_on_does_not_outlast_a_change_of_the_settings(connect, home, project):
    put(project / ".mcp.json", json.dumps({"mcpServers": {"spare": {"command": "false"}}}))
    peer = connect("--trust")
    peer.turn("/mcp enable")
    put(home / ".claude/settings.json", json.dumps({"disabledMcpjsonServers": ["spare"]}))
    peer.ask("get_hooks_listing")  # It reads the settings again.
    peer.turn("/clear")
    assert peer.turn("/mcp")["result"] == "spare: disabled"
