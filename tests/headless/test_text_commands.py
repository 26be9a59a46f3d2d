"""The built-in commands in a script, and from a client."""

import json

import claude_agent_sdk as sdk
import pytest

from agent.commands import COMMANDS
from agent.text_commands import ANSWERS
from tests.features.mcp.peers import DEMO
from tests.headless.test_official_client import turn
from tests.support.replies import call

pytestmark = pytest.mark.anyio


async def said(client, text):
    result = (await turn(client, text))[-1]
    assert isinstance(result, sdk.ResultMessage) and not result.is_error, result
    return result.result


def test_each_command_for_scripts_has_its_answer():
    assert {command.name for command in COMMANDS if command.headless} == ANSWERS.keys()


async def test_a_client_chooses_the_model_the_effort_and_the_style(api, client_of, home):
    api.script("Done.")
    async with client_of() as client:
        assert "Choose from: " in await said(client, "/model")
        assert "opus" in await said(client, "/model opus")
        assert await said(client, "/effort LOW") == "The effort is now low."
        assert await said(client, "/effort status") == "The effort is low."
        assert await said(client, "/output-style learning") == "The output style is now Learning."
        await turn(client, "go")
    [request] = api.requests
    assert "opus" in request.body["model"] and request.body["output_config"]["effort"] == "low"
    assert "learn by doing" in json.dumps(request.body["messages"])
    assert not list(home.rglob("settings*.json"))


def test_a_choice_and_a_name_stay_with_the_conversation(api, reins):
    api.script("One.", "Two.", "Three.")
    reins("-p", "go")
    for line in ("/model opus", "/effort low", "/rename the plan"):
        assert reins("-c", "-p", line).returncode == 0
    reins("-p", "another")
    reins("--resume", "the plan", "-p", "more")
    first, other, resumed = (request.body for request in api.requests)
    assert other["model"] == first["model"] != resumed["model"] and resumed["output_config"]["effort"] == "low"


def test_a_command_alone_leaves_no_conversation_to_continue(api, reins):
    api.script("One.", "Two.")
    reins("-p", "the first")
    reins("-p", "/model opus")
    reins("-c", "-p", "more")
    assert "the first" in json.dumps(api.requests[1].body["messages"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("/model opsu", "Did you mean opus?"),
        ("/effort much", "The effort is one of low"),
        ("/output-style loud", "The output style is one of default"),
        ("/rename", "Give the name"),
        ("/mcp stop", "one of reconnect, enable, disable"),
        ("/mcp reconnect other", "There is no MCP server named other"),
    ],
)
def test_a_wrong_argument_fails_the_run(api, reins, line, cause):
    done = reins("--mcp-config", json.dumps({"mcpServers": {"demo": DEMO}}), "--output-format=json", "-p", line)
    result = json.loads(done.stdout)
    assert (done.returncode, api.requests, result["terminal_reason"]) == (1, [], "turn_setup_failed")
    assert cause in result["errors"][0]


async def test_mcp_servers_are_listed_and_switched(api, client_of):
    api.script(refused := call("mcp__demo__add", a=1, b=2), "Done.")
    async with client_of(mcp_servers={"demo": DEMO}, allowed_tools=["mcp__demo"]) as client:
        assert (await said(client, "/mcp")).startswith("demo: connected, ")
        assert await said(client, "/mcp disable demo") == "demo: disabled"
        assert await said(client, "/mcp reconnect all") == "demo: disabled"
        await turn(client, "go")
        assert (await said(client, "/mcp enable")).startswith("demo: connected, ")
    assert api.result(refused).is_error


async def test_a_users_own_command_replaces_only_one_that_is_not_reserved(api, client_of, home):
    (folder := home / ".claude/commands").mkdir(parents=True)
    for name in ("rename", "cost"):
        (folder / f"{name}.md").write_text(f"My own {name} of $ARGUMENTS")
    api.script("Done.")
    async with client_of() as client:
        listed = [(one["name"], "builtin" in one) for one in (await client.get_server_info())["commands"]]
        assert [one for one in listed if one[0] in ("rename", "cost")] == [("cost", True), ("rename", False)]
        assert await said(client, "/cost") == "$0.0000"
        await turn(client, "/rename x")
    assert "My own rename of x" in api.requests[0].last_text
