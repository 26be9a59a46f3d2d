"""Turns in which the API runs tools: paused, mixed, and how they are shown."""

import json

import pytest
from anthropic.types.beta import BetaContentBlock
from pydantic import TypeAdapter

from agent.core.inbox import Prompt
from agent.model import server_blocks
from tests.support import replies
from tests.support.replies import Reply, call, error, server_call, server_result, text, thinking
from tools.display import Item

pytestmark = pytest.mark.anyio

FAR = [{"name": "far", "url": "https://far.example/mcp"}]
SETTINGS = json.dumps({"serverTools": {"web_search": {}, "web_fetch": {}, "code_execution": {}, "mcp_servers": FAR}})


async def test_a_paused_turn_goes_back_unchanged(api, session_of):
    first, second = server_call("web_search", query="a"), server_call("web_search", query="b")
    found = replies.search_result(first, "https://a.example")
    api.script(
        Reply(first, stop_reason="pause_turn"),
        Reply(found, second, stop_reason="pause_turn"),
        [replies.search_result(second), "Done"],
    )
    async with session_of(settings=SETTINGS) as session:
        assert (await session.ask("Go")).text == "Done"
    assert api.requests[2].messages[-1] == {"role": "assistant", "content": [first, found, second]}
    assert api.requests[2].tools == api.requests[0].tools


async def test_pauses_are_capped_and_the_session_goes_on(api, session_of):
    api.script(*(Reply(server_call("web_search", query="q"), stop_reason="pause_turn") for _ in range(26)), "Fine")
    async with session_of(settings=SETTINGS) as session:
        assert "more than 25" in (await session.ask("Go")).text
        assert (await session.ask("Again")).text == "Fine"


@pytest.mark.parametrize("on_connector", [False, True])
async def test_typed_text_waits_out_a_mixed_turn(api, session_of, on_connector):
    pending = replies.mcp_call("far", "look") if on_connector else server_call("web_fetch", url="https://a.example")
    result = replies.mcp_result(pending, "Seen") if on_connector else replies.fetch_result(pending, "Seen")

    def mixed(request):
        session.inbox.prompts.append(Prompt("Typed meanwhile", joins_turn=True))
        return [pending, call("Glob", pattern="*")]

    api.script(mixed, Reply(result, call("Glob", pattern="*")), "Done")
    async with session_of(settings=SETTINGS) as session:
        await session.ask("Go")
    assert [block["type"] for block in api.requests[1].messages[-1]["content"]] == ["tool_result"]
    assert "Typed meanwhile" in api.requests[2].last_text


async def test_a_call_from_code_is_judged_and_the_container_goes_back(api, session_of, project):
    code = server_call("code_execution", code="write()")
    write = call("Write", file_path=str(project / "a"), content="a")
    write["caller"] = {"type": "code_execution_20260120", "tool_id": code["id"]}
    failed = replies.server_error(code, "unavailable")
    api.script(
        Reply(thinking(), code, write, container="box"), [failed, "Done"], error(400, "container expired"), "New"
    )
    async with session_of(settings=SETTINGS) as session:
        assert (await session.ask("Go")).denials[0]["tool_name"] == "Write"
        assert (await session.ask("Later")).text == "New"
    assert not (project / "a").exists()
    assert [sent.body.get("container") for sent in api.requests] == [None, "box", "box", None]


@pytest.mark.parametrize("format", ["text", "json", "stream-json"])
def test_every_format_shows_calls_errors_and_sources(api, reins, format):
    search, fetch = server_call("web_search", query="tides"), server_call("web_fetch", url="https://b.example")
    answer = text("High at noon.", [replies.citation("https://a.example/tides")])
    blocks = [search, replies.search_result(search, "https://a.example/tides"), fetch]
    usage = {"server_tool_use": {"web_search_requests": 1, "web_fetch_requests": 1}}
    api.script(Reply(*blocks, replies.server_error(fetch, "url_not_accessible"), answer, usage=usage))
    done = reins("-p", "When?", "--server-tools", "web_search,web_fetch", "--output-format", format)
    assert "High at noon." in done.stdout and "https://a.example/tides" in done.stdout
    assert all(words in done.stdout + done.stderr for words in ("web_search", "url_not_accessible"))
    if format != "text":
        assert json.loads(done.stdout.splitlines()[-1])["total_cost_usd"] == pytest.approx(0.0104)


def result(name, kind, **fields):
    return server_result(server_call(name), {"type": kind, **fields})


RUN = {"stderr": "", "content": []}
EDITOR = "text_editor_code_execution"


@pytest.mark.parametrize(
    ("block", "summary", "shown", "is_error"),
    [
        (replies.search_result(server_call("web_search"), "https://a.example"), "Found 1 page", "a.example", False),
        (replies.search_result(server_call("web_search")), "Found 0 pages", "None", False),
        (replies.fetch_result(server_call("web_fetch", url="https://a.example"), "x"), "Fetched", "a.example", False),
        (replies.server_error(server_call("web_search"), "max_uses_exceeded"), "max_uses allows", "None", True),
        (replies.server_error(server_call("advisor"), "overloaded"), "Failed: overloaded", "None", True),
        (result("code_execution", "code_execution_result", stdout="42", return_code=0, **RUN), "code 0", "42", False),
        (
            result("bash_code_execution", "bash_code_execution_result", stdout="no", return_code=2, **RUN),
            *("code 2", "no", True),
        ),
        (
            result("code_execution", "encrypted_code_execution_result", encrypted_stdout="x", return_code=0, **RUN),
            *("code 0", "None", False),
        ),
        (result(EDITOR, f"{EDITOR}_view_result", content="abc", file_type="text"), "Read", "abc", False),
        (result(EDITOR, f"{EDITOR}_str_replace_result", lines=["-a", "+b"]), "Edited", "+b", False),
        (result(EDITOR, f"{EDITOR}_create_result", is_file_update=False), "Done", "None", False),
        (result("advisor", "advisor_result", text="Measure"), "answered", "Measure", False),
        (result("advisor", "advisor_redacted_result", encrypted_content="x"), "answered", "None", False),
        (replies.mcp_result(replies.mcp_call("far", "look"), "Gone", is_error=True), "Failed", "Gone", True),
    ],
)
def test_each_result_that_the_sdk_knows_is_described(block, summary, shown, is_error):
    TypeAdapter(BetaContentBlock).validate_python(block)
    outcome = server_blocks.describe_result(block)
    assert summary in outcome.summary and shown in repr(outcome.display) and outcome.is_error == is_error


def test_sources_are_listed_once_and_a_fetched_page_gets_its_link():
    page = replies.fetch_result(server_call("web_fetch", url="https://b.example"), "Words")
    page["content"]["content"]["title"] = "Fetched"
    cited = [replies.citation("https://a.example")] * 2 + [{"document_title": "Fetched"}, {"document_index": 2}]
    assert server_blocks.sources([page, text("So.", cited)]) == [
        Item("A page", link="https://a.example"),
        Item("Fetched", link="https://b.example"),
        Item("Document 3"),
    ]
    assert server_blocks.log_line(replies.mcp_call("far", "look", query="a\nb")) == "mcp__far__look(a b)"
