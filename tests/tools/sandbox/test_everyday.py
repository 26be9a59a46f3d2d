"""Everyday work in the sandbox: caches, /tmp, git, tidying up and looking around."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from permissions.shell import reach
from tests.support.replies import call
from tools.files.write import Write
from tools.sandbox import shared_temp
from tools.sandbox.mounts import Mounts
from tools.sandbox.reach import sandbox_reaches
from tools.shell.bash import Bash, BashInput

AUTO = ("--permission-mode", "auto", "-p", "go")


def host(command):
    return subprocess.run(["bash", "-ec", command], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def asks(bubblewrap, configure, runner, workspace):
    return lambda command: runner.run(Bash(workspace).access(BashInput(command))).must_ask


@pytest.fixture
def temp(tmp_path, monkeypatch):
    (folder := tmp_path / "shared").mkdir()
    monkeypatch.setattr(shared_temp, "FOLDER", str(folder))
    return folder


@pytest.fixture
def branches(write):
    """`next` changes, adds and removes protected files. `main` has moved on too."""
    write(".claude/commands/ship.md", ".claude/agents/kept.md", ".npmrc", ".husky/old", "app", text="old\n")
    host(
        "git init -qb main; git add .; git commit -qm one; git switch -qc next; git rm -qr .husky; mkdir .vscode;"
        "echo new | tee .claude/commands/ship.md .npmrc .vscode/tasks.json app; git add .; git commit -qm two;"
        "git switch -q main; touch other; git add .; git commit -qm three; git clone -q --bare . ~/o.git;"
        "git remote add origin ~/o.git; git config pull.rebase false"
    )


def test_caches_are_writable_lasting_and_not_the_users(bubblewrap, api, reins, home):
    (home / ".npm").mkdir()
    names = (
        "npm_config_cache XDG_CACHE_HOME UV_CACHE_DIR PIP_CACHE_DIR CARGO_HOME GOMODCACHE GOCACHE YARN_GLOBAL_FOLDER"
    )
    folders = " ".join(f"${name}" for name in names.split())
    fill = call(
        "Bash", command=f"for d in {folders}; do mkdir -p $d; echo kept > $d/a; done; touch ~/.npm/a ~/.cache/a"
    )
    look = call("Bash", command=f"for d in {folders}; do cat $d/a; done")
    api.script(fill, "done", look, "done")
    reins(*AUTO)
    reins(*AUTO)
    assert api.result(look).text.split() == ["kept"] * 8
    assert not os.listdir(home / ".npm") and os.listdir(home / ".cache") == ["reins"]


def test_pnpm_finds_its_store_at_the_usual_path(bash, home):
    (store := home / ".local/share/pnpm/store").mkdir(parents=True)
    assert bash("echo pnpm > $npm_config_store_dir/a; echo $npm_config_store_dir").text == str(store)
    assert bash(f"cat {store}/a").text == "pnpm" and not os.listdir(store)


def test_tmp_is_writable_but_for_the_folders_of_others(temp, bash, use, asks):
    (temp / "theirs").mkdir()
    assert not bash(f"cd {temp}; echo a > log; mkdir ours").is_error
    assert not use(Write, file_path=f"{temp}/written/deep/a", content="a").is_error
    assert not bash(f"cd {temp}; touch ours/a written/deep/b").is_error
    assert "blocked a write" in bash(f"touch {temp}/theirs/a").text
    (temp / "notes").write_text("the user's")
    assert not asks(f"cd {temp}; rm -r log ours written") and asks(f"rm {temp}/notes")


def test_nothing_of_others_in_tmp_can_be_changed(temp, bash, runner, workspace):
    names = [*(f"file{n}" for n in range(20)), *(f"folder{n}/file" for n in range(20))]
    for name in names:
        (temp / name).parent.mkdir(exist_ok=True)
        (temp / name).write_text("theirs")
    (temp / "file1").chmod(0o400)
    assert "Use another name" in bash(f"echo ours > {temp}/file0").text
    bash(f"cd {temp}; echo ours > new; mv new file2; mv file3 moved; sed -i s/t/x/ file4; rm -rf ./*")
    assert [(temp / name).read_text() for name in names] == ["theirs"] * 40 and len(os.listdir(temp)) == 40
    assert not runner.run(sandbox_reaches(workspace, "Write", {"file_path": f"{temp}/file0"}))


def test_a_file_saved_in_tmp_while_a_server_runs_is_not_the_sessions(temp, bash):
    bash(f"exec sleep 30 > {temp}/log", run_in_background=True)
    host(f"until [ -e {temp}/log ]; do sleep 0.01; done; echo mine > {temp}/notes")
    assert not bash(f"echo more >> {temp}/log").is_error and bash(f"echo lost > {temp}/notes").is_error


def test_a_tmp_too_crowded_to_guard_stays_read_only(temp, bash, write, monkeypatch):
    monkeypatch.setattr(shared_temp, "MOST_GUARDED", 1)
    monkeypatch.setattr(shared_temp, "MOST_GUARDED_IF_NAMED", 2)
    write("go", text=f"touch {temp}/ours")
    host(f"touch {temp}/a {temp}/b")
    assert "crowded" in bash("sh go").text and not bash(f"touch {temp}/ours").is_error
    host(f"sleep 0.02; touch {temp}/c")
    assert bash(f"touch {temp}/more").is_error


def test_a_folder_that_vanishes_from_tmp_stops_no_command(temp, bash, monkeypatch):
    (fleeting := temp / "fleeting").mkdir()
    arguments = Mounts.arguments

    def too_late(mounts):
        """Its source is gone between bubblewrap's look at it and the mount."""
        found = arguments(mounts)
        if str(fleeting) in found:
            found[found.index(str(fleeting)) - 1] = "--ro-bind"
            fleeting.rmdir()
        return found

    monkeypatch.setattr(Mounts, "arguments", too_late)
    assert bash("echo ran").text == "ran"


def test_file_tools_reach_what_commands_reach(temp, bubblewrap, configure, runner, workspace, write, home, project):
    write("../home/.ssh/id", "../home/notes/a", "../home/out/a")
    (temp / "link").symlink_to(home / ".ssh/id")
    configure(filesystem={"allowWrite": ["~/out"]})

    def reaches(tool, **input):
        return runner.run(sandbox_reaches(workspace, tool, {key: str(value) for key, value in input.items()}))

    assert all(reaches("Read", file_path=path) for path in ("~/notes/a", "/etc/hostname", temp / "a"))
    assert reaches("Grep", path="~/notes") and reaches("Glob", pattern="/usr/lib/*")
    assert reaches("Write", file_path=temp / "a") and reaches("Edit", file_path="~/out/a")
    assert not any(reaches("Read", file_path=path) for path in ("~/.ssh/id", temp / "link", "/proc/self/environ"))
    assert not reaches("Grep", path="~") and not reaches("Grep", path="/") and not reaches("Glob", pattern="~/.ssh/*")
    assert not any(reaches("Write", file_path=path) for path in ("~/notes/a", temp / "link", project / "a"))
    configure(enabled=False)
    assert not reaches("Read", file_path="~/notes/a")


def test_what_the_session_built_is_deleted_unasked(bash, asks, use, write):
    write(".gitignore", text="build\nmixed\nmoved\ndata\n*.pyc\n*.log\n")
    write("data/rows", "data/edited", "mixed/theirs", "src/a.py")
    host("git init -q")
    bash(
        "mkdir build moved; touch build/a mixed/ours src/a.pyc late.log; mv data/rows moved; sed -i s/a/b/ data/edited"
    )
    use(Write, file_path="build/written", content="a")
    host("sleep 0.02; echo mine >> late.log")
    quiet = ["rm -rf build", "rm mixed/ours", "find . -name '*.pyc' -delete", "git clean -fdx build src"]
    quiet += ["find . -name build -prune -exec rm -rf {} +"]
    asking = ["find . -name data -exec rm -rf {} +", "find . -name build -exec rm -rf {} data +"]
    asking += ["rm -r mixed", "rm -r moved", "rm data/edited", "rm late.log", "git clean -fdx"]
    asking += [
        "find . -name '*.pyc' -o -type f -delete",
        "find . ! -name '*.pyc' -delete",
        "find . -name theirs -delete",
    ]
    assert [command for command in quiet + asking if asks(command)] == asking


@pytest.mark.parametrize("most_entries", [2, 100])
def test_protected_names_in_dependencies_ask_nothing(configure, workspace, write, monkeypatch, most_entries):
    monkeypatch.setattr(reach, "MAX_ENTRIES", most_entries)
    write("node_modules/a/.idea/x", "node_modules/b/.npmrc", "src/a/.idea/x")
    configure(deny=["Read(.env)"])

    def decide(command, sandboxed=True):
        return workspace.policy.decide("Bash", {"command": command}, sandboxed=sandboxed).decision

    assert decide("rm -rf node_modules") == "allow"
    assert decide("rm -rf src") == decide("rm -rf node_modules", sandboxed=False) == "ask"


def test_upstreams_renames_and_remotes_are_saved(branches, bash):
    result = bash(
        "set -e; git fetch -q; git checkout -qb topic origin/main; git branch -m topic work;"
        "git remote rename origin old;"
        "git remote add up https://site.test/a.git; git remote add gone git@site.test:a; git remote get-url up; "
        "git remote remove gone; git worktree add -q --track -b side tree old/main; git status -sb"
    )
    assert "https://site.test/a.git" in result.text and "work...old/main" in result.text and not result.is_error
    assert host("git rev-parse --abbrev-ref @{u} side@{u}; git remote").split() == ["old/main", "old/main", "old", "up"]
    assert "topic" not in host("git config -l") and host("git -C tree status -s; git fsck") == ""


def test_pushes_submodules_and_shallow_clones(branches, bash, configure, home, project):
    host("git -c protocol.file.allow=always submodule add -q ~/o.git lib; git commit -qm lib")
    host("git submodule deinit -q lib; rm -rf .git/modules; git rev-parse HEAD~ > .git/shallow")
    result = bash(
        "set -e; git -c protocol.file.allow=always submodule update -q --init; git fetch -q --unshallow origin;"
        "git init -q --bare $TMPDIR/b; git remote add b $TMPDIR/b; git push -qu b main; git worktree list"
    )
    assert not result.is_error and result.text.count(f"{project} ") == 1 and ".blocked" not in result.text
    assert host("git status --porcelain; git config branch.main.merge; cat lib/app") == "refs/heads/main\nold\n"
    assert not (project / ".git/shallow").exists()


@pytest.mark.parametrize(
    "change",
    [
        "config core.hooksPath evil",
        "config alias.st '!evil'",
        "config include.path evil",
        "config remote.origin.uploadpack evil",
        "config submodule.a.update '!evil'",
        "config branch.main.pushRemote ./evil",
        "remote add a 'ext::evil'",
        "remote add a ./evil",
        "remote add a file://$TMPDIR/evil",
        "remote set-url origin ssh://-evil/a",
    ],
)
def test_no_setting_that_runs_a_program_is_saved(branches, bash, change):
    assert "did not save" in bash(f"git {change}; git config user.name Kept").text
    assert "evil" not in (saved := Path(".git/config").read_text()) and "Kept" in saved


@pytest.mark.parametrize(
    "command", ["switch next", "merge --no-edit next", "rebase next", "cherry-pick next", "reset --hard next"]
)
def test_git_changes_protected_files_once_approved(branches, bash, asks, project, command):
    assert ".claude/commands/ship.md" in asks(f"git {command}")
    result = bash(f"git {command} && ! echo x > .claude/agents/kept.md")
    assert not result.is_error and host("git status --porcelain") == ""
    assert host("cat .npmrc .vscode/tasks.json .claude/commands/ship.md") == "new\n" * 3
    assert not (project / ".husky/old").exists() and bash("echo x > .npmrc").is_error


@pytest.mark.parametrize("action", ["merge", "rebase"])
@pytest.mark.parametrize("ending", ["--abort", "--continue"])
def test_a_conflict_can_be_resolved_or_given_up(branches, bash, action, ending):
    host("echo ours > app; git commit -qam ours; echo ours > .claude/agents/kept.md; git commit -qam later")
    assert "CONFLICT" in bash(f"git {action} next").text
    assert not bash(f"echo both > app; git add app; git {action} {ending}").is_error
    assert host("git status --porcelain; git branch --show-current; cat .claude/agents/kept.md") == "main\nours\n"
    assert host("cat .npmrc") == ("old\n" if ending == "--abort" else "new\n")


def test_git_config_fails_for_a_setting_that_is_not_saved(branches, bash):
    assert not bash("git config branch.main.description $'a\\nb' && git config user.name A && git config -l").is_error
    assert bash("git config core.hooksPath hooks").is_error
    installing = bash("npm_lifecycle_event=prepare git config core.hooksPath hooks")
    assert not installing.is_error and "did not save" in installing.text
    assert bash("npm_lifecycle_event=prepare npm_lifecycle_script=husky git config core.hooksPath .husky/_").is_error


@pytest.mark.parametrize(
    "command",
    [
        "rm -q app .npmrc",
        "rm -qr .husky",
        "mv .husky hooks",
        "mv app .envrc",
        "mv app other .husky",
        "am -s ~/patch",
        "apply --index ~/patch",
        "am < ~/patch",
        "apply --index -p1 - < ~/patch",
    ],
)
def test_git_edits_protected_files_wholly_or_not_at_all(branches, bash, asks, write, command):
    host(f"git format-patch -1 --stdout next > ~/patch; git clone -q . ~/twin; cd ~/twin; git {command}")
    write("../go", text=f"git {command}")
    assert "stopped git before" in bash("sh ../go").text and host("git status --porcelain") == ""
    assert asks("sh ../go") and ("<" in command or asks(f"git {command}"))
    assert not bash("sh ../go").is_error
    state = "git status --porcelain; git ls-files --stage"
    assert host(state) == host(f"cd ~/twin; {state}")


def test_a_new_protected_file_is_tracked_only_once_approved(branches, bash, asks, write, project):
    write(".vscode/mine.json")
    assert not bash("touch plain; git add -A && git commit -qm mine").is_error
    command = 'python -c \'open(".envrc", "w")\' && git add .envrc && git commit -qm env'
    assert "stopped git before" in bash(command).text and host("git ls-files .envrc") == ""
    assert ".envrc" in asks(command) and not bash(command).is_error
    assert host("git status --porcelain -uno; git ls-files .envrc") == ".envrc\n" and (project / ".envrc").exists()


def test_git_works_in_a_worktree_of_the_project(branches, bash):
    host("git worktree add -q --detach .claude/worktrees/w; git fetch -q")
    assert not bash("cd .claude/worktrees/w; git switch -qc topic origin/next").is_error
    assert host("cd .claude/worktrees/w; git status -sb") == "## topic...origin/next\n"


def test_a_branch_can_bring_the_first_claude_folder(bash, write):
    write("a")
    host("git init -qb main; git add .; git commit -qm a; git switch -qc next; mkdir .claude")
    host("echo {} > .claude/settings.json; git add .; git commit -qm b; git switch -q main")
    for branch, names in (("next", ["settings.json"]), ("main", [])):
        assert not bash(f"git switch -q {branch}").is_error and host("git status --porcelain") == ""
        assert [path.name for path in Path().glob(".claude/*")] == names


def test_tmp_can_be_kept_read_only(temp, bash, configure):
    configure(filesystem={"denyWrite": [str(temp)]})
    assert bash(f"touch {temp}/a").is_error


def test_an_approval_lets_nothing_else_in(branches, bash, project):
    bash("git switch -q next; echo x > .vscode/launch.json; echo x > .claude/commands/own.md")
    assert (project / ".vscode/launch.json.blocked").exists() and (project / ".claude/commands/own.md.blocked").exists()


@pytest.mark.parametrize(
    "command", ["git pull -q --no-edit origin next", "git fetch -q; git rebase -q origin/next", "sh go"]
)
def test_an_unforeseen_change_stops_whole_and_then_asks(branches, bash, asks, write, command):
    write("go", text="git switch -q next")
    assert not asks(command) and "stopped git before" in bash(command).text
    assert host("git status --porcelain -uno; cat app") == "old\n" and "protected" in asks(command)
    assert not bash(command).is_error and host("git status --porcelain -uno; cat .npmrc") == "new\n"


def test_a_stash_asks_only_for_protected_files(branches, bash, asks):
    host("echo mine > app")
    assert not asks("git stash; git checkout -b b; git checkout app; git merge main")
    host("echo mine > .npmrc")
    assert asks("git stash") and not bash("git stash").is_error and host("cat .npmrc") == "old\n"
    assert asks("git stash pop") and not bash("git stash pop").is_error and host("cat .npmrc") == "mine\n"


def test_a_denied_file_stops_git_whole(branches, bash, configure):
    configure(deny=["Edit(app)"])
    assert "A rule denies" in bash("git switch next").text and host("git status --porcelain") == ""


def test_a_clone_keeps_its_files_and_the_user_hears_of_renames(branches, bubblewrap, api, reins):
    api.script(call("Bash", command='git clone -q ~/o.git copy; python -c \'open(".envrc", "w")\''), "done")
    assert ".envrc.blocked" in reins(*AUTO).stderr
    assert host("git -C copy status --porcelain") == ""


def test_plan_mode_runs_anything_and_changes_nothing(bubblewrap, api, reins, project):
    look = call("Bash", command='python -c \'print(6 * 7); open("made", "w")\'')
    api.script(look, "done")
    reins("--permission-mode=plan", "--settings", '{"sandbox": {"enabled": true}}', "-p", "go")
    assert "42" in api.result(look).text and "may only read" in api.result(look).text and not os.listdir(project)


@pytest.mark.parametrize("has_sandbox", [True, False])
def test_explore_looks_around(bubblewrap, api, reins, write, project, has_sandbox):
    write("src/found")
    excluded = {"sandbox": {"excludedCommands": [] if has_sandbox else ["python"]}}
    explore = call("Agent", subagent_type="Explore", description="look", prompt="Look.", run_in_background=False)
    moved = call("Bash", command="cd src && ls")
    other = call("Bash", command='ls; python -c \'print(6 * 7); open("made", "w")\'')
    api.script(explore, moved, other, "seen", "done")
    reins("--settings", json.dumps(excluded), "-p", "go")
    assert api.result(moved).text.startswith("found") and os.listdir(project) == ["src"]
    assert ("42" if has_sandbox else "and `python -c") in api.result(other).text
