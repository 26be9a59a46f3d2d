"""`crontab` is a stand-in here, first on PATH."""

import asyncio
import json
import os
import re
import subprocess

import pytest

from agent.api import Answer, Options, open_session
from tests.features.subagents.stage import git
from tests.support.fake_api import KEY
from tests.support.replies import Reply, call
from tests.tools.shell.waiting import is_alive, pid_in, until

pytestmark = pytest.mark.anyio
STAND_IN = """#!/bin/sh
table="$(dirname "$0")/table"
[ -e "$table.fails$1" ] && { echo "crontab: out of order" >&2; exit 1; }
[ "$1" = - ] && exec cat > "$table"
[ -e "$table" ] && exec cat "$table"
echo "no crontab for tester" >&2
exit 1
"""
THEIRS = b"MAILTO=me\r\n# caf\xe9\n\n0 3 * * *  backup --date=\\%F\n"


@pytest.fixture(autouse=True)
def table(isolation, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/crontab").write_text(STAND_IN)
    (tmp_path / "bin/crontab").chmod(0o755)
    os.environ["PATH"] = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    return tmp_path / "bin/table"


@pytest.fixture
def trigger(api, session_of):
    """One call in a session of its own. `during` is what the model says in a run."""
    api.responder = "Done."

    async def approve(approval):
        trigger.approvals.append(approval)
        return Answer(True)

    async def trigger(action, trigger_id="", body=(), during=(), **options):
        api.script(made := call("RemoteTrigger", action=action, trigger_id=trigger_id, body=dict(body)), *during)
        async with session_of(approve, **options) as trigger.session:
            await trigger.session.ask("go")
        return api.result(made).text

    async def create(body=(), **options):
        return re.search("[0-9a-f]{8}", await trigger("create", body={"prompt": "tidy", **dict(body)}, **options))[0]

    trigger.approvals, trigger.create = [], create
    return trigger


def as_cron_would(table):
    command = table.read_bytes().splitlines()[-1].decode().split(maxsplit=5)[5]
    command = re.split(r"(?<!\\)%", command)[0].replace("\\%", "%")
    return subprocess.run(["/bin/sh", "-c", command], env={"PATH": "/usr/bin:/bin"}, cwd="/").returncode


async def test_the_life_of_a_routine_leaves_other_lines_and_the_key_alone(api, trigger, table, tmp_path):
    table.write_bytes(THEIRS)
    state = tmp_path / "it's 100% $(odd)"
    here = {"env": {"REINS_HOME": str(state)}, "permission_mode": "bypassPermissions"}
    body = {"name": "a\n* * * * * evil", "prompt": "Say 50%\n$(evil)", "cron_expression": "0  9 * * 1-5"}
    saved = await trigger("create", body=body, **here)
    routine = re.search("[0-9a-f]{8}", saved)[0]
    [line] = table.read_bytes().removeprefix(THEIRS).decode().splitlines()
    assert line.startswith("0 9 * * 1-5 /") and "evil" not in line and "cron will not have" in saved
    assert not any(KEY.encode() in path.read_bytes() for path in [table, *state.glob("routines/*/*")])

    assert as_cron_would(table) == as_cron_would(table) == 1 and "no model to talk to" in await trigger(
        "get_run_log", routine, **here
    )
    (state / "api-key").write_text(KEY)
    api.script("Fifty.")
    assert as_cron_would(table) == 0 and "Say 50%\n$(evil)" in api.requests[-1].text
    assert (await trigger("get_run_log", routine, **here)).endswith("Fifty.")
    assert len((await trigger("list_runs", routine, **here)).splitlines()) == 2

    await trigger("update", routine, {"enabled": False}, **here)
    assert table.read_bytes() == THEIRS and "paused" in await trigger("get", routine, **here)
    await trigger("update", routine, {"enabled": True}, **here)
    await trigger("delete", routine, **here)
    assert table.read_bytes() == THEIRS and await trigger("list", **here) == "There are no routines."
    assert [approval.input["action"] for approval in trigger.approvals] == ["create", "update", "update", "delete"]
    assert not any(approval.always for approval in trigger.approvals)


@pytest.mark.parametrize("failing", ["-l", "-"])
async def test_nothing_is_saved_when_crontab_fails(trigger, table, failing):
    table.write_bytes(THEIRS)
    table.with_name(f"table.fails{failing}").touch()
    assert "out of order" in await trigger("create", body={"prompt": "x", "cron_expression": "* * * * *"})
    assert table.read_bytes() == THEIRS and await trigger("list") == "There are no routines."


@pytest.mark.parametrize("is_safe", [True, False])
async def test_a_routine_stays_in_safe_mode(api, trigger, table, home, project, is_safe):
    await trigger.create({"cron_expression": "* * * * *"}, bare=is_safe, safe_mode=is_safe)
    (project / "CLAUDE.md").write_text("Mind the gap.")
    (home / ".reins/api-key").write_text(KEY)
    assert as_cron_would(table) == 0
    assert ("Mind the gap." in api.requests[-1].text) is not is_safe
    assert "Grep" in [tool["name"] for tool in api.requests[-1].body["tools"]]


async def test_a_scheduled_run_gains_nothing_from_later_settings(api, trigger, table, home, project):
    def settings(**permissions):
        (home / ".reins").mkdir(exist_ok=True)
        (home / ".reins/settings.json").write_text(json.dumps({"permissions": permissions}))

    settings(allow=["Edit(kept)", "Edit(revoked)", "Edit(forbidden)"], deny=["Edit(lifted)"])
    flags = {"allowed_tools": ["Edit(flag)", "Edit(lifted)", "Edit(barred)"], "disallowed_tools": ["Edit(barred)"]}
    await trigger.create({"cron_expression": "* * * * *"}, **flags)
    settings(
        allow=["Edit(kept)", "Edit(later)", "Edit(forbidden)"], deny=["Edit(forbidden)"], defaultMode="acceptEdits"
    )
    (home / ".reins/api-key").write_text(KEY)
    names = ("kept", "flag", "revoked", "later", "forbidden", "lifted", "barred")
    api.script([call("Write", file_path=name, content="x") for name in names])
    assert as_cron_would(table) == 0
    assert sorted(path.name for path in project.iterdir()) == ["flag", "kept"]


@pytest.mark.parametrize(
    ("maker", "updater", "runner", "writes"),
    [
        ({}, {}, {}, True),
        ({"permission_mode": "default"}, {}, {}, False),
        ({}, {"permission_mode": "default"}, {}, False),
        ({}, {}, {"permission_mode": "plan"}, False),
        ({}, {}, {"disallowed_tools": ["Edit(made)"]}, False),
    ],
)
async def test_a_run_has_only_what_every_session_involved_had(trigger, project, maker, updater, runner, writes):
    free = {"permission_mode": "bypassPermissions"}
    routine = await trigger.create(**free | maker)
    await trigger("update", routine, {"prompt": "write"}, **free | updater)
    log = await trigger("run", routine, during=[call("Write", file_path="made", content="x"), "Over."], **free | runner)
    assert log.endswith("Over.") and (project / "made").exists() == writes


async def test_a_run_has_only_the_makers_tools_and_needs_the_same_sandbox(api, trigger, project):
    async def approve(approval):
        return Answer(True)

    api.script(made := call("RemoteTrigger", action="create", body={"prompt": "write"}))
    free = {"permission_mode": "bypassPermissions"}
    options = Options(environ={**os.environ, **api.env}, tools=["RemoteTrigger", "Read"], **free)
    async with open_session(options, approve=approve) as session:
        await session.ask("go")
    routine = re.search("[0-9a-f]{8}", api.result(made).text)[0]
    await trigger("run", routine, during=[write := call("Write", file_path="made", content="x")], **free)
    assert "no tool named Write" in api.result(write).text and not (project / "made").exists()
    assert "other settings" in await trigger("run", routine, settings='{"sandbox": {"enabled": true}}')


async def test_another_mode_cannot_take_a_routine_out_of_auto_modes_sandbox(trigger):
    routine = await trigger.create(permission_mode="auto")
    assert "Create a new routine" in await trigger("update", routine, {"prompt": "x"}, permission_mode="acceptEdits")


async def test_the_budget_covers_all_runs_and_is_charged_to_whoever_starts_one(trigger):
    routine = await trigger.create({"max_budget_usd": 500}, max_budget_usd=1)
    await trigger("run", routine, during=[Reply("Costly.", usage={"output_tokens": 120_000})])
    assert trigger.session.model.provider.ledger.dollars > 1.2
    assert "budget is used up" in await trigger("run", routine)


async def test_esc_ends_a_run_and_its_commands(api, trigger, session_of, project):
    routine = await trigger.create(permission_mode="bypassPermissions")

    async def approve(approval):
        return Answer(True)

    api.script(call("RemoteTrigger", action="run", trigger_id=routine), call("Bash", command="echo $$ > pid; sleep 60"))
    async with session_of(approve, permission_mode="bypassPermissions") as session:
        turn = asyncio.create_task(session.ask("go"))
        child = await pid_in(project / "pid")
        session.interrupt()
        assert (await turn).ending == "aborted_tools"
        await until(lambda: not is_alive(child))


@pytest.mark.parametrize(
    ("action", "given", "complaint"),
    [
        ("create", {}, "body.prompt"),
        ("create", {"body": {"prompt": "x", "cron_expression": "* * * * * touch x"}}, "five fields"),
        ("create", {"body": {"prompt": "x", "permission_mode": "bypassPermissions"}}, "unknown field"),
        ("delete", {"trigger_id": ".."}, "must name a routine"),
    ],
)
async def test_bad_input_is_explained(trigger, action, given, complaint):
    assert complaint in await trigger(action, **given)


def test_schedule_saves_nothing_that_nobody_approved(api, reins, table):
    api.script(
        made := call("RemoteTrigger", action="create", body={"prompt": "x", "cron_expression": "0 9 * * *"}), "No."
    )
    reins("-p", "/schedule tidy daily", "--dangerously-skip-permissions", "--allowedTools", "RemoteTrigger")
    assert "stands alone" in api.requests[0].text and "needs approval" in api.result(made).text and not table.exists()


async def test_a_damaged_routine_hides_no_other_and_can_be_deleted(trigger, home):
    damaged, sound = await trigger.create(), await trigger.create()
    (home / f".reins/routines/{damaged}/routine.json").write_text("{")
    listed = await trigger("list")
    assert "is damaged" in listed and f"{sound} tidy" in listed and "Deleted" in await trigger("delete", damaged)


async def test_none_is_made_from_a_worktree(trigger, project):
    git(project, "init", "-q")
    git(project, "commit", "-q", "--allow-empty", "-m", "First")
    assert "Leave it first" in await trigger("create", body={"prompt": "x"}, worktree="w") and not trigger.approvals


async def test_the_log_names_what_was_denied_to_a_subagent(trigger):
    job, write = call("Agent", description="A job", prompt="Write"), call("Write", file_path="made", content="x")
    assert "Denied: Write" in await trigger("run", await trigger.create(), during=[job, write])
