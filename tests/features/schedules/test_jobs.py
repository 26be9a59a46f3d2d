import asyncio
import json
import time
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.features.schedules import cron, jobs
from agent.features.schedules.loop import split_interval
from tests.support.replies import call
from tools.base import ToolError

pytestmark = pytest.mark.anyio
MINUTE, DAY = 60, 86_400


class Clock:
    def __init__(self):
        self.now = datetime(2031, 3, 3, 9, 0, 30).timestamp()
        self.looks = 0

    def __call__(self):
        self.looks += 1
        return self.now

    async def pass_(self, seconds, *sessions):
        """Gives the prompts that the sessions then take."""
        self.now += seconds
        taken = []
        for _ in range(3):
            await asyncio.sleep(0.02)
            for session in sessions:
                if session.inbox:
                    taken.append(session.inbox.prompts[0].text)
                    await session.turn()
        return taken


@pytest.fixture(autouse=True)
def clock(api, monkeypatch):
    api.responder = "Done."
    monkeypatch.setattr(jobs, "time", clock := Clock())
    monkeypatch.setattr(jobs, "RETRY_SECONDS", 0.002)
    monkeypatch.setattr(jobs, "LONGEST_SLEEP", 0.002)
    return clock


@pytest.fixture
def do(api):
    async def do(session, name, **given):
        api.script(made := call(name, **given))
        await session.ask("go")
        return next(e.result for e in session.events if getattr(e, "id", "") == made["id"] and hasattr(e, "result"))

    return do


async def test_a_job_repeats_until_it_is_deleted_and_then_no_timer_runs(session_of, do, clock):
    async with session_of() as session:
        made = (await do(session, "CronCreate", cron="*/5 * * * *", prompt="check CI")).data
        assert "fifth minute" in made["humanSchedule"] and made["nextFireAt"].startswith("2031-03-03T09:05:00")
        assert await clock.pass_(4 * MINUTE, session) == []
        assert await clock.pass_(MINUTE, session) == [f"Scheduled job {made['id']}: check CI"]
        assert len(await clock.pass_(60 * MINUTE, session)) == 1
        assert [job["id"] for job in (await do(session, "CronList")).data["jobs"]] == [made["id"]]
        await do(session, "CronDelete", id=made["id"])
        looks = clock.looks
        assert await clock.pass_(DAY, session) == [] and clock.looks == looks


async def test_a_job_waits_for_the_turn_to_end(api, session_of, do, clock):
    def late(request):
        clock.now += 2 * MINUTE
        return call("Bash", command="sleep 0.1")

    async with session_of(permission_mode="bypassPermissions") as session:
        await do(session, "CronCreate", cron="* * * * *", prompt="stretch", recurring=False)
        api.script(late)
        await session.ask("work")
        assert "stretch" not in api.requests[-1].last_text
        assert len(await clock.pass_(0, session)) == 1 and await clock.pass_(DAY, session) == []


async def test_jobs_come_back_on_resume_unless_their_time_is_over(session_of, do, clock):
    async with session_of() as session:
        await do(session, "CronCreate", cron="0 * * * *", prompt="hourly")
        await do(session, "CronCreate", cron="0 15 * * *", prompt="deploy", recurring=False)
    clock.now += DAY
    async with session_of(continue_latest=True) as session:
        assert await clock.pass_(0, session) == []
        assert [text.split()[-1] for text in await clock.pass_(60 * MINUTE, session)] == ["hourly"]
        assert await clock.pass_(6 * DAY, session) == []
        assert (await do(session, "CronList")).text == "Nothing is scheduled."
    notices = [event.text for event in session.events if type(event).__name__ == "Notice"]
    assert "did not run: deploy" in notices[0] and "has expired: hourly" in notices[1]


async def test_a_durable_job_runs_once_among_sessions_and_never_without_trust(session_of, do, clock, project):
    async with session_of() as session:
        assert "trusted" in (await do(session, "CronCreate", cron="* * * * *", prompt="x", durable=True)).text
    async with session_of(trust=True, permission_mode="plan") as session:
        assert "plan mode" in (await do(session, "CronCreate", cron="* * * * *", prompt="x", durable=True)).text
    async with session_of() as session:
        made = (await do(session, "CronCreate", cron="0 * * * *", prompt="tidy", durable=True)).data
    async with session_of(trust=False) as session:
        assert await clock.pass_(60 * MINUTE, session) == [] and not (await do(session, "CronList")).data["jobs"]
    async with session_of() as one, session_of() as other:
        assert len(await clock.pass_(60 * MINUTE, one, other)) == 1
        await do(one, "CronDelete", id=made["id"])
        assert await clock.pass_(60 * MINUTE, one, other) == []
    assert json.loads((project / ".claude/scheduled_tasks.json").read_text()) == {"tasks": []}


async def test_an_ask_rule_on_its_file_keeps_a_durable_job_from_being_saved(session_of, do, project):
    async with session_of(trust=True, settings='{"permissions": {"ask": ["Edit(.claude/**)"]}}') as session:
        refused = await do(session, "CronCreate", cron="* * * * *", prompt="x", durable=True)
    assert "Leave out durable" in refused.text and not (project / ".claude").exists()


async def test_a_bad_durable_job_costs_only_itself(session_of, clock, project):
    good = {"id": "a", "cron": "* * * * *", "prompt": "good", "createdAt": clock.now * 1000, "note": "kept"}
    tasks = [7, good | {"id": "b", "cron": "never"}, good | {"recurring": True}]
    (file := project / ".claude/scheduled_tasks.json").parent.mkdir()
    file.write_text(json.dumps({"tasks": tasks}), "utf-8-sig")
    async with session_of(trust=True) as session:
        assert await clock.pass_(MINUTE, session) == ["Scheduled job a: good"]
    assert json.loads(file.read_bytes())["tasks"] == [*tasks[:2], tasks[2] | {"lastFiredAt": clock.now * 1000}]


async def test_only_the_users_own_loop_runs_a_command(api, session_of, do, clock, home):
    (home / ".claude/commands").mkdir(parents=True)
    (home / ".claude/commands/ship.md").write_text("Push $ARGUMENTS out.")
    async with session_of() as session:
        await do(session, "CronCreate", cron="* * * * *", prompt="/ship main", recurring=False)
        assert len(await clock.pass_(MINUTE, session)) == 1 and "Push main" not in api.requests[-1].last_text
        await session.ask("/loop 7m /ship docs")
        assert "Push docs out." in api.requests[-1].last_text
        assert await clock.pass_(6 * MINUTE, session) == []
        assert await clock.pass_(MINUTE, session) == ["/ship docs"] and "Push docs out." in api.requests[-1].last_text
        await session.ask("/loop stop")
        assert await clock.pass_(DAY, session) == []


async def test_a_self_paced_loop_has_one_wakeup_which_stop_hooks_see(api, session_of, do, clock, project):
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "cat > stop.json"}]}]}}
    wake = {"reason": "CI is slow", "prompt": "/loop watch CI"}
    async with session_of(settings=json.dumps(hooks)) as session:
        monitor = call("Monitor", description="log", command="tail -f /dev/null")
        session.workspace.policy.mode = "bypassPermissions"
        api.script([call("ScheduleWakeup", delaySeconds=900, **wake), monitor])
        await session.ask("/loop watch CI")
        data = (await do(session, "ScheduleWakeup", delaySeconds=5, **wake)).data
        assert data == {"scheduledFor": (clock.now + 60) * 1000, "clampedDelaySeconds": 60, "wasClamped": True}
        seen = json.loads((project / "stop.json").read_text())
        assert [(job["prompt"], job["recurring"]) for job in seen["session_crons"]] == [("/loop watch CI", False)]
        assert [task["type"] for task in seen["background_tasks"]] == ["monitor"]
        assert await clock.pass_(DAY, session) == ["/loop watch CI"] and "ScheduleWakeup" in api.requests[-1].last_text
        await do(session, "ScheduleWakeup", delaySeconds=60, **wake)
        await do(session, "ScheduleWakeup", stop=True)
        assert await clock.pass_(DAY, session) == []


@pytest.mark.parametrize(
    ("name", "given", "complaint"),
    [
        ("CronCreate", {"cron": "0 9 * * MON", "prompt": "x"}, "five fields"),
        ("CronCreate", {"cron": "* * * * * *", "prompt": "x"}, "five fields"),
        ("CronCreate", {"cron": "0 0 31 2 *", "prompt": "x"}, "no time that will come"),
        ("CronCreate", {"cron": "0 0 1 1 *", "prompt": "x"}, "expire before"),
        ("CronCreate", {"cron": "* * * * *", "prompt": " "}, "empty"),
        ("CronDelete", {"id": "nope"}, "no job"),
        ("ScheduleWakeup", {"prompt": "x"}, "delaySeconds"),
    ],
)
async def test_bad_input_is_explained(session_of, do, name, given, complaint):
    async with session_of() as session:
        result = await do(session, name, **given)
    assert result.is_error and complaint in result.text


async def test_there_is_a_limit_on_jobs(api, session_of, do):
    api.script([call("CronCreate", cron="0 0 * * *", prompt=str(n)) for n in range(50)])
    async with session_of() as session:
        await session.ask("go")
        assert "limit is 50" in (await do(session, "CronCreate", cron="0 0 * * *", prompt="more")).text


@pytest.mark.parametrize(
    ("text", "split"),
    [
        ("5m check it", (300, "check it")),
        ("check it every 2 Hours", (7200, "check it")),
        ("10s hurry", (60, "hurry")),
        ("1.5h /review", (5400, "/review")),
        ("check every PR", (0, "check every PR")),
        ("3 small fixes", (0, "3 small fixes")),
    ],
)
def test_intervals(text, split):
    assert split_interval(text) == split


def test_the_hour_that_comes_twice_runs_no_job_twice(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        second_pass = datetime(2031, 11, 2, 1, 10, fold=1).timestamp()
        found = datetime.fromtimestamp(cron.next_time("30 1 * * *", second_pass))
    time.tzset()
    assert found == datetime(2031, 11, 3, 1, 30)


@given(st.lists(st.from_regex(r"\A(\*|[0-3]?[0-9](-[0-9])?)(/[0-9])?(,[0-9])?\Z") | st.text(), min_size=5, max_size=5))
def test_an_expression_is_refused_or_fully_usable(fields):
    try:
        expression = cron.checked("\n".join(fields))
    except ToolError:
        return
    assert set(expression) <= set("0123456789*,-/ ") and cron.in_words(expression)
    assert cron.next_time(expression, 2e9) > 2e9
