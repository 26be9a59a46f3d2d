"""The fake API must speak the real protocol, or every test that rests on it proves nothing."""

import http.client
import json
import os
import ssl

import pytest
import trustme

from tests.support import replies
from tests.support.events import events
from tests.support.fake_api import KEY, FakeApi
from tests.support.replies import Cut, Drop, ErrorEvent, Hold, Reply, call, error, server_call, text, thinking

ASK = {"model": "claude-sonnet-5-6", "max_tokens": 100, "messages": [{"role": "user", "content": "Hi"}]}
TOOLS = [{"name": "Read", "input_schema": {"type": "object"}}]


@pytest.fixture
def post(api):
    connection = http.client.HTTPConnection("127.0.0.1", api.port, timeout=10)

    def post(path="/v1/messages", **changes):
        connection.request("POST", path, json.dumps(ASK | changes))
        return connection.getresponse()

    yield post
    connection.close()


def said(response):
    return json.load(response)["content"][-1]["text"]


def test_the_official_sdk_accepts_every_kind_of_event(api):
    import anthropic
    import pydantic

    search, fetch, failed = (server_call(name, url="https://a.test") for name in ("web_search", *["web_fetch"] * 2))
    reply = Reply(
        *(thinking("Let me look. " * 3), replies.redacted_thinking()),
        *(search, replies.search_result(search, "https://a.test"), fetch, replies.fetch_result(fetch, "Page")),
        *(failed, replies.server_error(failed, "url_not_allowed")),
        *(text("Ünïcode " * 5, [replies.citation("https://a.test")]), call("Read", file_path="a" * 40), call("List")),
        usage={"output_tokens": 7, "server_tool_use": {"web_search_requests": 1, "web_fetch_requests": 2}},
        container="container_1",
    )
    validator = pydantic.TypeAdapter(anthropic.types.RawMessageStreamEvent)
    for event in events(reply, ASK):
        if event["type"] != "ping":
            validator.validate_python(event)

    api.script(reply, reply)
    with anthropic.Anthropic(base_url=api.url, api_key=KEY) as client:
        with client.messages.stream(**ASK) as stream:
            streamed = stream.get_final_message()
        whole = client.messages.create(**ASK)
    assert [block.to_dict() for block in streamed.content] == [block.to_dict() for block in whole.content]
    assert (streamed.stop_reason, streamed.usage.input_tokens, streamed.usage.output_tokens) == ("tool_use", 100, 7)
    assert api.requests[0].connection == api.requests[1].connection


def test_side_requests_have_their_own_queue_and_the_responder_comes_last(api, post):
    api.script("main")
    api.script_side("side")
    api.responder = lambda request: request.last_text
    assert [said(post(tools=TOOLS)), said(post(tools=TOOLS)), said(post())] == ["main", "Hi", "side"]


def test_status_and_headers(api, post):
    api.script(error(429, headers={"retry-after": "3"}, error_code="slow_down"))
    response = post()
    assert (response.status, response.headers["retry-after"]) == (429, "3")
    assert json.load(response)["error"]["details"] == {"error_code": "slow_down"}


def test_streams_that_end_badly(api, post):
    api.script(*(Reply("a", fault=fault) for fault in (Cut(-1, clean=True), ErrorEvent(2), Cut(2))))
    assert post(stream=True).read().split(b"event: ")[-1].startswith(b"message_delta")
    assert b"overloaded_error" in post(stream=True).read().split(b"event: ")[-1]
    with pytest.raises(http.client.IncompleteRead):
        post(stream=True).read()


@pytest.mark.parametrize("script", [["a", Drop()], [Reply("a", then_drop=True)]])
def test_dropped_connections(api, post, script):
    api.script(*script)
    assert said(post()) == "a"
    with pytest.raises(ConnectionError):
        post()


def test_a_hold_lasts_until_it_is_released(api, post):
    hold = Hold(at=1)
    api.script(Reply("a", fault=hold))
    response = post(stream=True)
    hold.wait()
    assert response.read1().count(b"event: ") == 1
    hold.release()
    assert b"message_stop" in response.read()


def test_llama_server_blocks_overlap():
    sent = events(Reply("a", call("Read"), llama=True), ASK)
    edges = [(event["type"][14:], event["index"]) for event in sent if "index" in event and "delta" not in event]
    assert edges == [("start", 0), ("start", 1), ("stop", 0), ("stop", 1)]


@pytest.mark.parametrize(("changes", "why"), [({"temperature": 0}, "temperature"), ({}, "No reply is scripted")])
def test_a_rejected_request_fails_the_test(changes, why):
    with pytest.raises(AssertionError, match=why), FakeApi() as api:
        connection = http.client.HTTPConnection("127.0.0.1", api.port)
        connection.request("POST", "/v1/messages", json.dumps(ASK | changes))
        connection.getresponse().read()
        connection.close()


def test_a_rejection_can_be_expected(api, post):
    api.expect_rejection("max_tokens")
    assert post(max_tokens=10**6).status == 400


def test_added_routes_and_tls():
    ca, trust = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    ca.configure_trust(trust)
    with FakeApi(ca) as api:
        api.route("GET", r"/v1/messages/batches/(\w+)", lambda request, batch: {"id": batch, **request.query})
        connection = http.client.HTTPSConnection("127.0.0.1", api.port, context=trust)
        connection.request("GET", "/v1/messages/batches/b1?limit=2")
        assert json.load(connection.getresponse()) == {"id": "b1", "limit": "2"}
        connection.close()


def test_tests_see_no_key_proxy_or_real_home(home, project):
    assert not [name for name in os.environ if name.startswith(("ANTHROPIC", "CLAUDE")) or "PROXY" in name.upper()]
    assert (os.path.expanduser("~"), os.getcwd()) == (str(home), str(project))
