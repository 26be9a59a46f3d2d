"""What is sent, held against the fake API's rules and the SDK's own types."""

import itertools
import json
import typing

import pytest
from anthropic.types import beta
from anthropic.types.anthropic_beta_param import AnthropicBetaParam
from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

from agent.features.server_tools import declare as server_tools
from agent.features.server_tools import options as server_options
from agent.model.catalogue import EFFORTS, MODELS, describe
from agent.model.request import RESUMPTION_BETA, TASK_BUDGET_BETA, Conversation, Tuning, build_request
from tests.support.replies import Reply, call, error, text, thinking
from tests.support.rules import rejection

pytestmark = pytest.mark.anyio


def fits(value, kind):
    """Whether JSON fits one of the SDK's request types, with no key that the type lacks."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return value in inner
    if origin is typing.Union:
        return any(fits(value, choice) for choice in inner)
    if origin in (typing.Required, typing.Annotated):
        return fits(value, inner[0])
    if origin is dict:
        return isinstance(value, dict) and all(fits(item, inner[1]) for item in value.values())
    if origin:
        return isinstance(value, list) and all(fits(item, inner[0]) for item in value)
    if not hasattr(kind, "__required_keys__"):
        return isinstance(value, kind)
    fields = typing.get_type_hints(kind, include_extras=True)
    required = {name for name, field in fields.items() if typing.get_origin(field) is typing.Required}
    if not (isinstance(value, dict) and required <= value.keys() <= fields.keys()):
        return False
    return all(fits(item, fields[name]) for name, item in value.items())


@pytest.mark.parametrize("name", MODELS)
def test_no_tuning_makes_a_request_that_a_model_refuses(name):
    conversation = Conversation.single("System", "Hello")
    conversation.cached = True
    choices = itertools.product(
        [None, *EFFORTS], [True, False], [None, 10, 500_000], [None, 1000, 999_999], [True, False]
    )
    for effort, thinks, budget, output, adaptive in choices:
        tuning = Tuning(effort, thinks, budget, max_output=output, task_budget=50_000, adaptive_thinking=adaptive)
        request = build_request(describe(f"claude-{name}"), tuning, conversation)
        assert rejection(request.body, {"anthropic-beta": ",".join(request.betas)}) is None, tuning


async def test_a_request_with_everything_fits_the_sdks_types(api, session_of):
    tools = {
        "web_search": {"max_uses": 2, "user_location": {"city": "Lima"}, "response_inclusion": "full"},
        "web_fetch": {"citations": {"enabled": True}, "use_cache": False, "max_content_tokens": 9},
        "code_execution": True,
        "advisor": {"model": "opus", "caching": {"type": "ephemeral"}},
        "mcp_servers": [{"name": "far", "url": "https://far.example", "configs": {"a": {"enabled": False}}}],
    }
    api.script(Reply(thinking(), "One", container="box"), "Two")
    options = {"effort": "high", "task_budget": 50_000, "betas": [RESUMPTION_BETA], "json_schema": "{}"}
    async with session_of(settings=json.dumps({"serverTools": tools}), **options) as session:
        await session.ask("Hello")
    body = api.requests[1].body
    assert {"container", "mcp_servers", "resumption", "thinking", "output_config"} <= body.keys()
    assert body["output_config"] == {"effort": "high", "task_budget": {"type": "tokens", "total": 50_000}}
    body["tools"] = [
        tool | {"input_schema": {"type": "object"}} if "input_schema" in tool else tool for tool in body["tools"]
    ]
    assert fits(body, MessageCreateParamsStreaming)
    assert not fits(body | {"output_config": {"budget": 1}}, MessageCreateParamsStreaming)


@pytest.mark.parametrize(
    ("name", "options", "sdk_name"),
    [
        ("web_search", server_options.SearchOptions, "WebSearch"),
        ("web_fetch", server_options.FetchOptions, "WebFetch"),
        ("code_execution", server_options.ToolOptions, "CodeExecution"),
        ("advisor", server_options.AdvisorOptions, "Advisor"),
    ],
)
def test_versions_and_their_options_are_the_sdks(name, options, sdk_name):
    for date in server_options.VERSIONS[name]:
        theirs = getattr(beta, f"Beta{sdk_name}Tool{date}Param").__annotations__.keys()
        ours = {field for field in options.__struct_fields__ if date >= server_tools.FIRST_VERSION_WITH.get(field, "")}
        assert ours == theirs - {"name", "cache_control", "defer_loading"}, date


def test_the_betas_are_the_sdks():
    known = typing.get_args(typing.get_args(AnthropicBetaParam)[1])
    assert {TASK_BUDGET_BETA, RESUMPTION_BETA, *server_tools.BETAS.values()} <= set(known)


async def test_a_side_request_carries_no_task_budget(api, model_of):
    api.script("Yes")
    await model_of(task_budget=50_000).ask("", "Hello")
    assert "output_config" not in api.requests[0].body


def timed_out(*content, token=None):
    resumption = {"type": "available", "token": token} if token else {"type": "unavailable"}
    details = {"type": "server_timeout", "resumption": resumption}
    return Reply(*content, stop_reason="server_timeout", stop_details=details)


async def test_a_reply_that_timed_out_is_continued_with_its_token(api, session_of):
    api.script(timed_out(thinking(), "One ", token="a"), timed_out("two ", token="b"), Reply("three"), "Again")
    async with session_of(betas=[RESUMPTION_BETA]) as session:
        report = await session.ask("Count")
        await session.ask("Next")
    assert (report.text, report.stop_reason, report.usage.output_tokens) == ("One two three", "end_turn", 60)
    assert [request.body["resumption"].get("token") for request in api.requests] == [None, "a", "b", None]
    assert [block["type"] for block in api.requests[2].messages[-1]["content"]] == ["thinking", "text", "text"]


async def test_without_a_token_the_model_is_asked_to_go_on(api, session_of):
    api.script(timed_out("One"), "Two")
    async with session_of() as session:
        assert (await session.ask("Count")).ending == "completed"
    assert "cut short" in api.requests[1].last_text


async def test_endless_timeouts_fail_the_turn(api, session_of):
    api.responder = lambda request: timed_out("More", token="a")
    async with session_of() as session:
        assert "ran out of time" in (await session.ask("Count")).text


@pytest.mark.parametrize("reason", ["end_turn", "stop_sequence", "a_reason_of_the_future"])
async def test_other_reasons_end_the_turn(api, session_of, reason):
    api.script(Reply("Done", stop_reason=reason))
    async with session_of() as session:
        report = await session.ask("Go")
    assert (report.ending, report.text, report.stop_reason) == ("completed", "Done", reason)


async def test_fallback_models_take_over_in_order(api, session_of):
    api.script(error(529), error(404), "From the third")
    async with session_of(fallback_model="opus,haiku", env={"CLAUDE_CODE_MAX_RETRIES": "0"}) as session:
        assert (await session.ask("Go")).text == "From the third"
    assert [sent.body["model"] for sent in api.requests] == ["claude-sonnet-5-6", "claude-opus-5-6", "claude-haiku-5-5"]


async def test_a_fallback_comes_after_three_overloads_and_lasts_one_turn(api, session_of):
    api.script(*[error(529, headers={"retry-after": "0"})] * 3, call("Glob", pattern="*"), "From opus", "Back")
    async with session_of(fallback_model="opus") as session:
        assert [(await session.ask(words)).text for words in ("Go", "Again")] == ["From opus", "Back"]
    assert [sent.body["model"].split("-")[1] for sent in api.requests] == [*["sonnet"] * 3, "opus", "opus", "sonnet"]


async def test_each_request_marks_where_the_one_before_ended_however_long_the_reply(api, session_of):
    api.script([*(text(f"Part {n}. ") for n in range(30)), call("Glob", pattern="*")], "Done")
    async with session_of() as session:
        await session.ask("Go")
    assert api.requests[1].messages[0] == api.requests[0].messages[0]
    assert "cache_control" in api.requests[1].messages[0]["content"][-1]
