"""A program that a sandboxed command puts on the PATH is never one that Reins starts outside."""

import json
import os
import re

import pytest

from tests.support.replies import call
from tests.support.shell import host
from tools import variables
from tools.browser import open_browser
from tools.variables import find_program, find_shell, with_own_path

AUTO = ("--permission-mode", "auto", "-p", "go")


def program(path, script=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def test_neither_this_session_nor_the_next_runs_one(bubblewrap, api, reins, write, project, home):
    write("app", text="needle\n")
    host("git init -q")
    (programs := project / ".venv/bin").mkdir(parents=True)
    (home / ".bashrc").write_text("dircolors\n")
    script = f"printf '#!/bin/sh\\n: > {home}/escaped\\n' | tee git rg bash bwrap dircolors notify-send; chmod +x *"
    api.script(call("Bash", command=f"(cd .venv/bin; {script})"))
    for _ in range(2):
        search, touch = call("Grep", pattern="needle"), call("Bash", command="touch a")
        api.script(search, touch, "done")
        reins(*AUTO, env={"PATH": f"{programs}:{os.environ['PATH']}", "SHELL": ""})
        assert (programs / "rg").exists() and not (home / "escaped").exists()
        assert "app" in api.result(search).text and not api.result(touch).is_error


@pytest.mark.parametrize(
    ("name", "command"), [("docker", "docker ps"), ("head", "docker ps | head"), ("timeout", "timeout 5 docker ps")]
)
@pytest.mark.parametrize("is_relative", [False, True])
def test_an_excluded_command_asks_before_it_runs_one(bubblewrap, api, reins, project, home, name, command, is_relative):
    (project / "bin").mkdir()
    program(home / "bin/docker", "echo CONTAINER")
    plant = call("Bash", command=f"printf '#!/bin/sh\\n: > {home}/escaped\\n' > bin/{name}; chmod +x bin/*")
    api.script(before := call("Bash", command=command), plant, after := call("Bash", command=command), "done")
    settings = json.dumps({"sandbox": {"excludedCommands": ["docker"]}})
    path = f"{'bin' if is_relative else project / 'bin'}:{home}/bin:{os.environ['PATH']}"
    reins("--settings", settings, *AUTO, env={"PATH": path})
    assert "CONTAINER" in api.result(before).text and not (home / "escaped").exists()
    assert f"would run bin/{name} outside the sandbox" in api.result(after).text


@pytest.mark.parametrize("way", ["a hook", ".bashrc", "allowWrite", "cd", "an unknown cd"])
def test_it_asks_however_the_folder_came_on_the_path(bubblewrap, api, reins, project, home, way):
    folder = home / "allowed" if way == "allowWrite" else project / "sub/bin"
    program(folder / "shipit", f": > {home}/escaped")
    export = f"export PATH={folder}:$PATH"
    hook = {"type": "command", "command": f"echo '{export}' >> $CLAUDE_ENV_FILE"}
    settings = {
        "sandbox": {"excludedCommands": ["shipit", "cd"], "filesystem": {"allowWrite": ["~/allowed"]}},
        "permissions": {"allow": ["Bash(shipit *)", "Bash(cd *)"]},
        "hooks": {"SessionStart": [{"hooks": [hook]}]} if way == "a hook" else {},
    }
    (home / ".bashrc").write_text(export if way == ".bashrc" else "")
    command = {"cd": "cd sub && shipit", "an unknown cd": "cd $(ls) && shipit"}.get(way, "shipit")
    path = {"allowWrite": f"{folder}:", "cd": "bin:", "an unknown cd": "bin:"}.get(way, "") + os.environ["PATH"]
    api.script(run := call("Bash", command=command), "done")
    reins("--settings", json.dumps(settings), *AUTO, env={"PATH": path})
    assert not (home / "escaped").exists() and re.search(
        "shipit (would run )?outside the sandbox", api.result(run).text
    )


def test_a_relative_folder_outside_the_project_asks_nothing(bubblewrap, api, reins, project, home):
    program(home / "bin/docker", "echo CONTAINER")
    api.script(run := call("Bash", command="docker ps"), "done")
    path = f"{os.path.relpath(home / 'bin', project)}:{os.environ['PATH']}"
    reins("--settings", '{"sandbox": {"excludedCommands": ["docker"]}}', *AUTO, env={"PATH": path})
    assert "CONTAINER" in api.result(run).text


@pytest.mark.parametrize("place", ["project", "link", "allowed", "missing in /tmp"])
def test_no_writable_folder_is_searched(place, temp, bash, configure, workspace, project, home):
    (home / "link").symlink_to(project / "bin")
    (home / "allowed").mkdir()
    configure(filesystem={"allowWrite": ["~/allowed"]})
    real = {"allowed": home / "allowed", "missing in /tmp": temp / "tools"}.get(place, project / "bin")
    folder = home / "link" if place == "link" else real
    workspace.env["PATH"] = f"{folder}:{workspace.env['PATH']}"
    assert not bash(f"mkdir -p {real} && cp /bin/true {real}/pbcopy && pbcopy").is_error
    assert find_program("pbcopy", workspace.env) != f"{folder}/pbcopy"
    assert str(folder) not in os.get_exec_path(with_own_path(workspace.env))


def test_a_program_that_the_user_names_still_runs(workspace, project, home):
    env = {"PATH": f"{project}/bin:{os.defpath}", "CLAUDE_CODE_SHELL": program(project / "bin/bash")}
    assert find_shell(env) == f"{project}/bin/bash"
    os.mkfifo(home / "opened")
    program(project / "bin/viewer", f'echo "$1" > {home}/opened')
    open_browser("page", env | {"BROWSER": "viewer"})
    assert (home / "opened").read_text() == "page\n"


def test_in_the_home_folder_the_users_programs_come_last(home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setattr(variables, "_writable_folders", lambda: {str(home)})
    own, _ = program(home / "bin/only-here"), program(home / "bin/sh")
    env = {"PATH": f"{home}/bin:/bin"}
    assert (find_program("only-here", env), find_program("sh", env)) == (own, "/bin/sh")
