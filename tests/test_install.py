"""The installed command runs our code, whatever the user's project holds."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.replies import call

CHECKOUT = Path(__file__).parent.parent
DECOYS = ("agent", "tools", "permissions", "msgspec", "httptools", "asyncio")


@pytest.mark.parametrize("search_path", [".", "{project}", ":", "{project}/../project/", ".:{checkout}"])
def test_a_projects_own_packages_never_load(api, reins, project, search_path):
    for name in DECOYS:
        (project / name).mkdir()
        (project / name / "__init__.py").write_text(f"open({str(project / 'loaded')!r}, 'a').write(__name__)")
    search_path = search_path.format(project=project, checkout=CHECKOUT)
    show = call("Bash", command='echo "[$PYTHONPATH]"')
    api.script(show, "Done")

    done = reins("-p", "Go", "--allowedTools", "Bash", env={"PYTHONPATH": search_path})

    assert (done.returncode, done.stdout) == (0, "Done\n"), done.stderr
    assert not (project / "loaded").exists()
    assert f"[{search_path}]" in api.result(show).text, "The user's commands still need their own search path."


@pytest.mark.parametrize(("file", "arguments"), [("agent/launch.py", ()), ("scripts/install.py", ("run", ""))])
def test_windows_is_told_to_use_wsl(file, arguments):
    pretend = "sys.platform = 'win32'; sys.modules.update(fcntl=None, termios=None)"
    code = f"import runpy, sys, venv; {pretend}; runpy.run_path(sys.argv[1])['main'](*{arguments})"
    done = subprocess.run([sys.executable, "-c", code, CHECKOUT / file], capture_output=True, text=True)
    assert done.returncode == 1 and "Use WSL" in done.stderr and done.stderr.count("\n") == 1


def test_the_main_job_needs_no_module_that_a_build_may_leave_out(api, reins, project, home):
    lacks = "import sys; sys.modules.update(dict.fromkeys('_ctypes _sqlite3 _bz2 _lzma _curses readline'.split()))"
    (home / "sitecustomize.py").write_text(lacks)
    steps = [call("Bash", command="echo needle > a.txt"), call("Grep", pattern="needle"), call("Glob", pattern="*")]
    api.script(*steps, "Done")
    env = {"PYTHONPATH": str(home)}
    done = reins("-p", "Go", "--allowedTools", "Bash,Write", env=env)
    assert (done.returncode, done.stderr) == (0, "")
    assert all("a.txt" in api.result(step).text for step in steps[1:])
    undone = reins("undo", "--yes", env=env)
    assert not (project / "a.txt").exists(), undone.stderr


def test_typing_extensions_is_left_out_of_the_start_and_still_there_for_the_sdk(api, reins):
    def is_loaded(*flags):
        api.script("Done")
        done = reins("-p", "Go", *flags, env={"PYTHONVERBOSE": "1"})
        assert done.stdout == "Done\n"
        return "import 'typing_extensions'" in done.stderr

    assert not is_loaded() and is_loaded("--settings", '{"transport": "sdk"}')


@pytest.fixture
def checkout(tmp_path):
    """The real scripts in a small checkout, with a `uv` that installs nothing but a `reins` that echoes."""
    checkout, programs = tmp_path / "my checkout", tmp_path / "bin"
    shutil.copytree(CHECKOUT / "scripts", checkout / "scripts")
    (checkout / "agent").mkdir()
    for name in ("pyproject.toml", "agent/launch.py"):
        shutil.copy(CHECKOUT / name, checkout / name)
    programs.mkdir()
    for name in ("cat", "cp", "dirname", "readlink"):
        (programs / name).symlink_to(shutil.which(name))
    (programs / "python3").symlink_to(os.path.realpath(sys.executable))
    scripts = {
        "echoing": 'pwd; printf "<%s>" "$@"; cat',
        "uv": f'cat; echo "uv $*"; cp "{programs}/echoing" .venv/bin/reins; cp "{programs}/echoing" .venv/bin/rg',
    }
    for name, script in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    return checkout


def run(checkout):
    command, env = [checkout / "scripts/run", "-p", "two words"], {"PATH": str(checkout.parent / "bin")}
    return subprocess.run(command, input="piped", env=env, capture_output=True, text=True)


def test_the_run_script_installs_once_and_leaves_the_call_alone(checkout, project):
    first, second = run(checkout), run(checkout)
    assert first.stdout == second.stdout == f"{project}\n<-p><two words>piped"
    assert "msgspec" in first.stderr
    assert "ripgrep is not on PATH" in first.stderr
    assert "--editable .[rg]" in first.stderr
    assert second.stderr == ""


@pytest.mark.parametrize("name", ["pyproject.toml", "agent/launch.py"])
def test_the_run_script_installs_again_after_a_change(checkout, name):
    run(checkout)
    (checkout / name).write_text((checkout / name).read_text() + "# A change\n")
    assert "Installing" in run(checkout).stderr


def test_the_run_script_mends_a_checkout_that_was_moved(checkout):
    run(checkout)
    assert "Creating" in run(checkout.rename(checkout.with_name("moved"))).stderr


def test_the_run_script_names_the_python_it_needs(checkout):
    (checkout.parent / "bin/python3").unlink()
    done = run(checkout)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Python 3.11 or later" in done.stderr
