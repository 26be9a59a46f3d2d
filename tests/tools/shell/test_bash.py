import asyncio
import shutil
from pathlib import Path
from shlex import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from permissions import Policy
from tests.tools.shell.waiting import is_alive, pid_in, until
from tools.base import Call
from tools.files.edit import Edit
from tools.shell.bash import Bash, BashInput
from tools.shell.task_tools import TaskOutput, TaskStop
from tools.workspace import Workspace


@pytest.fixture
def bash(use):
    return lambda command, **options: use(Bash, command=command, **options)


@pytest.fixture(params=["bash", "zsh"])
def each_shell(request, workspace):
    workspace.env["SHELL"] = shutil.which(request.param) or pytest.skip(f"{request.param} is not installed")


def test_streams_are_merged_in_order(bash, each_shell):
    result = bash("echo a; echo b >&2; echo c # it's a comment")
    assert result.data == {"stdout": "a\nb\nc", "stderr": "", "interrupted": False, "isImage": False}


def test_a_failure_starts_with_its_status(bash, each_shell):
    result = bash("echo out; exit 173")
    assert (result.is_error, result.text) == (True, "Exit code 173\nout")
    assert bash('echo "unclosed').is_error
    assert bash("-x").text.startswith("Exit code 127")


@pytest.mark.parametrize(
    ("command", "fails"),
    [("echo a | grep b", False), ("diff <(echo a) <(echo b)", False), ("false && grep a f", True), ("grep a f", True)],
)
def test_exit_one_is_an_answer_from_some_programs(bash, command, fails):
    assert bash(command).is_error == fails


@settings(max_examples=25)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_any_text_reaches_the_shell_unaltered(bash, each_shell, project, text):
    assert not bash(f"printf %s {quote(text)} > out").is_error
    assert (project / "out").read_bytes() == text.encode()


def test_a_command_may_be_longer_than_one_argument(bash, each_shell, project):
    body = "é$x`y`😀\n" * 25_000
    assert not bash(f"cat > out <<'EOF'\n{body}EOF").is_error
    assert (project / "out").read_text() == body


def test_impossible_commands_are_refused(bash):
    assert "NUL" in bash("echo a\0b").text
    assert "longer than this system can start" in bash(": " + "x" * 8_000_000).text
    assert "positive" in bash("true", timeout=-1).text


def test_the_command_sees_nothing_of_the_wrapper(bash, each_shell):
    assert bash("cat; echo $#; env | grep -c ^REINS_; ps -o args= -p $$ | grep -c needle; true").text == "0\n0\n0"
    assert bash("set -x; true").text.count("\n") == 0


@pytest.mark.parametrize("command", ["cd 'a b'", "cd 'a b' && false", "cd 'a b'; exit 3", "trap : EXIT; cd 'a b'"])
def test_cd_carries_over(bash, each_shell, project, command):
    (project / "a b").mkdir()
    bash(command)
    assert bash("pwd").text == f"{project}/a b"


def test_variables_and_subshells_do_not(bash, project):
    bash("mkdir sub; export KEPT=1; (cd sub; exit)")
    assert bash('echo "$PWD$KEPT"').text == str(project)


def test_cd_is_kept_only_in_working_directories(bash, workspace, project, home):
    (project / "link").symlink_to(home)
    assert bash("cd link").text == f"Shell cwd was reset to {project}"
    workspace.policy.directories.append(home)
    bash("cd link")
    assert workspace.cwd == home


def test_cd_can_be_turned_off(bash, workspace, project):
    workspace.env["CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR"] = "1"
    bash("mkdir sub; cd sub")
    assert workspace.cwd == project


def test_a_subagent_has_the_aliases_and_keeps_no_cd(use, workspace, project, home, sync_cleanup):
    (home / ".bashrc").write_text("echo once >> ~/loads; alias down='cd sub'")
    use(Bash, command="mkdir sub")
    child = Workspace(project, workspace.env, Policy(root=project, home=home), workspace.journal, parent=workspace)
    sync_cleanup.append(child.cleanup)
    assert use(Bash(child), command="down; pwd").text == f"{project}/sub\nShell cwd was reset to {project}"
    assert (child.cwd, (home / "loads").read_text()) == (project, "once\n")


def test_a_command_meant_for_a_vanished_folder_does_not_run_elsewhere(bash, project):
    bash("touch precious; mkdir gone; cd gone")
    (project / "gone").rmdir()
    assert "did not run" in bash("rm -f *").text
    assert bash("ls").text == "precious"
    bash("mkdir gone; cd gone")
    assert "reset" in bash("rmdir ../gone").text


def test_env_files_are_read_before_every_command(bash, each_shell, workspace, home):
    workspace.env["CLAUDE_ENV_FILE"] = str(home / "my env")
    workspace.shell.env_files.append(str(home / "hook"))
    assert bash("echo ${A-none}").text == "none"
    (home / "my env").write_text("export A=1 B=1")
    (home / "hook").write_text("export B=2")
    assert bash("printenv A B").text == "1\n2"


def test_cloud_keys_are_scrubbed_on_request(bash, workspace):
    workspace.env |= {"AWS_SECRET_ACCESS_KEY": "sample", "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB": "1"}
    assert "sample" not in bash("env").text


def test_git_opens_no_editor(bash):
    result = bash("git init -q; git config core.editor 'touch opened;:'; git commit --allow-empty; ls")
    assert "empty commit message" in result.text and "opened" not in result.text


def test_a_timeout_kills_and_keeps_the_output(bash):
    result = bash("echo before; trap '' TERM; sleep 60; echo after", timeout="400")
    assert (result.is_error, result.text) == (True, "The command timed out after 0.4 s and was killed.\nbefore")


@pytest.mark.parametrize(
    ("env", "asked", "background", "seconds"),
    [
        ({}, None, False, 120),
        ({}, 10**9, False, 600),
        ({}, None, True, 600),
        ({}, 10**9, True, 7200),
        ({"BASH_DEFAULT_TIMEOUT_MS": "900000"}, None, False, 900),
        ({"BASH_MAX_TIMEOUT_MS": "1000"}, None, False, 1),
    ],
)
def test_time_limits(workspace, env, asked, background, seconds):
    workspace.env |= env
    assert workspace.shell.runner.seconds(asked, background) == seconds


def test_long_output_shows_both_ends_and_is_saved(bash, workspace):
    result = bash("seq 20000")
    assert result.text.startswith("1\n2\n") and result.text.endswith("\n20000") and len(result.text) < 5000
    assert Path(result.data["persistedOutputPath"]).read_text().split() == [str(n) for n in range(1, 20001)]
    workspace.env["BASH_MAX_OUTPUT_LENGTH"] = "999999"
    assert "persistedOutputPath" not in bash("seq 20000").data
    assert "persistedOutputPath" in bash("seq 30000").data


def test_viewing_a_file_allows_an_edit(bash, use, project):
    (project / "f.txt").write_text("old")
    edit = {"file_path": "f.txt", "old_string": "old", "new_string": "new"}
    bash("cat f.txt | cat")
    assert use(Edit, **edit).is_error
    assert bash("cat f.txt").read == [project / "f.txt"]
    assert not use(Edit, **edit).is_error


def test_only_harmless_commands_run_side_by_side(bash, workspace):
    tool = Bash(workspace)
    bash("true")
    assert [tool.is_read_only(BashInput(c)) for c in ("ls", "cd sub", "touch a")] == [True, False, False]


def test_an_ampersand_child_runs_on_until_the_session_ends(bash, runner, workspace, project):
    pid = int(bash("(until [ -e go ]; do sleep 0.02; done; seq 50000 && touch wrote; exec sleep 60) & echo $!").text)
    (project / "go").touch()
    runner.run(until((project / "wrote").exists))
    runner.run(workspace.cleanup.aclose())
    runner.run(until(lambda: not is_alive(pid)))


def test_a_background_task_reports_its_end(bash, use, workspace, project):
    news = []
    workspace.tasks.on_news = news.append
    started = bash("cd /; until [ -e $OLDPWD/go ]; do sleep 0.02; done; echo done; exit 4", run_in_background=True)
    task_id = started.data["backgroundTaskId"]
    assert use(TaskOutput, task_id=task_id, block=False).data["retrieval_status"] == "not_ready"
    assert use(TaskOutput, task_id=task_id, timeout=10).data["retrieval_status"] == "timeout"
    bash("touch go")
    assert use(TaskOutput, task_id=task_id).text == f"Task {task_id}: failed. Exit code 4\ndone"
    assert "Exit code 4" in news[0] and workspace.cwd == project
    assert "not running" in use(TaskStop, task_id=task_id).text


def test_task_output_shows_the_latest_of_much(bash, use):
    text = use(TaskOutput, task_id=bash("seq 50000", run_in_background=True).data["backgroundTaskId"]).text
    assert "left out" in text and text.endswith("50000") and len(text) < 31_000


@pytest.mark.parametrize("field", ["task_id", "shell_id"])
def test_a_task_can_be_stopped(bash, use, runner, project, field):
    task_id = bash("sleep 60 & echo $! > pid; wait", run_in_background=True).data["backgroundTaskId"]
    pid = runner.run(pid_in(project / "pid"))
    assert use(TaskStop, **{field: task_id}).data["task_type"] == "local_bash"
    runner.run(until(lambda: not is_alive(pid)))
    assert use(TaskStop).is_error and use(TaskStop, task_id="other").is_error


def test_tasks_count_as_stopped_when_the_session_ends(bash, runner, workspace):
    task_id = bash("sleep 60", run_in_background=True).data["backgroundTaskId"]
    runner.run(workspace.cleanup.aclose())
    assert workspace.tasks.find(task_id).status == "stopped"


@pytest.mark.anyio
async def test_output_is_live_and_a_command_can_move_to_the_background(workspace, project):
    shown, shell = [], workspace.shell
    command = "echo early; until [ -e go ]; do sleep 0.02; done; echo late"
    running = asyncio.create_task(Bash(workspace).run(BashInput(command), Call("1", shown.append)))
    await until(lambda: shown)
    assert shell.runner.move_to_background()
    task = workspace.tasks.find((await running).data["backgroundTaskId"])
    assert not shell.runner.move_to_background()
    (project / "go").touch()
    await workspace.tasks.wait(task.id)
    assert (shown, task.status, task.output_file.read_text()) == (["early\n"], "completed", "early\nlate\n")


@pytest.mark.anyio
async def test_a_cancel_ends_the_command(workspace, project):
    running = asyncio.create_task(Bash(workspace).run(BashInput("trap '' TERM; echo $$ > pid; yes"), Call("1")))
    pid = await pid_in(project / "pid")
    running.cancel()
    await asyncio.wait([running])
    await until(lambda: not is_alive(pid))


@pytest.mark.parametrize(
    "command",
    [
        "grep a ${absent:?}",
        "grep a $((1/0))",
        "cd absent 2>/dev/null || exit 1; grep a f",
        "set -ue; false; grep a f",
        "no-such-program | grep a",
    ],
)
def test_an_error_of_the_shell_is_no_empty_search(bash, each_shell, command):
    assert bash(command).is_error


def test_a_glob_that_matches_nothing_is_passed_on(bash, each_shell, project):
    (project / "a.py").write_text("needle\n")
    assert bash("grep -r needle --include=*.py .; echo a[b x?y").text == "./a.py:needle\na[b x?y"
    assert not bash("grep -r absent --include=*.py .").is_error


def test_a_progress_bar_leaves_its_last_frame(bash, use):
    command = r"printf '\033[32mgo\033[0m\n'; printf 'step %s\r' $(seq 20000)"
    assert bash(command).text == "go\nstep 20000"
    task_id = bash(command, run_in_background=True).data["backgroundTaskId"]
    assert use(TaskOutput, task_id=task_id).data["task"]["output"] == "go\nstep 20000"


def test_a_watched_background_command_has_only_the_limit_that_it_asks_for(workspace, use):
    workspace.tasks.are_watched = True
    assert "until it ends or is stopped" in use(Bash, command="sleep 30", run_in_background=True).text
    assert "for at most 3 h" in use(Bash, command="sleep 30", run_in_background=True, timeout=10_800_000).text
    assert "timed out" in use(Bash, command="sleep 30", timeout=50).text


def test_a_background_time_limit_is_named_when_it_strikes(workspace, use, runner):
    task = use(Bash, command="sleep 30", run_in_background=True, timeout=50).data["backgroundTaskId"]
    runner.run(workspace.tasks.wait(task))
    assert "after 0.05 s and was killed. That was its time limit" in workspace.tasks.find(task).summary
