"""From bytes to events, and from events to a message."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.model.assembly import UNPARSED, Assembly
from agent.model.body import EventParser
from agent.model.transport import ApiError
from tests.support import replies
from tests.support.events import events, message, sse
from tests.support.replies import Reply

BODY = {"model": "claude-sonnet-5-6", "messages": [{"role": "user", "content": "Hello"}]}
SEARCH = replies.server_call("web_search", query="q")

words = st.text(st.sampled_from('ab \n\r"\\é🙂\u2028\x85:'), max_size=30)
values = st.recursive(st.none() | st.integers() | words, lambda inner: st.lists(inner, max_size=3), max_leaves=5)
blocks = st.one_of(
    words.map(replies.text),
    words.map(replies.thinking),
    words.map(lambda said: replies.text(said, [replies.citation("https://a.example")] * 2)),
    st.dictionaries(words, values, max_size=3).map(lambda given: replies.call("Tool") | {"input": given}),
    st.sampled_from([SEARCH, replies.search_result(SEARCH, "https://a.example"), {"type": "novel", "field": 1}]),
)


def parse_events(chunks):
    parser = EventParser()
    return [*(event for chunk in chunks for event in parser.feed(chunk)), *parser.finish()]


def assembled(stream):
    assembly = Assembly()
    for event in stream:
        assembly.feed(event)
    return assembly


@given(
    st.lists(blocks, max_size=5), st.integers(1, 9), st.booleans(), st.sampled_from([b"\n", b"\r\n", b"\r"]), st.data()
)
def test_a_message_comes_out_as_it_went_in_however_it_is_cut(content, piece, llama, newline, data):
    reply = Reply(*content, piece=piece, llama=llama, container="box")
    sent = events(reply, BODY)
    wire = b"".join(b": comment\n" + sse(event) for event in sent).replace(b"\n", newline)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(wire)), max_size=30)))
    received = list(parse_events(wire[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)))
    assert received == sent
    assembly = assembled(received)
    assert assembly.complete
    assert assembly.message() | {"id": ""} == message(reply, BODY) | {"id": ""}


@given(st.lists(blocks, min_size=1, max_size=3), st.data())
def test_a_stream_that_stops_short_is_never_complete(content, data):
    wire = b"".join(map(sse, events(Reply(*content), BODY)[:-1])).rstrip()
    assembly = assembled(parse_events([wire[: data.draw(st.integers(0, len(wire) - 1))]]))
    assert not assembly.complete
    assert len(assembly.message()["content"]) <= len(content)


@given(st.lists(blocks, min_size=1, max_size=3), values, st.data())
def test_a_damaged_event_is_an_api_error_or_harmless(content, junk, data):
    stream = json.loads(json.dumps(events(Reply(*content), BODY)))
    part = data.draw(st.sampled_from(stream))
    key = data.draw(st.sampled_from(sorted(part)))
    if isinstance(part[key], dict) and data.draw(st.booleans()):
        part = part[key]
        key = data.draw(st.sampled_from(sorted(part)))
    part[key] = junk
    try:
        whole = assembled(stream).message()
    except ApiError as error:
        assert "malformed" in str(error)
    else:
        assert isinstance(whole["content"], list)


def test_an_emoji_cut_between_two_deltas_is_joined():
    start = {"type": "content_block_start", "index": 0, "content_block": replies.text("")}
    halves = [
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": half}}
        for half in ("\ud83d", "\ude42", "\ud83d")
    ]
    assert assembled(parse_events(map(sse, [start, *halves]))).message()["content"][0]["text"] == "🙂\ufffd"


@pytest.mark.parametrize("written", ['{"a": "cut', "[1]", "[" * 5000])
def test_input_that_is_no_object_is_marked(written):
    whole = assembled(events(Reply(replies.raw_call("Tool", written), piece=5000), BODY)).message()
    assert whole["content"][0]["input"] == {UNPARSED: written}


def test_data_may_span_lines_and_must_be_an_object():
    assert list(parse_events([b'data: {"a":\ndata: 1}\n\ndata: [DONE]\n\n'])) == [{"a": 1}]
    with pytest.raises(ApiError, match="other than an event"):
        list(parse_events([b"data: <html>\n\n"]))
