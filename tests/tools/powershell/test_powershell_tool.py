"""The tool, hooks, skills and `!`, with the real pwsh."""

import json
import os
import shutil

import pytest

from tests.repl.terminal import Terminal
from tests.support.replies import call
from tools.powershell.tool import PowerShell

pytestmark = pytest.mark.skipif(not shutil.which("pwsh"), reason="needs pwsh")
ON = {"CLAUDE_CODE_USE_POWERSHELL_TOOL": "1", "POWERSHELL_TELEMETRY_OPTOUT": "1"}


def test_a_command_runs_unaltered_and_only_its_location_carries_over(use, workspace, project):
    (project / "sü b").mkdir()
    text = "cd 'sü b'; $a = 'é\"😀'; $a; $env:B = 1; gci env:REINS_C*; [pscustomobject]@{ Size = 7 } # end"
    assert use(PowerShell, command=text).text.split() == ['é"😀', "Size", "----", "7"]
    assert workspace.cwd == project / "sü b"
    assert use(PowerShell, command='"[$a$env:B]"; cd /').text == f"[]\nShell cwd was reset to {project}"


@pytest.mark.parametrize(
    ("command", "start", "part"),
    [
        ("[pscustomobject]@{ Size = 7 }; sh -c 'exit 3'", "Exit code 3", "Size"),
        ("[pscustomobject]@{ Size = 7 }; exit 4", "Exit code 4", "Size"),
        ("gc missing.txt", "Exit code 1", "Cannot find path"),
        ("throw 'no luck'", "Exit code 1", "no luck"),
        ("ni made; 1 |", "Exit code 1", "empty pipe element"),
        ("Read-Host name", "Exit code 1", "NonInteractive"),
    ],
)
def test_failures(use, project, command, start, part):
    result = use(PowerShell, command=command)
    assert result.is_error and result.text.startswith(start) and part in result.text
    assert "\x1b" not in result.text and "_reins" not in result.text and not (project / "made").exists()


def test_a_script_goes_on_after_an_error_and_leaves_no_file(use, workspace, tmp_path):
    (tmp_path / "temp").mkdir()
    workspace.env["TMPDIR"] = str(tmp_path / "temp")
    result = use(PowerShell, command="no-such-program; 6 * 7; exit 0")
    assert not result.is_error and "not recognized" in result.text and result.text.endswith("42")
    assert not list(tmp_path.glob("temp/tmp*"))


def test_no_match_is_no_failure(use, project):
    (project / "a").touch()
    result = use(PowerShell, command="grep x a")
    assert (result.is_error, result.text) == (False, "Exit code 1")


def test_a_timeout_kills_and_a_background_task_reports(use, workspace, runner):
    assert "timed out" in use(PowerShell, command="Start-Sleep 60", timeout=300).text
    task = workspace.tasks.find(use(PowerShell, command="6 * 7", run_in_background=True).data["backgroundTaskId"])
    runner.run(workspace.tasks.wait(task.id))
    assert (task.status, task.output_file.read_text()) == ("completed", "42\n")


def test_through_the_loop_under_its_rules(api, reins, project):
    (project / "keep").touch()
    commands = ['ni made | Out-Null; "key:$env:ANTHROPIC_API_KEY."', "gci keep | % { DEL $_ }", "make"]
    calls = [call("PowerShell", command=command) for command in commands]
    api.script(*calls, "Done.")
    rules = ["--allowedTools", "PowerShell(New-Item *)", "--disallowedTools", "PowerShell(Remove-Item *)"]
    assert reins("-p", "go", *rules, env=ON).returncode == 0
    ran, denied, unasked = (api.result(each).text for each in calls)
    assert ran == "key:." and "blocked by" in denied and "needs approval" in unasked
    assert (project / "made").exists() and (project / "keep").exists()


def test_it_is_off_until_asked_for(api, reins):
    api.script(attempt := call("PowerShell", command="1"), "Done.")
    reins("-p", "go")
    assert "no tool named PowerShell" in api.result(attempt).text


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_the_sandbox_confines_it(api, reins, project, home):
    (project / ".gitignore").write_text("build\n")
    (project / "build").mkdir()
    (project / "build/a").touch()
    write = call("PowerShell", command=f"[IO.File]::WriteAllText('in', 1); [IO.File]::WriteAllText('{home}/out', 1)")
    remove = call("PowerShell", command="ri build -Recurse")
    api.script(write, remove, "Done.")
    reins("-p", "go", "--settings", json.dumps({"sandbox": {"enabled": True}}), env=ON)
    if "cannot start" in api.result(write).text:
        pytest.skip("the sandbox cannot start here")
    assert (project / "in").exists() and not (home / "out").exists(), api.result(write).text
    assert "undo cannot bring back" in api.result(remove).text and (project / "build/a").exists()


def test_a_hook_runs_in_powershell_without_the_tool(api, reins, project):
    script = (
        "$call = [Console]::In.ReadToEnd() | ConvertFrom-Json; "
        '[Console]::Error.Write("no $($call.tool_input.pattern) in ${CLAUDE_PROJECT_DIR}"); exit 2'
    )
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "shell": "powershell", "command": script}]}]}
    api.script(search := call("Glob", pattern="é*"), "Done.")
    reins("-p", "go", "--settings", json.dumps({"hooks": hooks}), env={"POWERSHELL_TELEMETRY_OPTOUT": "1"})
    assert api.result(search).text.endswith(f"no é* in {project}")


def test_a_skill_runs_its_commands_in_powershell(api, reins, home):
    (home / ".claude/skills/sum").mkdir(parents=True)
    (home / ".claude/skills/sum/SKILL.md").write_text("---\nshell: powershell\n---\nIt is !`Write-Output (40 + $0)`.")
    api.script("Done.")
    assert reins("-p", "/sum 2", env=ON).returncode == 0
    assert "It is 42." in json.dumps(api.requests[0].body)


def test_the_default_shell_takes_the_users_own_commands(api):
    terminal = Terminal("--settings", '{"defaultShell": "powershell"}', env={**os.environ, **api.env, **ON})
    try:
        terminal.wait("% con")
        terminal.send('!"sum $(40 + 2)"')
        terminal.wait("sum 42")
    finally:
        terminal.close()
