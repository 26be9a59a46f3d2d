"""Keys, headers, proxies and certificates, through both transports."""

import subprocess
import sys

import pytest
import trustme

from agent import UserError
from agent.model.transport import ApiError
from tests.support.fake_api import KEY, FakeApi
from tests.support.replies import call, error

pytestmark = pytest.mark.anyio

NO_KEY = {"ANTHROPIC_API_KEY": None}
COUNTING_HELPER = "echo run >> runs; echo key-$(grep -c . runs)"


@pytest.fixture(params=["direct", "sdk"])
def connect(request, model_of):
    return lambda env=None, **settings: model_of({"transport": request.param} | settings, env)


@pytest.mark.parametrize("login", [{}, {"ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": "token"}])
async def test_both_transports_send_the_same_requests(api, session_of, login):
    listing = call("Glob", pattern="*.é")
    env = login | {"ANTHROPIC_CUSTOM_HEADERS": "X-Team: red\nanthropic-beta: fast-mode-2026-02-01"}
    for transport in ("direct", "sdk"):
        api.script(listing, "Done")
        async with session_of(settings=f'{{"transport": "{transport}"}}', advisor="opus", env=env) as session:
            assert (await session.ask("Look 🙂")).text == "Done"
    for direct, sdk in zip(api.requests[:2], api.requests[2:], strict=True):
        assert "x-stainless-lang" in sdk.headers.keys() - direct.headers.keys()
        assert (direct.path, direct.query, direct.body) == (sdk.path, sdk.query, sdk.body)
        names = ("x-api-key", "authorization", "anthropic-version", "anthropic-beta", "x-team", "user-agent")
        assert [direct.headers.get(name) for name in names] == [sdk.headers.get(name) for name in names]
        assert direct.headers["anthropic-beta"] == "fast-mode-2026-02-01,advisor-tool-2026-03-01"


def test_no_http_library_is_loaded_before_the_first_request(api):
    program = f"""
import asyncio, sys
from agent.api import Options, open_session
async def main():
    async with open_session(Options(environ={api.env!r} | dict(__import__("os").environ))):
        print(sorted(sys.modules.keys() & {{"httpx2", "anthropic", "jsonschema", "rich", "pathspec"}}))
asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


async def test_the_helpers_key_is_kept_until_it_is_refused(api, connect):
    api.script("One", "Two", error(401), "Three", error(401), "Four")
    model = connect(NO_KEY, apiKeyHelper=COUNTING_HELPER)
    assert [await model.ask("", "Hello") for _ in range(4)] == ["One", "Two", "Three", "Four"]
    assert [sent.headers["x-api-key"][-1] for sent in api.requests] == list("111223")
    assert api.requests[0].headers["authorization"] == "Bearer key-1"


@pytest.mark.parametrize(("helper", "attempts"), [(COUNTING_HELPER, 2), ("echo same", 1)])
async def test_a_helper_whose_keys_are_all_bad_is_not_run_for_ever(api, connect, helper, attempts):
    api.responder = lambda request: error(401)
    with pytest.raises(ApiError) as raised:
        await connect(NO_KEY, apiKeyHelper=helper).ask("", "Hello")
    assert "apiKeyHelper" in raised.value.explain()
    assert len(api.requests) == attempts


async def test_the_helpers_key_expires(api, model_of):
    api.script("One", "Two")
    model = model_of({"apiKeyHelper": COUNTING_HELPER}, NO_KEY | {"CLAUDE_CODE_API_KEY_HELPER_TTL_MS": "0"})
    await model.ask("", "Hello"), await model.ask("", "Hello")
    assert [sent.headers["x-api-key"] for sent in api.requests] == ["key-1", "key-2"]


@pytest.mark.parametrize(
    ("helper", "words"),
    [("echo locked >&2; exit 3", "exit code 3. locked"), ("true", "is empty"), ("echo hi; echo sk-1", "one line")],
)
async def test_a_failing_helper_is_named_without_its_output(api, model_of, helper, words):
    with pytest.raises(UserError, match=f"apiKeyHelper.*{words}") as raised:
        await model_of({"apiKeyHelper": helper}, NO_KEY).ask("", "Hello")
    assert "sk-1" not in str(raised.value)
    assert not api.traffic


async def test_a_key_in_the_environment_comes_before_the_helper(api, model_of, project):
    api.script("Yes")
    await model_of({"apiKeyHelper": COUNTING_HELPER}).ask("", "Hello")
    assert api.requests[0].headers["x-api-key"] == KEY
    assert not (project / "runs").exists()


def test_an_untrusted_project_cannot_supply_a_helper(reins, project):
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text('{"apiKeyHelper": "touch ran; echo key"}')
    assert "no model to talk to" in reins("-p", "Hello", env=NO_KEY).stderr
    assert not (project / "ran").exists()


async def test_a_proxy_carries_the_request(api, connect):
    api.script("Yes")
    env = {"ANTHROPIC_BASE_URL": "http://gateway.invalid", "HTTP_PROXY": api.url.replace("//", "//me:p%40ss@")}
    assert await connect(env).ask("", "Hello") == "Yes"
    assert api.requests[0].headers["host"] == "gateway.invalid"
    assert api.requests[0].headers["proxy-authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize("variable", ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"])
async def test_a_private_authority_is_trusted_only_when_named(connect, project, variable):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(project / "ca.pem")
    (project / "junk.pem").write_text("junk")
    with FakeApi(authority) as secure:
        secure.script("Yes")
        with pytest.raises(ApiError, match="NODE_EXTRA_CA_CERTS"):
            await connect(secure.env | {"NODE_EXTRA_CA_CERTS": "gone.pem"}).ask("", "Hello")
        with pytest.raises(UserError, match=variable):
            await connect(secure.env | {variable: "junk.pem"}).ask("", "Hello")
        assert await connect(secure.env | {variable: "ca.pem"}).ask("", "Hello") == "Yes"


@pytest.mark.parametrize(
    ("settings", "env", "words"),
    [
        ({"transport": "pigeon"}, {}, "transport"),
        ({}, {"ANTHROPIC_BASE_URL": "example.com"}, "ANTHROPIC_BASE_URL"),
        ({}, {"ANTHROPIC_API_KEY": "sk-\u200b1"}, "ANTHROPIC_API_KEY"),
        ({}, {"ANTHROPIC_CUSTOM_HEADERS": "A: 1\nno colon"}, "line 2"),
        ({}, {"CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_USE_VERTEX": "1"}, "choose one"),
    ],
)
async def test_a_bad_setup_is_named(model_of, settings, env, words):
    with pytest.raises(UserError, match=words):
        model_of(settings, env)
