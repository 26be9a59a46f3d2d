"""Callbacks, background hooks, managed settings and subagents: what needs the session object itself."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.core.feature import Role
from agent.core.hooks import DeclaredHooks, HookOrigin, PreToolUse, Stop, SubagentStop
from agent.features import hooks as live
from agent.features.hooks.hook import EVENTS, Handler, Hook, parse_hooks
from agent.features.hooks.replies import Reply, opinion_of
from agent.render.console import draw
from agent.render.lines import unstyled
from agent.repl.commands.extensions import describe_hooks
from agent.settings import places
from tests.support.replies import call
from tools.base import Result

pytestmark = pytest.mark.anyio

ORIGIN = HookOrigin("user", "settings.json")


def declared(event, **handler):
    return {"hooks": {event: [{"hooks": [handler]}]}}


def recorder(app, event, matcher=None):
    seen = asyncio.Queue()
    app.hooks.add(event, matcher, seen.put)
    return seen


@pytest.mark.parametrize(
    ("matcher", "fired"),
    [
        ("*", "Edit NotebookEdit Agent mcp__a-b__c"),
        ("Edit", "Edit"),
        ("Write, Edit | Agent", "Edit Agent"),
        ("Task", "Agent"),
        ("^Task$", "Agent"),
        ("Edit.*", "Edit NotebookEdit"),
        ("mcp__a-b", ""),
        ("mcp__a-b__.*", "mcp__a-b__c"),
        ("edit", ""),
    ],
)
def test_matchers(matcher, fired):
    hook = Hook("PreToolUse", matcher, Handler(), ORIGIN)
    assert list(filter(hook.matches, ["Edit", "NotebookEdit", "Agent", "mcp__a-b__c"])) == fired.split()


WORDS = st.sampled_from(
    "PreToolUse Stop hooks matcher type command if timeout args hookSpecificOutput hookEventName decision behavior "  # noqa: SIM905
    "permissionDecision allow deny block continue reason additionalContext".split()
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | WORDS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)


@given(VALUES)
def test_any_declaration_loads_or_is_reported(value):
    warnings = []
    assert parse_hooks({"Stop": [{"hooks": [value]}]}, ORIGIN, warnings.append) or warnings


@given(st.sampled_from(list(EVENTS)), VALUES)
def test_exit_code_two_blocks_whatever_the_output(event, output):
    opinion = opinion_of(Hook(event, "", Handler(), ORIGIN), Reply(2, json.dumps(output), "no"))
    assert opinion.blocked == "no" if EVENTS[event].blocks else "no" in opinion.message


async def raises(given):
    raise RuntimeError("broken")


async def hangs(given):
    await asyncio.Event().wait()


async def forgets(given):
    return None


async def misspells(given):
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "Allow"}}


@pytest.mark.parametrize("on_failure", ["continue", "block"])
@pytest.mark.parametrize("callback", [raises, hangs, forgets, misspells])
async def test_a_failing_callback(api, opened, project, callback, on_failure):
    api.script(call("Write", file_path="a", content="x"), "Done.")
    async with opened() as app:
        for event in ("PreToolUse", "Stop"):
            app.hooks.add(event, None, callback, timeout=0.05, on_failure=on_failure)
        assert (await app.session.ask("go")).text == "Done."
    assert (project / "a").exists() == (on_failure == "continue" and callback is not hangs)


async def test_a_callback_added_after_opening_sees_the_start_once(api, opened):
    api.script("1", "2")
    async with opened() as app:
        seen = recorder(app, "SessionStart")
        app.hooks.begin()
        await app.session.ask("one")
        await app.session.ask("two")
    assert seen.qsize() == 1


async def test_notifications_of_a_question_and_of_idling(api, opened, monkeypatch):
    monkeypatch.setattr(live, "IDLE_SECONDS", 0)
    api.script(call("Write", file_path="a", content="x"), "Done.")
    async with opened() as app, asyncio.timeout(10):
        seen = recorder(app, "Notification")
        await app.session.ask("go")
        assert [(await seen.get())["notification_type"] for _ in "12"] == ["permission_prompt", "idle_prompt"]


async def test_a_background_hook_can_wake_the_model(api, opened, project):
    command = "until [ -e go ]; do sleep 0.01; done; echo tests-fail >&2; exit 2"
    api.script("Done.", "Mending.")
    async with opened(settings=json.dumps(declared("UserPromptSubmit", command=command, asyncRewake=True))) as app:
        await app.session.ask("go")
        (project / "go").touch()
        await app.session.inbox.wait()
        await app.session.turn()
    assert "tests-fail" in api.requests[1].last_text


async def test_an_interrupt_ends_a_running_hook(api, opened, project):
    api.script(call("Write", file_path="a", content="x"))
    async with opened(settings=json.dumps(declared("PreToolUse", command="touch began; sleep 600"))) as app:
        turn = asyncio.create_task(app.session.ask("go"))
        while not (project / "began").exists():
            await asyncio.sleep(0.01)
        app.session.interrupt()
        assert (await turn).ending == "aborted_tools"
    assert not (project / "a").exists()


@pytest.mark.parametrize(
    ("managed", "user", "ran"),
    [
        ({}, {}, {"managed", "user"}),
        ({}, {"disableAllHooks": True}, {"managed"}),
        ({}, {"allowManagedHooksOnly": True}, {"managed", "user"}),
        ({"allowManagedHooksOnly": True}, {}, {"managed"}),
        ({"disableAllHooks": True}, {}, set()),
    ],
)
async def test_only_managed_settings_turn_managed_hooks_off(
    opened, put, home, project, tmp_path, monkeypatch, managed, user, ran
):
    monkeypatch.setattr(places, "MANAGED", tmp_path / "managed")
    put(places.MANAGED / "managed-settings.json", declared("SessionEnd", command="touch managed") | managed)
    put(home / ".claude/settings.json", declared("SessionEnd", command="touch user") | user)
    async with opened() as app:
        listing = unstyled("\n".join(draw(500, *describe_hooks(app.hooks.table))))
    assert {path.name for path in project.iterdir()} == ran
    assert listing.count("turned off") == 2 - len(ran)
    assert "*  touch user" in listing and f"from {home}/.claude/settings.json" in listing


async def test_changed_settings_are_followed(opened, put, home, project):
    async with opened() as app:
        put(home / ".claude/settings.json", declared("SessionEnd", command="touch ran"))
        app.config.refresh()
    assert (project / "ran").exists()


async def test_a_subagent_has_its_own_fields_and_hooks(opened):
    own = DeclaredHooks(declared("Stop", command="cat >&2; exit 2")["hooks"], HookOrigin("agent", "a.md"))
    async with opened() as app:
        seen, unseen = recorder(app, "SubagentStop", "reviewer"), recorder(app, "SubagentStop", "Explore")
        hooks = app.hooks.for_subagent(app.session, "a1", "reviewer")
        hooks.take_role(Role("reviewer", "a.md", [], [own]))
        outcome = await hooks.fire(Stop(False, ""))
        assert json.loads(outcome.blocked)["agent_id"] == "a1"
        assert (seen.get_nowait()["agent_type"], unseen.qsize()) == ("reviewer", 0)
        assert (await app.hooks.fire(SubagentStop("reviewer", False, ""))).blocked is None


async def test_an_mcp_hook_fills_in_its_input(opened):
    async def echo(server, tool, sent):
        return Result(json.dumps({"decision": "block", "reason": json.dumps([server, tool, sent])}))

    template = {"path": "at ${tool_input.file_path}", "lines": ["${tool_input.limit}"], "absent": "${no.such}"}
    settings = declared("PreToolUse", type="mcp_tool", server="s", tool="t", input=template)
    async with opened(settings=json.dumps(settings)) as app:
        app.hooks.table.call_mcp = echo
        outcome = await app.hooks.fire(PreToolUse("Read", {"file_path": "/a", "limit": 5}, "call"))
    assert json.loads(outcome.blocked) == ["s", "t", {"path": "at /a", "lines": [5], "absent": ""}]


async def test_an_agent_hook_gives_the_agents_reason(opened):
    async def agent(system, question, model):
        return json.dumps({"ok": False, "reason": question[:6]})

    async with opened(settings=json.dumps(declared("Stop", type="agent", prompt="Tested?"))) as app:
        app.hooks.table.ask_agent = agent
        assert (await app.hooks.fire(Stop(False, ""))).blocked == "Tested"


@pytest.mark.parametrize(
    ("group", "cause"),
    [
        ({"Matcher": "Read", "hooks": [{"command": "x"}]}, "write `Matcher` as `matcher`"),
        ({"hooks": [{"command": "x", "If": "Read"}]}, "write `If` as `if`"),
        ({"if": "Read", "hooks": [{"command": "x"}]}, "belongs in each handler"),
    ],
)
def test_a_misspelt_condition_never_widens_a_hook(group, cause):
    warnings = []
    assert parse_hooks({"PreToolUse": [group]}, ORIGIN, warnings.append) == []
    assert cause in warnings[0]
