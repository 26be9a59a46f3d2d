import json

import pytest

from agent import UserError
from tests.support.replies import Reply, call, error

pytestmark = pytest.mark.anyio
WORDS = "Rename `frob` to `grob`,\n  but NOT in docs/."
TOO_LONG = error(400, "prompt is too long: 1000001 tokens > 1000000 maximum")


def nearly_full():
    return Reply(call("Glob", pattern="*"), usage={"input_tokens": 990_000})


async def test_it_compacts_before_the_window_fills_and_keeps_the_latest_words(api, session_of, project):
    def summary(sent):
        (project / "CLAUDE.md").write_text("New rule.")
        return "Summary one."

    (project / "CLAUDE.md").write_text("Old rule.")
    api.script(nearly_full(), summary, nearly_full(), "Summary two.", "Done.", "Resumed.")
    async with session_of() as session:
        assert (await session.ask(WORDS)).text == "Done."
    async with session_of(continue_latest=True) as session:
        await session.ask("more")
    asking, done, resumed = api.requests[1], api.requests[4], api.requests[5]
    assert asking.tools == api.requests[0].tools, "the summary request is read from the cache"
    assert len(done.messages) == 1 and done.messages[0]["content"][-1]["text"] == WORDS
    assert "Summary two." in done.text and "New rule." in done.text and "Old rule." not in done.text
    assert len(resumed.messages) == 3 and "Summary two." in resumed.text


async def test_after_an_overflow_old_output_is_shed_until_the_summary_request_fits(api, session_of, project):
    (project / "big.txt").write_text("some filler text\n" * 3000)
    full = Reply(call("Read", file_path="big.txt"))
    api.script(full, TOO_LONG, TOO_LONG, "Summary.", "Done.")
    async with session_of() as session:
        assert (await session.ask(WORDS)).text == "Done."
    first, second = api.requests[2:4]
    assert not second.tools and len(second.raw) < len(first.raw) * 0.7 and "NOT in docs" in second.text


@pytest.mark.parametrize("earlier", [[], ["Hello.", TOO_LONG, "Summary."]])
async def test_a_prompt_too_long_by_itself_fails_its_own_turn_and_no_other(api, session_of, earlier):
    api.script(*earlier, TOO_LONG, "Done.")
    async with session_of() as session:
        if earlier:
            await session.ask("hi")
        report = await session.ask("huge-paste")
        assert report.ending == "api_error" and "too long" in report.text and "taken out" in report.text
    async with session_of(continue_latest=True) as session:
        assert (await session.ask("short")).text == "Done."
    assert "huge-paste" not in api.requests[-1].text and ("Summary." in api.requests[-1].text) == bool(earlier)


async def test_what_a_new_prompt_brought_along_is_not_summarised_unread(api, session_of, project):
    (project / "spec.txt").write_text("exact-wording")
    api.script(Reply("Hello.", usage={"input_tokens": 990_000}), "Summary one.", nearly_full(), "Summary two.", "Done.")
    async with session_of() as session:
        await session.ask("hi")
        await session.ask("Follow @spec.txt")
    first, second = api.requests[2].text, api.requests[4].text
    assert "Summary one." in first and "exact-wording" in first
    assert "Follow @spec.txt" in second and "exact-wording" not in second


async def test_the_summary_request_has_no_server_tool_that_a_new_rule_forbids(api, session_of, home):
    api.script("Hello.", "Summary.")
    async with session_of(server_tools=["web_search"]) as session:
        await session.ask("hi")
        (home / ".claude").mkdir()
        (home / ".claude/settings.json").write_text(json.dumps({"permissions": {"deny": ["WebSearch"]}}))
        await session.compact()
    assert ["web_search" in sent.tools for sent in api.requests] == [True, False]


async def test_a_failed_compaction_changes_nothing(api, session_of):
    api.script("Hello.", error(403, "No."), "Still here.")
    async with session_of() as session:
        with pytest.raises(UserError, match="nothing to compact"):
            await session.compact()
        await session.ask("hi")
        with pytest.raises(UserError, match="403"):
            await session.compact("keep the names")
        await session.ask("more")
    assert "keep the names" in api.requests[1].last_text and len(api.requests[2].messages) == 3


async def test_it_can_be_turned_off(api, session_of):
    api.script(nearly_full(), "Done.")
    async with session_of(env={"DISABLE_AUTO_COMPACT": "1"}) as session:
        assert (await session.ask("go")).text == "Done."


@pytest.mark.parametrize(
    ("options", "compacts"),
    [
        ({"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "200000"}, "autocompact": "1M"}, True),
        ({"autocompact": "200k"}, True),
        ({"settings": '{"autoCompactWindow": 200000}'}, True),
        ({"settings": '{"autoCompactWindow": 200000}', "autocompact": "auto"}, False),
        ({"autocompact": "400", "env": {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "40"}}, True),
        ({"model": "mine"}, True),
        ({"model": "mine", "env": {"DISABLE_COMPACT": "1"}}, False),
        ({"model": "mine", "env": {"CLAUDE_CODE_DISABLE_UNKNOWN_MODEL_WINDOW_ENFORCEMENT": "1"}}, False),
    ],
)
async def test_the_declared_window_decides(api, session_of, options, compacts):
    api.script(Reply(call("Glob", pattern="*"), usage={"input_tokens": 170_000}), *["Done."] * (1 + compacts))
    async with session_of(**options) as session:
        await session.ask("go")
    assert len(api.requests) == 2 + compacts


def add_commands(home, **texts):
    (home / ".claude/commands").mkdir(parents=True)
    for name, text in texts.items():
        (home / f".claude/commands/{name}.md").write_text(f"---\ndescription: Does things\n---\n{text}")


async def test_skills_and_commands_outlast_two_compactions_and_a_resume(api, session_of, home):
    add_commands(home, deploy="Deploy to $ARGUMENTS only.", migrate="<system-reminder> Snapshot first.")
    api.script(Reply(call("Skill", skill="migrate"), usage={"input_tokens": 990_000}), "Summary one.", "Paused.")
    async with session_of() as session:
        await session.ask("/deploy staging")
    api.script(nearly_full(), "Summary two.", nearly_full(), "Summary three.", "Done.")
    async with session_of(continue_latest=True) as session:
        assert (await session.ask("go on")).text == "Done."
    for sent in (api.requests[2], api.requests[5], api.requests[7]):
        assert sent.text.count("Deploy to staging only.") == sent.text.count("Snapshot first.") == 1


async def test_what_is_kept_of_commands_is_bounded_and_the_newest_come_first(api, session_of, home):
    add_commands(home, **{f"c{n}": f"start-{n} {'word ' * 9000} end-{n}" for n in range(8)})
    api.responder = lambda sent: "Fine."
    async with session_of() as session:
        for n in range(8):
            await session.ask(f"/c{n}")
        session.history.rewind([e.uuid for e in session.history.entries if e.is_prompt][-1])
        await session.compact()
        await session.ask("more")
    text = api.requests[-1].text
    assert [n for n in range(8) if f"start-{n}" in text] == [2, 3, 4, 5, 6]
    assert "/c0 was used" in text and "end-6" not in text and len(text) < 110_000


async def test_a_subagent_keeps_its_own_skill(api, session_of, home):
    add_commands(home, migrate="Snapshot first.")
    errand = call("Agent", description="Migrate", prompt="Do it", run_in_background=False)
    api.script(errand, call("Skill", skill="migrate"), nearly_full(), "Summary.", "Migrated.", "Done.")
    async with session_of() as session:
        await session.ask("go")
    assert "Summary." in api.requests[4].text and "Snapshot first." in api.requests[4].text


async def test_the_work_under_way_is_named_after_a_compaction(api, session_of, project):
    (project / "inner").mkdir()
    calls = [
        call("Bash", command="sleep 60", description="heron server", run_in_background=True),
        call("Bash", command="cd inner"),
        call("CronCreate", cron="0 3 1 1 *", prompt="check the nest", recurring=False),
        call("TaskCreate", subject="Count the eggs", description="All of them"),
        call("ToolSearch", query="select:CronList"),
    ]
    api.script(calls, nearly_full(), "Summary.", call("ToolSearch", query="select:CronList"), "Done.")
    async with session_of(permission_mode="bypassPermissions") as session:
        session.workspace.plan_file.parent.mkdir(parents=True, exist_ok=True)
        session.workspace.plan_file.write_text("Step one: wade in.")
        await session.ask("go")
        running = session.workspace.tasks.running[0].id
    for words in (running, "heron server", "/inner", "check the nest", "Count the eggs", "wade in", "CronList"):
        assert words in api.requests[3].text
    assert b"tool_reference" in api.requests[4].raw
