"""Each of the API's rules refuses what it should, and the changes that the API allows pass."""

import base64
import copy
import io

import pytest
from PIL import Image

from tests.support.binding import sign
from tests.support.replies import call, compaction, search_result, server_call, text, thinking
from tests.support.rules import rejection

MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
WEB = {"type": "web_search_20260209", "name": "web_search"}
READ, SEARCH = call("Read"), server_call("web_search", query="q")
FROM_CODE = READ | {"caller": {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}}
BOUND = "bound to a different conversation"


def tool(name="Read", **schema):
    return {"name": name, "input_schema": {"type": "object", **schema}}


def result(used, content="ok", **others):
    return {"type": "tool_result", "tool_use_id": used["id"], "content": content, **others}


def request(*contents, **fields):
    """Roles take turns, starting with the user."""
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": content} for n, content in enumerate(contents or ["Hi"])]
    return {"model": "claude-sonnet-5-6", "max_tokens": 2000, "messages": messages, **fields}


def media(kind, media_type, data):
    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
    return {"type": kind, "source": source}


def image(width=1, media_type="image/png"):
    Image.new("1", (width, 1)).save(file := io.BytesIO(), "PNG")
    return media("image", media_type, file.getvalue())


def formatted(**schema):
    schema = {"type": "object", "additionalProperties": False, **schema}
    return request(output_config={"format": {"type": "json_schema", "schema": schema}})


def with_roles(*roles, **fields):
    return request(messages=[{"role": role, "content": "Words"} for role in roles], **fields)


REFUSED = [
    ("surrogate", request("\ud83d")),
    ("not valid JSON", b"{"),
    ("max_tokens: Field required", {"model": "m", "messages": []}),
    ("max_tokens: 64001", request(model="claude-haiku-4-5-20251001", max_tokens=64_001)),
    ("max_tokens: 0", request(max_tokens=0, stream=True)),
    ("colour: Extra inputs", request(colour="red")),
    ("uuid: Extra inputs", request([text("Hi") | {"uuid": "1"}])),
    ("context_management: Extra inputs", request(context_management={"edits": []})),
    ("temperature", request(temperature=1)),
    ("citations", request([text("Hi", [{"type": "char_location"}])])),
    ("prefill", request("Hi", "Sure")),
    ("non-empty content", request("Hi", [], "Again")),
    ("non-whitespace", request(" \n")),
    ("non-whitespace", request("Hi", [READ], [result(READ, [text("")])])),
    ("without `tool_result`", request("Hi", [READ], "Stop")),
    ("without `tool_result`", request("Hi", [READ], [text("First"), result(READ)])),
    ("unexpected `tool_use_id`", request([result(READ)])),
    ("single result", request("Hi", [READ], [result(READ), result(READ)])),
    ("is_error", request("Hi", [READ], [result(READ, "", is_error=True)])),
    ("must be unique", request("Hi", [READ], [result(READ)], [READ], [result(READ)])),
    ("corresponding `web_search_tool_result`", request("Hi", [SEARCH, READ], [result(READ), text("And")], tools=[WEB])),
    ("unexpected `tool_use_id`", request("Hi", [search_result(SEARCH)], "More")),
    ("no `web_search` tool", request("Hi", [SEARCH])),
    ("`container`", request("Hi", [FROM_CODE], [result(READ)])),
    ("cannot be `thinking`", request("Hi", sign(request(), [thinking()]), "More")),
    ("Invalid `signature`", request("Hi", [thinking() | {"signature": ""}, text("Local")], "More")),
    ("thinking.type", request(thinking={"type": "disabled"})),
    ("effort max", request(model="claude-opus-5", thinking={"type": "disabled"}, output_config={"effort": "max"})),
    ("budget_tokens", request(model="claude-haiku-4-5", thinking={"type": "enabled", "budget_tokens": 2000})),
    ("effort", request(model="claude-haiku-4-5", output_config={"effort": "low"})),
    ("tool_choice", request(tools=[tool()], tool_choice={"type": "any"})),
    ("system message", with_roles("user", "system", "user")),
    ("role 'system'", with_roles("user", "system", model="claude-haiku-4-5")),
    ("maximum of 4", request([text("Hi") | MARK] * 4, **MARK)),
    ("1h must not", request([text("Hi") | MARK, text("Hi") | HOUR])),
    ("top-level ttl", request([text("Hi") | HOUR], **MARK)),
    ("deferred tool", request(tools=[tool(), tool("Late") | MARK | {"defer_loading": True}])),
    ("prompt is too long", request("word" * 200_000, model="claude-haiku-4-5")),
    ("image_dimensions_too_large", request([image(8001)])),
    ("image_dimensions_too_large", request([image(2001)] * 21)),
    ("cannot be sent as image/jpeg", request([image(media_type="image/jpeg")])),
    ("media_processing_failed", request("Hi", [READ], [result(READ, [media("image", "image/png", b"junk")])])),
    ("media_processing_failed", request([media("document", "application/pdf", b"junk")])),
    ("should match pattern", request(tools=[tool("a.b")])),
    ("names must be unique", request(tools=[tool(), tool()])),
    ("top level", request(tools=[tool(anyOf=[])])),
    ("not be deferred", request(tools=[tool() | {"defer_loading": True}])),
    ("'Late' not found", request("Hi", [READ], [result(READ, [{"type": "tool_reference", "tool_name": "Late"}])])),
    ("recursive", formatted(properties={"child": {"$ref": "#"}})),
    ("unsupported keyword", formatted(properties={"n": {"type": "integer", "minimum": 1}})),
    ("additionalProperties", formatted(additionalProperties=True)),
    ("24 optional", formatted(properties={str(n): {"type": "string"} for n in range(25)})),
    ("both", request(tools=[WEB | {"allowed_domains": ["a.test"], "blocked_domains": ["b.test"]}])),
    ("no scheme", request(tools=[WEB | {"allowed_domains": ["*.a.test"]}])),
    ("code_execution_20260120", request(tools=[WEB, {"type": "code_execution_20250825", "name": "code_execution"}])),
    ("dynamic filtering", request(model="claude-haiku-4-5", tools=[WEB])),
    (
        "encrypted",
        request("Hi", [SEARCH, search_result(SEARCH) | {"content": [{"url": "u", "encrypted_content": ""}]}]),
    ),
]
ACCEPTED = [
    with_roles("user", "user", "system", "assistant", "user"),
    request("Hi", [SEARCH], tools=[WEB]),
    request("Hi", [SEARCH, READ], [result(READ)], [search_result(SEARCH, "https://a.test")], "More", tools=[WEB]),
    request("Hi", [READ], [result(READ, [image(8000)]), text("And")]),
    request("Hi", [FROM_CODE], [result(READ)], container="container_1"),
    request([text("Hi") | HOUR, text("Hi") | MARK], **MARK),
    formatted(properties={"minimum": {"$ref": "#/$defs/n"}}, **{"$defs": {"n": {"type": "integer"}}}),
]


@pytest.mark.parametrize(("why", "body"), REFUSED, ids=[why for why, _ in REFUSED])
def test_refused(why, body):
    assert why in rejection(body)


@pytest.mark.parametrize("body", ACCEPTED)
def test_accepted(body):
    assert rejection(body) is None


def test_headers():
    assert "Unexpected value" in rejection(request(), {"anthropic-beta": "made-up"})
    assert rejection(request(temperature=1), {"anthropic-version": "2023-06-01"}) is None
    assert rejection(request(context_management={}), {"anthropic-beta": "context-management-2025-06-27"}) is None


@pytest.fixture
def body():
    """Three rounds of thinking, a call and its result."""
    body = request(system="Be brief.", tools=[tool("Read"), tool("Edit")])
    for _ in range(3):
        used = call("Read")
        body["messages"].append({"role": "assistant", "content": sign(body, [thinking("Hmm"), used])})
        body["messages"].append({"role": "user", "content": [result(used)]})
    return body


def content(body, n):
    return body["messages"][n]["content"]


@pytest.mark.parametrize(
    "change",
    [
        lambda body: body.update(system="Be brief. It is Tuesday."),
        lambda body: body["tools"].pop(),
        lambda body: body["tools"][0].update(description="Reads"),
        lambda body: content(body, 2)[0].update(content="[trimmed]"),
        lambda body: content(body, 2).append(text("A reminder")),
        lambda body: content(body, 3).pop(0),
        lambda body: body.update(messages=[{"role": "user", "content": "A summary"}, *body["messages"][-2:]]),
    ],
)
def test_changes_that_break_the_binding(body, change):
    change(body)
    assert BOUND in rejection(body)
    body["thinking"] = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    assert rejection(body, {"anthropic-beta": "thinking-binding-controls-2026-08-01"}) is None


@pytest.mark.parametrize(
    "change",
    [
        lambda body: body.update(system=[text("Be brief.") | MARK], max_tokens=5),
        lambda body: body["tools"].reverse(),
        lambda body: body["tools"].append(tool("Late") | {"defer_loading": True}),
        lambda body: content(body, 2)[0].update(MARK, content=[text("ok")]),
        lambda body: content(body, 6).append(text("A reminder")),
        lambda body: content(body, 1).pop(0),
        lambda body: content(body, 5).pop(0),
        lambda body: [content(body, n).pop(0) for n in (1, 3, 5)],
        lambda body: body.update(model="claude-opus-5-6", system="Anything"),
    ],
)
def test_changes_that_keep_the_binding(body, change):
    change(body)
    assert rejection(body) is None


def test_thinking_cannot_be_edited(body):
    content(body, 5)[0]["thinking"] = "Aha"
    assert "cannot be modified" in rejection(body)


def test_thinking_that_was_stripped_must_stay_stripped(body):
    stripped = copy.deepcopy(body)
    for n in (1, 3, 5):
        content(stripped, n).pop(0)
    later = [{"role": "assistant", "content": sign(stripped, [thinking(), text("Done")])}, *request()["messages"]]
    assert rejection(stripped | {"messages": stripped["messages"] + later}) is None
    assert BOUND in rejection(body | {"messages": body["messages"] + later})


def test_a_signed_summary_keeps_later_thinking_valid(body):
    beta = {"anthropic-beta": "compact-2026-09-04"}
    asking = body | {"messages": body["messages"][:5], "compaction": {"type": "summarize"}}
    assert rejection(asking, beta) is None
    summary = {"role": "assistant", "content": sign(asking, [compaction("So far")])}
    assert rejection(body | {"messages": [summary, *body["messages"][5:]]}, beta) is None
    assert "first" in rejection(body | {"messages": [body["messages"][0], summary, *body["messages"][5:]]}, beta)
