import json
import re
import threading

import pytest

from agent.core.events import CallFinished, TaskProgressed
from agent.features.subagents.workflows import engine
from tests.features.subagents.stage import is_alive, settle, until
from tests.support.replies import Hold, Reply, call, error

pytest.importorskip("quickjs")
pytestmark = pytest.mark.anyio
HEAD = "// A comment may come first.\nexport const meta = {name: 'job', description: 'Does a job'}\n"


@pytest.fixture
def run(api, stage, session_of):
    """Gives what the model is told in the end: the task's summary, or why there was no task."""

    async def run(body=None, options=(), **fields):
        start = call("Workflow", **({"script": HEAD + body} if body else {}) | fields)
        stage.script("main", Reply(start, piece=100_000))
        async with session_of(**{"allowed_tools": ["Workflow"], **dict(options)}) as session:
            await session.ask("go")
            await settle(session)
        run.session, run.launch = session, api.result(start)
        return next((task.summary for task in session.workspace.tasks.all.values()), run.launch.text)

    return run


def returned(summary):
    assert "It returned:\n" in summary, summary
    return json.loads(summary.partition("It returned:\n")[2])


async def test_every_global_works_and_the_model_hears_the_result(run, stage):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    stage.script("count", call("StructuredOutput", n="many"), call("StructuredOutput", n=3))
    stage.script("broken", error(403))
    summary = await run(
        f"""phase("Count"); log("starting", args)
        const {{n}} = await agent("[[count]]", {{schema: {json.dumps(schema)}, model: "haiku", agentType: "Explore"}})
        const both = await parallel([() => agent("[[one]]"), () => agent("[[broken]]"), () => {{ throw 1 }}])
        const piped = await pipeline(args.items, (item) => agent(`[[${{item}}]]`), (text, item, at) => text + item + at)
        return [n, both, piped, budget.total, budget.spent()]""",
        args={"items": ["a", "b"]},
    )
    assert returned(summary) == [3, ["one is done.", None, None], ["a is done.a0", "b is done.b1"], None, 100]
    assert "1 of its 5 agents failed" in stage.requests["main"][-1].text
    assert "haiku" in stage.requests["count"][0].body["model"] and "Write" not in stage.requests["count"][0].tools
    data = next(event.result.data for event in run.session.events if isinstance(event, CallFinished))
    assert (data["status"], data["workflowName"], data["runId"][:3]) == ("async_launched", "job", "wf_")
    task = next(event.task for event in run.session.events if isinstance(event, TaskProgressed))
    assert 'Phase: Count\nstarting {"items":["a","b"]}' in task.output_file.read_text()


async def test_it_asks_first_and_its_agents_keep_to_the_rules(run, stage, project):
    assert "needs approval" in await run("return 1", {"allowed_tools": []})
    stage.script("writer", call("Write", file_path="a", content="x"))
    body = 'await agent("[[writer]]"); await agent("[[never]]", {agentType: "Plan"})'
    assert "blocked by" in await run(body, {"disallowed_tools": ["Agent(Plan)"]})
    assert not (project / "a").exists() and not stage.requests["never"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("return 1", "must begin with"),
        ("export const meta = {name: x, description: ''}; const x = 'a'", "plain literal"),
        ("export const meta = {name: 'a'}", "a name and a description"),
        (HEAD + "return (", "SyntaxError"),
        (HEAD + "await agent('x'); return `${Date.now()}`", "must do the same"),
        (HEAD + "await agent('x'); return Math . random()", "must do the same"),
        (HEAD + "await agent('x'); return new Date()", "must do the same"),
        (HEAD + "await import('os')", "must do the same"),
        ("", "Give a script"),
        (HEAD + " " * 524_288, "524288"),
    ],
    ids=range(10),
)
async def test_a_faulty_script_is_refused_before_it_starts(run, script, cause):
    assert cause in await run(script=script) and run.launch.is_error


async def test_a_script_reaches_nothing_outside(run, put):
    module = put("module.js", "export default 1")
    summary = await run(
        f"""const load = eval("(name) => imp" + "ort(name)") // Date.now() in a comment is fine.
        const tries = [() => load("os"), () => load("{module}"), () => Date["now"](), () => Reflect.construct(Date, [])]
        const kinds = ["std", "os", "require", "fetch", "process", "setTimeout"].filter((name) => name in globalThis)
        return [await parallel(tries), kinds, new Date(0).getTime(), "Math.random()", "😀".slice(0, 1).length]"""
    )
    assert returned(summary) == [[None] * 4, [], 0, "Math.random()", 1]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("while (true) {}", "more than 1 s"),
        ("const all = []; while (true) all.push(new Uint8Array(1e7))", "memory"),
        ("const deep = () => deep() + 1; deep()", "stack"),
        ("await new Promise(() => {})", "nothing can settle"),
        ("const loop = {}; loop.self = loop; return loop", "circular"),
        ("return 'x'.repeat(4e7)", "32 MB"),
        ("throw new Error('😀'.slice(0, 1) + ' broke')", "broke"),
        ("await agent('x', {schema: {type: 7}})", "not a schema"),
        ("await agent('x', {isolation: 'remote'})", "isolation"),
        ("await parallel([agent('x')])", "takes functions"),
        ("await Promise.all(Array.from({length: 1001}, () => agent('x')))", "1000 agents"),
    ],
)
async def test_a_script_is_bounded_and_its_failure_explained(run, stage, monkeypatch, body, cause):
    monkeypatch.setattr(engine, "CPU_SECONDS", 1 if "true) {}" in body else 60)
    assert cause in await run(body)
    assert "resumeFromRunId" in stage.requests["main"][-1].text


async def test_the_model_hears_of_worktrees_that_hold_changes(run, stage, repository):
    stage.script("writer", call("Write", file_path="b.txt", content="x"))
    options = {"permission_mode": "acceptEdits"}
    summary = await run('await agent("[[writer]]", {isolation: "worktree"}); return 1', options)
    (tree,) = (repository / ".claude/worktrees").glob("agent-*")
    assert str(tree) in summary


async def test_sixteen_agents_run_at_once(run, stage):
    everyone, counts = threading.Barrier(16, lambda: counts.append(len(stage.requests["one"]))), []
    stage.script("one", *[lambda request: str(everyone.wait(20))] * 32)
    summary = await run("return parallel(Array.from({length: 32}, () => () => agent('[[one]]')))")
    assert None not in returned(summary) and counts == [16, 32]


async def test_the_budget_ends_a_loop(run, stage):
    stage.script("one", *[Reply("More.", usage={"output_tokens": 15_000})] * 2)
    assert "budget is used up" in await run("while (true) await agent('[[one]]')", {"task_budget": 20_000})
    assert len(stage.requests["one"]) == 2


async def test_a_busy_script_holds_nothing_up_and_stops_with_its_agents(api, stage, session_of, project):
    body = "agent('[[sleeper]]'); await agent('[[quick]]'); while (true) {}"
    stage.script("main", call("Workflow", script=HEAD + body))
    stage.script("sleeper", call("Bash", command="echo $$ > pid.new; mv pid.new pid; sleep 60"))
    async with session_of(permission_mode="bypassPermissions") as session:
        await session.ask("go")
        await until((project / "pid").exists)
        (task,) = session.workspace.tasks.running
        stage.script("main", call("TaskStop", task_id=task.id))
        await session.ask("stop it")
        assert task.status == "stopped" and not is_alive(project / "pid")


async def test_a_resume_replays_what_had_finished_in_its_old_order(run, stage):
    hold = Hold()
    stage.script("a1", Reply("slow", fault=hold))
    stage.script("b2", lambda request: hold.release() or "fast")
    stage.script("last", error(403))
    body = """const all = await pipeline(args, (item) => agent(`[[${item}1]]`), (_, item) => agent(`[[${item}2]]`))
        return [...all, await agent("[[last]]"), await agent("[[after]]")]"""
    assert returned(await run(body, args=["a", "b"]))[2] is None
    again = {"options": {"continue_latest": True}, "resumeFromRunId": re.search(r"wf_\w+", run.launch.text)[0]}
    assert returned(await run(**again)) == ["a2 is done.", "fast", "last is done.", "after is done."]
    await run(body.replace("[[after]]", "Changed [[after]]"), **again)
    counts = {cue: len(requests) for cue, requests in stage.requests.items() if cue != "main"}
    assert counts == {"a1": 1, "b1": 1, "a2": 1, "b2": 1, "last": 2, "after": 3}
    assert "no run wf_0" in await run(resumeFromRunId="wf_0")


async def test_saved_and_plugin_workflows_nest_one_level(run, put, project):
    put(".claude/workflows/outer.js", HEAD + "return [await workflow('kit:inner', args + 1)]")
    inner = put("kit/workflows/inner.js", "")
    body = "return [args, await workflow('outer').catch(String)]"
    inner.write_bytes((HEAD.replace("'job'", "'inner'") + body).replace("\n", "\r\n").encode("utf-8-sig"))
    summary = await run(options={"plugin_dir": ["kit"]}, name="outer", args=1)
    assert returned(summary) == [[2, "Error: Workflows nest one level deep."]]
    assert {"outer", "kit:inner"} <= run.session.features.commands.keys()
    assert "There are: outer" in await run(name="other")
    assert returned(await run("return 0", scriptPath=str(inner), args="path"))[0] == "path"
    assert "Permission denied" in await run(options={"disallowed_tools": ["Read(kit/**)"]}, scriptPath=str(inner))


async def test_without_its_engine_the_tool_says_what_it_lacks(session_of, monkeypatch):
    monkeypatch.setattr("agent.features.subagents.workflows.ENGINE", "not_installed")
    async with session_of() as session:
        assert not session.toolbox.offers("Workflow")
        assert "quickjs-ng" in session.toolbox.offered["Workflow"].unavailable
