"""What gateways do to a reply, and how they ask who is calling, through both transports."""

import asyncio
import gzip
import json
import ssl
import zlib
from contextlib import suppress

import httpx2
import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from hypothesis import given
from hypothesis import strategies as st

from agent import UserError
from agent.core.build import configure
from agent.model import body
from agent.model.assembly import Assembly
from agent.model.client import on_small_model
from agent.model.request import Conversation
from agent.model.transport import ApiError
from agent.options import Options
from tests.support.events import events, message, sse
from tests.support.fake_api import KEY, FakeApi
from tests.support.replies import Cut, Hold, Reply, Response, call, error, thinking
from tools.base import ToolError
from tools.http import client_options, proxy_for, tls_context
from tools.web import addresses
from tools.web.download import Download

pytestmark = pytest.mark.anyio

QUESTION = Conversation.single("", "Hello")
ASKED = {"model": "claude-sonnet-5-6", "messages": [{"role": "user", "content": "Hello"}]}
REPLY = Reply(thinking("Hm."), "Grüße 🙂", call("Glob", pattern="*"))
MESSAGE, EVENTS = message(REPLY, ASKED), events(REPLY, ASKED)
WHOLE, STREAM = json.dumps(MESSAGE, indent=1).encode(), b"".join(map(sse, EVENTS))
UNSTOPPED = b"".join(map(sse, EVENTS[:-1]))
BOM = b"\xef\xbb\xbf"


def each_event(write):
    return "".join(map(write, EVENTS)).encode()


USABLE = {
    "a whole message": WHOLE,
    "a whole message after padding": BOM + b" \n\n" + WHOLE,
    "a whole message as an event": b"data: %b\n\n" % json.dumps(MESSAGE).encode(),
    "a list of events": json.dumps(EVENTS).encode(),
    "an event on each line": each_event(lambda event: f"{json.dumps(event)}\n"),
    "no last blank line": STREAM[:-1],
    "no last line ending": UNSTOPPED[:-2],
    "no blank lines": STREAM.replace(b"\n\n", b"\n"),
    "no message_stop": UNSTOPPED,
    "half a message_stop": STREAM[:-9],
    "DONE in its place": UNSTOPPED + b"data: [DONE]\n\n",
    "rubbish after the end": STREAM + b"data: bye\n\n",
    "CRLF": STREAM.replace(b"\n", b"\r\n"),
    "CR": STREAM.replace(b"\n", b"\r"),
    "a BOM and no names": BOM + each_event(lambda event: f"data:{json.dumps(event)}\n\n"),
    "only names": each_event(
        lambda event: f"event: {event['type']}\ndata: {json.dumps({k: v for k, v in event.items() if k != 'type'})}\n\n"
    ),
    "data over several lines": each_event(
        lambda event: "data: " + json.dumps(event, indent=1).replace("\n", "\r\ndata: ") + "\r\n\r\n"
    ),
    "comments and pings": b": hello\n\nretry: 5\nid: 1\nevent: ping\ndata: ping\n\ndata: {}\n\ndata:\n\n" + STREAM,
}


@pytest.fixture(params=["direct", "sdk"])
def connect(request, model_of, monkeypatch):
    monkeypatch.setattr("agent.model.transport._jitter", lambda: 0)
    return lambda **env: model_of({"transport": request.param}, env)


def assert_is_whole(reply):
    assert (reply["content"], reply["stop_reason"]) == (MESSAGE["content"], "tool_use")
    assert reply["usage"] == MESSAGE["usage"]


@given(st.sampled_from(sorted(USABLE)), st.data())
def test_a_body_reads_the_same_however_it_is_cut(name, data):
    wire, reader, assembly = USABLE[name].removesuffix(b"data: bye\n\n"), body.BodyReader(9), Assembly()
    cuts = sorted(data.draw(st.lists(st.integers(0, 6) | st.integers(0, len(wire)), max_size=40)))
    pieces = [wire[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    for event in [*(event for piece in pieces for event in reader.feed(piece)), *reader.finish()]:
        assembly.feed(event)
    assert assembly.complete
    assert_is_whole(assembly.message())


async def test_a_reply_in_any_form_is_shown_and_paid_for_once(api, connect):
    answers = [
        *(Response(wire, 200, {"content-type": "text/html"}) for wire in USABLE.values()),
        Response(gzip.compress(WHOLE), 200, {"content-encoding": "gzip"}),
        Response(zlib.compress(STREAM), 200, {"content-encoding": "deflate"}),
        Response(b"".join(gzip.compress(sse(event)) for event in EVENTS), 200, {"content-encoding": "gzip"}),
    ]
    model = connect()
    for number, answer in enumerate(answers, 1):
        api.script(answer)
        seen = []
        assert_is_whole(await model.send(QUESTION, seen.append))
        assert "".join(event.get("delta", {}).get("text", "") for event in seen) == "Grüße 🙂"
        assert len(api.traffic) == number
    assert model.provider.ledger.by_model[model.info.id].usage.output_tokens == 20 * len(answers)


@pytest.mark.parametrize("fault", [Cut(at=-1), Hold(at=-1)])
async def test_a_reply_is_whole_once_it_has_its_stop_reason(api, connect, monkeypatch, fault):
    monkeypatch.setattr(body, "LAST_EVENT_SECONDS", 0.05)
    api.script(Reply("Whole", fault=fault))
    assert await connect().ask("", "Hello") == "Whole"


async def test_what_is_no_reply_is_explained_once(api, connect):
    refused = json.dumps(error(400, "Bad field").body).encode()
    cases = [
        (Response(refused), "400: Bad field"),
        (Response(gzip.compress(refused), 400, {"content-encoding": "gzip"}), "400: Bad field"),
        (Response({"error": {"message": "No credit", "code": 402}}), "402: No credit"),
        (Response({"error": "Unknown team"}), "Unknown team"),
        (Response(error(500, "No route").body), "No route"),
        (Response({"type": "about:blank", "title": "Not yours"}), "Not yours"),
        (Response({"success": False, "msg": "Wrong path"}), "Wrong path"),
        (Response({"choices": [{"message": {"content": "Hi"}}]}), "OpenAI's format"),
        (Response(b'data: {"choices": []}\n\n'), "OpenAI's format"),
        (Response(b'data: {"error": {"message": "Blocked", "type": "policy"}}\n\n'), "Blocked"),
        (Response(b"event: error\ndata: Not your model\n\n"), "Not your model"),
        (Response(b'event: error\ndata: {"message": "Expired"}'), "Expired"),
        (Response(b"<!doctype html>\n<title>Sign in\x1b</title><p>Hello"), "a web page: Sign in)"),
        (Response(b"Welcome to the guest network"), "guest network"),
        (Response(b"<html><title>Forbidden</title></html>", 403), "403: a web page: Forbidden"),
        (Response({"error": {"message": "Pay up", "code": "insufficient_quota"}}, 429), "Pay up"),
    ]
    model = connect()
    for number, (answer, words) in enumerate(cases, 1):
        api.script(answer)
        with pytest.raises(ApiError) as raised:
            await model.send(QUESTION)
        assert words in raised.value.explain()
        assert len(api.traffic) == number, words


@pytest.mark.parametrize(
    ("answer", "attempts"),
    [
        (Response(b"data: nonsense\n\n"), 2),
        (Response(WHOLE[:-9]), 2),
        (Response(b"not gzip", 200, {"content-encoding": "gzip"}), 2),
        (Reply("Half", fault=Cut(at=-2, clean=True)), 3),
        (Reply("Half", fault=Cut(at=-2)), 6),
        (Response(error(529).body), 6),
    ],
)
async def test_only_a_failure_that_may_pass_gets_every_retry(api, connect, answer, attempts):
    api.responder = lambda request: answer
    with pytest.raises(ApiError):
        await connect(CLAUDE_CODE_MAX_RETRIES="5").send(QUESTION)
    assert len(api.traffic) == attempts


async def test_a_redirect_is_followed_only_within_the_origin(api, connect):
    model = connect()
    api.script(Response(b"", 308, {"location": "/new/v1/messages?a=1"}), "Moved")
    assert await model.ask("", "Hello") == "Moved"
    first, second = api.requests
    assert (second.path, second.query, second.raw) == ("/new/v1/messages", {"a": "1"}, first.raw)
    assert second.headers["x-api-key"] == KEY
    with FakeApi() as other:
        for status in (302, 307):
            api.script(Response(b"", status, {"location": f"{other.url}/v1/messages?ticket=secret"}))
            with pytest.raises(ApiError, match=f"redirects to {other.url}/v1/messages, and"):
                await model.ask("", "Hello")
        assert not other.traffic and len(api.traffic) == 4
    api.responder = lambda request: Response(b"", 307, {"location": "/v1/messages"})
    with pytest.raises(ApiError, match="in a circle"):
        await model.ask("", "Hello")
    assert len(api.traffic) == 10


@pytest.mark.parametrize(("key", "token"), [("key", "token"), ("key", ""), ("", "token")])
async def test_a_key_and_a_token_are_each_sent_if_set(api, connect, key, token):
    api.script("Yes")
    await connect(ANTHROPIC_API_KEY=key, ANTHROPIC_AUTH_TOKEN=token).ask("", "Hello")
    sent = api.requests[0].headers
    assert (sent.get("x-api-key", ""), sent.get("authorization", "")) == (key, token and "Bearer token")


@pytest.mark.parametrize(
    "said",
    [
        {"message": "Input is too long for requested model."},
        [{"error": {"code": 400, "message": "The input token count (9) exceeds the maximum number of tokens allowed"}}],
        {"error": {"message": "Too much.", "type": "invalid_request_error", "code": "context_length_exceeded"}},
        {"error": {"message": "litellm.ContextWindowExceededError: ...", "type": None, "code": "400"}},
        {"object": "error", "message": "The prompt (length 9) is longer than the maximum model length of 8."},
        {"error": {"code": 500, "message": "Context size has been exceeded.", "type": "server_error"}},
        {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": "prompt is too long"}}},
        {"error": "prompt too long; exceeded max context length by 9 tokens"},
        {"error": {"message": "prompt token count of 9 exceeds the limit of 8"}},
        {"error": {"message": "Range of input length should be [1, 129024]"}},
        {"detail": "This model's maximum context length is 8 tokens."},
    ],
)
def test_a_full_window_is_known_in_other_words(said):
    assert ApiError.from_body(said).is_overflow


def test_a_rate_limit_is_no_full_window():
    assert not ApiError.from_body({"message": "Too many tokens, please wait before trying again."}, 429).is_overflow


@pytest.mark.parametrize(
    "words",
    [
        "input length and `max_tokens` exceed context limit: 180000 + {} > 200000",
        "This model's maximum context length is 32768 tokens. However, you requested {} output tokens",
    ],
)
async def test_less_output_is_asked_for_while_the_window_has_no_room_for_more(api, model_of, words):
    def answer(request):
        asked = request.body["max_tokens"]
        return error(400, words.format(asked)) if asked + len(request.text) > 70_000 else "Fits"

    api.responder, model = answer, model_of(env={"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "64000"})
    for size in (50_000, 51_000, 100):
        assert await model.ask("", "x" * size) == "Fits"
    assert [sent.body["max_tokens"] for sent in api.requests] == [64_000, 32_000, 16_000, 16_000, 64_000]
    with pytest.raises(ApiError) as raised:
        await model.ask("", "x" * 69_000)
    assert raised.value.is_overflow and api.requests[-1].body["max_tokens"] == 4000


@pytest.mark.parametrize(
    "words",
    [
        "The maximum tokens you requested exceeds the model limit of 8192.",
        "max_completion_tokens is too large: 64000. This model supports at most 8192 completion tokens",
    ],
)
async def test_a_limit_on_the_reply_is_known_in_other_words(api, model_of, words):
    api.script(error(400, words), "Fits")
    assert await model_of().ask("", "Hello") == "Fits"
    assert api.requests[1].body["max_tokens"] == 8192


async def test_a_key_that_may_not_use_the_small_model_uses_the_main_one(api, model_of):
    api.script(error(401, "key not allowed to access model"), "Yes")
    assert await on_small_model(model_of(), lambda model: model.ask("", "Hello")) == "Yes"


@pytest.mark.parametrize(("env", "seconds"), [({}, 300), ({"CLAUDE_STREAM_IDLE_TIMEOUT_MS": "900000"}, 900)])
async def test_a_slow_gateway_can_be_given_longer(model_of, env, seconds):
    assert model_of(env=env).provider.transport.stall_seconds == seconds


@pytest.fixture
def guarded(project):
    """A server that lets in only clients with a certificate from its own authority."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(project / "ca.pem")

    def issue(by=authority):
        issued = by.issue_cert("me@example.com")
        issued.cert_chain_pems[0].write_to_path(project / "me.pem")
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        locked = serialization.BestAvailableEncryption(b"sesame")
        (project / "me.key").write_bytes(
            key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked)
        )

    with FakeApi(authority) as api:
        authority.configure_trust(api.tls)
        api.tls.verify_mode, api.issue = ssl.CERT_REQUIRED, issue
        api.env |= {
            "NODE_EXTRA_CA_CERTS": "ca.pem",
            "CLAUDE_CODE_CLIENT_CERT": "me.pem",
            "CLAUDE_CODE_CLIENT_KEY": "me.key",
            "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE": "sesame",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }
        yield api


async def test_a_client_certificate_is_presented_and_may_be_replaced(guarded, connect):
    guarded.script("Welcome")
    guarded.issue(by=trustme.CA())
    model = connect(**guarded.env)
    with pytest.raises(ApiError):
        await model.ask("", "Hello")
    guarded.issue()
    assert await model.ask("", "Hello") == "Welcome"
    with pytest.raises(UserError, match="CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"):
        await connect(**guarded.env | {"CLAUDE_CODE_CLIENT_KEY_PASSPHRASE": None}).ask("", "Hello")


def test_other_clients_present_it_too(guarded):
    guarded.issue()
    guarded.route("GET", "/page", lambda request: {"seen": True})
    with httpx2.Client(**client_options(guarded.url, guarded.env)) as client:
        assert client.get(f"{guarded.url}/page").json() == {"seen": True}


@pytest.mark.parametrize("rule", ["WebFetch(domain:localhost)", "WebFetch(domain:*.example.com)"])
def test_a_site_gets_the_certificate_only_if_a_rule_names_it(guarded, monkeypatch, rule):
    guarded.issue()
    guarded.route("GET", "/page", lambda request: {"seen": True})
    monkeypatch.setattr(addresses, "resolve", lambda *args, **options: ["127.0.0.1"])
    download = Download(
        guarded.env, configure(Options(settings=json.dumps({"permissions": {"allow": [rule]}}))).policy.names_host
    )
    with suppress(ToolError):
        asyncio.run(download.get(f"https://localhost:{guarded.port}/page"))
    assert bool(guarded.traffic) == ("localhost" in rule)


def test_the_passphrase_opens_the_key_for_tools_but_reaches_no_command(guarded, reins):
    guarded.issue()
    guarded.route("GET", "/page", lambda request: Response(b"Inside", 200, {"content-type": "text/plain"}))
    shown = call("Bash", command="env")
    guarded.script(shown, call("WebFetch", url=f"{guarded.url}/page", prompt="What?"))
    guarded.responder = lambda request: "Done"
    reins("-p", "Go", "--allowedTools=Bash,WebFetch(domain:127.0.0.1)", env=guarded.env)
    assert "me.pem" in guarded.result(shown).text and "sesame" not in guarded.result(shown).text
    assert "/page" in [request.path for request in guarded.traffic]


def test_every_python_checks_a_named_authority_alike(project):
    trustme.CA().cert_pem.write_to_path(project / "ca.pem")
    context = tls_context({"SSL_CERT_FILE": "ca.pem"})
    assert context.check_hostname and context.verify_mode == ssl.CERT_REQUIRED
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT


def test_the_plain_proxy_stands_in_for_a_missing_secure_one():
    assert proxy_for("https://a.test", {"HTTP_PROXY": "plain:1"}) == "http://plain:1"
    assert proxy_for("https://a.test", {"http_proxy": "plain:1", "HTTPS_PROXY": "secure:1"}) == "http://secure:1"


async def test_the_systems_store_is_trusted(connect, project, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(project / "system.pem")
    # As on a Python that was built elsewhere: OpenSSL's own paths lead nowhere, and the distribution's store is found.
    system = pytest.importorskip("truststore._openssl")
    if system._configure_context is not pytest.importorskip("truststore._api")._configure_context:
        pytest.skip("This system's store is not a file.")
    monkeypatch.setattr(system, "_CA_FILE_CANDIDATES", [str(project / "system.pem")])
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: ssl.DefaultVerifyPaths(None, None, "", "", "", ""))
    with FakeApi(authority) as secure:
        secure.script("Yes")
        assert await connect(**secure.env).ask("", "Hello") == "Yes"


def test_a_plain_http_run_loads_no_certificate_library(api, reins):
    api.script("Yes")
    imports = reins("-p", "Hello", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "agent.model.direct" in imports and "truststore" not in imports
