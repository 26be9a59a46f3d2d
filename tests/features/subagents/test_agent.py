import asyncio
import json
import threading

import pytest

from agent.api import Answer
from agent.core.blocks import as_blocks
from agent.features.subagents import Subagents
from tests.features.subagents.stage import agent, is_alive, settle, until
from tests.support.replies import Hold, Reply, call, error

pytestmark = pytest.mark.anyio
BYPASS = {"permission_mode": "bypassPermissions"}
SLEEP = "echo $$ > pid.new; mv pid.new pid; sleep 60"


async def test_the_parent_gets_only_the_report_and_pays_for_all(api, stage, session_of, put):
    put("a.txt", "private to the child")
    put("CLAUDE.md", "Use tabs.")
    stage.script("main", job := agent("child"))
    stage.script("child", call("Read", file_path="a.txt"), "The report.")
    async with session_of() as session:
        await session.ask("The main question")
        spent = session.model.provider.ledger.by_model["claude-sonnet-5-6"].usage
    first, last = stage.requests["child"][0], stage.requests["main"][-1]
    assert api.result(job).text.startswith("The report.") and "private to the child" not in last.text
    assert "The main question" not in first.text and "Use tabs." in first.text
    assert spent.output_tokens == 4 * 20
    assert len(json.dumps(last.tools["Agent"], separators=(",", ":"))) < 1200
    assert not {"SendMessage", "Workflow", "EnterWorktree"} & last.tools.keys()
    (meta,) = (session.file.folder / "subagents").glob("agent-*.meta.json")
    assert json.loads(meta.read_text())["toolUseId"] == job["id"]
    record = json.loads(meta.with_suffix("").with_suffix(".jsonl").read_text().splitlines()[-1])
    assert record["isSidechain"] and record["sessionId"] == session.file.id


async def test_twenty_run_at_once_and_more_wait_their_turn(api, stage, session_of):
    everyone = threading.Barrier(20)
    stage.script("main", jobs := [agent("child") for _ in range(23)])
    stage.script("child", *[lambda request: f"Met as number {everyone.wait(20)}."] * 20)
    async with session_of() as session:
        await session.ask("go")
    reports = [api.result(job).text for job in jobs]
    assert all("Met as" in text for text in reports[:20]) and all("child is done" in text for text in reports[20:])


async def test_it_has_its_own_read_state_and_keeps_no_cd(api, stage, session_of, put, project):
    put("sub/a.txt", "old")
    edit, where = call("Edit", file_path="sub/a.txt", old_string="old", new_string="new"), call("Bash", command="pwd")
    stage.script("main", call("Read", file_path="sub/a.txt"), agent("child"))
    stage.script("child", edit, call("Bash", command="cd sub"), where)
    async with session_of(**BYPASS) as session:
        await session.ask("go")
    assert "has not been read" in api.result(edit).text and api.result(where).text == str(project)


async def test_rules_hold_and_approvals_carry_its_name(api, stage, session_of, put, project):
    put(".claude/settings.json", {"permissions": {"deny": ["Read(.env)", "Agent(Plan)"], "ask": ["Bash(touch *)"]}})
    put(".env", "KEY=1")
    asked, read, denied = [], call("Bash", command="cat .env"), agent("never", "plan")

    async def approve(approval):
        asked.append(approval)
        return Answer(True)

    stage.script("main", [agent("child", name="scout"), denied])
    stage.script("child", read, call("Bash", command="touch made"))
    async with session_of(approve, **BYPASS) as session:
        await session.ask("go")
    assert "Permission denied" in api.result(read).text and "Permission denied" in api.result(denied).text
    assert [(one.agent, one.agent_id[0]) for one in asked] == [("scout", "a")] and (project / "made").exists()


@pytest.mark.parametrize("in_background", [False, True])
async def test_esc_in_an_approval_stops_the_turn_but_not_a_background_agent(stage, session_of, in_background):
    async def approve(approval):
        return Answer(False, interrupt=True)

    stage.script("main", agent("child", run_in_background=in_background))
    stage.script("child", call("Write", file_path="a", content="x"))
    async with session_of(approve) as session:
        end = await session.ask("go")
        await settle(session)
    assert (end.ending == "completed") == in_background
    assert len(stage.requests["child"]) == 1 + in_background


@pytest.mark.parametrize("how", ["esc", "TaskStop", "exit"])
async def test_stopping_ends_every_descendant(stage, session_of, project, how):
    stage.script("main", agent("child", name="busy", run_in_background=how != "esc"))
    stage.script("child", agent("grandchild"))
    stage.script("grandchild", call("Bash", command=SLEEP))
    async with session_of(**BYPASS) as session:
        turn = asyncio.create_task(session.ask("go"))
        await until((project / "pid").exists)
        if how == "esc":
            session.interrupt()
            assert (await turn).ending == "aborted_tools"
        await turn
        if how == "TaskStop":
            stage.script("main", call("TaskStop", task_id="busy"))
            await session.ask("stop it")
        if how != "exit":
            await until(lambda: not session.workspace.tasks.running)
            assert not is_alive(project / "pid")
            assert (await session.ask("and now?")).ending == "completed"
    assert not is_alive(project / "pid")


async def test_nesting_ends_at_the_third_level_and_some_tools_never_come(stage, session_of):
    for parent, child in (("main", "one"), ("one", "two"), ("two", "three")):
        stage.script(parent, agent(child))

    async def approve(approval):
        return Answer(False)

    async with session_of(approve, json_schema='{"type": "object"}', env={"ENABLE_TOOL_SEARCH": "0"}) as session:
        await session.ask("go")
    main, two, three = (stage.requests[cue][0].tools.keys() for cue in ("main", "two", "three"))
    assert main - two >= {"AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "Workflow", "StructuredOutput"}
    assert two - three == {"Agent"}


async def test_an_agent_waits_for_its_own_background_agents(api, stage, session_of):
    hold = Hold()
    stage.script("main", job := agent("child"))
    stage.script(
        "child",
        agent("helper", run_in_background=True),
        lambda request: hold.release() or "Waiting.",
        lambda request: f"Heard {'it' if 'Found 42' in request.text else 'nothing'}.",
    )
    stage.script("helper", Reply("Found 42", fault=hold))
    async with session_of() as session:
        await session.ask("go")
    assert api.result(job).text.startswith("Heard it.")


async def test_limits_and_failures_reach_the_parent(api, stage, session_of, define):
    define("brief", "maxTurns: 1")
    jobs = [agent("looper", "brief"), agent("failing"), agent("x", "nobody"), agent("x", isolation="remote")]
    stage.script("main", jobs)
    stage.script("looper", ["Half way.", call("Glob", pattern="*")])
    stage.script("failing", error(403, "No entry"))
    async with session_of() as session:
        assert (await session.ask("go")).ending == "completed"
    limited, failed, unknown, remote = map(api.result, jobs)
    assert "limit of 1 turns" in limited.text and "Half way." in limited.text
    assert failed.is_error and "No entry" in failed.text and "agentId" in failed.text
    assert "Choose from: " in unknown.text and "brief" in unknown.text and remote.is_error


async def test_the_budget_stops_subagents_too(api, stage, session_of):
    stage.script("main", [agent("child"), unpriced := agent("other", model="no-such-model")])
    stage.script("child", Reply(call("Glob", pattern="*"), usage={"output_tokens": 1_000_000}))
    async with session_of(max_budget_usd=1) as session:
        assert (await session.ask("go")).ending == "budget_exhausted"
        results = [block for entry in session.history.entries for block in entry.decoded()]
    assert len(stage.requests["child"]) == 1 and not stage.requests["other"]
    assert any("price" in block["content"] for block in results if block.get("tool_use_id") == unpriced["id"])


async def test_a_fork_has_the_very_prefix_of_its_parent(api, stage, session_of):
    stage.script(
        "main", call("ToolSearch", query="select:SendMessage"), [agent("twin", "fork"), call("Glob", pattern="*")]
    )
    stage.script("twin", again := agent("never", "fork"), "Twin's report.")
    async with session_of() as session:
        await session.ask("Remember the walrus")
        await settle(session)
        stage.script("main", call("SendMessage", to=next(iter(session.workspace.tasks.all)), message="More"))
        await session.ask("Once more")
        await settle(session)
    parent, twin = stage.requests["main"][1], stage.requests["twin"][-1]
    assert (twin.body["system"], twin.body["tools"]) == (parent.body["system"], parent.body["tools"])
    for inherited, original in zip(twin.messages, parent.messages, strict=False):
        assert as_blocks(inherited["content"]) == as_blocks(original["content"])  # All but the cache marks.
    assert twin.messages[3]["content"][0]["type"] == "thinking"
    assert api.result(again).is_error and "Twin's report." in stage.requests["main"][-1].text


async def test_named_agents_talk_to_each_other_and_to_the_main_one(api, stage, session_of):
    hold, lost = Hold(), call("SendMessage", to="nobody", message="Hello?")
    stage.script("main", [agent("ann", name="ann"), agent("bob", name="bob"), twice := agent("x", name="bob")])
    stage.script("bob", Reply("Nothing yet.", fault=hold))
    messages = [call("SendMessage", to=to, message=f"For {to}") for to in ("bob", "main", "*")]
    stage.script("ann", [*messages, lost], lambda request: hold.release() or "Sent.")
    async with session_of() as session:
        await session.ask("go")
    heard = stage.requests["bob"][-1].text
    assert "agent ann, not from the user:\nFor bob" in heard and "For *" in heard
    assert "know you as bob" in stage.requests["bob"][0].text
    assert "For main" in stage.requests["main"][-1].text
    assert "ann, bob" in api.result(lost).text and api.result(twice).is_error


@pytest.mark.parametrize("flags", [[], ["--fork-session"]])
def test_an_agent_is_resumed_by_id_in_a_later_run(stage, reins, flags):
    stage.script("main", agent("child", model="opus"))
    stage.script("child", "I chose the number 17.", "It was 17.")
    lines = [json.loads(line) for line in reins("-p", "go", "--output-format", "stream-json").stdout.splitlines()]
    data = next(line["tool_use_result"] for line in lines if "tool_use_result" in line)
    assert (data["status"], data["content"][0]["text"]) == ("completed", "I chose the number 17.")
    stage.script("main", call("SendMessage", to=data["agentId"], message="Which number?"))
    assert reins("-p", "ask it", "-c", *flags).returncode == 0
    resumed = stage.requests["child"][-1]
    assert "number 17" in resumed.text and "Which number?" in resumed.last_text and "opus" in resumed.body["model"]
    assert "It was 17." in stage.requests["main"][-1].text


def test_a_background_agent_reports_its_progress_and_its_end(stage, reins):
    stage.script("main", job := agent("child", run_in_background=True))
    stage.script("child", look := call("Glob", pattern="*"), Reply("Late report.", pace=0.03))
    lines = [json.loads(line) for line in reins("-p", "go", "--output-format", "stream-json").stdout.splitlines()]
    kinds = ("task_started", "task_progress", "task_notification")
    started, progress, ended = (line for line in lines if line.get("subtype") in kinds)
    assert (started["task_type"], started["tool_use_id"]) == ("local_agent", job["id"])
    assert (progress["usage"]["tool_uses"], progress["last_tool_name"]) == (1, "Glob")
    assert (ended["status"], ended["summary"]) == ("completed", "Late report.")
    assert {line["parent_tool_use_id"] for line in lines if look["id"] in json.dumps(line)} == {job["id"]}
    assert lines[-1]["type"] == "result" and "Late report." in stage.requests["main"][-1].text


def test_undo_takes_back_what_a_subagent_wrote(stage, reins, put):
    file = put("a.txt", "old")
    stage.script("main", agent("child"))
    stage.script("child", call("Bash", command="echo new > a.txt"))
    reins("-p", "go", "--permission-mode", "bypassPermissions")
    assert file.read_text() == "new\n"
    reins("undo", "--yes")
    assert file.read_text() == "old"


async def test_a_subagent_runs_with_the_shell_profile_of_its_parent(api, stage, session_of, put, home):
    put(".bashrc", "greet() { echo hello; }", home)
    stage.script("main", agent("child"))
    stage.script("child", greet := call("Bash", command="greet"))
    async with session_of(**BYPASS) as session:
        await session.workspace.shell.profile()
        put(".bashrc", "", home)
        await session.ask("go")
    assert api.result(greet).text == "hello"


def test_without_persistence_nothing_of_an_agent_is_left(api, stage, reins, home):
    stage.script("main", agent("child", name="kid"), call("SendMessage", to="kid", message="Again"))
    reins("-p", "go", "--no-session-persistence")
    assert len(stage.requests["child"]) == 2 and not list(home.rglob("agent-*"))


async def test_an_agent_compacts_its_own_conversation(api, stage, session_of):
    stage.script("main", job := agent("child"))
    stage.script("child", Reply(call("Glob", pattern="*"), usage={"input_tokens": 990_000}), "A summary.", "Report.")
    async with session_of() as session:
        await session.ask("go")
    assert api.result(job).text.startswith("Report.") and "A summary." in stage.requests["child"][-1].text
    assert "A summary." not in stage.requests["main"][-1].text


async def test_only_a_fork_keeps_the_server_tools(stage, session_of):
    stage.script("main", [agent("twin", "fork"), agent("child")])
    async with session_of(server_tools=["web_search"], allowed_tools=["WebSearch"]) as session:
        await session.ask("go")
        await settle(session)
    assert ["web_search" in stage.requests[cue][0].tools for cue in ("main", "twin", "child")] == [True, True, False]


async def test_a_message_wakes_a_peer_that_has_ended_and_its_answer_comes_back(api, stage, session_of):
    stage.script("main", agent("bob", name="bob"), job := agent("ann", name="ann"))
    stage.script("bob", "I picked 17.", call("SendMessage", to="ann", message="It is 17"), "Told her.")
    stage.script("ann", call("SendMessage", to="bob", message="Which number?"))
    async with session_of() as session:
        await session.ask("go")
    heard = stage.requests["ann"][-1].text
    assert "agent bob, not from the user:\nIt is 17" in heard and "Told her." in heard and not api.result(job).is_error


async def test_without_background_tasks_a_message_waits_for_the_report(api, stage, session_of):
    again = call("SendMessage", to="kid", message="Again")
    stage.script("main", first := agent("child", name="kid", run_in_background=True), again)
    stage.script("child", "One.", "Two.")
    async with session_of(env={"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}) as session:
        await session.ask("go")
    assert api.result(first).text.startswith("One.") and api.result(again).text.startswith("Two.")


async def test_the_parent_hears_which_commands_ended_with_an_agent(api, stage, session_of):
    stage.script("main", job := agent("child"))
    stage.script("child", call("Bash", command="sleep 60", description="The server", run_in_background=True))
    async with session_of(**BYPASS) as session:
        await session.ask("go")
    assert "were stopped with it: The server" in api.result(job).text


async def test_a_running_agent_follows_its_parent_into_plan_mode(api, stage, session_of, project):
    async with session_of(permission_mode="acceptEdits") as session:

        def after_a_change_of_mode(request):
            session.workspace.policy.mode = "plan"
            return call("Write", file_path="late", content="x")

        stage.script("main", agent("child"))
        stage.script("child", call("Write", file_path="early", content="x"), after_a_change_of_mode)
        await session.ask("go")
    assert [path.name for path in project.iterdir()] == ["early"]


async def test_what_a_subagent_was_denied_is_in_the_report_of_the_turn(stage, session_of):
    stage.script("main", agent("child"))
    stage.script("child", call("Bash", command="touch x"), "It was denied.")
    async with session_of() as session:
        report = await session.ask("The main question")
    assert [denial["tool_input"] for denial in report.denials] == [{"command": "touch x"}]


async def test_an_agent_that_is_resumed_in_the_moment_that_it_ends_keeps_its_owner(stage, session_of):
    first, second = Hold(), Hold()
    stage.script("main", agent("child", name="ann", run_in_background=True))
    stage.script("child", Reply("One.", fault=first), Reply("Two.", fault=second))
    async with session_of(**BYPASS) as session:
        await session.ask("go")
        runner = next(one for one in session.features if isinstance(one, Subagents)).runner
        tasks = session.workspace.tasks
        (ending,), (old,) = runner.running.values(), tasks.running
        first.release()
        await ending.is_gone.wait()
        await runner.send(session.workspace, "ann", "Once more.", "call", False)
        await until(lambda: len(stage.requests["child"]) == 2)
        assert (old.status, old.summary) == ("completed", "One.")
        assert [task.status for task in tasks.running] == ["running"]
        second.release()
        await tasks.wait(old.id)
        assert tasks.find("ann").summary == "Two."
