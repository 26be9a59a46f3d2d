"""Keeping the cache warm, and accounting for it. The five minutes are shortened on both sides."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from agent.core.events import Notice
from agent.core.host import Answer
from agent.features import cache
from agent.features.cache.sources import statement
from tests.support.cache import PromptCache
from tests.support.replies import Hold, Reply, call, error
from tests.support.rules import rejection

pytestmark = pytest.mark.anyio
LONG_PROMPT = "Many words. " * 12_000
"""36,000 tokens, which cost 18 cents to write."""


@pytest.fixture
def lifetime(api, monkeypatch):
    def shorten(seconds, renew_after):
        api.cache = PromptCache(seconds)
        monkeypatch.setattr(cache, "LIFETIMES", api.cache.lifetimes)
        monkeypatch.setattr(cache, "RENEW_AT", renew_after / seconds)

    shorten(30, renew_after=0.05)
    return shorten


def opus(session_of, **options):
    return session_of(**{"model": "opus"} | options)


def ledger_of(session):
    return session.model.provider.ledger


def notices(session):
    return [event.text for event in session.events if isinstance(event, Notice)]


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("transport", ["direct", "sdk"])
async def test_it_repeats_the_request_without_output_until_a_quarter_of_a_rewrite(api, session_of, lifetime, transport):
    api.script("Hello.", "Again.")
    async with opus(session_of, effort="high", settings=json.dumps({"transport": transport})) as session:
        await session.ask(LONG_PROMPT)
        ledger, before = ledger_of(session), ledger_of(session).dollars
        await until(lambda: notices(session))
        assert "about to expire" in notices(session)[0] and "$0.19" in notices(session)[0]
        assert len(api.warmings) == ledger.warmings == 6  # A read costs 1/25 of a write.
        assert ledger.dollars - before == pytest.approx(ledger.warming_dollars) and ledger.warming_dollars < before / 4
        await session.ask("more")
        await until(lambda: len(api.warmings) > 6)
    first = api.requests[0].body
    assert api.warmings[0].body == {key: first[key] for key in first if key != "stream"} | {"max_tokens": 0}
    assert len(session.history.messages) == 4


@pytest.mark.parametrize("wait", ["command", "approval", "subagent", "reply"])
async def test_a_wait_longer_than_the_lifetime_causes_no_miss(api, session_of, lifetime, wait):
    async def approve(approval):
        await asyncio.sleep(2)
        return Answer(True)

    lifetime(1.5, renew_after=0.5)
    hold, sleep = Hold(at=2), call("Bash", command="sleep 2")
    agent = call("Agent", description="Wait", prompt="wait", run_in_background=False)
    replies = {
        "command": [sleep],
        "approval": [call("Write", file_path="a", content="")],
        "subagent": [agent, sleep, "Waited."],
        "reply": [call("Glob", pattern="*"), Reply(call("Glob", pattern="*"), fault=hold)],
    }
    api.script(*replies[wait], "Done.")
    async with opus(session_of, approve=approve, allowed_tools=["Bash"], permission_mode="default") as session:
        asyncio.get_running_loop().call_later(2.2, hold.release)
        assert (await session.ask(LONG_PROMPT)).text == "Done."
    assert api.warmings and api.cache.usages[-1]["cache_read_input_tokens"] > 36_000
    assert not [miss for miss in ledger_of(session).misses if "subagent" not in miss.reason]


@pytest.mark.parametrize(
    "options",
    [
        {"settings": '{"keepCacheWarm": false}'},
        {"env": {"DISABLE_PROMPT_CACHING": "1"}},
        {"model": "some-other-model"},
        {"model": "haiku"},
        {"model": "claude-opus-4-5", "max_thinking_tokens": 2000},
        {"model": "claude-opus-5", "env": {"CLAUDE_CODE_EXTRA_BODY": '{"tool_choice": {"type": "any"}}'}},
        {"max_budget_usd": 0.195},
    ],
    ids=["off", "no caching", "no price", "too cheap", "thinking budget", "forced tool", "budget"],
)
async def test_where_nothing_is_sent(api, session_of, lifetime, options):
    api.script("Hello.")
    async with opus(session_of, **options) as session:
        assert (await session.ask(LONG_PROMPT)).text == "Hello."
        await asyncio.sleep(0.2)
    assert not api.warmings


async def test_nothing_is_sent_for_a_conversation_that_was_left_or_slept_through(api, session_of, lifetime):
    lifetime(30, renew_after=0.4)
    api.script("Hello.", "Hello.")
    async with opus(session_of) as session:
        await session.ask(LONG_PROMPT)
        session.history.rewind(session.history.entries[1].uuid)
        await asyncio.sleep(0.5)
        await session.ask(LONG_PROMPT)
        await asyncio.sleep(0)
        with pytest.MonkeyPatch.context() as patch:
            later = cache.time.time() + 60
            patch.setattr(cache.time, "time", lambda: later)
            await asyncio.sleep(0.5)
    assert not api.warmings


@pytest.mark.parametrize("answer", [error(400, "max_tokens: must be at least 1"), Reply("I ignore max_tokens.")])
async def test_a_server_that_cannot_do_it_is_asked_once(api, session_of, lifetime, answer):
    api.script("Hello.", "Again.")
    api.warming_replies.append(answer)
    async with opus(session_of) as session:
        await session.ask(LONG_PROMPT)
        await until(lambda: session.model.provider.never_warmed)
        assert (await session.ask("more")).text == "Again."
        await asyncio.sleep(0.2)
    assert len(api.warmings) == 1 and not notices(session)


async def test_an_interrupted_request_does_not_end_it(api, session_of, lifetime):
    lifetime(30, renew_after=0.3)
    api.script("Hello.", Reply("Never ends.", fault=(hold := Hold(at=2))))
    async with opus(session_of) as session:
        await session.ask(LONG_PROMPT)
        asking = asyncio.create_task(session.ask("more"))
        await until(hold.reached.is_set)
        session.interrupt()
        await asking
        await until(lambda: ledger_of(session).warmings > 1)
    assert api.warmings[-1].messages == api.requests[0].messages


async def test_a_busy_server_is_asked_again(api, session_of, lifetime):
    api.script("Hello.")
    api.warming_replies.append(error(529, headers={"retry-after-ms": "1"}))
    async with opus(session_of) as session:
        await session.ask(LONG_PROMPT)
        await until(lambda: ledger_of(session).warmings)


@pytest.mark.parametrize(("forced", "marks", "factor"), [("", 2, 2), ("1", 0, 1.25)])
async def test_the_hour_long_cache(api, session_of, forced, marks, factor):
    api.script(Reply("Hello.", usage={"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 10_000}))
    async with opus(session_of, env={"ENABLE_PROMPT_CACHING_1H": "1", "FORCE_PROMPT_CACHING_5M": forced}) as session:
        await session.ask("hi")
    assert api.requests[0].raw.count(b'"ttl":"1h"') == marks
    assert ledger_of(session).dollars == pytest.approx(0.04 * factor)


async def test_each_miss_has_its_reason_and_a_change_is_priced_first(api, session_of, lifetime):
    lifetime(300, renew_after=270)
    api.responder = "Yes."
    async with opus(session_of) as session:
        await session.ask(LONG_PROMPT)
        await session.ask("a hit")
        session.model = replace(session.model, tuning=replace(session.model.tuning, effort="low"))
        await session.ask("effort")
        session.model = session.model.sibling("fable")
        await session.ask("model")
        api.cache.entries.clear()
        await session.ask("lost")
        api.cache.entries.clear()
    async with opus(session_of, continue_latest=True) as resumed:
        await resumed.ask("resumed")
    assert [miss.reason for miss in ledger_of(session).misses + ledger_of(resumed).misses] == [
        "the effort changed",
        "the model changed from claude-opus-5-6 to claude-fable-5-2",
        "the server no longer had the cache, although nothing had changed",
        "the conversation was resumed, and its cache was gone",
    ]
    assert [text.split(",")[0] for text in notices(session)] == [
        f"Because {miss.reason}" for miss in ledger_of(session).misses[:2]
    ]


async def test_a_miss_after_a_wait_says_why_the_cache_was_not_kept(api, session_of, lifetime):
    lifetime(0.3, renew_after=0.1)
    api.responder = "Yes."
    async with opus(session_of, settings='{"keepCacheWarm": false}') as session:
        await session.ask(LONG_PROMPT)
        await asyncio.sleep(0.4)
        await session.ask("more")
    (miss,) = ledger_of(session).misses
    assert "expired" in miss.reason and "keepCacheWarm is off" in miss.reason
    assert miss.dollars == pytest.approx(miss.tokens * (5 - 0.2) / 1e6) and miss.tokens > 36_000


async def test_a_file_is_charged_for_its_write_and_for_each_later_read(api, session_of, project):
    api.cache = PromptCache()
    (project / "big.txt").write_text("x" * 40_000)
    api.script(
        call("Read", file_path=str(project / "big.txt")), *[call("Glob", pattern="*") for _ in range(9)], "Done."
    )
    async with opus(session_of) as session:
        await session.ask("go")
    ledger = ledger_of(session)
    kinds, sources, files = ({name: dollars for dollars, name in rows} for rows in statement(ledger).values())
    assert sum(kinds.values()) == pytest.approx(ledger.dollars)
    assert sum(sources.values()) == pytest.approx(ledger.dollars - kinds["Output"], abs=0.0001)  # Shown to four places.
    assert files["big.txt"] == sources["Read"] == pytest.approx(10_000 * (5 + 9 * 0.2) / 1e6, rel=0.03)


@pytest.mark.parametrize(
    "option",
    [
        {"stream": True},
        {"thinking": {"type": "enabled", "budget_tokens": 1024}},
        {"output_config": {"format": {"type": "json_schema", "schema": {}}}},
        {"tool_choice": {"type": "any"}, "tools": [{"name": "a", "input_schema": {"type": "object"}}]},
    ],
)
def test_the_fake_api_refuses_what_demands_output(option):
    body = {"model": "claude-opus-4-6", "max_tokens": 0, "messages": [{"role": "user", "content": "hi"}]}
    assert rejection(body) is None and "max_tokens" in rejection(body | option)
