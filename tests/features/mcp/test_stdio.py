import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.features.mcp.peers import DEMO, flag, odd, until
from tests.support.replies import Hold, Reply, call
from tests.tools.shell.waiting import is_alive

pytestmark = pytest.mark.anyio


async def test_a_server_gets_its_variables_and_never_the_key(app_of, project):
    env = {"GREETING": "${WORD} ${ABSENT:-world}", "PORT": 80, "SMUGGLED": "${ANTHROPIC_API_KEY}"}
    async with app_of({"demo": DEMO | {"env": env}}, env={"WORD": "hello"}) as app:
        names = ("GREETING", "PORT", "ANTHROPIC_API_KEY", "SMUGGLED", "CLAUDE_PROJECT_DIR")
        seen = [(await app.use("mcp__demo__variable", name=name)).text for name in names]
        assert seen == ["hello world", "80", "unset", "${ANTHROPIC_API_KEY}", str(project)]

        await app.use("mcp__demo__swap")
        await until(lambda: app.session.toolbox.offers("mcp__demo__fresh"))
        assert not app.session.toolbox.offers("mcp__demo__swap")


async def test_odd_names_and_schemas_pass_the_api_and_reach_the_right_tool(app_of, api):
    async with app_of({"odd": odd() | {"alwaysLoad": True}}) as app:
        names = [name for name in app.session.toolbox.names() if name.startswith("mcp__odd__")]
        long, dotted = (next(n for n in names if n.startswith(f"mcp__odd__{start}")) for start in ("long", "a_b_"))
        calls = [call("mcp__odd__a_b"), call(dotted), call(long), call("mcp__odd__cut", _top=3)]
        api.script(calls, "done")
        await app.session.ask("go")
    assert len(names) == 9
    assert [api.result(one).text.split()[0] for one in calls] == ["a_b", "a.b", "long" * 30, "cut"]
    assert api.result(calls[3]).text == 'cut {"$top": 3} lists=2 \ufffd'
    assert api.requests[0].tools["mcp__odd__cut"]["input_schema"]["required"] == ["_top"]
    assert api.requests[0].tools["mcp__odd__either"]["input_schema"]["properties"].keys() == {"x", "y"}


async def test_a_rule_on_the_full_name_holds_for_a_shortened_one(app_of):
    async with app_of({"odd": odd()}, disallowed_tools=["mcp__odd__" + "long" * 30]) as app:
        short = next(name for name in app.session.toolbox.offered if name.startswith("mcp__odd__long"))
        assert (await app.use(short)).text.startswith("Permission denied")


async def test_tools_ask_by_default(app_of):
    async with app_of({"odd": odd()}, allowed_tools=[]) as app:
        assert "needs approval" in (await app.use("mcp__odd__a_b")).text


async def test_servers_that_dislike_the_newer_greeting_still_connect(app_of):
    async with app_of({"touchy": odd("touchy"), "deaf": odd("deaf")}) as app:
        assert [server.status for server in app.mcp.servers.values()] == ["connected", "connected"]


async def test_failures_name_their_cause_and_spare_the_others(app_of):
    servers = {
        "missing": {"command": "${NO_SUCH_FOLDER}/server"},
        "crash": {"command": "sh", "args": ["-c", "echo no database >&2; exit 3"]},
        "inside": {"type": "sdk"},
        "odd": odd(),
    }
    async with app_of(servers) as app:
        errors = {name: server.error for name, server in app.mcp.servers.items()}
        assert errors["missing"].endswith("No such file or directory (not set: NO_SUCH_FOLDER)")
        assert errors["crash"] == "it exited with status 3: no database"
        assert "stream-json" in errors["inside"]
        assert "crash failed: it exited with status 3" in app.session.host.notices
        assert not (await app.use("mcp__odd__a_b")).is_error


async def test_a_turn_does_not_wait_for_a_silent_server(app_of, api):
    async with app_of({"mute": odd("mute")}, wait=False) as app:
        app.mcp.connect()
        api.script("hello")
        assert (await app.session.ask("hi")).text == "hello"
        assert app.mcp.find("mute").status == "pending"


@pytest.mark.parametrize(("name", "raw"), [("mcp__odd__a_b", {}), ("ToolSearch", {"query": "select:mcp__odd__a_b"})])
async def test_a_tool_on_its_way_is_awaited_but_other_servers_are_not(app_of, name, raw):
    async with app_of({"mute": odd("mute"), "odd": odd()}, wait=False) as app:
        result = await app.use(name, **raw)
        assert not result.is_error and "a_b" in str(result.content)
        assert app.mcp.find("mute").status == "pending"


async def test_a_silent_server_is_given_up(app_of):
    async with app_of({"mute": odd("mute")}, env={"MCP_TIMEOUT": "200"}) as app:
        assert app.mcp.find("mute").error == "it did not connect within 0.2 s (MCP_TIMEOUT)"


async def test_a_late_server_joins_a_conversation_without_tool_search(app_of, api):
    async with app_of({"odd": odd()}, env={"ENABLE_TOOL_SEARCH": "false"}, wait=False) as app:
        api.script(wait := call("WaitForMcpServers"), "ready")
        await app.session.ask("go")
    assert api.result(wait).text == "odd is connected."
    assert ["mcp__odd__a_b" in request.tools for request in api.requests] == [False, True]


@pytest.mark.parametrize(("tool", "cause"), [("die", "status 1: out of cheese"), ("huge", "limit of 32 MB")])
async def test_a_lost_server_fails_the_call_and_comes_back_for_the_next(app_of, tool, cause):
    async with app_of({"odd": odd()}) as app:
        result = await app.use(f"mcp__odd__{tool}")
        assert result.is_error and cause in result.text
        assert app.mcp.find("odd").status == "failed"
        assert (await app.use("mcp__odd__a_b")).text.startswith("a_b")


async def test_a_flood_of_changes_costs_few_listings(app_of):
    async with app_of({"odd": odd()}) as app:
        assert not (await app.use("mcp__odd__flood")).is_error
        assert int((await app.use("mcp__odd__a_b")).text.rpartition("=")[2]) < 100


async def test_turning_a_server_off_ends_its_processes_and_withdraws_its_tools(app_of):
    async with app_of({"odd": odd()}) as app:
        pids = (await app.use("mcp__odd__pid")).text.split()
        await app.mcp.toggle("odd", False)
        assert "no tool named" in (await app.use("mcp__odd__a_b")).text
        await app.mcp.toggle("odd", True)
        assert not any(map(is_alive, pids))
        pids = (await app.use("mcp__odd__pid")).text.split()
    await until(lambda: not any(map(is_alive, pids)))


async def test_a_server_does_not_outlive_a_killed_reins(api):
    api.script(pid := call("mcp__odd__pid"), Reply("never", fault=Hold()))
    argv = ["reins", "-p", "go", "--allowedTools", "mcp__odd", "--mcp-config", flag(odd=odd())]
    with subprocess.Popen(argv, env=os.environ | api.env, stdin=subprocess.DEVNULL) as reins:
        try:
            await until(lambda: len(api.requests) == 2)
            pids = api.result(pid).text.split()
            assert all(map(is_alive, pids))
        finally:
            reins.kill()
    await until(lambda: not any(map(is_alive, pids)))


def test_a_script_has_its_tools_at_once_and_one_of_them_can_approve(api, reins, project):
    writes = [call("Write", file_path=str(project / name), content="asked") for name in ("a.txt", "secret.txt")]
    api.script(writes, "done")
    servers = flag(demo=DEMO | {"alwaysLoad": True}, typeless={"url": "http://127.0.0.1/"})
    flags = ["--permission-prompt-tool", "mcp__demo__approve", "--output-format", "stream-json"]
    done = reins("-p", "go", *flags, "--mcp-config", servers)
    init = json.loads(done.stdout.splitlines()[0])
    assert init["mcp_servers"] == [{"name": "demo", "status": "connected"}]
    assert [error["name"] for error in init["mcp_server_errors"]] == ["typeless"]
    assert "mcp__demo__add" in init["tools"] and "mcp__demo__review" in init["slash_commands"]
    assert "mcp__demo__add" in api.requests[0].tools
    assert (project / "a.txt").read_text() == "approved"
    assert not (project / "secret.txt").exists() and "not that one" in api.result(writes[1]).text
    assert len(done.stderr.splitlines()) == 1


def test_without_servers_nothing_of_mcp_is_imported(api, reins):
    api.script("hello")
    imported = reins("-p", "hi", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "agent.features.mcp" in imported
    assert not {"mcp", "agent.features.mcp.servers", "agent.features.mcp.server"} & set(imported)


async def test_a_hook_can_call_a_tool(app_of, api):
    hook = {"type": "mcp_tool", "server": "odd", "tool": "a_b", "input": {"said": "${prompt}"}}
    settings = json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}})
    async with app_of({"odd": odd()}, settings=settings, wait=False) as app:
        api.script("ok")
        await app.session.ask("marco")
    assert 'a_b {"said": "marco"}' in api.requests[0].text


async def test_the_official_client_brings_a_server_and_manages_it(api):
    import claude_agent_sdk as sdk

    @sdk.tool("double", "Double a number", {"n": int})
    async def double(arguments):
        return {"content": [{"type": "text", "text": str(2 * arguments["n"])}]}

    options = sdk.ClaudeAgentOptions(
        cli_path=Path(sys.executable).with_name("reins"),
        env=api.env,
        mcp_servers={"calc": sdk.create_sdk_mcp_server("calc", tools=[double]), "odd": odd()},
        allowed_tools=["mcp__calc"],
    )
    api.script(doubling := call("mcp__calc__double", n=21), "done")
    async with asyncio.timeout(60), sdk.ClaudeSDKClient(options) as client:

        async def statuses():
            return {one["name"]: one["status"] for one in (await client.get_mcp_status())["mcpServers"]}

        await client.query("go")
        async for _ in client.receive_response():
            pass
        await client.toggle_mcp_server("odd", False)
        assert await statuses() == {"calc": "connected", "odd": "disabled"}
        await client.toggle_mcp_server("odd", True)
        await client.reconnect_mcp_server("calc")
        assert await statuses() == {"calc": "connected", "odd": "connected"}
        with pytest.raises(Exception, match="no MCP server named other"):
            await client.reconnect_mcp_server("other")
    assert api.result(doubling).text == "42"


@pytest.mark.parametrize("cwd", ["server", "${workspaceFolder}/server", "${PLACE}"])
async def test_a_server_runs_in_its_cwd(app_of, project, cwd):
    (folder := project / "server").mkdir()
    entry = {"command": "sh", "args": ["-c", 'touch started; exec "$@"', "-", odd()["command"], *odd()["args"]]}
    async with app_of({"here": entry | {"cwd": cwd}, "lost": entry | {"cwd": "gone"}}, {"PLACE": str(folder)}) as app:
        assert (folder / "started").exists() and "gone, is not a folder" in app.session.host.notices
