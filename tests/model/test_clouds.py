"""Bedrock, Vertex and Foundry on loopback. Every login is given, so that no library goes looking for one."""

import base64
import json
import struct
import zlib
from urllib.parse import unquote

import pytest
from google.oauth2.credentials import Credentials

from agent.errors import UserError
from agent.model.transport import ApiError
from tests.support.events import events
from tests.support.fake_api import KEY
from tests.support.replies import Reply, Response, call

pytestmark = pytest.mark.anyio


def frame(payload, headers):
    """One message in the binary framing of AWS's event streams."""
    head = b"".join(
        bytes([len(name)]) + name.encode() + b"\x07" + struct.pack(">H", len(value)) + value.encode()
        for name, value in headers.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))


def chunk(event):
    payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
    return frame(payload, {":message-type": "event", ":event-type": "chunk"})


def exception(kind):
    return Response(frame({"message": "From Bedrock"}, {":message-type": "exception", ":exception-type": kind}))


def in_usual_form(request, model):
    request.version = request.body.pop("anthropic_version")
    request.headers["anthropic-beta"] = ",".join(request.body.pop("anthropic_beta", []))
    assert "model" not in request.body
    request.body |= {"model": unquote(model), "stream": True}
    return request


@pytest.fixture
def bedrock(api):
    def invoke(request, model):
        reply = api.answer(in_usual_form(request, model))
        return Response(b"".join(map(chunk, events(reply, request.body)))) if isinstance(reply, Reply) else reply

    api.route("POST", r"/model/([^/]+)/invoke-with-response-stream", invoke)
    place = {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_BEDROCK_BASE_URL": api.url, "AWS_REGION": "eu-west-1"}
    return place | {"AWS_ACCESS_KEY_ID": "AKIDFAKE", "AWS_SECRET_ACCESS_KEY": "fake"}


@pytest.fixture
def vertex(api):
    path = r"/v1/projects/mine/locations/global/publishers/anthropic/models/([^/]+):streamRawPredict"
    api.route("POST", path, lambda request, model: api.answer(in_usual_form(request, model)))
    place = {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_VERTEX_BASE_URL": f"{api.url}/v1", "CLOUD_ML_REGION": "global"}
    return place | {"ANTHROPIC_VERTEX_PROJECT_ID": "mine", "CLOUDSDK_AUTH_ACCESS_TOKEN": "fake"}


@pytest.fixture
def foundry(api):
    place = {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_BASE_URL": f"{api.url}/anthropic"}
    return place | {"ANTHROPIC_FOUNDRY_API_KEY": "fake"}


@pytest.fixture
def clouds(bedrock, vertex, foundry):
    return {"bedrock": bedrock, "vertex": vertex, "foundry": foundry}


@pytest.mark.parametrize(
    ("cloud", "change", "header", "value"),
    [
        ("bedrock", {}, "authorization", "AWS4-HMAC-SHA256 Credential=AKIDFAKE/"),
        ("bedrock", {"AWS_BEARER_TOKEN_BEDROCK": "token"}, "authorization", "Bearer token"),
        ("bedrock", {"CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1", "ANTHROPIC_AUTH_TOKEN": "g"}, "authorization", "Bearer g"),
        ("vertex", {}, "authorization", "Bearer fake"),
        ("foundry", {}, "x-api-key", "fake"),
        (
            "foundry",
            {"ANTHROPIC_FOUNDRY_API_KEY": "", "ANTHROPIC_FOUNDRY_AUTH_TOKEN": "e"},
            "authorization",
            "Bearer e",
        ),
    ],
)
async def test_a_conversation_runs_on_each_cloud(api, session_of, clouds, monkeypatch, cloud, change, header, value):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    api.script(call("Glob", pattern="*"), "Done")
    settings = json.dumps({"env": clouds[cloud] | change | {"ANTHROPIC_CUSTOM_HEADERS": "X-Team: red"}})
    async with session_of(settings=settings) as session:
        assert (await session.ask("Look")).text == "Done"
        assert session.model.provider.ledger.dollars > 0
        assert ("WebSearch" in session.toolbox.names()) == (cloud != "bedrock")
    sent = api.requests[1]
    assert sent.body["model"] == "global.anthropic." * (cloud == "bedrock") + "claude-sonnet-5-6"
    assert sent.headers[header].startswith(value) and sent.headers["x-team"] == "red"
    assert KEY not in str(sent.headers)


@pytest.mark.filterwarnings("ignore:The load_credentials_from_file method")  # It warns of files from strangers.
async def test_vertex_reads_the_login_file_that_is_named(api, model_of, vertex, project):
    login = {"type": "authorized_user", "client_id": "x", "client_secret": "x", "refresh_token": "x"}
    login |= {"token": "from-file", "expiry": "2099-01-01T00:00:00Z"}
    assert Credentials.from_authorized_user_info(login).valid  # So Google is never asked for a fresh token.
    (project / "login.json").write_text(json.dumps(login))
    api.script("Yes")
    env = vertex | {"CLOUDSDK_AUTH_ACCESS_TOKEN": None, "GOOGLE_APPLICATION_CREDENTIALS": "login.json"}
    assert await model_of(env=env).ask("", "Hello") == "Yes"
    assert api.requests[0].headers["authorization"] == "Bearer from-file"


@pytest.mark.parametrize(
    ("model", "sent", "version"),
    [
        ("opus", "global.anthropic.claude-opus-5-6", "2026-10-21"),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", None, "bedrock-2023-05-31"),
        ("arn:aws:bedrock:eu-west-1:1:application-inference-profile/x", None, "bedrock-2023-05-31"),
    ],
)
async def test_bedrock_gets_the_id_and_version_that_suit_the_model(api, model_of, bedrock, model, sent, version):
    api.script("Yes")
    await model_of(env=bedrock, model=model).ask("", "Hello")
    assert (api.requests[0].body["model"], api.requests[0].version) == (sent or model, version)


async def test_bedrocks_errors_are_told_apart(api, model_of, bedrock):
    api.script(exception("throttlingException"), exception("validationException"), Response({"message": "No"}, 403))
    model = model_of(env=bedrock)
    for words in ("400: From Bedrock", "403: No. Check your login to Amazon Bedrock"):
        with pytest.raises(ApiError) as raised:
            await model.ask("", "Hello")
        assert words in raised.value.explain()


@pytest.mark.parametrize(
    ("cloud", "variable"),
    [
        ("bedrock", "AWS_SECRET_ACCESS_KEY"),
        ("vertex", "ANTHROPIC_VERTEX_PROJECT_ID"),
        ("vertex", "CLOUD_ML_REGION"),
        ("foundry", "ANTHROPIC_FOUNDRY_API_KEY"),
        ("foundry", "ANTHROPIC_FOUNDRY_BASE_URL"),
    ],
)
async def test_a_missing_variable_is_named(model_of, clouds, cloud, variable):
    with pytest.raises(UserError, match=variable):
        await model_of(env=clouds[cloud] | {variable: None}).ask("", "Hello")


@pytest.mark.parametrize(
    ("cloud", "tool", "title"),
    [("bedrock", "web_search", "Amazon Bedrock"), ("vertex", "web_fetch", "Vertex"), ("foundry", "advisor", "Foundry")],
)
async def test_what_a_cloud_lacks_is_refused_by_name(api, session_of, clouds, cloud, tool, title):
    options = {"advisor": "opus"} if tool == "advisor" else {"server_tools": [tool]}
    with pytest.raises(UserError, match=f"{tool} is not available on .*{title}"):
        async with session_of(env=clouds[cloud], **options):
            pass


async def test_vertex_gets_the_search_that_needs_no_code(api, session_of, vertex):
    api.script("Done")
    async with session_of(env=vertex, server_tools=["web_search"]) as session:
        await session.ask("Look")
    assert api.requests[0].tools["web_search"] == {"type": "web_search_20250305", "name": "web_search"}
