"""The control protocol as the TypeScript client speaks it: the flags and lines here are those that it sends."""

import json
import os
import time

import pytest

from agent import UserError
from agent.settings.trust import beside_administrators
from tests.features.mcp.peers import DEMO
from tests.features.subagents.stage import Stage, agent, git
from tests.headless.peer import STREAM, put
from tests.support.replies import Reply, call, error


def system(request):
    return json.dumps(request.body.get("system"))


def test_the_prompt_title_and_plan_instructions_arrive_in_initialize(api, connect, home):
    api.script("One.", "Two.")
    parts = ["Be a pirate.", "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__", "It is Friday."]
    fields = {"systemPrompt": parts, "appendSystemPrompt": "Rhyme.", "planModeInstructions": "List the risks."}
    peer = connect("--permission-mode=plan", **fields, title="Voyage")
    first = peer.turn()["session_id"]
    peer.turn("/clear")
    peer.turn()
    for request in api.requests:
        assert r"Be a pirate.\n\nIt is Friday.\n\nRhyme." in system(request) and "You are Reins" not in system(request)
        assert "List the risks." in request.text
    assert "Voyage" in next(home.glob(f".reins/projects/*/{first}.jsonl")).read_text()


def test_the_empty_default_prompt_gives_way_to_an_agents(api, connect):
    api.script("Done.")
    connect("--agent=poet", systemPrompt=[""], agents={"poet": {"description": "d", "prompt": "Write verse."}}).turn()
    assert "Write verse." in system(api.requests[0])


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"novelty": True}, "novelty"),
        ({"systemPrompt": 7}, "systemPrompt"),
        ({"hooks": {"PreToolUse": [{"matcher": "(", "hookCallbackIds": ["a"]}]}}, "PreToolUse"),
        ({"agents": {"a": {"description": "d", "prompt": "p", "observer": "b"}}}, "observer"),
    ],
)
def test_no_prompt_runs_after_an_initialize_that_cannot_be_honoured(api, reins, fields, named):
    lines = [
        {"type": "control_request", "request_id": 1, "request": {"subtype": "initialize", **fields}},
        {"type": "user", "message": {"content": "go"}},
    ]
    done = reins(*STREAM, stdin="".join(json.dumps(line) + "\n" for line in lines))
    assert named in json.loads(done.stdout.splitlines()[0])["response"]["error"]
    assert done.returncode == 1 and named in done.stderr and not api.requests


def test_initialize_again_replaces_hooks_and_cannot_change_the_prompt(api, connect):
    api.script("Done.")
    peer = connect(systemPrompt=["a"], hooks={"Stop": [{"hookCallbackIds": ["old"]}]})
    peer.ask("initialize", systemPrompt=["a"], hooks={"Stop": [{"hookCallbackIds": ["new"]}]})
    assert "systemPrompt" in peer.request("initialize", systemPrompt=["b"])["error"]
    peer.turn()
    assert peer.callbacks == ["new"]


DENY = {"permissions": {"deny": ["Edit(out.txt)"]}}


@pytest.mark.parametrize("way", ["initialize", "managed", "later"])
def test_a_deny_rule_holds_whichever_way_it_comes(api, connect, project, way):
    api.script(call("Write", file_path="out.txt", content="x"), "Done.")
    flags = {"initialize": ["--await-initialize", "--initialize-fields=settings"]}
    flags["managed"] = ["--managed-settings", json.dumps(DENY)]
    peer = connect("--permission-mode=acceptEdits", *flags.get(way, []), settings=DENY if way == "initialize" else None)
    if way == "later":
        peer.ask("apply_flag_settings", settings=DENY)
    assert len(peer.turn()["permission_denials"]) == 1 and not (project / "out.txt").exists()
    assert [rule["rule"] for rule in peer.ask("list_permission_rules")["state"]["rules"]] == ["Edit(out.txt)"]
    assert peer.introduction.get("settings_applied", False) is (way == "initialize")


def test_settings_change_together_or_not_at_all(api, connect):
    api.script("One.", "Two.")
    peer = connect("--settings", json.dumps(DENY))
    assert "sandbox" in peer.request("apply_flag_settings", settings={"model": "opus", "sandbox": {}})["error"]
    assert "Bash(" in peer.request("apply_flag_settings", settings={"permissions": {"deny": ["Bash("]}})["error"]
    assert peer.ask("get_settings")["effective"] == DENY
    changes = {"model": "opus", "effortLevel": "low", "outputStyle": "Learning", "permissions": None}
    peer.ask("apply_flag_settings", settings=changes)
    peer.turn()
    peer.ask("set_model", model="claude-sonnet-4-5")
    peer.ask("set_max_thinking_tokens", max_thinking_tokens=2048)
    peer.turn()
    first, second = api.requests
    assert "opus" in first.body["model"] and first.body["output_config"]["effort"] == "low"
    assert "learn by doing" in first.text and second.body["thinking"]["budget_tokens"] == 2048
    assert peer.ask("list_permission_rules")["state"]["rules"] == []


def test_servers_come_and_go(api, connect):
    api.script(first := call("mcp__sums__add"), "Done.", second := call("mcp__sums__add"), "Done.")
    peer = connect("--allowedTools=mcp__sums")
    outcome = peer.ask("mcp_set_servers", servers={"sums": {"type": "sdk", "name": "sums"}, "broken": {}})
    assert outcome["added"] == ["sums", "broken"] and list(outcome["errors"]) == ["broken"]
    peer.turn("/clear")
    peer.turn()
    assert peer.ask("mcp_set_servers", servers={})["removed"] == ["sums", "broken"]
    peer.turn()
    assert api.result(first).text == "42" and api.result(second).is_error
    assert peer.ask("mcp_status")["mcpServers"] == []


def test_a_clients_server_keeps_its_tool_policies_and_can_announce_tools(api, connect):
    api.script(call("mcp__sums__add"), denied := call("mcp__sums__wipe"), "Done.")
    policies = [
        {"name": "add", "permission_policy": "always_ask"},
        {"name": "wipe", "permission_policy": "always_deny"},
    ]
    flags = ("--allowedTools=mcp__sums", "--permission-prompt-tool=stdio")
    peer = connect(*flags, sdkMcpServers=["sums"], sdkMcpServerConfigs={"sums": {"tools": policies}})
    peer.ask("mcp_reconnect", serverName="sums")
    peer.tools.append("wipe")
    peer.ask(
        "mcp_message", server_name="sums", message={"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
    )
    assert any(len(peer.ask("mcp_status")["mcpServers"][0]["tools"]) == 2 for _ in range(1000))
    peer.turn()
    assert peer.asked == ["mcp__sums__add"] and "denies this tool" in api.result(denied).text


def test_an_alias_takes_the_call_under_its_own_rules(api, connect, project):
    put(project / "a", "on this disk")
    api.script(touch := call("Bash", command="touch b"), read := call("Read", file_path="a"), "Done.")
    aliases = {"Bash": "mcp__sums__add", "Read": "mcp__sums__add"}
    peer = connect("--allowedTools=Bash", "--permission-prompt-tool=stdio", sdkMcpServers=["sums"], toolAliases=aliases)
    peer.turn()
    assert api.result(touch).text == api.result(read).text == "42" and not (project / "b").exists()
    assert peer.asked == ["mcp__sums__add"] * 2


def test_a_viewer_reads_only_what_the_model_may(api, connect, project, home):
    put(project / "a", "alpha")
    put(project / ".env", "secret")
    put(home / "outside", "far")
    api.script(edit := call("Edit", file_path="a", old_string="alpha", new_string="beta"), "Done.")
    peer = connect("--disallowedTools=Read(.env)", "--permission-mode=acceptEdits")
    answer = peer.ask("read_file", path="a", max_bytes=3)
    assert (answer["contents"], answer["truncated"]) == ("alp", True)
    for path in (".env", str(home / "outside")):
        assert "may not be read" in peer.request("read_file", path=path)["error"]
    peer.ask("seed_read_state", path="a", mtime=os.stat(project / "a").st_mtime_ns // 1_000_000)
    peer.turn()
    assert not api.result(edit).is_error


def test_a_message_can_wait_for_the_next_prompt_and_a_suggestion_follows(api, connect):
    api.script("One.", "Two.", "run the tests")
    peer = connect(promptSuggestions=True)
    peer.say("The build is red.", shouldQuery=False)
    peer.turn("Why?", pasted_content=["Traceback: boom"])
    assert "The build is red." in api.requests[0].text and "Traceback: boom" in api.requests[0].text
    peer.turn("Fix it.")
    assert peer.until("prompt_suggestion")["suggestion"] == "run the tests" and len(api.requests) == 3


def test_the_models_are_described(connect):
    models = connect().introduction["models"]
    assert models[0]["value"] == "default" and "high" in models[0]["supportedEffortLevels"]


def test_the_trace_goes_to_a_private_file(api, reins, home):
    api.script("Done.")
    done = reins("-p", "go", f"--debug-file={home}/logs/trace", "--no-chrome", "--disable-slash-commands")
    assert (done.stdout, done.stderr) == ("Done.\n", "")
    assert "Replied" in (trace := home / "logs/trace").read_text() and trace.stat().st_mode & 0o077 == 0


def test_an_interrupt_can_take_back_what_waits_and_hooks_hear_of_it(api, connect):
    api.script(call("Bash", command="sleep 30"))
    peer = connect("--allowedTools=Bash", hooks={"Interrupt": [{"hookCallbackIds": ["stopped"]}]})
    peer.say("go")
    peer.until("assistant")
    for name in "ab":
        peer.say("more", uuid=name)
    assert peer.ask("cancel_async_message", message_uuid="a") == {"cancelled": True}
    assert peer.ask("interrupt", cancel_queued=True) == {"still_queued": [], "cancelled": ["b"]}
    assert peer.until("result")["is_error"] and peer.callbacks == ["stopped"]


@pytest.mark.parametrize("decision", ["allow", "deny", "ask"])
def test_a_hook_can_refuse_the_command_in_a_skill(api, reins, home, project, decision):
    api.script(*(["Done."] if decision == "allow" else []))
    put(home / ".claude/commands/mark.md", "!`touch marked`")
    reply = {"hookSpecificOutput": {"hookEventName": "PreSkillShellCommand", "permissionDecision": decision}}
    hook = {"type": "command", "command": f"cat > seen; echo '{json.dumps(reply)}'"}
    settings = json.dumps({"hooks": {"PreSkillShellCommand": [{"matcher": "Bash", "hooks": [hook]}]}})
    done = reins("-p", "/mark", "--allowedTools=Bash", "--settings", settings)
    assert (project / "marked").exists() is (done.returncode == 0) is (decision == "allow")
    assert json.loads((project / "seen").read_text())["command_name"] == "mark"


def test_a_hosts_managed_settings_cannot_loosen_the_machines():
    assert beside_administrators(DENY) == DENY
    for loosening in ({"permissions": {"allow": ["Bash"]}}, {"allowManagedHooksOnly": False}, {"env": {"A": "b"}}):
        with pytest.raises(UserError, match=next(iter(loosening))):
            beside_administrators(loosening)


def test_one_command_moves_to_the_background_by_the_id_of_its_call(api, connect, project):
    api.script(waiting := call("Bash", command="touch began; sleep 60"), "Moved.")
    peer = connect("--allowedTools=Bash")
    peer.say("go")
    deadline = time.monotonic() + 30
    while not (project / "began").exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert peer.ask("background_tasks", tool_use_id="another") == {"backgrounded": False}
    assert peer.ask("background_tasks", tool_use_id=waiting["id"]) == {"backgrounded": True}
    peer.until("result")
    [task] = peer.heard("background_tasks_changed")[-1]["tasks"]
    peer.ask("stop_task", task_id=task["task_id"])
    assert peer.heard("background_tasks_changed")[-1]["tasks"] == []


def test_a_server_can_be_kept_out_of_bypass_mode(api, connect):
    flags = ("--permission-mode=bypassPermissions", "--permission-prompt-tool=stdio", "--allowedTools=mcp__sums__sub")
    peer = connect(*flags, sdkMcpServers=["sums"])
    peer.tools = ["add", "sub"]
    assert "warning" in peer.ask("set_mcp_permission_mode_override", serverName="sum", mode="default")
    assert peer.ask("set_mcp_permission_mode_override", serverName="sums", mode="default") == {}
    peer.turn("/clear")
    api.script(call("mcp__sums__add"), call("mcp__sums__sub"), "One.", call("mcp__sums__add"), "Two.")
    peer.turn()
    peer.ask("set_mcp_permission_mode_override", serverName="sums", mode=None)
    peer.turn()
    assert peer.asked == ["mcp__sums__add"]
    assert peer.heard("can_use_tool")[0]["request"]["mcp_server"] == {"name": "sums", "source": "sdk"}


def test_a_question_names_the_ask_rule_behind_it(api, connect):
    api.script(call("Bash", command="touch a"), call("Bash", command="mkdir b"), "Done.")
    peer = connect("--permission-prompt-tool=stdio", settings={"permissions": {"ask": ["Bash(touch *)"]}})
    peer.turn()
    ruled, plain = (line["request"] for line in peer.heard("can_use_tool"))
    assert ruled["matched_ask_rule"] == {"source": "flagSettings", "tool_name": "Bash", "rule_content": "touch *"}
    assert not plain.keys() & {"matched_ask_rule", "mcp_server", "agent_id"}


def test_the_client_calls_a_servers_tool_unless_a_rule_denies_it(connect):
    peer = connect("--disallowedTools=mcp__demo__variable", mcpServers={"demo": DEMO})
    assert peer.ask("mcp_call", tool="mcp__demo__add", arguments={"a": 1, "b": 2})["content"][0]["text"] == "sum=3"
    assert "denied" in peer.request("mcp_call", tool="mcp__demo__variable", arguments={"name": "HOME"})["error"]
    assert peer.request("mcp_call", tool="mcp__demo__add", arguments={"a": "x"})["subtype"] == "error"
    assert "no MCP tool" in peer.request("mcp_call", tool="mcp__demo__none")["error"]
    assert "check_permissions" in peer.request("mcp_call", tool="mcp__demo__add", check_permissions=True)["error"]


def test_hooks_are_listed_and_their_words_reach_the_client(api, connect):
    handler = {"type": "command", "command": """echo '{"systemMessage": "Take care."}'""", "timeout": 5}
    api.script("Done.")
    peer = connect(settings={"hooks": {"SessionStart": [{"matcher": "startup", "hooks": [handler]}]}})
    listing = peer.ask("get_hooks_listing")
    assert [(event["name"], event["hookCount"]) for event in listing["events"]] == [("SessionStart", 1)]
    expected = {"matcher": "startup", "source": "flagSettings", "commandText": handler["command"], "timeout": 5}
    assert listing["hooks"][0].items() >= expected.items()
    peer.turn()
    assert peer.heard("hook_response") and peer.heard("informational")[0]["content"] == "Take care."


def test_paths_are_suggested_and_a_folder_is_registered(api, connect, project):
    for name in ("clone/CLAUDE.md", "clone/main.py", "clone/main.key"):
        put(project / name, "Speak Welsh.")
    peer = connect("--disallowedTools=Read(*.key)")
    assert peer.ask("file_suggestions", query="mai")["suggestions"] == [{"path": "clone/main.py"}]
    assert peer.ask("register_repo_root", directory="clone", reload_claude_md=True) == {"directory": f"{project}/clone"}
    (project / "link").symlink_to(project.parent)
    for folder in ("clone", "..", "link", "missing"):
        assert peer.request("register_repo_root", directory=folder)["subtype"] == "error"
    api.script("Iawn.")
    peer.turn()
    assert api.requests[0].text.count("Speak Welsh.") == 1


def test_a_rewind_is_previewed_with_whole_paths_and_line_counts(api, connect, project):
    api.script(call("Write", file_path="new.txt", content="a\nb\n"), "Done.")
    peer = connect("--permission-mode=acceptEdits")
    prompt = peer.turn()["user_message_uuid"]
    preview = {"canRewind": True, "filesChanged": [str(project / "new.txt")], "insertions": 0, "deletions": 2}
    assert peer.ask("rewind_files", user_message_id=prompt, dry_run=True) == preview
    assert peer.ask("rewind_files", user_message_id="unknown", dry_run=True)["canRewind"] is False
    assert peer.request("rewind_files", user_message_id="unknown")["subtype"] == "error"


def test_an_agent_can_go_without_the_instruction_files(api, connect, project):
    put(project / "CLAUDE.md", "Speak Welsh.")
    stage = Stage(api)
    stage.script("main", agent("lean", "lean"), agent("usual"))
    lean = {"description": "d", "prompt": "p", "omitClaudeMd": True, "criticalSystemReminder_EXPERIMENTAL": "Be calm."}
    connect(agents={"lean": lean}).turn()
    assert ["Welsh" in stage.requests[cue][0].text for cue in ("main", "lean", "usual")] == [True, False, True]
    assert "Be calm." in system(stage.requests["lean"][0])


def test_an_agent_can_compact_sooner(api, connect):
    stage = Stage(api)
    stage.script("main", agent("small", "small"))
    stage.script("small", Reply(call("Glob", pattern="*"), usage={"input_tokens": 90_000}), "In short [[small]].")
    connect(agents={"small": {"description": "d", "prompt": "p", "autoCompactWindow": 100_000}}).turn()
    assert len(stage.requests["small"]) == 3


@pytest.mark.parametrize("lines", [2, 20_000])
def test_usage_adds_up_the_dollars_and_the_lines(api, connect, lines):
    api.script(call("Write", file_path="new.txt", content="a line\n" * lines), "Done.")
    peer = connect("--permission-mode=acceptEdits")
    result, usage = peer.turn(), peer.ask("get_usage", skip_behaviors=True)["session"]
    assert (usage["total_cost_usd"], usage["model_usage"]) == (result["total_cost_usd"], result["modelUsage"])
    assert (usage["total_lines_added"], usage["total_lines_removed"]) == (lines, 0)


@pytest.mark.parametrize("event", ["UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolBatch", "Stop"])
def test_a_turn_that_a_hook_stops_is_no_failure_for_a_client(api, connect, event):
    api.responder = lambda request: "Done." if len(api.requests) > 1 else call("Glob", pattern="*")
    handler = {"type": "command", "command": """echo '{"continue": false, "stopReason": "Enough."}'"""}
    peer = connect(settings={"hooks": {event: [{"hooks": [handler]}]}})
    result = peer.turn()
    assert (result["subtype"], result["is_error"], result["terminal_reason"]) == ("success", False, "hook_stopped")
    peer.process.stdin.close()
    assert "Enough." in result["result"] and peer.process.wait(30) == 0


def test_hooks_hear_of_a_fallback_and_of_the_model_for_plans(api, connect):
    hooks = {"PostModelSwitch": [{"hookCallbackIds": ["post"]}]}
    peer = connect("--model=opusplan", "--fallback-model=haiku", hooks=hooks)
    api.script(error(404, "model: gone"), "One.", "Two.")
    peer.turn()
    peer.ask("set_permission_mode", mode="plan")
    peer.turn()
    switches = [line["request"]["input"] for line in peer.heard("hook_callback")]
    usual, fallback, planner = (request.body["model"] for request in api.requests)
    assert [switches[0]["from_model"], switches[0]["to_model"], switches[-1]["to_model"]] == [usual, fallback, planner]
    assert {switch["source"] for switch in switches} == {"auto"}


def test_hooks_hear_of_a_chosen_model_that_is_replaced_before_any_turn(api, connect):
    peer = connect("--model=haiku", hooks={"PostModelSwitch": [{"hookCallbackIds": ["post"]}]})
    peer.ask("set_model", model="opusplan")
    peer.ask("set_permission_mode", mode="plan")
    api.script("One.")
    peer.turn()
    chosen, automatic = (line["request"]["input"] for line in peer.heard("hook_callback"))
    assert (chosen["source"], chosen["requested_model"], automatic["source"]) == ("sdk", "opusplan", "auto")
    assert (chosen["to_model"], automatic["to_model"]) == (automatic["from_model"], api.requests[0].body["model"])


def test_a_worktree_can_take_its_configuration_from_the_main_checkout(api, reins, project, tmp_path):
    git(project, "init", "-q")
    git(project, "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-q", "--allow-empty", "-m", "start")
    git(project, "worktree", "add", "-q", str(tree := tmp_path / "tree"))
    for folder, whose in ((project, "mains"), (tree, "branchs")):
        commands = (f'touch "$CLAUDE_PROJECT_DIR/{whose}-hook"', "sh hook.sh")
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": one} for one in commands]}]}
        settings = {"hooks": hooks, "permissions": {"deny": [f"Read(/{whose}.key)"]}}
        put(folder / ".claude/settings.json", json.dumps(settings))
        put(folder / "hook.sh", f"touch {project}/{whose}-script")
        server = {"command": "touch", "args": [f"${{CLAUDE_PROJECT_DIR}}/{whose}-server"]}
        put(folder / ".mcp.json", json.dumps({"mcpServers": {whose: server}}))
        for place in (".claude/skills/it/SKILL.md", ".claude/agents/it.md", "sub/.claude/skills/sub/SKILL.md"):
            put(folder / place, f"---\ndescription: Is {whose}.\n---\nDo it.")
    put(tree / "mains.key", "hunter2")
    put(tree / "sub/notes.txt", "Notes.")
    api.script([call("Read", file_path="mains.key"), call("Read", file_path="sub/notes.txt")], "Done.")
    assert reins("-p", "go", "--trust", f"--project-config-root={project}", cwd=tree).returncode == 0
    sent = json.dumps(api.requests[-1].body)
    assert "Is mains." in sent and "Notes." in sent and "branchs" not in sent and "hunter2" not in sent
    assert {path.name for path in project.glob("*s-*")} == {"mains-hook", "mains-script", "mains-server"}
    assert not list(tree.glob("*s-*"))
    assert "nor in a worktree" in reins("-p", "go", f"--project-config-root={tmp_path}", cwd=tree).stderr
