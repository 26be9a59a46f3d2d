"""What hooks and the status line hear from the REPL."""

import json
import subprocess

from tests.extensions.test_hook_events import HIDE
from tests.extensions.test_hooks import lines, says, sh, specific
from tests.support.replies import call


def test_model_and_folder_commands_reach_hooks(api, start, project):
    (project.parent / "other").mkdir()
    hooks = {
        "PreModelSwitch": [sh(says(specific("PreModelSwitch", permissionDecision="ask")))],
        "DirectoryAdded": [sh("cat > added", "slash_command")],
    }
    terminal = start("--settings", json.dumps({"hooks": hooks}))
    terminal.send("/model haiku")
    terminal.answer("Switch to claude-haiku", "n")
    terminal.wait("The model is still")
    terminal.send("/add-dir ../other")
    terminal.until(lambda: lines(project / "added"))
    assert json.loads(lines(project / "added")[0])["directory"] == str(project.parent / "other")


def test_the_status_line_gets_its_fields(api, start, project):
    subprocess.run("git init -q; git remote add origin https://me:pw@git.test/team/app.git", shell=True, check=True)
    api.script(
        call("Write", file_path="a", content="1\n2\n"), call("Edit", file_path="a", old_string="2", new_string="3")
    )
    api.script("Done.")
    line = {"command": "cat >> facts; echo >> facts", "refreshInterval": 1}
    terminal = start("--permission-mode", "acceptEdits", "-n", "work", "--settings", json.dumps({"statusLine": line}))
    terminal.send("go")
    terminal.wait_idle("Done.")
    seen = len(lines(project / "facts"))
    terminal.until(lambda: len(lines(project / "facts")) > seen + 2)
    facts = json.loads(lines(project / "facts")[seen + 1])
    assert (facts["cost"]["total_lines_added"], facts["cost"]["total_lines_removed"]) == (3, 1)
    assert facts["cost"]["total_duration_ms"] > facts["cost"]["total_api_duration_ms"] > 0
    assert facts["workspace"]["repo"] == {"host": "git.test", "owner": "team", "name": "app"}
    assert (facts["session_name"], facts["workspace"]["added_dirs"], "vim" in facts) == ("work", [], False)
    assert facts["context_window"]["current_usage"]["output_tokens"] == facts["context_window"]["total_output_tokens"]


def test_in_a_worktree_the_status_lines_project_dir_is_still_where_reins_started(start, project):
    subprocess.run("git init -q; git commit -q --allow-empty -m first", shell=True, check=True)
    line = {"command": f"cat > {project}/new; mv {project}/new {project}/facts; echo shown"}
    start("-w", "side", "--settings", json.dumps({"statusLine": line})).wait("shown")
    facts, tree = json.loads((project / "facts").read_text()), str(project / ".claude/worktrees/side")
    assert (facts["workspace"]["project_dir"], facts["workspace"]["current_dir"]) == (str(project), tree)
    assert (facts["worktree"]["path"], facts["worktree"]["original_cwd"]) == (tree, str(project))


def test_settings_turn_off_the_status_line_and_auto_mode(start, project):
    settings = {"statusLine": {"command": "touch ran"}, "disableAllHooks": True, "disableAutoMode": "disable"}
    terminal = start("--permission-mode", "plan", "--settings", json.dumps(settings))
    terminal.wait("plan mode")
    terminal.press("\x1b[Z")
    terminal.wait_gone("plan mode")
    terminal.press("\x1b[Z")
    terminal.wait("accepts edits")
    assert "disableAutoMode" not in terminal.text and not (project / "ran").exists()


def test_the_screen_shows_only_what_a_display_hook_gives(api, start):
    api.script("A secret line.\n\nThe last secret")
    terminal = start("--settings", json.dumps({"hooks": {"MessageDisplay": [sh(HIDE)]}}))
    terminal.send("go")
    terminal.wait_idle("The last ***")
    assert "secret" not in terminal.text
    terminal.send("/hooks")
    terminal.wait("MessageDisplay")
