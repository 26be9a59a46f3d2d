"""What the variables for gateways change in a request."""

import json

import pytest

from agent import UserError
from agent.model.client import on_small_model
from agent.model.endpoint import ANTHROPIC, BEDROCK, is_behind_gateway
from tests.support.replies import Reply, call, error, raw_call

pytestmark = pytest.mark.anyio
STREAMING = {"CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1"}
OWN_BETAS = ("context-management-2025-06-27", "interleaved-thinking-2025-05-14")
FIXED = {"CLAUDE_CODE_DISABLE_ADAPTIVE_THINKING": "1"}


@pytest.mark.parametrize(
    ("model", "env", "field", "value"),
    [
        ("claude-opus-4-6", {"CLAUDE_CODE_EFFORT_LEVEL": "xhigh"}, "output_config", {"effort": "high"}),
        ("claude-opus-4-5", {"CLAUDE_CODE_EFFORT_LEVEL": "max"}, "output_config", {"effort": "high"}),
        ("claude-sonnet-4-5", {"CLAUDE_CODE_EFFORT_LEVEL": "low"}, "output_config", None),
        ("claude-sonnet-4-6", FIXED, "thinking", {"type": "enabled", "budget_tokens": 32_000}),
        (
            "claude-opus-4-6",
            FIXED | {"MAX_THINKING_TOKENS": "2000"},
            "thinking",
            {"type": "enabled", "budget_tokens": 2000},
        ),
        ("sonnet", FIXED, "thinking", {"type": "adaptive", "display": "summarized"}),
        ("sonnet", {"CLAUDE_CODE_DISABLE_THINKING": "1"}, "thinking", None),
        ("claude-opus-4-1", {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "64000"}, "max_tokens", 32_000),
        ("mine", {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "64000"}, "max_tokens", 64_000),
        ("mine", {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "32000"}, "max_tokens", 16_000),
        ("mine", {"CLAUDE_CODE_EXTRA_BODY": '{"stop_sequences": []}'}, "stop_sequences", []),
    ],
)
async def test_a_variable_shapes_the_body(api, model_of, model, env, field, value):
    api.script("Yes")
    await model_of(env=env, model=model).ask("", "Hello")
    assert api.requests[0].body.get(field) == value


@pytest.mark.parametrize("text", ["{", "[]", '{"stream": false}'])
async def test_an_extra_body_that_cannot_be_used_is_named(model_of, text):
    with pytest.raises(UserError, match="CLAUDE_CODE_EXTRA_BODY"):
        model_of(env={"CLAUDE_CODE_EXTRA_BODY": text})


@pytest.mark.parametrize(("model", "cached"), [("opus", False), ("sonnet", True)])
async def test_caching_can_be_off_for_one_family(api, session_of, model, cached):
    api.script("Yes")
    async with session_of(model=model, env={"DISABLE_PROMPT_CACHING_OPUS": "1"}) as session:
        await session.ask("Go")
    assert (b"cache_control" in api.requests[0].raw) == cached


async def test_without_experimental_betas_only_the_users_own_are_sent(api, session_of):
    api.script(call("ToolSearch", query="select:WebFetch"), "One", call("ToolSearch", query="select:CronList"), "Two")
    async with session_of(env=STREAMING) as session:
        await session.ask("Go")
    env = STREAMING | {"CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1", "ANTHROPIC_BETAS": ", ".join(OWN_BETAS)}
    async with session_of(env=env, continue_latest=True, task_budget=50_000) as session:
        assert (await session.ask("More")).text == "Two"
    for sent in api.requests[2:]:
        assert sent.headers["anthropic-beta"] == ",".join(OWN_BETAS)
        for field in ("eager_input_streaming", "defer_loading", '"tool_reference"', "task_budget"):
            assert field not in json.dumps(sent.body)
    assert {"WebFetch", "CronList"} <= api.requests[3].tools.keys()


def test_a_gateway_is_told_from_the_platforms_own_address():
    assert not is_behind_gateway(ANTHROPIC, {"ANTHROPIC_BASE_URL": "https://api.anthropic.com/"})
    assert not is_behind_gateway(BEDROCK, {"ANTHROPIC_BASE_URL": "https://gateway.example"})
    assert is_behind_gateway(BEDROCK, {"ANTHROPIC_BEDROCK_BASE_URL": "https://gateway.example"})


async def test_streamed_input_that_is_broken_or_cut_off_writes_nothing(api, session_of, project):
    start = '{"file_path": "a.txt", "content": "half'
    cut_off = Reply(raw_call("Write", start), stop_reason="max_tokens")
    api.script(raw_call("Write", start + '" oops}'), cut_off, call("Write", file_path="b.txt", content="whole"), "Done")
    async with session_of(env=STREAMING, permission_mode="acceptEdits") as session:
        assert (await session.ask("Go")).text == "Done"
    tools = api.requests[0].tools
    assert tools["Write"]["eager_input_streaming"] and "eager_input_streaming" not in tools["Read"]
    assert "not a valid JSON" in json.dumps(api.requests[1].messages[-1])
    assert [path.name for path in project.glob("*.txt")] == ["b.txt"]


async def test_a_stored_session_keeps_its_tools(api, session_of):
    api.script("One", "Two")
    async with session_of() as session:
        await session.ask("Go")
    async with session_of(env=STREAMING, continue_latest=True) as session:
        await session.ask("More")
    assert api.requests[1].tools == api.requests[0].tools and b"eager" not in api.requests[1].raw


@pytest.mark.parametrize("refusals", [[error(400)], [error(404)], [error(503, headers={"retry-after": "0"})] * 3])
async def test_a_side_request_falls_back_to_the_main_model(api, model_of, refusals):
    api.script(*refusals, "Yes")
    main = model_of(env={"ANTHROPIC_SMALL_FAST_MODEL": "tiny"})
    assert await on_small_model(main, lambda model: model.ask("", "Hello")) == "Yes"
    assert [sent.body["model"] for sent in api.requests] == [*["tiny"] * len(refusals), "claude-sonnet-5-6"]


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ('"thinking":{', "thinking: Input tag 'adaptive' does not match any of the expected tags"),
        ('"output_config":', "output_config: Extra inputs are not permitted"),
        ('"max_tokens":64000', "max_tokens: 64000 > 8192, which is the maximum allowed number of output tokens"),
        ('"max_tokens":64000', "max_tokens is too large: 64000. This model supports at most 16384 completion tokens"),
        ('"cache_control":', "system.0.cache_control: Extra inputs are not permitted"),
        ('"eager_input_streaming":', "tools.0.custom.eager_input_streaming: Extra inputs are not permitted"),
    ],
)
async def test_an_option_that_the_server_refuses_is_tried_once(api, session_of, field, words):
    api.responder = lambda sent: error(400, words) if field.encode() in sent.raw else "Done"
    async with session_of(env=STREAMING, effort="high") as session:
        assert [(await session.ask(prompt)).text for prompt in ("Go", "More")] == ["Done", "Done"]
    assert len(api.requests) == 3


async def test_a_refusal_that_nothing_mends_ends_the_turn(api, session_of):
    api.responder = lambda sent: error(400, "thinking is required")
    async with session_of() as session:
        assert "thinking is required" in (await session.ask("Go")).text
    assert len(api.requests) == 2
