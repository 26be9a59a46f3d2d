"""Which server tools are declared, and how."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import UserError
from agent.core.events import Notice
from agent.features.server_tools.declare import KeptOff, declare, restricted, wanted_from
from agent.features.server_tools.options import ServerTools
from agent.model.endpoint import LOCAL
from permissions import Policy, parse_rule
from tests.support.replies import Reply, call, server_call, server_result, thinking

pytestmark = pytest.mark.anyio

WEB = {"web_search": {}, "web_fetch": {}}
FAR = {"mcp_servers": [{"name": "far", "url": "https://far.example/mcp", "authorization_token": "far-secret"}]}
ZDR = {"zeroDataRetention": True}


def server_tools(request):
    return {name: tool for name, tool in request.tools.items() if "type" in tool}


def warnings(session):
    return "\n".join(event.text for event in session.events if isinstance(event, Notice))


@pytest.fixture
def declared(api, session_of):
    """The server tools of a first request, and what the user was told."""

    async def run(tools, settings=None, **options):
        api.script("Done")
        async with session_of(settings=json.dumps({"serverTools": tools, **(settings or {})}), **options) as session:
            assert (await session.ask("Go")).ending == "completed"
        return server_tools(api.requests[-1]), warnings(session)

    return run


async def test_all_are_off_by_default(declared):
    assert await declared({}) == ({}, "")


async def test_flags_and_settings_add_up(declared):
    settings = {"web_search": {"max_uses": 3}, "web_fetch": False}
    tools, _ = await declared(settings, server_tools=["web_search", "code_execution"], advisor="opus")
    assert list(tools.values()) == [
        {"type": "web_search_20260318", "name": "web_search", "max_uses": 3},
        {"type": "code_execution_20260521", "name": "code_execution"},
        {"type": "advisor_20260301", "name": "advisor", "model": "claude-opus-5-6"},
    ]


@pytest.mark.parametrize(
    ("tools", "settings", "model", "version", "callers"),
    [
        ({}, {}, "claude-haiku-4-5", "20260318", ["direct"]),
        ({}, {}, "a-gateways-model", "20250910", None),
        ({}, ZDR, "sonnet", "20260318", ["direct"]),
        ({"web_fetch": {"type": "web_fetch_20260209"}}, ZDR, "sonnet", "20260209", ["direct"]),
        ({"web_fetch": {"type": "web_fetch_20280101"}}, {}, "sonnet", "20280101", None),
        ({"code_execution": {"type": "code_execution_20250825"}}, {}, "sonnet", "20250910", None),
    ],
)
async def test_the_version_suits_the_model(declared, tools, settings, model, version, callers):
    fetch = (await declared(WEB | tools, settings, model=model))[0]["web_fetch"]
    assert (fetch["type"], fetch.get("allowed_callers")) == (f"web_fetch_{version}", callers)


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ({"web_serch": {}}, "web_serch"),
        ({"web_search": {"blocked_domain": []}}, "blocked_domain.*serverTools.web_search"),
        ({"web_search": {"max_uses": 0}}, "serverTools.web_search.max_uses"),
        ({"web_search": {"type": "web_fetch_20250910"}}, "serverTools.web_search.type"),
        ({"web_search": {"allowed_domains": ["a.com"], "blocked_domains": ["b.com"]}}, "cannot both"),
        ({"web_search": {"allowed_domains": []}}, "allowed_domains is empty"),
        ({"web_search": {"allowed_domains": ["https://a.com"]}}, "web_search.allowed_domains.*scheme"),
        ({"web_search": {"blocked_domains": ["*.a.com"]}}, "web_search.blocked_domains.*its host"),
        ({"web_search": {"blocked_domains": ["\u0430mazon.com"]}}, "u0430mazon.com.*ASCII"),
        ({"web_search": {"blocked_domains": ["a.com "]}}, "not a domain"),
        ({"web_fetch": {"blocked_domains": ["a.com:443"]}}, "not a domain"),
        ({"web_fetch": {"blocked_domains": ["a.com/blog"]}}, "web_fetch.blocked_domains.*path"),
        ({"web_fetch": {"type": "web_fetch_20260209", "use_cache": False}}, "use_cache needs web_fetch_20260309"),
        (
            {"web_fetch": {"type": "web_fetch_20260209"}, "code_execution": {"type": "code_execution_20250825"}},
            "needs code_execution_20260120",
        ),
        ({"advisor": {}}, "serverTools.advisor.model"),
        ({"advisor": {"model": "haiku"}}, "weaker"),
        ({"mcp_servers": [{"name": "far", "url": "http://far.example"}]}, r"mcp_servers\[0\].url"),
        ({"mcp_servers": [*FAR["mcp_servers"], {"name": "far", "url": "https://b.example"}]}, "name of its own"),
    ],
)
async def test_a_bad_setting_is_named_before_any_request(api, declared, tools, words):
    with pytest.raises(UserError, match=words):
        await declared(tools)
    assert not api.traffic


@pytest.mark.parametrize(
    ("tools", "options", "name"),
    [
        ({"code_execution": {}}, {}, "code_execution"),
        (FAR, {}, "mcp_servers"),
        ({"web_search": {"allowed_callers": ["code_execution_20260120"]}}, {}, "web_search.allowed_callers"),
        ({}, {"model": "opus"}, "claude-opus-5-6"),
        ({}, {"fallback_model": "fable"}, "claude-fable-5-2"),
        ({}, {"advisor": "opus"}, "claude-opus-5-6"),
    ],
)
async def test_zero_retention_refuses_by_name(api, declared, tools, options, name):
    with pytest.raises(UserError, match=f"{name}.*zeroDataRetention"):
        await declared(tools, ZDR, **options)
    assert not api.traffic


async def test_a_local_model_goes_on_without_them(model_of, workspace):
    model = model_of()
    model.provider.platform = LOCAL
    declared = declare(wanted_from(ServerTools(web_search=True), [], None, ""), model, workspace.policy)
    assert not declared.tools and "not available on a local model" in declared.warnings[0]


async def test_claude_codes_advisor_setting_is_followed_where_it_can_be(declared):
    assert (await declared({}, {"advisorModel": "opus"}))[0]["advisor"]["model"] == "claude-opus-5-6"
    tools, told = await declared({}, {"advisorModel": "sonnet"}, model="opus")
    assert not tools and "weaker" in told


@pytest.mark.parametrize("behavior", ["deny", "ask"])
@pytest.mark.parametrize(
    ("rule", "left"),
    [
        ("WebSearch", ["web_fetch"]),
        ("WebFetch", ["web_search"]),
        ("WebFetch(domain:*)", ["web_search"]),
        ("WebFetch(url:*secret*)", ["web_search"]),
        ("WebFetch(domain:intranet.*)", []),
        ("Web*", []),
    ],
)
async def test_a_rule_keeps_the_server_twin_off_and_says_why(declared, behavior, rule, left):
    tools, told = await declared(WEB, {"permissions": {behavior: [rule]}})
    assert list(tools) == left
    assert f"the {behavior} rule {rule}" in told and told.count("is off") == 2 - len(left)


async def test_limited_domains_are_kept_out_through_the_lists(declared):
    lists = {"web_search": {"allowed_domains": ["a.com/*/x", "c.com"]}, "web_fetch": {"blocked_domains": ["z.com"]}}
    rules = {"deny": ["WebFetch(domain:in.a.com)"], "ask": ["WebFetch(domain:*.b.com)"]}
    tools, _ = await declared(lists, {"permissions": rules})
    assert tools["web_search"]["allowed_domains"] == ["c.com"]
    assert tools["web_fetch"]["blocked_domains"] == ["z.com", "in.a.com", "b.com"]


def hosts(*labels):
    return st.lists(st.sampled_from(labels), min_size=2, max_size=3).map(".".join)


@given(st.lists(hosts("a", "b", "*", "a*"), max_size=3), st.lists(hosts("a", "b"), max_size=3), hosts("a", "b", "ab"))
def test_the_server_can_never_fetch_what_a_rule_denies(project, patterns, allowed, host):
    policy = Policy([parse_rule(f"WebFetch(domain:{one})", "deny") for one in patterns], root=project, home=project)
    try:
        tool = restricted({"name": "web_fetch"} | ({"allowed_domains": allowed} if allowed else {}), policy)
    except KeptOff:
        return

    def listed(key):
        return any(f".{host}".endswith(f".{entry}") for entry in tool.get(key, ()))

    if listed("allowed_domains") if allowed else not listed("blocked_domains"):
        assert policy.decide("WebFetch", {"url": f"https://{host}/"}).decision != "deny"


async def test_the_tools_follow_the_rules_and_the_model_mid_session(api, session_of, home):
    settings = home / ".claude/settings.json"
    settings.parent.mkdir()
    api.responder = lambda request: "Done"
    async with session_of(server_tools=["web_fetch"]) as session:
        for text in ("{}", '{"permissions": {"deny": ["WebFetch(domain:a.com)"]}}', "{broken", "{ }"):
            settings.write_text(text)
            await session.ask("Go")
        session.model = session.model.sibling("claude-haiku-4-5")
        await session.ask("Go")
    plain = {"type": "web_fetch_20260318", "name": "web_fetch"}
    assert [sent.tools.get("web_fetch") for sent in api.requests] == [
        plain,
        plain | {"blocked_domains": ["a.com"]},
        None,
        plain,
        plain | {"allowed_callers": ["direct"]},
    ]
    assert "settings are broken" in warnings(session)


async def test_the_connector_obeys_the_rules_and_its_token_is_not_stored(api, declared, home):
    tools, _ = await declared(FAR, {"permissions": {"ask": ["mcp__far__delete"], "deny": ["mcp__near"]}})
    assert tools["far"] == {"type": "mcp_toolset", "mcp_server_name": "far", "configs": {"delete": {"enabled": False}}}
    assert api.requests[0].body["mcp_servers"] == [{"type": "url", **FAR["mcp_servers"][0]}]
    (stored,) = home.rglob("*.jsonl")
    assert "far-secret" not in stored.read_text()


@pytest.mark.parametrize(
    "permissions", [*({"deny": [rule]} for rule in ("mcp__far", "mcp__far__del*", "mcp__*")), {"defaultMode": "plan"}]
)
async def test_a_server_that_cannot_be_limited_is_left_out(api, declared, permissions):
    tools, told = await declared(FAR, {"permissions": permissions})
    assert not tools and "mcp_servers" not in api.requests[0].body
    assert "mcp__far is off" in told


async def test_advice_in_the_history_keeps_its_beta_after_the_advisor_has_gone(api, session_of):
    asked = server_call("advisor")
    advice = server_result(asked, {"type": "advisor_result", "text": "Measure first"})
    steps = [{"type": "advisor_message", "model": "claude-opus-5-6", "input_tokens": 0, "output_tokens": 1000}]
    api.script(Reply(thinking(), asked, advice, "Done", usage={"iterations": steps}), call("Glob", pattern="*"), "Ok")
    async with session_of(advisor="opus") as session:
        await session.ask("Go")
        assert session.model.provider.ledger.by_model["claude-opus-5-6"].dollars == pytest.approx(0.02)
    async with session_of(continue_latest=True) as session:
        assert (await session.ask("More")).text == "Ok"
    assert not server_tools(api.requests[-1])
