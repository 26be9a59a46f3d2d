"""Reads start while the reply streams, and nothing comes of one whose result the model never gets."""

import asyncio
import json
import random
from functools import partial

import pytest
from msgspec import Struct

from agent.api import Answer, Result, Tool
from agent.core.events import CallStarted, Replied
from tests.support.replies import Cut, Hold, Reply, call, text
from tools.shell.process import GROUPS

pytestmark = pytest.mark.anyio

MORE = text("More words follow the call. " * 2)
BYPASS = "bypassPermissions"


class Name(Struct):
    name: str


@pytest.fixture
def look():
    class Look(Tool[Name]):
        name, description, input, read_only, starts_early = "Look", "Look.", Name, True, True

        async def run(self, args, call):
            self.runs.append(args.name)
            return Result(f"run {len(self.runs)}")

    Look.runs = []
    return Look


def held(*content, **options):
    """A reply that goes silent once its blocks are complete."""
    return Reply(*content, fault=Hold(at=-2), **options)


async def ask(session, reply, meanwhile=lambda: None):
    turn = asyncio.create_task(session.ask("Go."))
    await asyncio.to_thread(reply.fault.wait)
    await asyncio.sleep(0.25)
    try:
        return meanwhile()
    finally:
        reply.fault.release()
        await turn


async def test_a_read_runs_once_while_the_reply_streams_and_is_shown_after_it(api, session_of, look):
    api.script(reply := held(first := call("Look", name="a"), call("Look", name="b")), "Done.")
    async with session_of(tools=[look], permission_mode=BYPASS) as session:
        assert await ask(session, reply, look.runs.copy) == look.runs == ["a", "b"]
    assert api.result(first).text == "run 1"
    shown = [type(event) for event in session.events if isinstance(event, Replied | CallStarted)]
    assert shown == [Replied, CallStarted, CallStarted, Replied]


@pytest.mark.parametrize(
    "writing", [call("Write", file_path="a.txt", content="new"), call("Bash", command="echo new > a.txt")]
)
async def test_a_read_after_a_write_sees_the_write(api, session_of, project, writing):
    (project / "a.txt").write_text("old")
    before, after = call("Read", file_path="a.txt"), call("Read", file_path="a.txt")
    api.script(reply := held(before, writing, after), "Done.")
    async with session_of(permission_mode=BYPASS) as session:
        assert await ask(session, reply, (project / "a.txt").read_text) == "old"
    assert "old" in api.result(before).text
    assert "new" in api.result(after).text


@pytest.mark.parametrize("loss", ["retry", "refusal", "cut off", "interrupt"])
@pytest.mark.parametrize(
    "reading", [call("Read", file_path="a.txt"), call("Bash", command="cat a.txt"), call("Bash", command="cd in && ls")]
)
async def test_a_lost_read_leaves_no_trace(api, session_of, project, loss, reading):
    (project / "a.txt").write_text("old")
    (project / "in").mkdir()
    write = call("Write", file_path=str(project / "a.txt"), content="new")
    reply = held(reading, stop_reason={"refusal": "refusal", "cut off": "max_tokens"}.get(loss))
    async with session_of(permission_mode=BYPASS) as session:
        if loss == "retry":
            api.script(Reply(reading, MORE, pace=0.02, fault=Cut(at=-2)), "Done.")
            await session.ask("Go.")
        else:
            api.script(reply, *(["Done."] if loss == "cut off" else []))
            await ask(session, reply, session.interrupt if loss == "interrupt" else lambda: None)
        assert session.workspace.cwd == project
        api.script(write, "Done.")
        await session.ask("Write.")
    assert "has not been read" in api.result(write).text


async def test_a_file_that_changes_after_an_early_read_is_not_overwritten(api, session_of, project):
    (file := project / "a.txt").write_text("old")
    read, write = call("Read", file_path="a.txt"), call("Write", file_path="a.txt", content="new")
    api.script(reply := held(read), write, "Done.")
    async with session_of(permission_mode=BYPASS) as session:
        await ask(session, reply, lambda: file.write_text("theirs"))
    assert "old" in api.result(read).text
    assert "has changed since" in api.result(write).text


async def test_an_early_cd_carries_over(api, session_of, project):
    (project / "in").mkdir()
    api.script(reply := held(call("Bash", command="cd in && ls")), "Done.")
    async with session_of() as session:
        await ask(session, reply)
        assert session.workspace.cwd == project / "in"


async def test_an_interrupt_ends_an_early_command(api, session_of, project):
    api.script(reply := held(call("Bash", command="sleep 60")))

    def interrupt():
        session.interrupt()
        return set(GROUPS._owners)

    async with session_of(permission_mode=BYPASS) as session:
        before = set(GROUPS._owners)
        started = await ask(session, reply, interrupt) - before
        assert started
        assert not started & set(GROUPS._owners)


@pytest.mark.parametrize(
    "settings",
    [
        {"permissions": {"ask": ["Look"]}},
        {"hooks": {"PreToolUse": [{"matcher": "Look", "hooks": [{"type": "command", "command": "true"}]}]}},
    ],
)
async def test_a_call_that_a_hook_or_the_user_must_see_waits(api, session_of, look, settings):
    async def approve(approval):
        return Answer(True)

    api.script(reply := held(call("Look", name="a")), "Done.")
    async with session_of(approve, [look], permission_mode=BYPASS, settings=json.dumps(settings)) as session:
        assert await ask(session, reply, look.runs.copy) == []
    assert look.runs == ["a"]


async def test_a_deny_that_comes_during_the_reply_holds(api, session_of, project, home):
    (project / "secret.txt").write_text("hunter2")
    (home / ".claude").mkdir()
    deny = json.dumps({"permissions": {"deny": ["Read(secret.txt)"]}})
    calls = call("Grep", pattern="hunter", output_mode="content"), call("Read", file_path="secret.txt")
    api.script(reply := held(*calls), "Done.")
    async with session_of() as session:
        await ask(session, reply, lambda: (home / ".claude/settings.json").write_text(deny))
    assert not any("hunter2" in api.result(one).text for one in calls)


@pytest.mark.parametrize("seed", range(4))
async def test_results_are_those_of_running_the_calls_in_order(api, session_of, project, seed):
    """Whatever the mix of reads and writes, and wherever a first attempt at the reply breaks off."""
    choose, calls, expected, version = random.Random(seed), [], {}, 0
    (project / "a.txt").write_text("version0.")
    reads = [
        partial(call, "Read", file_path="a.txt"),
        partial(call, "Grep", pattern="version", output_mode="content"),
        partial(call, "Bash", command="cat a.txt | cat"),
    ]
    for _ in range(6):
        if choose.random() < 0.25:
            version += 1
            calls.append(call("Bash", command=f"echo version{version}. > a.txt; echo >> writes"))
        else:
            calls.append(read := choose.choice(reads)())
            expected[read["id"]] = f"version{version}."
    broken = Reply(*calls, piece=100, pace=0.008, fault=Cut(at=choose.randrange(6, 18)))
    api.script(broken, Reply(*calls, piece=100, pace=0.008), "Done.")
    async with session_of(permission_mode=BYPASS) as session:
        await session.ask("Go.")
    assert all(expected[read["id"]] in api.result(read).text for read in calls if read["id"] in expected)
    assert not version or (project / "writes").read_text() == "\n" * version
