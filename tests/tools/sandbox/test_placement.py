"""Where a command runs, and when the user is asked."""

import fcntl
import subprocess

import pytest

from tests.tools.shell.waiting import until
from tools.base import Call, ToolError
from tools.sandbox import namespace
from tools.shell.bash import Bash, BashInput
from tools.workspace import Workspace


@pytest.fixture
def access(bubblewrap, configure, runner, workspace):
    return lambda command, **options: runner.run(Bash(workspace).access(BashInput(command, **options)))


@pytest.fixture
def broken(monkeypatch):
    monkeypatch.setattr(namespace, "system_program", lambda name, env: None)


def test_auto_mode_turns_it_on_and_off(bash, access, configure, workspace):
    configure(enabled=False)
    workspace.policy.mode = "auto"
    assert access("make").sandboxed and bash("touch ~/a").is_error
    workspace.policy.mode = "default"
    assert not access("make").sandboxed and not bash("touch ~/a").is_error


def test_a_call_approved_for_the_sandbox_stays_there(access, configure, runner, workspace):
    access("touch ~/a")
    configure(enabled=False)
    assert runner.run(Bash(workspace).run(BashInput("touch ~/a"), Call("1"))).is_error


def test_prompts_can_be_kept(bash, access, configure):
    configure(autoAllowBashIfSandboxed=False)
    assert not access("make").sandboxed and bash("touch ~/a").is_error


def test_leaving_always_asks_or_is_ignored(bash, access, configure, workspace):
    workspace.policy.mode = "bypassPermissions"
    assert "outside the sandbox" in access("ls", unsandboxed=True).must_ask
    assert not bash("touch ~/a", dangerouslyDisableSandbox=True).is_error
    configure(allowUnsandboxedCommands=False)
    assert bash("touch ~/b", dangerouslyDisableSandbox=True).is_error


@pytest.mark.parametrize(
    ("command", "inside"),
    [("docker", False), ("docker ps | head", False), ("docker ps; ./script", True), ("dockerd", True), ("ls", True)],
)
def test_an_excluded_command_takes_no_other_program_out(access, configure, command, inside):
    configure(excludedCommands=["docker"])
    assert (access(command).sandboxed, access(command).must_ask) == (inside, "")


def test_without_bubblewrap_nothing_runs_outside_unasked(broken, access, configure, workspace):
    assert "cannot start: bubblewrap is not installed" in access("ls").must_ask
    configure(failIfUnavailable=True)
    with pytest.raises(ToolError, match="No command can run"):
        access("ls")
    configure(enabled=False)
    workspace.policy.mode = "auto"
    assert not access("make").sandboxed


def test_a_subagent_is_confined_with_its_parent(bash, use, configure, workspace, project, sync_cleanup):
    configure(enabled=False)
    workspace.policy.mode = "auto"
    child = Workspace(
        project,
        workspace.env,
        workspace.policy.fork(mode="acceptEdits"),
        workspace.journal,
        parent=workspace,
        sandbox_settings=workspace.sandbox_settings,
    )
    sync_cleanup.append(child.cleanup)
    assert use(Bash(child), command="touch ~/a").is_error
    assert use(Bash(child), command="echo $TMPDIR").text == bash("echo $TMPDIR").text


def test_aliases_and_statuses_work_inside(bash, home):
    (home / ".bashrc").write_text("alias go='step_$(echo a)'\nstep_a() { echo hi; return 5; }")
    assert bash("go").text == "Exit code 5\nhi"


@pytest.mark.parametrize("ending", ["timeout", "session"])
def test_confined_children_are_ended(bash, runner, workspace, project, ending):
    holder = "setsid flock lock sh -c 'touch held; exec sleep 60' & until [ -e held ]; do sleep 0.01; done"
    if ending == "timeout":
        assert "timed out" in bash(f"{holder}; wait", timeout=700).text
    else:
        bash(holder)
        assert not is_free(project / "lock")
        runner.run(workspace.cleanup.aclose())
    runner.run(until(lambda: is_free(project / "lock")))


def is_free(lock):
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@pytest.mark.parametrize("repository", [True, False])
def test_deletions_that_undo_cannot_cover_ask(access, write, workspace, repository):
    write("data/rows", "src/a.py", "logs/today.log", "logs/README", "../home/notes")
    write(".gitignore", text="data/\n*.log\n")
    workspace.policy.directories.append(workspace.policy.home)
    if repository:
        subprocess.run(["git", "init", "-q"], check=True)
    asking = [
        *("rm -rf data", "rm data/rows", "cd logs && rm *", "rm -r logs/", "sh -c '/bin/rm -r -- data'", "rm ~/notes"),
        *("git clean -fdx", "git -C logs clean -X -f", "rm -r $(cat list)", "find data -delete"),
        "find . -name '*.log' -exec rm {} +",
    ]
    quiet = ["rm -r src", "rm -f absent", "git clean -fd", "git clean -nx", "echo rm -r data", "find src -delete"]
    quiet += ['rm -r "$TMPDIR/out"', 'd=$(mktemp -d); make -C "$d"; rm -rf "$d"']
    asking += ["TMPDIR=data; rm -r $TMPDIR"]
    assert [command for command in asking + quiet if access(command).must_ask] == asking
    assert bool(access("rm -rf .git").must_ask) == repository


def test_deletions_in_other_writable_places_ask(access, configure, write, workspace, project):
    write("../home/cache/a", ".claude/worktrees/w/a.py")
    configure(filesystem={"allowWrite": ["~/cache"]})
    workspace.policy.copies.append(str(project / ".claude/worktrees/w"))
    assert all(access(f"rm -r {path}").must_ask for path in ("~/cache", "~/cache/a", ".claude/worktrees/w/a.py"))


def test_git_asks_before_it_throws_away_work_in_a_worktree(access, write, workspace, project):
    write("a.py", ".claude/worktrees/w/a.py")
    workspace.policy.copies.append(str(project / ".claude/worktrees/w"))
    losing = ["reset --hard", "checkout a.py", "checkout -- b", "restore .", "switch -f main", "clean -fd"]
    keeping = ["reset HEAD", "checkout -b new", "restore --staged .", "switch main", "commit -m clean -f"]
    for way in ("cd .claude/worktrees/w; git", "git -C .claude/worktrees/w"):
        assert [words for words in losing + keeping if access(f"{way} {words}").must_ask] == losing
    assert not any(access(f"git {words}").must_ask for words in [*losing, "worktree remove w"])
    assert access("git worktree remove --force w").must_ask


def test_the_policy_can_be_shown(bubblewrap, configure, runner, workspace, write, project):
    write(".env")
    configure(deny=["Read(.env)"], network={"allowedDomains": ["site.test:443"]})
    shown = runner.run(workspace.shell.sandbox.describe())
    assert f"Hidden:\n  {workspace.policy.state}\n  {project}/.env\n" in shown
    assert "Allowed hosts:\n  site.test:443" in shown
    configure(enabled=False)
    assert "is off" in runner.run(workspace.shell.sandbox.describe())
