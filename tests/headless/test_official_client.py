"""The official claude-agent-sdk client, with only `cli_path` changed."""

import asyncio
import os

import claude_agent_sdk as sdk
import pytest

from tests.support.replies import Hold, Reply, Response, call
from tests.tools.sandbox.conftest import bubblewrap  # noqa: F401

pytestmark = pytest.mark.anyio


async def turn(client, prompt):
    await client.query(prompt)
    return [message async for message in client.receive_response()]


async def test_the_client_approves_changes_and_declines_calls(api, client_of, project):
    async def decide(name, given, context):
        if given["file_path"] == "b":
            return sdk.PermissionResultDeny(message="Not that one.")
        return sdk.PermissionResultAllow(updated_input=given | {"content": "changed"})

    declined = call("Write", file_path="b", content="x")
    api.script([call("Write", file_path="a", content="x"), declined], "Done.")
    async with client_of(can_use_tool=decide) as client:
        result = (await turn(client, "go"))[-1]
    assert (project / "a").read_text() == "changed" and "Not that one." in api.result(declined).text
    assert len(result.permission_denials) == 1


async def test_the_client_interrupts_and_changes_model_and_mode(api, client_of, project):
    hold = Hold()
    api.script(Reply("Never.", fault=hold), call("Write", file_path="a", content="x"), "Done.")
    async with client_of() as client:
        await client.query("wait")
        await asyncio.to_thread(hold.wait)
        await client.interrupt()
        assert [message async for message in client.receive_response()][-1].subtype == "error_during_execution"
        await client.set_model("opus")
        await client.set_permission_mode("acceptEdits")
        with pytest.raises(Exception, match="bypassPermissions"):
            await client.set_permission_mode("bypassPermissions")
        assert (await turn(client, "go"))[-1].result == "Done."
        assert (await client.get_context_usage())["totalTokens"] >= 120
    assert api.requests[-1].body["model"] == "claude-opus-5-6" and (project / "a").exists()


async def test_clear_and_compact_work_and_the_cost_carries_on(api, client_of):
    api.script("One.", "A summary.", "Two.", "Three.")
    async with client_of() as client:
        first = (await turn(client, "first-words"))[-1]
        assert "compact_boundary" in [getattr(message, "subtype", "") for message in await turn(client, "/compact")]
        await turn(client, "second")
        await turn(client, "/clear")
        last = (await turn(client, "third"))[-1]
    assert "A summary." in api.requests[2].text and "first-words" not in api.requests[3].text
    assert last.session_id != first.session_id and last.total_cost_usd == pytest.approx(4 * first.total_cost_usd)


async def test_the_client_reads_our_session_files(api, client_of, home, project):
    api.script("An answer.")
    (project / "CLAUDE.md").write_text("Use tabs.")
    async with client_of() as client:
        session_id = (await turn(client, "A question"))[-1].session_id
    os.environ["CLAUDE_CONFIG_DIR"] = str(home / ".reins")
    assert [(one.session_id, one.first_prompt) for one in sdk.list_sessions(str(project))] == [
        (session_id, "A question")
    ]
    assert [one.type for one in sdk.get_session_messages(session_id, str(project))] == ["user", "assistant"]


@pytest.mark.usefixtures("bubblewrap")
async def test_the_client_is_asked_about_a_host_while_the_command_waits(api, client_of):
    asked = []

    async def decide(name, given, context):
        asked.append((name, given))
        return sdk.PermissionResultAllow()

    api.route("GET", "/page", lambda request: Response(b"from the server"))
    code = f"import urllib.request as r; print(r.urlopen('{api.url}/page').read().decode())"
    api.script(fetch := call("Bash", command=f'no_proxy= python -c "{code}"'), "Done.")
    async with client_of(can_use_tool=decide, permission_mode="auto") as client:
        await turn(client, "go")
    assert asked == [("SandboxNetworkAccess", {"host": "127.0.0.1", "port": api.port})]
    assert api.result(fetch).text == "from the server"
