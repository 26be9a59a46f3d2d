"""What a program adds through the official client: hooks, servers, agents, a store, and the rest."""

import random

import claude_agent_sdk as sdk
import pytest
from PIL import Image

from tests.headless.test_official_client import turn
from tests.support.replies import call

pytestmark = pytest.mark.anyio
REVIEWER = {"reviewer": sdk.AgentDefinition("Reviews code", "You find faults.", tools=["Read"], model="haiku")}


def of_type(kind, messages):
    return [message for message in messages if isinstance(message, kind)]


def review(**more):
    return call("Agent", description="Review", prompt="Look it over.", subagent_type="reviewer", **more)


async def test_hooks_change_block_and_add_and_one_that_fails_can_block(api, client_of, project):
    def answers(**fields):
        async def hook(given, call_id, context):
            return {"hookSpecificOutput": {"hookEventName": given["hook_event_name"], **fields}}

        return [hook]

    async def broken(given, call_id, context):
        raise RuntimeError("out of order")

    redirected = answers(permissionDecision="allow", updatedInput={"file_path": "moved", "content": "x"})
    hooks = {
        "UserPromptSubmit": [sdk.HookMatcher(hooks=answers(additionalContext="It is Friday."))],
        "PreToolUse": [sdk.HookMatcher("Write", redirected), sdk.HookMatcher("Bash", [broken], on_failure="block")],
        "PostToolUse": [sdk.HookMatcher("Write", answers(additionalContext="Formatted."))],
    }
    api.script(call("Write", file_path="a", content="x"), touch := call("Bash", command="touch b"), "Done.")
    async with client_of(hooks=hooks, allowed_tools=["Bash"]) as client:
        await turn(client, "go")
    assert [path.name for path in project.iterdir()] == ["moved"] and api.result(touch).is_error
    assert "It is Friday." in api.requests[0].text and "Formatted." in api.requests[1].text


async def test_a_server_in_the_clients_process(api, client_of):
    @sdk.tool("add", "Adds two numbers", {"a": int, "b": int})
    async def add(given):
        return {"content": [{"type": "text", "text": str(given["a"] + given["b"])}]}

    api.script("Hello.", adding := call("mcp__sums__add", a=2, b=40), "Done.")
    servers = {"sums": sdk.create_sdk_mcp_server("sums", tools=[add])}
    async with client_of(mcp_servers=servers, allowed_tools=["mcp__sums"]) as client:
        await turn(client, "hi")
        await turn(client, "/clear")
        await turn(client, "add")
        [server] = (await client.get_mcp_status())["mcpServers"]
        [tool] = (await client.get_context_usage())["mcpTools"]
        await client.toggle_mcp_server("sums", False)
        assert (await client.get_mcp_status())["mcpServers"][0]["status"] == "disabled"
    assert api.result(adding).text == "42"
    assert (server["status"], server["config"]) == ("connected", {"type": "sdk", "name": "sums"})
    assert tool["serverName"] == "sums" and tool["tokens"] > 10


async def test_an_agent_of_the_clients_speaks_under_its_call(api, client_of):
    api.script(errand := review(), "No faults.", "All good.")
    async with client_of(agents=REVIEWER, forward_subagent_text=True) as client:
        said = of_type(sdk.AssistantMessage, await turn(client, "review"))
    assert [one.content for one in said if one.parent_tool_use_id == errand["id"]][-1] == [sdk.TextBlock("No faults.")]
    assert "haiku" in api.requests[1].body["model"] and "You find faults." in str(api.requests[1].body["system"])


async def test_the_client_waits_for_a_background_agent(api, client_of):
    def answer(request):
        if "haiku" in request.body["model"]:
            return "No faults."
        return "It found none." if "No faults." in request.text else "Started."

    api.script(review(run_in_background=True))
    api.responder = answer
    async with client_of(agents=REVIEWER, wait_for_background_agents=True) as client:
        messages = await turn(client, "review")
    assert of_type(sdk.TaskStartedMessage, messages)[0].task_type == "local_agent"
    assert of_type(sdk.TaskNotificationMessage, messages)[0].status == "completed"
    assert of_type(sdk.ResultMessage, messages)[-1].result == "It found none."


async def test_the_client_stops_a_background_command(api, client_of):
    api.script(call("Bash", command="sleep 60", run_in_background=True))
    api.responder = lambda request: "Fine."
    async with client_of(allowed_tools=["Bash"]) as client:
        [started] = of_type(sdk.TaskStartedMessage, await turn(client, "go"))
        await client.stop_task(started.task_id)
        messages = await turn(client, "and now?")
    assert of_type(sdk.TaskUpdatedMessage, messages)[0].status == "killed"
    assert of_type(sdk.TaskNotificationMessage, messages)[0].status == "stopped"


async def test_partial_messages_add_up_to_the_answer(api, client_of):
    api.script(answer := "Words that arrive in a few pieces, 漢字 among them.")
    async with client_of(include_partial_messages=True) as client:
        events = [one.event for one in of_type(sdk.StreamEvent, await turn(client, "go"))]
    assert "".join(event.get("delta", {}).get("text", "") for event in events) == answer
    assert (events[0]["type"], events[-1]["type"]) == ("message_start", "message_stop")


async def test_files_rewind_to_before_a_prompt(api, client_of, project):
    api.script(call("Write", file_path="a", content="one"), "Done.")
    api.script([call("Write", file_path="a", content="two"), call("Write", file_path="b", content="x")], "Done.")
    flags = {"permission_mode": "acceptEdits", "extra_args": {"replay-user-messages": None}}
    async with client_of(enable_file_checkpointing=True, **flags) as client:
        await turn(client, "first")
        await client.rewind_files(of_type(sdk.UserMessage, await turn(client, "second"))[0].uuid)
        with pytest.raises(Exception, match="no-such-id"):
            await client.rewind_files("no-such-id")
    assert (project / "a").read_text() == "one" and not (project / "b").exists()


async def test_a_store_gets_every_record_and_the_session_goes_on_from_it(api, client_of, home, project):
    (home / "dotfiles").mkdir()
    (home / ".claude").symlink_to("dotfiles")
    store = sdk.InMemorySessionStore()
    api.script(review(), "No faults.", "One.", "Two.", "Three.", "Four.")
    async with client_of(session_store=store, agents=REVIEWER) as client:
        session_id = (await turn(client, "first"))[-1].session_id
    for prompt in ("second", "third"):
        async with client_of(session_store=store, resume=session_id) as client:
            assert (await turn(client, prompt))[-1].session_id == session_id
    async with client_of(session_store=store, resume=session_id, fork_session=True) as client:
        fork_id = (await turn(client, "fourth"))[-1].session_id
    assert all(words in api.requests[-1].text for words in ("One.", "Two.", "Three."))
    stored = [await sdk.get_session_messages_from_store(store, one, str(project)) for one in (session_id, fork_id)]
    assert list(map(len, stored)) == [8, 10]
    assert len(await sdk.list_subagents_from_store(store, session_id, str(project))) == 1
    assert not any((home / "dotfiles").iterdir())


@pytest.mark.parametrize(("snapshot", "expected"), [(True, "Be brief."), (False, "Be thorough.")])
async def test_a_snapshot_keeps_the_system_prompt_on_resume(api, client_of, snapshot, expected):
    api.script("One.", "Two.")
    for text in ("Be brief.", "Be thorough."):
        prompt = {"type": "custom", "prompt": text, "snapshot": snapshot}
        async with client_of(system_prompt=prompt, continue_conversation=True) as client:
            await turn(client, "go")
    assert expected in str(api.requests[1].body["system"])


async def test_a_large_image_does_not_overrun_the_clients_line_limit(api, client_of, project):
    Image.frombytes("RGB", (420, 420), random.Random(1).randbytes(420 * 420 * 3)).save(project / "noise.png")
    api.script(call("Read", file_path="noise.png"), "Noise.")
    async with client_of() as client:
        assert (await turn(client, "look"))[-1].result == "Noise."


async def test_cost_gives_the_total_first_and_then_where_it_went(api, client_of):
    api.script("Hello.")
    async with client_of() as client:
        spent = (await turn(client, "hi"))[-1].total_cost_usd
        total, *details = (await turn(client, "/cost"))[-1].result.splitlines()
    assert total == f"${spent:.4f}" and "$0.0002  Output" in details


async def test_our_own_commands_are_listed_and_answer_as_messages(client_of):
    async with client_of() as client:
        assert "cost" in [command["name"] for command in (await client.get_server_info())["commands"]]
        assert of_type(sdk.AssistantMessage, await turn(client, "/cost"))[0].content[0].text == "$0.0000"
