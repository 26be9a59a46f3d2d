"""The cloud platforms on loopback. Every login is given, so that no library goes looking for one."""

import base64
import json
import struct
import zlib
from urllib.parse import unquote

import pytest
from google.oauth2.credentials import Credentials

from agent import UserError
from agent.model.request import Conversation
from agent.model.transport import ApiError
from tests.support.events import events
from tests.support.fake_api import KEY
from tests.support.replies import Reply, Response, call

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def no_metadata_service(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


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
def clouds(api, bedrock, vertex, foundry):
    login = {name: value for name, value in bedrock.items() if name.startswith("AWS_")}
    mantle = {"CLAUDE_CODE_USE_MANTLE": "1", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": f"{api.url}/mantle"}
    aws = {"CLAUDE_CODE_USE_ANTHROPIC_AWS": "1", "ANTHROPIC_AWS_BASE_URL": f"{api.url}/aws"}
    aws |= {"ANTHROPIC_AWS_WORKSPACE_ID": "wrkspc_1"}
    return {"bedrock": bedrock, "vertex": vertex, "foundry": foundry, "mantle": mantle | login, "aws": aws | login}


@pytest.mark.parametrize(
    ("cloud", "change", "header", "value"),
    [
        ("bedrock", {}, "authorization", "AWS4-HMAC-SHA256 Credential=AKIDFAKE/"),
        ("bedrock", {"AWS_BEARER_TOKEN_BEDROCK": "token"}, "authorization", "Bearer token"),
        ("bedrock", {"CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1", "ANTHROPIC_AUTH_TOKEN": "g"}, "authorization", "Bearer g"),
        ("bedrock", {"ANTHROPIC_BEDROCK_SERVICE_TIER": "flex"}, "x-amzn-bedrock-service-tier", "flex"),
        ("mantle", {}, "authorization", "AWS4-HMAC-SHA256 Credential=AKIDFAKE/"),
        ("mantle", {"AWS_BEARER_TOKEN_BEDROCK": "token"}, "authorization", "Bearer token"),
        ("mantle", {"CLAUDE_CODE_SKIP_MANTLE_AUTH": "1", "ANTHROPIC_AUTH_TOKEN": "g"}, "authorization", "Bearer g"),
        ("aws", {}, "authorization", "AWS4-HMAC-SHA256 Credential=AKIDFAKE/"),
        ("aws", {}, "anthropic-workspace-id", "wrkspc_1"),
        ("aws", {"ANTHROPIC_AWS_API_KEY": "own"}, "authorization", "Bearer own"),
        ("aws", {"CLAUDE_CODE_SKIP_ANTHROPIC_AWS_AUTH": "1", "ANTHROPIC_AUTH_TOKEN": "g"}, "authorization", "Bearer g"),
        ("vertex", {}, "authorization", "Bearer fake"),
        ("foundry", {}, "x-api-key", "fake"),
        (
            "foundry",
            {"ANTHROPIC_FOUNDRY_AUTH_TOKEN": "e"},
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
        assert ("WebSearch" in session.toolbox.names()) == (cloud not in ("bedrock", "mantle"))
    sent = api.requests[1]
    assert (
        sent.body["model"] == {"bedrock": "eu.anthropic.", "mantle": "anthropic."}.get(cloud, "") + "claude-sonnet-5-6"
    )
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
        ("opus", "eu.anthropic.claude-opus-5-6", "2026-10-21"),
        ("claude-sonnet-4-5", "eu.anthropic.claude-sonnet-4-5-20250929-v1:0", "bedrock-2023-05-31"),
        ("claude-3-haiku-20240307", "eu.anthropic.claude-3-haiku-20240307-v1:0", "bedrock-2023-05-31"),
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
        ("aws", "ANTHROPIC_AWS_WORKSPACE_ID"),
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


@pytest.mark.parametrize("cloud", ["mantle", "aws"])
async def test_a_gateway_that_signs_in_gets_no_login(api, model_of, clouds, cloud):
    seen = []
    api.route("POST", f"/{cloud}/v1/messages", lambda sent: seen.append(sent.headers) or Response({}, 403))
    skips = {"CLAUDE_CODE_SKIP_MANTLE_AUTH": "1", "CLAUDE_CODE_SKIP_ANTHROPIC_AWS_AUTH": "1"}
    with pytest.raises(ApiError):
        await model_of(env=clouds[cloud] | skips).ask("", "Hello")
    assert not seen[0].keys() & {"authorization", "x-api-key"}


async def test_with_bedrock_and_mantle_the_id_decides(api, model_of, clouds):
    api.script("One", "Two")
    model = model_of(env=clouds["bedrock"] | clouds["mantle"])
    await model.ask("", "Hello")
    await model.sibling("anthropic.claude-haiku-4-5").ask("", "Hello")
    assert [sent.path.split("/")[1] for sent in api.requests] == ["model", "mantle"]


async def test_the_small_model_may_have_its_own_region(api, model_of, bedrock):
    api.script("One", "Two")
    model = model_of(env=bedrock | {"ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION": "us-west-2"})
    await model.sibling("haiku").ask("", "Hello")
    await model.ask("", "Hello")
    places = [(sent.body["model"][:3], sent.headers["authorization"].split("/")[2]) for sent in api.requests]
    assert places == [("us.", "us-west-2"), ("eu.", "eu-west-1")]


@pytest.mark.parametrize(
    ("model", "variable", "sent"),
    [
        ("claude-haiku-4-5", "HAIKU_4_5", "claude-haiku-4-5@20251001"),
        ("claude-opus-4-6", "4_6_OPUS", "claude-opus-4-6"),
    ],
)
async def test_a_model_may_have_its_own_region_on_vertex(api, model_of, vertex, model, variable, sent):
    api.script("Yes")
    env = vertex | {"CLOUD_ML_REGION": "us-east5", f"VERTEX_REGION_CLAUDE_{variable}": "global"}
    await model_of(env=env, model=model).ask("", "Hello")
    assert api.requests[0].body["model"] == sent


@pytest.mark.parametrize(
    "switches", [["CLAUDE_CODE_USE_ANOTHER_CLOUD"], ["CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_VERTEX"]]
)
async def test_a_choice_that_cannot_be_met_is_refused_by_name(model_of, switches):
    with pytest.raises(UserError, match=" and ".join(switches)):
        model_of(env=dict.fromkeys(switches, "1"))


async def test_the_cloud_of_an_untrusted_project_is_neither_used_nor_swapped(model_of, project, bedrock):
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text(json.dumps({"env": bedrock}))
    with pytest.raises(UserError, match="chooses Amazon Bedrock"):
        model_of()
    assert model_of(trust=False).provider.platform.title == "the Claude API"
    assert model_of(trust=True).provider.platform.title == "Amazon Bedrock"


EXPIRED = Response({"message": "The security token included in the request is expired"}, 403)


def signers(api):
    return [sent.headers["authorization"].partition("=")[2].partition("/")[0] for sent in api.requests]


async def test_an_expired_aws_login_is_renewed_once(api, model_of, bedrock, home):
    (home / ".aws").mkdir()
    (home / ".aws/credentials").write_text("[renewed]\naws_access_key_id = OLD\naws_secret_access_key = x\n")
    env = bedrock | {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None, "AWS_PROFILE": "renewed"}
    model = model_of({"awsAuthRefresh": "sed -i.bak s/OLD/NEW/ ~/.aws/credentials; echo >> ~/runs"}, env)
    api.script(EXPIRED, "Yes", Response({"message": "Not this model"}, 403), EXPIRED, EXPIRED)
    assert await model.ask("", "Hello") == "Yes"
    for words in ("Not this model", "expired"):
        with pytest.raises(ApiError, match=words):
            await model.ask("", "Hello")
    assert signers(api) == ["OLD", *["NEW"] * 4] and (home / "runs").read_text() == "\n\n"


@pytest.mark.parametrize(("expiration", "runs"), [("2099-01-01T00:00:00Z", 1), ("2020-01-01T00:00:00Z", 2), (None, 1)])
async def test_exported_aws_keys_are_used_until_they_expire(api, model_of, bedrock, home, expiration, runs):
    keys = {"AccessKeyId": "MINE", "SecretAccessKey": "x", "Expiration": expiration}
    (home / "keys").write_text(json.dumps({"Credentials": keys} if expiration else keys))
    model = model_of({"awsCredentialExport": "cat ~/keys; echo >> ~/runs"}, bedrock)
    api.script("Yes", "Yes")
    assert [await model.ask("", "Hello") for _ in range(2)] == ["Yes", "Yes"]
    assert signers(api) == ["MINE", "MINE"] and (home / "runs").read_text() == "\n" * runs


@pytest.mark.parametrize(("command", "words"), [("echo locked >&2; exit 3", "locked"), ("echo hello", "as JSON")])
async def test_a_login_command_that_fails_is_named(model_of, bedrock, command, words):
    with pytest.raises(UserError, match=f"awsCredentialExport.*{words}"):
        await model_of({"awsCredentialExport": command}, bedrock).ask("", "Hello")


async def test_vertex_takes_googles_variable_and_renews_its_login(api, model_of, vertex, home):
    api.script(Response({"error": {"message": "Log in"}}, 401), "Yes")
    env = vertex | {"ANTHROPIC_VERTEX_PROJECT_ID": None, "GOOGLE_CLOUD_PROJECT": "mine"}
    assert await model_of({"gcpAuthRefresh": "touch ~/ran"}, env).ask("", "Hello") == "Yes"
    assert (home / "ran").exists()


async def test_a_profile_gets_the_price_and_window_of_the_model_that_answers(api, model_of, bedrock):
    said = {"type": "message", "model": "claude-opus-5-6", "content": [], "usage": {"input_tokens": 1_000_000}}
    api.script(Response(said))
    arn = "arn:aws:bedrock:eu-west-1:1:application-inference-profile/x"
    model = model_of(env=bedrock | {"CLAUDE_CODE_USE_ANTHROPIC_AWS": "1"}, model=arn)
    await model.ask("", "Hello")
    assert (model.info.id, model.info.context_window, model.provider.ledger.dollars) == (arn, 1_000_000, 4)


async def test_a_budget_waits_for_a_profiles_first_reply(api, model_of, bedrock):
    said = {"type": "message", "content": [], "usage": {"input_tokens": 1000}}
    api.script(*(Response(said | {"model": name}) for name in ("claude-opus-5-6", "claude-opus-5-6", "other")))
    arn = "arn:aws:bedrock:eu-west-1:1:application-inference-profile/x"
    model = model_of(env=bedrock | {"CLAUDE_CODE_USE_ANTHROPIC_AWS": "1"}, model=arn, max_budget_usd=1)
    await model.ask("", "One")
    await model.sibling(arn).ask("", "Two")
    assert model.provider.ledger.dollars == pytest.approx(0.008)
    await (unknown := model.sibling(f"{arn}2")).ask("", "Three")
    with pytest.raises(UserError, match="price of"):
        await unknown.ask("", "Four")


@pytest.mark.parametrize("cloud", ["bedrock", "vertex", "foundry", "mantle", "aws"])
async def test_a_cache_is_renewed_without_streaming_on_each_cloud(api, model_of, clouds, cloud):
    def unstreamed(request, model):
        del in_usual_form(request, model).body["stream"]
        return api.answer(request)

    api.route("POST", r"/model/([^/]+)/invoke", unstreamed)
    api.route("POST", r".*/models/([^/]+):rawPredict", unstreamed)
    api.warming_replies.append(Reply(stop_reason="max_tokens", usage={"cache_read_input_tokens": 9000}))
    usage, dollars = await model_of(env=clouds[cloud]).warm(Conversation.single("Be brief.", "hi"))
    assert len(api.warmings) == 1 and usage.cache_read_input_tokens == 9000 and dollars > 0
