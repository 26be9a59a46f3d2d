"""Each failure, through both transports."""

import asyncio

import pytest

from agent.model.assembly import text_of
from agent.model.request import Conversation
from agent.model.transport import ApiError, Retrying, delay_before_retry
from tests.support.replies import Cut, Drop, ErrorEvent, Hold, Reply, Response, error

pytestmark = pytest.mark.anyio

QUESTION = Conversation.single("", "Hello")


@pytest.fixture(params=["direct", "sdk"])
def connect(request, model_of, monkeypatch):
    monkeypatch.setattr("agent.model.transport._jitter", lambda: 0)
    return lambda **env: model_of({"transport": request.param}, env)


@pytest.mark.parametrize(
    "failure",
    [
        *(error(status) for status in (408, 409, 429, 500, 504, 529)),
        error(400, headers={"x-should-retry": "true"}),
        Response(b"<html>Bad gateway</html>", 502, {"content-type": "text/html"}),
        Response(b"data: nonsense\nevent: x\n\n", 200, {"content-type": "text/event-stream"}),
        Drop(),
        Reply("Half", fault=Cut(at=0)),
        Reply("Half", fault=Cut(at=4)),
        Reply("Half", fault=Cut(at=-2, clean=True)),
        Reply("Half", fault=ErrorEvent(at=4)),
    ],
)
async def test_a_passing_failure_is_retried_with_the_same_request(api, connect, failure):
    api.script(failure, "Whole")
    seen = []
    assert text_of((await connect().send(QUESTION, seen.append))["content"]) == "Whole"
    assert [event.attempt for event in seen if isinstance(event, Retrying)] == [1]
    assert api.requests[0].raw == api.requests[1].raw


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        (error(400, "Bad field"), "400: Bad field"),
        (error(401), "came from ANTHROPIC_API_KEY"),
        (error(402), "402"),
        (error(403), "403"),
        (error(404), "model's name"),
        (error(413), "413"),
        (error(429, error_code="enforced_spend_limit_reached"), "429"),
        (error(429, headers={"retry-after": "86400"}), "429"),
        (error(500, headers={"x-should-retry": "false"}), "500"),
        (Response(b"", 302, {"location": "/elsewhere"}), "302"),
        (Reply("Half", fault=ErrorEvent(at=4, type="invalid_request_error", message="No")), "400: No"),
    ],
)
async def test_a_lasting_failure_is_not(api, connect, failure, words):
    api.script(failure)
    with pytest.raises(ApiError) as raised:
        await connect().send(QUESTION)
    assert words in raised.value.explain()
    assert len(api.traffic) == 1


async def test_it_gives_up_at_the_limit(api, connect):
    api.responder = lambda request: error(529)
    with pytest.raises(ApiError, match="Scripted"):
        await connect(CLAUDE_CODE_MAX_RETRIES="2").send(QUESTION)
    assert len(api.requests) == 3


@pytest.mark.parametrize("at", [None, 4])
async def test_silence_is_a_failure(api, connect, at):
    api.script(Reply("Half", fault=Hold(at)))
    api.responder = lambda request: "Whole"
    seen = []
    await connect(API_TIMEOUT_MS="200").send(QUESTION, seen.append)
    assert next(event.reason for event in seen if isinstance(event, Retrying)) == "the server went silent"


async def test_a_connection_that_the_server_closed_is_replaced(api, connect):
    api.script(Reply("One", then_drop=True), "Two", "Three")
    model = connect()
    assert [await model.ask("", "Hello") for _ in range(3)] == ["One", "Two", "Three"]
    assert api.requests[0].connection != api.requests[1].connection == api.requests[2].connection


async def test_a_broken_attempt_is_billed_and_a_cancel_ends_the_wait(api, connect):
    hold = Hold(at=4)
    api.script(Reply("Half", fault=Cut(at=4)), Reply("Half", fault=hold))
    model, seen = connect(), []
    sending = asyncio.create_task(model.send(QUESTION, seen.append))
    while sum(isinstance(event, dict) and event["type"] == "message_start" for event in seen) < 2:
        await asyncio.sleep(0.005)
    sending.cancel()
    await asyncio.wait([sending])
    assert sending.cancelled()
    assert model.provider.ledger.by_model[model.info.id].usage.input_tokens == 200


@pytest.mark.parametrize(
    ("headers", "attempt", "least", "most"),
    [
        ({"Retry-After": "2"}, 1, 2, 2),
        ({"retry-after-ms": "250", "retry-after": "9"}, 1, 0.25, 0.25),
        ({"retry-after": "-5"}, 1, 0, 0),
        ({"retry-after": "soon"}, 1, 0.375, 0.5),
        ({}, 3, 1.5, 2),
        ({}, 5000, 6, 8),
    ],
)
def test_the_wait(headers, attempt, least, most):
    assert least <= delay_before_retry(ApiError("", 429, headers=headers), attempt) <= most
