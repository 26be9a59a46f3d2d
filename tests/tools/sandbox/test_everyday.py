"""Everyday work in the sandbox: caches, /tmp, tidying up and looking around."""

import json
import os

import pytest

from permissions.shell import reach
from tests.support.replies import call
from tests.support.shell import host
from tools.files.write import Write
from tools.sandbox.reach import sandbox_reaches

AUTO = ("--permission-mode", "auto", "-p", "go")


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


def test_tmp_can_be_kept_read_only(temp, bash, configure):
    configure(filesystem={"denyWrite": [str(temp)]})
    assert bash(f"touch {temp}/a").is_error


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
