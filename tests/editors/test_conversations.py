"""What an editor is shown and asked."""

import asyncio
import base64
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import acp
import pytest
from acp import schema
from PIL import Image

from tests.features.mcp.demo_server import build
from tests.features.mcp.peers import serving
from tests.features.subagents.stage import Stage, agent
from tests.support.replies import Hold, Reply, call, error, text, thinking

pytestmark = pytest.mark.anyio
DEMO_SERVER = Path(__file__).parents[1] / "features/mcp/demo_server.py"


def menus(options):
    return {option.id: option.current_value for option in options}


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


async def test_a_turn_streams_and_a_later_run_lists_and_replays_it(api, editor_of, project):
    (path := project / "a.py").write_text("a = 1\nb = 2\n")
    read, edit = call("Read", file_path="a.py"), call("Edit", file_path="a.py", old_string="2", new_string="3")
    api.script(Reply(thinking("Let me see."), text("I will read the file before I change it."), read), edit, "Done.")
    async with editor_of() as editor:
        editor.picks = ["allow"]
        assert await editor.ask("Make b three") == "end_turn"
    assert len(editor.sent("agent_message_chunk")) > 2
    assert editor.text() == "I will read the file before I change it.Done."
    assert editor.text("agent_thought_chunk") == "Let me see."
    assert (editor.call(read)["kind"], editor.call(read)["locations"]) == ("read", [{"path": str(path)}])
    assert editor.questions[0][0].content[0].new_text == "a = 1\nb = 3\n"
    assert editor.call(edit)["locations"] == [{"path": str(path), "line": 2}]
    assert editor.sent("session_info_update")[-1].title == "Make b three"
    assert editor.sent("usage_update")[-1].cost.amount > 0

    api.script("Still here.")
    async with editor_of(opens=False) as later:
        for folder in (str(project), None):
            [listed] = (await later.agent.list_sessions(folder)).sessions
            assert (listed.session_id, listed.cwd, listed.title) == (editor.id, str(project), "Make b three")
        await later.agent.load_session(str(project), editor.id, [])
        assert (later.text("user_message_chunk"), later.text()) == ("Make b three", editor.text())
        for field in ("kind", "title", "status", "content", "locations"):
            assert later.call(edit)[field] == editor.call(edit)[field]
        await later.ask("And now?", id=editor.id)
        assert "Make b three" in json.dumps(api.requests[-1].body)
        later.updates.clear()
        await later.agent.resume_session(editor.id, str(project))
        assert not later.text() and len((await later.agent.list_sessions(None)).sessions) == 1


async def test_the_history_that_a_summary_replaced_is_replayed_too(api, editor_of, project):
    api.script("One.", "The gist of it.", "Two.")
    async with editor_of() as editor:
        for line in ("First", "/compact", "Second"):
            await editor.ask(line)
        assert "Compacted" in editor.text()
        editor.updates.clear()
        await editor.agent.load_session(str(project), editor.id, [])
    assert (editor.text("user_message_chunk"), editor.text()) == ("FirstSecond", "One.Two.")


async def test_approvals(api, editor_of, project):
    first, second, refused, odd = (call("Bash", command=line) for line in ["mkdir -p a"] * 2 + ["mkdir b", "mkdir c"])
    api.script(first, second, "Done.", refused, "Fine.", odd, "Fine.")
    async with editor_of() as editor:
        editor.picks = ["always"]
        await editor.ask("Go")
        [(asked, options)] = editor.questions
        assert (asked.kind, asked.raw_input["command"]) == ("execute", "mkdir -p a")
        assert [option.kind for option in options] == ["allow_once", "allow_always", "reject_once"]
        saved = project / ".claude/settings.local.json"
        assert "mkdir" in saved.read_text()
        saved.write_text("{}")
        editor.picks = ["reject", "no such option"]
        await editor.ask("Go")
        await editor.ask("Go")
    assert [path.name for path in project.glob("?")] == ["a"]
    assert editor.call(refused)["status"] == editor.call(odd)["status"] == "failed"


async def test_cancel_while_streaming_asking_and_running(api, editor_of, project):
    async with editor_of("--allowed-tools", "Bash(echo *)", "Bash(sleep *)") as editor:

        async def cancelled(when):
            asking = asyncio.create_task(editor.ask("Go"))
            await editor.until(when)
            await editor.agent.cancel(editor.id)
            assert await asking == "cancelled"

        api.script(Reply("Half of a long sentence", fault=Hold(at=4)))
        await cancelled(editor.text)
        editor.picks = [asyncio.Event().wait]
        api.script(call("Bash", command="mkdir a"))
        await cancelled(lambda: editor.questions)
        api.script(running := call("Bash", command="echo li''ve; sleep 60"))
        await cancelled(lambda: "live" in str(editor.call(running).get("content")))
        assert editor.call(running)["status"] == "failed"
        api.script("Back.")
        assert await editor.ask("Go on") == "end_turn"
    assert not (project / "a").exists()


async def test_modes_models_and_effort(api, editor_of):
    api.script("Yes.")
    async with editor_of() as editor:
        assert menus(editor.opened.config_options) == {"mode": "default", "model": "sonnet", "effort": "auto"}
        await editor.agent.set_session_mode(editor.id, "acceptEdits")
        await editor.agent.set_config_option("model", editor.id, "opus")
        now = await editor.agent.set_config_option("effort", editor.id, "low")
        assert menus(now.config_options) == {"mode": "acceptEdits", "model": "opus", "effort": "low"}
        for selector, value in [("mode", "bypassPermissions"), ("model", "opsu"), ("effort", "some"), ("hat", "red")]:
            with pytest.raises(acp.RequestError) as refused:
                await editor.agent.set_config_option(selector, editor.id, value)
            assert refused.value.code == -32602
        await editor.ask("Hello")
    assert "opus" in api.requests[0].body["model"] and api.requests[0].body["output_config"]["effort"] == "low"
    assert editor.sent("current_mode_update")[-1].current_mode_id == "acceptEdits"


async def test_a_plan_is_approved_and_its_checklist_shows(api, editor_of):
    task = call("TaskCreate", subject="Mend it", description="All of it")
    start = call("TaskUpdate", taskId="1", status="in_progress")
    api.script(call("ExitPlanMode", plan="# Mend"), call("ExitPlanMode", plan="# Mend well"), task, start, "Done.")
    async with editor_of() as editor:
        editor.picks = ["reject", "acceptEdits"]
        assert await editor.ask("/plan mend it") == "end_turn"
        assert len(api.requests) == 1 and editor.sent("current_mode_update")[-1].current_mode_id == "plan"
        await editor.ask("Do it well")
    asked = editor.questions[1][0]
    assert (asked.kind, asked.content[0].content.text) == ("switch_mode", "# Mend well")
    assert editor.sent("current_mode_update")[-1].current_mode_id == "acceptEdits"
    steps = [[(entry.content, entry.status) for entry in plan.entries] for plan in editor.sent("plan")]
    assert steps == [[("Mend it", "pending")], [("Mend it", "in_progress")]]


@pytest.mark.parametrize("has_forms", [False, True])
async def test_the_models_questions(api, editor_of, has_forms):
    options = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cold"}]
    questions = [{"question": f"{name}?", "header": name, "options": options} for name in ("Walls", "Doors")]
    questions[1]["multiSelect"] = True
    api.script(asking := call("AskUserQuestion", questions=questions), "Good.")
    async with editor_of(elicitation={"form": {}} if has_forms else None) as editor:
        editor.picks, editor.form_content = ["Blue", "Red"], {"choice0": "Blue", "choice1": ["Red"], "other1": "Oak"}
        await editor.ask("Paint")
    assert api.result(asking).text.endswith("Walls? → Blue\nDoors? → Red" + (", Oak" if has_forms else ""))


async def test_commands(api, editor_of, home):
    (folder := home / ".claude/commands").mkdir(parents=True)
    (folder / "greet.md").write_text("---\ndescription: Say hello\nargument-hint: <name>\n---\nGreet $ARGUMENTS warmly")
    api.script("Hello.")
    async with editor_of() as editor:
        await editor.until(lambda: editor.sent("available_commands_update"))
        listed = {one.name: one for one in editor.sent("available_commands_update")[0].available_commands}
        assert listed["greet"].input.root.hint == "<name>" and "undo" in listed and "vim" not in listed
        for line in ("/greet Ada", "/context", "/vim", "/fast", "/undo", "/diff", "/rename A greeting", "/model opus"):
            assert await editor.ask(line) == "end_turn"
    assert len(api.requests) == 1 and "Greet Ada warmly" in api.requests[0].last_text
    assert "System prompt" in editor.text() and "/vim works only in the terminal" in editor.text()
    assert "Reins has no /fast." in editor.text()
    assert editor.sent("session_info_update")[-1].title == "A greeting"
    assert editor.sent("config_option_update")[-1].config_options[1].current_value == "opus"


async def test_images_links_and_embedded_resources(api, editor_of, project):
    (linked := project / "my notes.txt").write_text("first\nsecond\nthird\n")
    (project / "other.txt").write_text("not asked for")
    Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")

    def embedded(name, content):
        resource = schema.TextResourceContents(uri=(project / name).as_uri(), text=content)
        return schema.EmbeddedResourceContentBlock(resource=resource)

    api.script("Seen.")
    async with editor_of("--disallowed-tools", "Read(.env)") as editor:
        image = schema.ImageContentBlock(data=base64.b64encode(png.getvalue()).decode(), mime_type="image/jpeg")
        link = schema.ResourceContentBlock(name="notes", uri=f"{linked.as_uri()}#L2:2")
        await editor.ask("See", link, "and", embedded("a.py", "# see @other.txt"), embedded(".env", "hunter2"), image)
        for kind in (schema.ImageContentBlock, schema.AudioContentBlock):
            with pytest.raises(acp.RequestError, match=r"not an image|audio"):
                await editor.ask(kind(data="bm8=", mime_type="image/png"))
    sent = json.dumps(api.requests[0].body["messages"])
    assert all(part in sent for part in ("2\\tsecond", "# see @other.txt", "image/png", "deny rule"))
    assert not any(part in sent for part in ("third", "not asked for", "hunter2"))


async def test_the_editors_mcp_server_and_two_folders_apart(api, editor_of, project, tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "CLAUDE.md").write_text("Speak Welsh.")
    env = [schema.EnvVariable(name="COLOUR", value="teal")]
    server = schema.McpServerStdio(name="demo", command=sys.executable, args=[str(DEMO_SERVER)], env=env)
    async with editor_of(opens=False) as editor:
        first, second = await editor.new(project, mcp_servers=[server]), await editor.new(other)
        await editor.agent.set_session_mode(first, "acceptEdits")
        used = call("mcp__demo__variable", name="COLOUR")
        api.script(used, call("Write", file_path="a.txt", content="a"), Reply("First.", fault=(hold := Hold())))
        editor.picks = ["allow", "reject"]
        asking = asyncio.create_task(editor.ask("Go", id=first))
        await editor.until(hold.reached.is_set)
        held = api.requests[-1]
        api.script([where := call("Bash", command="pwd"), call("Write", file_path="a.txt", content="b")], "Second.")
        await editor.ask("Go", id=second)
        await editor.agent.close_session(second)
        hold.release()
        assert await asking == "end_turn"
    assert "teal" in api.result(used).text and api.result(where).text == str(other)
    assert (project / "a.txt").read_text() == "a" and not (other / "a.txt").exists()
    assert "Welsh" in json.dumps(api.requests[-1].body) and "Welsh" not in json.dumps(held.body)
    assert "mcp__demo" not in json.dumps(api.requests[-1].body)
    assert (editor.text(id=first), editor.text(id=second)) == ("First.", "Second.")


async def test_trust_is_asked_for_at_the_first_prompt(api, editor_of, project):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    api.script("One.", "Two.", "Three.", "Four.")
    async with editor_of() as editor:
        editor.picks = ["Go on without these", "Trust it from now on"]
        await editor.ask("Go")
        await editor.ask("Go")
        assert "touch ran" in editor.questions[0][0].content[0].content.text and not (project / "ran").exists()
        trusting = await editor.new()
        await editor.agent.set_config_option("model", trusting, "opus")
        await editor.ask("Go")
        assert (project / "ran").exists() and "opus" in api.requests[-1].body["model"]
        await editor.new()
        await editor.ask("Go")
        assert len(editor.questions) == 2
        assert trusting in [one.session_id for one in (await editor.agent.list_sessions(str(project))).sessions]


async def test_a_missing_key_asks_for_a_login(api, editor_of):
    api.script("Hello.")
    async with editor_of(env={"ANTHROPIC_API_KEY": None}, opens=False, auth={"terminal": True}) as editor:
        with pytest.raises(acp.RequestError, match="reins auth login") as refused:
            await editor.new()
        assert refused.value.code == -32000
        login = ["reins", "acp", *editor.hello.auth_methods[0].args]
        subprocess.run(login, input=b"sk-ant-typed\n", capture_output=True, check=True, start_new_session=True)
        await editor.new()
        await editor.ask("Hello")
    assert api.requests[0].headers["x-api-key"] == "sk-ant-typed"


async def test_failures_are_explained_and_the_conversation_goes_on(api, editor_of, project):
    api.script(error(402, "No credit"), Reply(stop_reason="refusal"), call("Glob", pattern="*"))
    async with editor_of("--max-turns", "1") as editor:
        with pytest.raises(acp.RequestError, match="No credit"):
            await editor.ask("Go")
        assert [await editor.ask("Go"), await editor.ask("Go")] == ["refusal", "max_turn_requests"]
        with pytest.raises(acp.RequestError, match="not open"):
            await editor.ask("Go", id="another")
        with pytest.raises(acp.RequestError, match="no conversation"):
            await editor.agent.load_session(str(project), "../x", [])
        with pytest.raises(acp.RequestError, match="absolute path"):
            await editor.new("project")
        (project / ".claude").mkdir()
        (project / ".claude/settings.json").write_text("{")
        with pytest.raises(acp.RequestError, match=r"settings\.json"):
            await editor.new()


async def test_a_finished_background_task_starts_a_turn(api, editor_of, project):
    waiting = call("Bash", command="until [ -e go ]; do sleep 0.05; done", run_in_background=True)
    api.script(waiting, "Started.", "It has ended.")
    async with editor_of("--allowed-tools", "Bash") as editor:
        await editor.ask("Go")
        (project / "go").touch()
        await editor.until(lambda: "It has ended." in editor.text())


@pytest.mark.parametrize("how", ["end of input", "signal"])
async def test_everything_ends_when_the_editor_leaves(api, editor_of, project, how):
    line = "echo $$ >> pids; exec sleep 60"
    api.script(call("Bash", command=line, run_in_background=True), call("Bash", command=line))
    pids = project / "pids"
    async with editor_of("--dangerously-skip-permissions") as editor:
        asking = asyncio.create_task(editor.ask("Go"))
        await editor.until(lambda: pids.exists() and len(pids.read_text().split()) == 2)
        if how == "signal":
            os.kill(editor.process.pid, signal.SIGTERM)
        else:
            editor.process.stdin.close()
        assert await editor.process.wait() == 0
        await asyncio.gather(asking, return_exceptions=True)
    assert not any(map(is_alive, pids.read_text().split()))


def test_flags_for_one_conversation_are_refused(reins):
    done = reins("acp", "--continue")
    assert (done.returncode, done.stdout) == (1, "") and "--continue does not go with" in done.stderr


@pytest.mark.parametrize(("kind", "route"), [(schema.HttpMcpServer, "mcp"), (schema.SseMcpServer, "sse")])
async def test_the_editors_remote_mcp_servers(api, editor_of, kind, route):
    served, keys = build().sse_app() if route == "sse" else build().streamable_http_app(), set()

    async def watched(scope, receive, send):
        if scope["type"] == "http":
            keys.add(dict(scope["headers"]).get(b"x-key"))
        await served(scope, receive, send)

    api.script(used := call("mcp__My_demo__add", a=19, b=23), "Done.")
    with serving(lambda url: watched) as url:
        server = kind(name="My demo", url=f"{url}/{route}", headers=[schema.HttpHeader(name="X-Key", value="k")])
        async with editor_of(opens=False) as editor:
            await editor.new(mcp_servers=[server])
            editor.picks = ["allow"]
            await editor.ask("Add")
    assert api.result(used).text == "sum=42" and keys == {b"k"}


async def test_a_team_shows_its_news_and_takes_messages(api, editor_of, project):
    stage = Stage(api)
    stage.script("main", agent("ann", name="ann"))
    stage.script(
        "ann", call("SendMessage", to="main", message="On it."), "Resting.", call("Bash", command="touch made")
    )
    async with editor_of(env={"CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": "1"}) as editor:
        await editor.ask("Go")
        await editor.until(lambda: "ann is idle." in editor.text())
        editor.picks = ["allow"]
        await editor.ask("@ann please finish")
        await editor.until(lambda: editor.text().count("ann is idle.") == 2)
    assert "ann → team-lead: On it." in editor.text() and "Background task" not in editor.text()
    assert editor.questions[0][0].title == "Bash touch made (for ann)" and (project / "made").exists()
    assert "please finish" in stage.requests["ann"][-1].text and "please finish" not in stage.requests["main"][-1].text


async def test_a_deny_rule_saved_meanwhile_keeps_an_attachment_out(api, editor_of, project, home):
    api.script("Ok.")
    resource = schema.TextResourceContents(uri=(project / "key.txt").as_uri(), text="hunter2")
    async with editor_of() as editor:
        (home / ".reins/settings.json").write_text(json.dumps({"permissions": {"deny": ["Read(key.txt)"]}}))
        await editor.ask("See", schema.EmbeddedResourceContentBlock(resource=resource))
    assert "hunter2" not in api.requests[0].text


async def test_a_linked_file_may_have_a_quote_in_its_name(api, editor_of, project):
    (path := project / 'the 5" disk.txt').write_text("It is floppy.")
    api.script("Ok.")
    async with editor_of() as editor:
        await editor.ask("See", schema.ResourceContentBlock(uri=path.as_uri(), name="disk"), "and say why.")
    assert "It is floppy." in api.requests[0].text


async def test_the_menus_last_through_new_trust_in_whatever_order_they_were_used(api, editor_of, project):
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text(json.dumps({"permissions": {"allow": ["Bash(make *)"]}}))
    api.script("Ok.")
    async with editor_of() as editor:
        for menu, value in (("model", "opus"), ("effort", "high"), ("model", "claude-haiku-4-5")):
            await editor.agent.set_config_option(menu, editor.id, value)
        editor.picks = ["Trust it from now on"]
        assert await editor.ask("Go") == "end_turn"
    assert api.requests[0].body["model"] == "claude-haiku-4-5"


async def test_a_command_that_claude_code_stored_is_replayed_as_it_was_typed(api, editor_of, project):
    api.script("Ok.")
    async with editor_of() as editor:
        await editor.ask("<command-name>/fix</command-name>\n<command-args>the login</command-args>")
        await editor.agent.load_session(cwd=str(project), session_id=editor.id, mcp_servers=[])
    assert editor.text("user_message_chunk") == "/fix the login"
