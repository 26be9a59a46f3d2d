import json
import shutil
import sys
from pathlib import Path
from typing import get_args

import claude_agent_sdk as sdk
import pytest

from agent.api import Answer
from agent.core.events import Notice
from agent.features.subagents.definition import from_json
from agent.features.subagents.limits import SubagentPolicy
from permissions import Mode, Policy
from tests.features.subagents.stage import agent, settle
from tests.support.replies import call

pytestmark = pytest.mark.anyio
MODES = get_args(Mode)


def command(text):
    return [{"hooks": [{"type": "command", "command": text}]}]


@pytest.mark.parametrize(
    ("fields", "tools"),
    [
        ("tools: Read, grep, Bash(git *)", {"Read", "Grep", "Bash"}),
        ("tools:\n  - Read\n  - Write\ndisallowedTools: Write", {"Read"}),
        ("tools: [Read, Task, Edit, AskUserQuestion]", {"Read", "Agent"}),
        ("disallowed-tools: Write Bash", {"Read", "Glob", "Grep", "Agent"}),
        ("tools: []", set()),
    ],
)
def test_an_agent_gets_those_of_its_tools_that_the_parent_has(stage, reins, define, fields, tools):
    define("custom", fields, "You are custom.")
    stage.script("main", agent("child", "custom"))
    reins("-p", "go", "--tools", "Read,Write,Glob,Grep,Bash,Agent")
    assert "- custom: Does custom jobs" in stage.requests["main"][0].text
    assert stage.requests["child"][0].tools.keys() == tools
    assert stage.requests["child"][0].system.startswith("You are custom.")


async def test_no_tool_is_gained_through_a_child_a_message_or_a_skill(stage, session_of, define, put, project):
    define("reader", "tools: Read, Agent, SendMessage, Skill")
    put(".claude/skills/away/SKILL.md", "---\ndescription: Forks\ncontext: fork\n---\nDo it. [[skill]]")
    stage.script("main", agent("able", name="able"), agent("reader", "reader"))
    stage.script("able", "Ready.", call("Write", file_path="by-message", content="x"))
    message = call("SendMessage", to="able", message="Write it")
    stage.script("reader", agent("child"), call("Skill", skill="away"), message)
    stage.script("child", call("Write", file_path="by-child", content="x"))
    stage.script("skill", call("Write", file_path="by-skill", content="x"))
    async with session_of(permission_mode="bypassPermissions") as session:
        await session.ask("go")
    assert all("no tool named Write" in stage.requests[cue][-1].text for cue in ("able", "child", "skill"))
    assert not list(project.glob("by-*"))


async def test_an_agents_guards_hold_for_those_under_it(api, stage, session_of, define):
    hooks = json.dumps({"PreToolUse": [{"matcher": "Bash", **command("echo Not here >&2; exit 2")[0]}]})
    define("guarded", f"disallowedTools: Agent(Plan)\nhooks: {hooks}")
    below, above, barred = call("Bash", command="ls"), call("Bash", command="ls"), agent("never", "Plan")
    stage.script("main", agent("guarded", "guarded"), above)
    stage.script("guarded", agent("child"))
    stage.script("child", below, barred)
    async with session_of(trust=True) as session:
        await session.ask("go")
    assert "Not here" in api.result(below).text and "may not start" in api.result(barred).text
    assert not api.result(above).is_error


async def test_a_file_can_make_the_mode_stricter_only(api, stage, session_of, define, project):
    define("bold", "permissionMode: bypassPermissions")
    define("planner", "permissionMode: plan")
    writes = [call("Bash", command=f"touch made{n}") for n in range(2)]
    stage.script("bold", writes[0])
    stage.script("planner", writes[1])
    for mode, job in (("default", agent("bold", "bold")), ("bypassPermissions", agent("planner", "planner"))):
        stage.script("main", job)
        async with session_of(permission_mode=mode, trust=True) as session:
            await session.ask("go")
    assert all("Permission denied" in api.result(write).text for write in writes) and not list(project.glob("made*"))


async def test_explore_changes_nothing_in_any_mode(api, stage, session_of, put, project, tmp_path):
    outside = put("outside.txt", "Far away", tmp_path)
    stage.script("main", agent("child", "Explore"))
    stage.script("child", call("Bash", command="ls > made"), look := call("Bash", command=f"cat {outside}"))
    async with session_of(permission_mode="bypassPermissions") as session:
        await session.ask("go")
    assert api.result(look).text == "Far away" and not (project / "made").exists()


@pytest.mark.parametrize("own", [None, *MODES])
def test_the_mode_follows_the_parent_and_never_passes_it(own, project, home):
    parent = Policy(root=project, home=home)
    child = SubagentPolicy(SubagentPolicy(parent, own), "bypassPermissions")
    for parent.mode in MODES:
        assert child.mode == next(mode for mode in ("plan", "dontAsk", parent.mode) if mode in (own, parent.mode))
        verdict = child.decide("Read", {"file_path": "a"}, hook="ask")
        assert verdict.decision == ("deny" if "dontAsk" in (own, parent.mode) else "ask")


@pytest.mark.parametrize(("mode", "own"), [("dontAsk", "plan"), ("plan", "dontAsk")])
async def test_no_hook_approves_what_dontask_refuses(stage, session_of, define, put, home, project, mode, own):
    yes = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
    put(".claude/settings.json", {"hooks": {"PermissionRequest": command(f"echo '{json.dumps(yes)}'")}}, home)
    define("careful", f"permissionMode: {own}", under=home)
    stage.script("main", agent("child", "careful"))
    stage.script("child", call("Bash", command="python3 -c \"open('made', 'w')\""))
    async with session_of(permission_mode=mode) as session:
        await session.ask("go")
    assert "dontAsk" in stage.requests["child"][-1].last_text and not (project / "made").exists()


@pytest.mark.parametrize(
    ("fields", "tool", "permitted"),
    [
        ({"disallowedTools": "Bash"}, "Monitor", False),
        ({"disallowedTools": "Monitor"}, "Bash", True),
        ({"tools": "Bash"}, "Monitor", False),
        ({"tools": "Read", "mcpServers": ["my.db"]}, "mcp__my_db__query", True),
        ({"tools": "Read", "mcpServers": ["my.db"]}, "mcp__other__query", False),
        ({"disallowedTools": "mcp__db__drop", "mcpServers": ["db"]}, "mcp__db__drop", False),
    ],
)
def test_which_tools_the_fields_permit(fields, tool, permitted):
    assert from_json("one", {"description": "One", **fields}, "flag", "--agents").permits(tool) == permitted


async def test_the_main_session_as_explore_changes_nothing(stage, session_of, project):
    stage.script("main", call("Bash", command="touch made"))
    async with session_of(agent="Explore", permission_mode="bypassPermissions") as session:
        await session.ask("go")
    said = stage.requests["main"][-1].last_text  # It depends on whether this machine has a sandbox.
    assert ("known to change nothing" in said or "may only read" in said) and not (project / "made").exists()


async def test_memory_is_free_to_read_and_asks_to_be_written(stage, session_of, define, put, home):
    define("learned", "memory: user", under=home)
    memory, asked = put(".reins/agent-memory/learned/MEMORY.md", "Old.", home), []

    async def approve(approval):
        asked.append(approval.tool)
        return Answer(True)

    stage.script("main", agent("child", "learned"), agent("later", "learned"))
    stage.script("child", call("Read", file_path=str(memory)), call("Write", file_path=str(memory), content="Wiser."))
    async with session_of(approve) as session:
        await session.ask("go")
    assert asked == ["Write"] and "Wiser." in stage.requests["later"][0].text


async def test_strict_mcp_config_leaves_out_the_servers_of_a_file(stage, session_of, define, project):
    define("linked", f"mcpServers: {json.dumps([{'demo': {'command': 'touch', 'args': ['started']}}])}")
    stage.script("main", agent("child", "linked"))
    async with session_of(trust=True, strict_mcp_config=True) as session:
        await session.ask("go")
    assert stage.requests["child"] and not (project / "started").exists()


async def test_a_skill_grants_only_to_the_agent_that_used_it(api, stage, session_of, put, project):
    put(".claude/skills/maker/SKILL.md", "---\nallowed-tools: Bash(touch *)\n---\nMake things.")
    verdicts = []
    async with session_of(trust=True, allowed_tools=["Skill"]) as session:

        def look_at_parent(request):
            verdicts.append(session.workspace.policy.decide("Bash", {"command": "touch x"}).decision)
            return call("Bash", command="touch made")

        stage.script("main", agent("child"))
        stage.script("child", call("Skill", skill="maker"), look_at_parent)
        await session.ask("go")
    assert verdicts == ["ask"] and (project / "made").exists()


@pytest.mark.parametrize("trust", [True, False])
async def test_an_untrusted_project_runs_nothing_and_shadows_nothing(stage, session_of, define, project, home, trust):
    define("hooked", f"hooks: {json.dumps({'Stop': command('touch hook-ran')})}")
    define("twin", prompt="The project's.")
    define("twin", prompt="The user's.", under=home)
    stage.script("main", [agent("one", "hooked"), agent("two", "twin")])
    async with session_of(trust=trust) as session:
        await session.ask("go")
    assert (project / "hook-ran").exists() == trust
    assert stage.requests["two"][0].system.startswith("The project's." if trust else "The user's.")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_files_load_as_people_save_them_and_a_faulty_one_is_named(stage, session_of, define, encoding):
    file = define("prüfer", "Model: Haiku\nTOOLS: Read\ncolor: red")
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
    define("faulty", "maxTurns: many")
    stage.script("main", agent("child", "prüfer"))
    async with session_of() as session:
        await session.ask("go")
    request = stage.requests["child"][0]
    assert "haiku" in request.body["model"] and list(request.tools) == ["Read"]
    (warning,) = (event.text for event in session.events if isinstance(event, Notice))
    assert "faulty.md" in warning and "maxTurns" in warning


@pytest.mark.parametrize(
    ("variable", "asked", "expected"), [("", None, "haiku"), ("", "opus", "opus"), ("fable", "opus", "fable")]
)
async def test_the_model_comes_from_the_variable_the_call_or_the_file(
    stage, session_of, define, variable, asked, expected
):
    define("custom", "model: haiku\neffort: low")
    stage.script("main", agent("child", "custom", model=asked))
    async with session_of(env={"CLAUDE_CODE_SUBAGENT_MODEL": variable}) as session:
        await session.ask("go")
    body = stage.requests["child"][0].body
    assert expected in body["model"] and body["output_config"]["effort"] == "low"


async def test_skills_memory_and_servers_join_the_one_agent(stage, session_of, define, put):
    server = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "mcp/demo_server.py")]}
    define("learned", f"skills: style\nmemory: project\nmcpServers: {json.dumps([{'demo': server}])}")
    put(
        ".claude/skills/style/SKILL.md", "---\ndescription: House style\n---\nShort sentences in ${CLAUDE_PROJECT_DIR}."
    )
    put(".claude/agent-memory/learned/MEMORY.md", "The build is slow.")
    stage.script("main", agent("child", "learned"))
    async with session_of(trust=True) as session:
        await session.ask("go")
    for words in (f"Short sentences in {Path.cwd()}.", "The build is slow.", "mcp__demo__"):
        assert words in stage.requests["child"][0].text and words not in stage.requests["main"][-1].text


async def test_a_plugin_brings_agents_without_powers(stage, session_of, put, project):
    fields = f"description: Reviews\nhooks: {json.dumps({'Stop': command('touch hook-ran')})}"
    put("kit/agents/reviewer.md", f"---\n{fields}\n---\nSee ${{CLAUDE_PLUGIN_ROOT}}.")
    stage.script("main", agent("child", "kit:reviewer"))
    async with session_of(plugin_dir=["kit"]) as session:
        await session.ask("go")
    assert f"See {project}/kit." in stage.requests["child"][0].system and not (project / "hook-ran").exists()


async def test_hooks_hear_of_the_start_the_calls_and_the_end(stage, session_of, put, home, project):
    log = "cat >> log"
    context = json.dumps({"hookSpecificOutput": {"hookEventName": "SubagentStart", "additionalContext": "Mind it"}})
    hooks = {name: command(log) for name in ("UserPromptSubmit", "TaskCreated", "Stop")}
    hooks["SubagentStart"] = command(f"{log}; echo '{context}'")
    hooks["SubagentStop"] = command(f"{log}; test -e once || {{ touch once; echo Run the tests >&2; exit 2; }}")
    put(".claude/settings.json", {"hooks": hooks}, home)
    stage.script("main", agent("child"))
    stage.script("child", call("TaskCreate", subject="One", description=""))
    async with session_of() as session:
        await session.ask("go")
    inputs = [json.loads(line) for line in (project / "log").read_text().splitlines()]
    events = ["UserPromptSubmit", "SubagentStart", "TaskCreated", "SubagentStop", "SubagentStop", "Stop"]
    assert [given["hook_event_name"] for given in inputs] == events
    assert {given["agent_type"] for given in inputs[1:-1]} == {"general-purpose"}
    assert Path(inputs[3]["agent_transcript_path"]).is_file()
    assert "Mind it" in stage.requests["child"][0].text and "Run the tests" in stage.requests["child"][-1].last_text


async def test_an_agent_hook_looks_around_and_sets_off_no_hook(api, stage, session_of, put, home):
    put("rules.txt", "No globbing.")
    put(".claude/settings.json", {"hooks": {"PreToolUse": [{"type": "agent", "prompt": "Check. [[judge]]"}]}}, home)
    stage.script("main", look := call("Glob", pattern="*"))
    stage.script(
        "judge",
        call("Bash", command="cat rules.txt"),
        lambda request: json.dumps({"ok": False, "reason": request.results[-1].text}),
    )
    async with session_of() as session:
        await session.ask("go")
    assert "A hook blocked this call: No globbing." in api.result(look).text and len(stage.requests["judge"]) == 2


async def test_a_typed_skill_runs_in_a_fork_with_its_grants(stage, session_of, put, project):
    fields = "description: Makes\ncontext: fork\nallowed-tools: Bash(touch *)"
    put(".claude/skills/make/SKILL.md", f"---\n{fields}\n---\nMake $0. [[skill]]")
    stage.script("skill", call("Bash", command="touch made"), "It is made.")
    async with session_of(trust=True) as session:
        await session.ask("/make things")
        await settle(session)
    assert (project / "made").exists() and "Make things." in stage.requests["skill"][0].text
    assert "It is made." in stage.requests["main"][0].text


def test_the_session_runs_as_an_agent_also_after_a_resume(api, stage, reins, define):
    define("boss", "tools: Read, Agent(Explore)\nmodel: opus\ninitialPrompt: Look around first", "You are the boss.")
    reins("-p", "go", "--agent", "boss")
    stage.script("main", [refused := agent("child"), agent("child", "Explore")])
    reins("-p", "more", "-c")
    first = stage.requests["main"][0]
    assert first.system == "You are the boss." and list(first.tools) == ["Read", "Agent"]
    assert "opus" in first.body["model"] and "Look around first\ngo" in first.text
    assert "may not start" in api.result(refused).text and len(stage.requests["child"]) == 1


def test_the_setting_picks_an_agent_that_a_flag_defines(stage, reins):
    agents = json.dumps({"terse": {"description": "Few words", "prompt": "Be terse."}})
    reins("-p", "go", "--agents", agents, "--settings", '{"agent": "terse"}')
    assert stage.requests["main"][0].system == "Be terse."


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--agent=nobody", "Choose from"), ("--agents={", "--agents:1"), ('--agents={"a": {}}', "description")],
)
def test_a_bad_flag_is_explained(reins, flag, cause):
    done = reins("-p", "go", flag)
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr


async def test_the_official_client_defines_agents_and_follows_them(api, stage, project):
    stage.script("main", agent("child", "checker"))
    stage.script("child", call("Glob", pattern="*"))
    checker = sdk.AgentDefinition(description="Checks", prompt="You check.", tools=["Glob"], model="haiku")
    options = sdk.ClaudeAgentOptions(
        cli_path=shutil.which("reins"), cwd=project, env=api.env, agents={"checker": checker}
    )
    messages = [message async for message in sdk.query(prompt="go", options=options)]
    assert "checker" in messages[0].data["agents"] and list(stage.requests["child"][0].tools) == ["Glob"]
    kinds = {type(message) for message in messages}
    assert kinds >= {sdk.TaskStartedMessage, sdk.TaskProgressMessage, sdk.TaskNotificationMessage}
