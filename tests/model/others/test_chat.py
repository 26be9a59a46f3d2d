"""Chat Completions, from the command line to the wire and back."""

import json

import pytest
from PIL import Image

from agent.model.assembly import UNPARSED, Assembly
from agent.model.others.chat_reply import ChatReply
from agent.model.others.chat_request import chat_request
from agent.model.others.routes import chat_url
from agent.model.request import Conversation
from agent.model.transport import ApiError
from tests.support.fake_chat import USAGE, chunk, refusal, rejection, reply, stream
from tests.support.replies import Response

ACME = ("--model", "acme/big/one")
HELLO = Conversation.single("Be brief.", "Hello")


@pytest.fixture
def model(chat, model_of):
    return model_of(model="acme/m")


def assembled(*deltas, finish="stop"):
    translated, assembly = ChatReply("m", {}, 0), Assembly()
    chunks = [one | {"type": "chunk"} for one in (*map(chunk, deltas), chunk({}, finish))]
    events = [*(event for one in chunks for event in translated.feed(one)), *translated.finish()]
    open_blocks = set()
    for event in events:
        assembly.feed(event)
        if event["type"] == "content_block_start":
            open_blocks.add(event["index"])
        elif "index" in event:
            assert event["index"] in open_blocks
            open_blocks -= {event["index"]} if event["type"] == "content_block_stop" else set()
    assert not open_blocks
    return assembly.message()


def piece(arguments, name=None, **others):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **others}]}


def test_parallel_calls_run_and_their_reasoning_goes_back(chat, reins, project):
    chat.extras = ["reasoning_content"]
    (project / "a.txt").write_text("alpha")
    calls = [("c1", "Read", {"file_path": "a.txt"}), ("c2", "Read", {"file_path": "missing.txt"})]
    chat.script(reply("Looking.", *calls, reasoning="Both at once."), "Done.")
    done = reins("-p", "Read them", *ACME, "--effort", "max")
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    body = chat.requests[1].body
    assert (body["model"], body["reasoning_effort"], body["messages"][0]["role"]) == ("big/one", "high", "system")
    said, first, second = body["messages"][2:5]
    assert (said["content"], said["reasoning_content"]) == ("Looking.", "Both at once.")
    assert "alpha" in first["content"]
    assert second["content"].startswith("Error: ")


def test_a_picture_in_a_result_follows_all_the_results(chat, reins, project):
    Image.new("RGB", (4, 4)).save(project / "a.png")
    chat.script(reply("", ("c1", "Read", {"file_path": "a.png"}), ("c2", "Glob", {"pattern": "*"})), "Black.")
    assert reins("-p", "Look", *ACME).stdout == "Black.\n"
    *_, first, second, user = chat.requests[1].messages
    assert (first["role"], second["role"]) == ("tool", "tool")
    assert "c1" in user["content"][0]["text"]
    assert user["content"][1]["image_url"]["url"].startswith("data:image/png;base64,iVBOR")


@pytest.mark.parametrize(
    "answer",
    [refusal("No endpoints found that support image input", 404), refusal("m is not a multimodal model")],
)
def test_a_model_that_cannot_see_goes_on_without_pictures(chat, reins, project, answer):
    Image.new("RGB", (4, 4)).save(project / "a.png")
    chat.script(reply("", ("c1", "Read", {"file_path": "a.png"})), answer, "I cannot see it.")
    assert reins("-p", "Look", *ACME).stdout == "I cannot see it.\n"
    assert b"image_url" not in chat.requests[2].raw


def test_a_deferred_tool_is_declared_once_loaded(chat, reins):
    chat.script(reply("", ("c1", "ToolSearch", {"query": "select:NotebookEdit"})), "Ready.")
    assert reins("-p", "Load it", *ACME).stdout == "Ready.\n"
    before, after = ([tool["function"]["name"] for tool in sent.body["tools"]] for sent in chat.requests)
    assert after == [*before, "NotebookEdit"]
    assert "Loaded NotebookEdit." in [message["content"] for message in chat.requests[1].messages]


def test_usage_and_prices_make_the_bill(chat, provide, reins):
    provide(acme=chat.entry | {"models": {"m": {"prices": {"input": 2, "output": 10, "cacheRead": 0.5}}}})
    chat.script(reply("Hi", usage=USAGE | {"prompt_tokens_details": {"cached_tokens": 60}}))
    result = json.loads(reins("-p", "Hi", "--model", "acme/m", "--output-format", "json").stdout)
    assert result["total_cost_usd"] == pytest.approx((40 * 2 + 60 * 0.5 + 10 * 10) / 1e6)
    assert result["modelUsage"]["acme/m"]["cacheReadInputTokens"] == 60


def test_a_full_window_is_compacted(chat, reins):
    full = refusal("This model's maximum context length is 128000 tokens.", code="context_length_exceeded")
    chat.script(reply("", ("c1", "Glob", {"pattern": "*"})), full, "They listed the files.", "Done.")
    assert reins("-p", "List", *ACME).stdout == "Done.\n"
    assert b"They listed the files." in chat.requests[-1].raw


def test_a_call_that_was_cut_off_does_not_run(chat, reins, project):
    cut = piece('{"file_path": "a.txt", "content": "ha', "Write", index=0, id="c1")
    chat.script(stream(chunk(cut), chunk({}, "length")), "Sorry.")
    assert reins("-p", "Write", *ACME, "--permission-mode", "acceptEdits").stdout == "Sorry.\n"
    assert not (project / "a.txt").exists()


@pytest.mark.anyio
@pytest.mark.parametrize(
    "failure",
    [
        Response({"error": {"message": "Rate limit reached"}}, 429, {"retry-after": "0"}),
        stream(chunk({"content": "Hal"})),
        stream(chunk({"content": "Hal"}), {"error": {"message": "upstream failed", "code": 502}}),
        stream(chunk({"content": "Hal"}, "error")),
        stream(chunk({"tool_calls": [7]})),
    ],
)
async def test_a_failure_is_retried(chat, model, failure):
    chat.script(failure, "Whole")
    assert await model.ask("", "Hi") == "Whole"


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (refusal("Incorrect API key provided", 401), "came from ACME_KEY"),
        (refusal("The model does not exist", 404), "providers.acme.url"),
        (refusal("You exceeded your quota", 429, "insufficient_quota"), "quota"),
        (Response(b"<html><title>Sign in</title>"), "Check providers.acme.url"),
        (Response(b"", 307, {"location": "http://127.0.0.1:1/v1"}), "was not sent there"),
    ],
)
async def test_a_lasting_error_says_what_to_do(chat, model, answer, words):
    chat.script(answer)
    with pytest.raises(ApiError) as caught:
        await model.send(HELLO)
    assert words in caught.value.explain()


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("message", "gone"),
    [
        ("Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.", b'"max_tokens"'),
        ("Unrecognized request argument supplied: stream_options", b"stream_options"),
        ("Unrecognized request argument supplied: reasoning_effort", b"reasoning_effort"),
        ("max_tokens is too large: 32000. This model supports at most 16384 completion tokens", b"32000"),
        ("This model's maximum context length is 20000 tokens. You requested 32000 output tokens", b"32000"),
    ],
)
async def test_what_a_server_refuses_is_not_sent_again(chat, model_of, message, gone):
    model = model_of(model="acme/m", effort="low")
    chat.script(refusal(message), "One", "Two")
    assert [await model.ask("", "Hi"), await model.ask("", "Hi, again")] == ["One", "Two"]
    assert [gone in sent.raw for sent in chat.requests] == [True, False, False]


@pytest.mark.anyio
async def test_a_whole_completion_without_usage(chat, model):
    calls = [{"id": f"c{n}", "function": {"name": "Read", "arguments": {"n": n}}} for n in (1, 2)]
    chat.script(Response({"choices": [{"message": {"content": "Hi", "tool_calls": calls}, "finish_reason": "stop"}]}))
    message = await model.send(HELLO)
    assert [block.get("input") for block in message["content"]] == [None, {"n": 1}, {"n": 2}]
    assert message["stop_reason"] == "tool_use"
    assert message["usage"]["input_tokens"] > 0


@pytest.mark.anyio
async def test_a_long_name_is_shortened_and_found_again(chat, model):
    name = "mcp__" + "x" * 100
    tools = [{"name": name, "input_schema": {"type": "object"}}, {"name": f"{name}2", "input_schema": {}}]
    short = chat_request({"model": "m", "max_tokens": 1, "messages": [], "tools": tools}, ())["tools"][0]["function"]
    chat.script(reply("", ("c1", short["name"], {})))
    assert (await model.send(Conversation.single("", "Hi", tools)))["content"][0]["name"] == name


@pytest.mark.parametrize(
    "deltas",
    [
        [
            piece('{"n"', "A", index=0, id="a"),
            piece('{"n"', "B", index=1, id="b"),
            piece(":1}", index=0),
            piece(":2}", index=1),
        ],
        [piece('{"n":1}', "A", index=0, id="a"), piece('{"n":2}', "B", index=0, id="b")],
        [piece('{"n":1}', "A"), piece('{"n":2}', "B")],
        [
            piece('{"n"', "A", index=0, id="a"),
            piece(":1}", "A", index=0, id="a"),
            piece('{"n":2}', "B", index=1, id="f.B:1"),
        ],
        [piece('{"n"', index=0, id="a"), piece(":1}", "A", index=0), piece({"n": 2}, "B", index=1)],
    ],
    ids=["interleaved", "one index", "no index or id", "repeated name", "late name"],
)
def test_the_ways_that_servers_stream_two_calls(deltas):
    calls = assembled(*deltas)["content"]
    assert [(call["name"], call["input"]) for call in calls] == [("A", {"n": 1}), ("B", {"n": 2})]
    assert all(call["id"].replace("_", "").isalnum() for call in calls)


def test_broken_arguments_are_kept_as_such():
    assert assembled(piece("{oops", "A", id="a"))["content"][0]["input"] == {UNPARSED: "{oops"}


def test_signed_reasoning_goes_back_as_it_came():
    signed = {"google": {"thought_signature": "abc"}}
    details = [
        {"type": "reasoning.text", "index": 0, "text": "H"},
        {"type": "reasoning.text", "index": 0, "text": "m", "signature": "s"},
    ]
    deltas = [{"reasoning": detail["text"], "reasoning_details": [detail]} for detail in details]
    content = assembled(*deltas, piece("{}", "A", id="a", extra_content=signed))["content"]
    body = {"model": "m", "max_tokens": 1, "messages": [{"role": "assistant", "content": content}]}
    [sent] = chat_request(body, ())["messages"]
    assert (sent["reasoning"], sent["tool_calls"][0]["extra_content"]) == ("Hm", signed)
    assert sent["reasoning_details"] == [details[1] | {"text": "Hm"}]
    assert chat_request(body, ["no_reasoning"])["messages"][0].keys() == {"role", "content", "tool_calls"}


@pytest.mark.parametrize("quirks", [(), ("short_ids", "alternating", "no_files")])
def test_a_history_from_claude_fits(quirks):
    pdf = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBE"}}
    found = [{"type": "web_search_result", "url": "https://a.test", "encrypted_content": "SEALED"}]
    said = [
        {"type": "thinking", "thinking": "SEALED", "signature": "x"},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": found},
        {"type": "text", "text": "It is ", "citations": []},
        {"type": "text", "text": "so."},
        {"type": "tool_use", "id": "t" * 60, "name": "Read", "input": {}},
    ]
    results = [{"type": "tool_result", "tool_use_id": "t" * 60, "content": [pdf], "cache_control": {}}]
    turns = [("user", [{"type": "text", "text": "Hi"}]), ("assistant", said), ("user", results)]
    body = {"model": "m", "max_tokens": 1, "messages": [{"role": role, "content": content} for role, content in turns]}
    sent = chat_request(body | {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, quirks)
    text = json.dumps(sent)
    assert rejection(sent) is None
    assert ("https://a.test" in text, "It is so." in text, "SEALED" in text) == (True, True, False)
    assert ("JVBE" in text) == (not quirks)


@pytest.mark.parametrize(
    "message",
    [
        {"role": "tool", "tool_call_id": "a", "content": "x"},
        {"role": "assistant", "content": None},
        {"role": "user", "content": [{"type": "text", "text": "x", "cache_control": {}}]},
        {"role": "user", "content": [{"type": "image", "source": {}}]},
        {
            "role": "assistant",
            "tool_calls": [{"id": "a", "type": "function", "function": {"name": "A", "arguments": "{}"}}],
        },
    ],
)
def test_the_fake_refuses_what_openai_does(message):
    assert rejection({"model": "m", "stream": True, "messages": [message]})


@pytest.mark.parametrize(
    ("base", "path"),
    [("", "/v1"), ("/api/v1/", "/api/v1"), ("/v1beta/openai/chat/completions", "/v1beta/openai")],
)
def test_addresses(base, path):
    assert chat_url(f"https://a.test{base}?v=1") == f"https://a.test{path}/chat/completions?v=1"
