"""The built-in commands in a script, and from a client."""

import asyncio
import json
import shlex

import claude_agent_sdk as sdk
import pytest

from agent.commands import COMMANDS, on_offer
from agent.core.feature import Feature
from agent.text_commands import ANSWERS
from tests.features.mcp.peers import DEMO, flag, odd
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
        for query in ("/model", "/model status", "/model LIST"):
            assert "Choose from: " in await said(client, query)
        assert "opus" in await said(client, "/model opus")
        assert await said(client, "/effort LOW") == "The effort is now low."
        assert await said(client, "/effort status") == "The effort is now low."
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
    servers = ["--mcp-config", flag(demo=odd())] if "reconnect" in line else []
    done = reins(*servers, "--output-format=json", "-p", line)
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


async def test_a_switched_server_stays_so_in_the_next_conversations(client_of, home, project):
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"spare": odd()}}))
    noted = {"command": "sh", "args": ["-c", f"echo >> {home}/starts"]}
    settings = '{"disabledMcpjsonServers": ["spare"]}'
    options = {"settings": settings, "setting_sources": ["project"], "extra_args": {"trust": None}}
    async with client_of(mcp_servers={"noted": noted}, **options) as client:
        await said(client, "/mcp enable spare")
        await client.toggle_mcp_server("noted", False)
        starts = (home / "starts").read_text()
        for _ in range(2):
            await turn(client, "/clear")
        spare, noted = (await said(client, "/mcp")).splitlines()
    assert spare.startswith("spare: connected") and noted == "noted: disabled"
    assert (home / "starts").read_text() == starts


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


@pytest.mark.parametrize(
    ("model", "level", "remark"),
    [("claude-haiku-4-5", "max", "has no levels of effort."), ("claude-sonnet-4-6", "xhigh", "runs that as high.")],
)
def test_an_effort_that_the_model_lacks_is_not_passed_off_as_in_force(reins, model, level, remark):
    assert reins("--model", model, "-p", f"/effort {level}").stdout == f"The effort is now {level}. {model} {remark}\n"


def test_a_new_conversation_and_a_fork_resume_by_the_name_that_they_were_given(api, reins):
    api.script("One.", "Two.", "Three.")
    reins("-p", "the first")
    reins("-c", "--fork-session", "-p", "/rename forked")
    reins("-p", "/rename fresh")
    for name in ("forked", "fresh"):
        assert reins("--resume", name, "-p", "more").returncode == 0
    assert ["the first" in json.dumps(request.body["messages"]) for request in api.requests] == [True, True, False]


def test_enabling_all_servers_leaves_out_those_that_the_settings_turn_off(reins, project):
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"demo": DEMO}}))
    done = reins("--trust", "--settings", '{"disabledMcpjsonServers": ["demo"]}', "-p", "/mcp enable")
    assert done.stdout == "demo: disabled\n"


@pytest.mark.parametrize(("line", "status"), [("/mcp", 0), ("/mcp reconnect demo", 1)])
def test_without_servers_mcp_says_so(reins, line, status):
    done = reins("-p", line)
    assert done.returncode == status and done.stdout.startswith("There are no MCP servers")


async def test_one_failed_server_holds_up_no_other(client_of):
    async with client_of(mcp_servers={"bad": {"command": "false"}, "good": odd()}) as client:
        assert await said(client, "/mcp DISABLE ALL") == "bad: disabled\ngood: disabled"
        bad, *_, good = (await said(client, "/mcp enable")).splitlines()
    assert bad.startswith("bad: failed") and good.startswith("good: connected")


async def test_an_interrupt_ends_the_wait_for_a_server(client_of, home):
    real = shlex.join([odd()["command"], *odd()["args"]])
    script = f"cd {home}; if [ -e started ]; then : > hangs; exec sleep 60; fi; : > started; exec {real}"
    async with client_of(mcp_servers={"slow": {"command": "sh", "args": ["-c", script]}}) as client:
        answer = asyncio.create_task(said(client, "/mcp reconnect"))
        while not (home / "hangs").exists():
            await asyncio.sleep(0.02)
        await client.interrupt()
        assert await asyncio.wait_for(answer, 10) == "slow: pending"


async def test_listing_the_commands_asks_each_feature_once(session_of):
    """A client's list is made again before every request, and a user may have a thousand skills."""
    asked = []

    class Counted(Feature):
        def commands(self):
            asked.append(self)
            return []

    async with session_of() as session:
        session.add(Counted())
        ours, theirs = on_offer(session)
    assert ours and theirs and len(asked) == 1
