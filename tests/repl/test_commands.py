"""The slash commands."""

import json
import sys
from base64 import b64encode
from uuid import uuid4

from agent.core.session_index import project_folder
from agent.text import to_json
from tests.repl.terminal import ENTER, ESC, TAB, ctrl
from tests.support.replies import Hold, Reply, call


def talk(terminal, prompt, answer):
    terminal.send(prompt)
    terminal.wait_idle(answer)


def test_completion_help_and_a_slip(api, start):
    api.script("Wrote it.")
    terminal = start()
    terminal.type("/con")
    terminal.wait("❯ /context")
    terminal.press(ENTER)
    terminal.wait("System prompt")
    talk(terminal, "/help", "Next permission mode")
    talk(terminal, "/reload-plugins", "Reins has no /reload-plugins. Plugins load")
    terminal.press(ctrl("u"))
    talk(terminal, "/stauts", "Did you mean /status?")
    assert terminal.cursor_line == "› /stauts"
    for key in (ctrl("u"), "/ini", TAB, ENTER):
        terminal.press(key)
    terminal.wait_idle("Wrote it.")
    assert "CLAUDE.md" in api.requests[0].last_text


def test_clear_rename_and_resume(api, start, project):
    (project / "a.txt").write_text("text")
    hold = Hold()
    api.script(call("Read", file_path="a.txt"), Reply("About apples.", fault=hold), "About pears.", "Apples again.")
    terminal = start()
    terminal.send("apples")
    terminal.until(hold.reached.is_set)
    for text in ("/rename the orchard", "/clear", "pears"):
        terminal.send(text)
    hold.release()
    terminal.wait_idle("About pears.")
    assert b"apples" not in api.requests[2].raw
    terminal.send("/resume")
    terminal.answer("Resume a conversation", ["orch", ENTER])
    terminal.until(lambda: terminal.text.count("About apples.") == terminal.text.count("● Read a.txt") == 2)
    talk(terminal, "more", "Apples again.")
    assert b"About apples." in api.requests[3].raw and b"pears" not in api.requests[3].raw
    terminal.send("/exit")
    assert terminal.ended() == 0
    picking = start("--resume", ready=False)
    picking.answer("Resume a conversation", ["pears", ENTER])
    picking.wait_idle("About pears.")


def test_a_resumed_conversation_has_its_diffs_and_all_its_messages(api, reins, start, project):
    (project / "a.txt").write_text("one\ntwo\n")
    reads = [call("Read", file_path=f"none-{number}") for number in range(220)]
    changes = [
        call("Edit", file_path="a.txt", old_string="two", new_string="2"),
        call("Write", file_path="b", content="new"),
    ]
    api.script(reads, [call("Read", file_path="a.txt"), *changes], "Changed.", "The gist.")
    reins("-p", "the first words", "--permission-mode", "acceptEdits")
    terminal = start("--continue")
    terminal.wait("Changed.")
    assert "● Read a.txt  2 lines\n\n● Edit a.txt  +1 -1\n  1   one\n  2 - two\n  2 + 2" in terminal.text
    assert "● Write b  +1\n  1 + new" in terminal.text and "the first words" not in terminal.text
    terminal.press(ctrl("o"))
    terminal.wait("q close")
    terminal.press("g")
    terminal.wait("› the first words")

    reins("-p", "/compact", "--continue")
    terminal = start("--continue")
    terminal.wait("goes on from a summary")
    terminal.press(ctrl("o"))
    terminal.wait("The gist.")


def test_the_picker_also_offers_claude_codes_conversations(start, home, project):
    records = [
        {"type": "user", "uuid": "1", "message": {"content": "Why is it slow?"}},
        {"type": "assistant", "uuid": "2", "parentUuid": "1", "message": {"content": "It sorts twice."}},
        {"type": "ai-title", "aiTitle": "Slow start"},
    ]
    (folder := project_folder(home / ".claude", project)).mkdir(parents=True)
    (folder / f"{uuid4()}.jsonl").write_bytes(b"\n".join(map(to_json, records)))
    terminal = start()
    terminal.send("/resume")
    terminal.answer("Slow start Claude Code just now", ENTER)
    terminal.wait("› Why is it slow?\n\nIt sorts twice.")


def test_model_effort_compact_and_cost(api, start):
    api.script("Hello.", "The summary.", "Going on.")
    terminal = start()
    talk(terminal, "/compact", "nothing to compact")
    terminal.send("/model")
    terminal.answer("per million", "1")
    talk(terminal, "/effort low", "opus-5-6 low")
    talk(terminal, "hi", "Hello.")
    assert api.requests[0].body["model"] == "claude-opus-5-6"
    assert api.requests[0].body["output_config"]["effort"] == "low"
    talk(terminal, "/compact the greeting", "Compacted")
    talk(terminal, "next", "Going on.")
    assert "the greeting" in api.requests[1].last_text and b"The summary." in api.requests[2].raw
    talk(terminal, "/cost", "300 in")


def test_rules_and_folders_change_what_may_run(api, start, home):
    (home / "library").mkdir()
    (home / "library/a.txt").write_text("from the library")
    touch, read = call("Bash", command="touch x"), call("Read", file_path=str(home / "library/a.txt"))
    api.script([touch, read], "Tried.")
    terminal = start()
    terminal.send("/permissions deny Bash(touch *)")
    terminal.answer("Where should", "3")
    talk(terminal, "/add-dir ~/nowhere", "There is no folder")
    talk(terminal, "/add-dir ~/library", "may also work in")
    talk(terminal, "try", "Tried.")
    assert api.result(touch).is_error and "from the library" in api.result(read).text
    terminal.send("/permissions")
    terminal.wait("  deny  Bash(touch *)")
    talk(terminal, "/permissions remove Bash(touch *)", "Removed")
    assert json.loads((home / ".reins/settings.json").read_text())["permissions"]["deny"] == []


def test_copy_export_and_memory(api, start, project):
    api.script("Run:\n\n```sh\nmake all\n```")
    terminal = start(env={"SSH_TTY": "/dev/null", "EDITOR": "echo Be brief. >"})
    talk(terminal, "how?", "make all")
    talk(terminal, "/copy code", "copy 1 line")
    assert b"\x1b]52;c;" + b64encode(b"make all") + b"\x07" in terminal.output
    talk(terminal, "/export talk.md", "Saved the conversation")
    talk(terminal, "/export talk.md", "exists already")
    assert "## You\n\nhow?\n\n## Reins\n\nRun:\n\n```sh\nmake all\n```\n" in (project / "talk.md").read_text()
    terminal.send("/memory")
    terminal.answer("Edit an instruction file", "1")
    terminal.wait_idle("Saved CLAUDE.md")
    assert (project / "CLAUDE.md").read_text() == "Be brief.\n"


def test_memory_edits_the_models_notes(api, start):
    api.script("Noted.")
    terminal = start(env={"EDITOR": "echo Use pnpm. >"})
    terminal.send("/memory")
    terminal.answer("the model's notes", "4")
    terminal.wait_idle("Saved Memory")
    talk(terminal, "go", "Noted.")
    assert "Use pnpm." in json.dumps(api.requests[0].body["messages"])


def test_status_config_and_doctor_show_no_secret(start):
    secrets = {
        "env": {"TOKEN": "hunter2"},
        "notificationWebhook": "http://127.0.0.1/hunter2",
        "pluginConfigs": {"tidy@shop": {"options": {"token": "hunter2"}}},
    }
    terminal = start("--settings", json.dumps(secrets | {"colour": "red"}))
    talk(terminal, "/status", "ANTHROPIC_API_KEY")
    talk(terminal, "/config show", "TOKEN")
    talk(terminal, "/doctor", "colour in --settings is not known")
    assert b"hunter2" not in terminal.output and b"sk-ant" not in terminal.output


def test_diff_undo_and_redo_cover_what_a_command_did(api, start, project):
    (project / "a.txt").write_text("old\n")
    api.script(call("Bash", command="echo new > a.txt; echo made > b.txt; mkdir c; touch c/d"), "Changed.")
    terminal = start("--dangerously-skip-permissions")
    talk(terminal, "change", "Changed.")
    talk(terminal, "/diff", "changed a.txt  +1 -1\n  1 - old\n  1 + new")
    terminal.until(lambda: terminal.text.count("created c/d") == 2)
    assert "(folder)" not in terminal.text
    (project / "b.txt").write_text("mine\n")
    terminal.send("/undo")
    terminal.answer("Restore the files", "y")
    terminal.answer("1 file changed after", ENTER)
    terminal.wait_idle("Left b.txt as it is")
    assert [(project / name).read_text() for name in ("a.txt", "b.txt")] == ["old\n", "mine\n"]
    terminal.send("/redo")
    terminal.answer("Restore the files", "y")
    terminal.until(lambda: (project / "a.txt").read_text() == "new\n")


def test_two_escapes_rewind_files_and_conversation(api, start, project):
    api.script("First.", call("Write", file_path="new/a.txt", content="text\n"), "Second.", "Third.")
    terminal = start("--permission-mode", "acceptEdits")
    talk(terminal, "one", "First.")
    talk(terminal, "write it", "Second.")
    terminal.press(ESC + ESC)
    terminal.answer("write it  changed 1 file", ENTER)
    terminal.wait('Go back to before "write it"')
    terminal.answer("1 - text", "1")
    terminal.wait_idle("no longer counts")
    assert terminal.cursor_line == "› write it" and not (project / "new").exists()
    talk(terminal, " again", "Third.")
    assert b"First." in api.requests[-1].raw and b"Second." not in api.requests[-1].raw


SERVER = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    hello["serverInfo"] = {"name": "weather", "version": "1"}
    results = {"initialize": hello, "tools/list": {"tools": [{"name": "forecast", "inputSchema": {"type": "object"}}]}}
    result = results.get(asked["method"])
    body = {"result": result} if result else {"error": {"code": -32601, "message": ""}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"]} | body), flush=True)
"""


def test_a_skill_that_was_just_written_is_listed_and_runs(api, start, home):
    api.script("Shipped.")
    terminal = start()
    (folder := home / ".claude/commands").mkdir(parents=True)
    (folder / "ship.md").write_text("Send out $ARGUMENTS")
    talk(terminal, "/ship the fix", "Shipped.")
    assert "Send out the fix" in api.requests[0].last_text
    (folder / "tidy.md").write_text("Tidies up")
    talk(terminal, "/skills", "Tidies up")


def test_a_skill_that_is_written_during_a_turn_runs_in_it(api, start, home, project):
    api.script(call("Bash", command="touch began; until [ -e go ]; do sleep 0.02; done"), "Shipped.")
    terminal = start("--allowedTools=Bash")
    terminal.send("work")
    terminal.until((project / "began").exists)
    (folder := home / ".claude/commands").mkdir(parents=True)
    (folder / "ship.md").write_text("Send out $ARGUMENTS")
    terminal.send("/ship the fix")
    terminal.wait("1 queued")
    (project / "go").touch()
    terminal.wait_idle("Shipped.")
    assert "Send out the fix" in api.requests[1].last_text


def test_servers_hooks_skills_and_the_sandbox_are_listed(start, home):
    (home / ".claude/skills/tidy").mkdir(parents=True)
    (home / ".claude/skills/tidy/SKILL.md").write_text("---\ndescription: Tidies up\n---\nTidy.")
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ~/began"}]}]}}
    servers = {"mcpServers": {"weather": {"command": sys.executable, "args": ["-c", SERVER]}}}
    terminal = start("--settings", json.dumps(hooks), "--mcp-config", json.dumps(servers))
    terminal.until((home / "began").exists)
    talk(terminal, "/hooks", "touch ~/began")
    talk(terminal, "/skills", "Tidies up")
    talk(terminal, "/agents", "general-purpose")
    talk(terminal, "/sandbox", "The sandbox is off")
    terminal.send("/mcp")
    terminal.answer("MCP servers", "1")
    terminal.answer("Reconnect", "1")
    terminal.wait_idle("weather: connected, 1 tool")
    terminal.send("/mcp")
    terminal.answer("❯ 1. weather", "1")
    terminal.answer("Turn it off", "2")
    terminal.wait_idle("weather: disabled")


def test_a_long_usage_is_whole_in_the_help_and_keeps_the_menu_in_line(start):
    terminal = start(columns=80)
    terminal.type("/rev")
    terminal.wait("Look for security")
    code, security = sorted(row for row in terminal.screen.splitlines() if "-review " in row)
    assert code.index("Review changes") == security.index("Look for security")
    terminal.press(ctrl("u"))
    talk(terminal, "/help", "[--comment] [what]")
