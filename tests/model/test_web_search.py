import pytest

from agent.core.events import CallFinished
from tests.support.replies import Reply, call, error, search_result, server_call, server_error, thinking

pytestmark = pytest.mark.anyio

SEARCH = server_call("web_search", query="tides")


@pytest.fixture
def search(api, session_of):
    """The results of WebSearch calls that the model makes one after another."""

    async def run(*side_replies, env=(), allowed_tools=("WebSearch",), times=1, **input):
        api.script(*(step for _ in range(times) for step in (call("WebSearch", query="tides", **input), *side_replies)))
        api.responder = lambda request: "Done"
        async with session_of(allowed_tools=list(allowed_tools), env=env) as session:
            await session.ask("Go")
        return [event.result for event in session.events if isinstance(event, CallFinished)][-1]

    return run


async def test_it_gives_titles_and_urls(api, search):
    result = await search(
        [SEARCH, search_result(SEARCH, "https://a.com/1"), "High at noon."], blocked_domains=["b.com"]
    )
    assert result.text == "- A page: https://a.com/1\n\nHigh at noon."
    links = {"tool_use_id": SEARCH["id"], "content": [{"title": "A page", "url": "https://a.com/1"}]}
    assert result.data["results"] == [links, "High at noon."]
    (tool,) = api.requests[1].tools.values()
    assert (tool["max_uses"], tool["blocked_domains"], tool["allowed_callers"]) == (8, ["b.com"], ["direct"])


async def test_a_paused_search_is_continued(search):
    paused = Reply(thinking(), " ", SEARCH, stop_reason="pause_turn")
    assert "https://a.com" in (await search(paused, Reply(search_result(SEARCH, "https://a.com")))).text


@pytest.mark.parametrize(
    ("side_replies", "input", "words"),
    [
        ([], {"allowed_domains": ["a.com"], "blocked_domains": ["b.com"]}, "cannot both"),
        ([], {"allowed_domains": ["https://a.com"]}, "scheme"),
        ([], {"allowed_tools": ()}, "needs approval"),
        ([[SEARCH, server_error(SEARCH, "too_many_requests")]], {}, "too_many_requests"),
        (["From memory, noon."], {}, "No search was made"),
        ([error(400, "Search is disabled")] * 2, {}, "Search is disabled"),
    ],
)
async def test_a_failure_reaches_the_model(api, search, side_replies, input, words):
    result = await search(*side_replies, **input)
    assert result.is_error and words in result.text
    assert len(api.requests) == 2 + len(side_replies)


async def test_a_session_has_a_limit(search):
    result = await search(
        [SEARCH, search_result(SEARCH)], times=2, env={"CLAUDE_CODE_MAX_WEB_SEARCHES_PER_SESSION": "1"}
    )
    assert "used its 1 web searches" in result.text
