import pytest

from agent.api import Answer
from tests.support.replies import call

pytestmark = pytest.mark.anyio
QUESTION = {"question": "Which?", "header": "Pick", "options": [{"label": "A"}, {"label": "B"}]}


async def test_a_question_is_answered_by_the_user_and_never_by_the_model(api, session_of):
    async def approve(approval):
        assert approval.preview.questions[0].header == "Pick" and "answers" not in approval.input
        return Answer(True, input=approval.input | {"answers": {"Which?": "B"}})

    asking = call("AskUserQuestion", questions=[QUESTION], answers={"Which?": "A"})
    api.script(asking, "Done.")
    async with session_of(approve, permission_mode="bypassPermissions") as session:
        await session.ask("go")
    assert api.result(asking).text.endswith("Which? → B")


async def test_nothing_is_written_until_the_plan_is_approved(api, session_of, project):
    plans = []

    async def approve(approval):
        plans.append(approval.preview.text)
        return Answer(len(plans) == 2, "Shorter, please.")

    early, late = call("Write", file_path="early", content="x"), call("Write", file_path="late", content="x")
    async with session_of(approve, permission_mode="acceptEdits") as session:
        plan = call("Write", file_path=str(session.workspace.plan_file), content="# The plan")
        too_soon = call("ExitPlanMode")
        api.script(
            call("EnterPlanMode"), early, too_soon, plan, call("ExitPlanMode"), call("ExitPlanMode"), late, "Done."
        )
        await session.ask("go")
    assert plans == ["# The plan"] * 2 and "no plan yet" in api.result(too_soon).text
    assert [path.name for path in project.iterdir()] == ["late"]
    assert "Plan mode is off" in api.requests[-1].text


async def test_the_checklist_tracks_dependencies_and_survives_a_resume(api, session_of):
    before, after, detail = call("TaskList"), call("TaskList"), call("TaskGet", taskId="1")
    api.script(
        [call("TaskCreate", subject=name, description=f"About {name}") for name in ("Build", "Test", "Ship")],
        [call("TaskUpdate", taskId="2", addBlockedBy=["1"], addBlocks=[3]), before, detail],
        "Paused.",
        [call("TaskUpdate", taskId=1, status="completed"), call("TaskUpdate", taskId="2", status="deleted"), after],
        "Done.",
    )
    async with session_of() as session:
        await session.ask("go")
    async with session_of(continue_latest=True) as session:
        await session.ask("more")
    assert (
        api.result(before).text
        == "#1 [pending] Build\n#2 [pending] Test [blocked by #1]\n#3 [pending] Ship [blocked by #2]"
    )
    assert "About Build" in api.result(detail).text and "blocks: ['2']" in api.result(detail).text
    assert api.result(after).text == "#1 [completed] Build\n#3 [pending] Ship"


async def test_todo_write_takes_the_place_of_the_task_tools(api, session_of):
    todos = [{"content": "Test", "status": "in_progress", "activeForm": "Testing"}]
    api.script(call("TodoWrite", todos=todos), "Done.")
    async with session_of(env={"CLAUDE_CODE_ENABLE_TASKS": "0"}) as session:
        await session.ask("go")
        assert "TaskCreate" not in session.toolbox.names()
    [result] = [event.result for event in session.events if hasattr(event, "result")]
    assert [(item.text, item.state) for item in result.display.items] == [("Testing", "in_progress")]
