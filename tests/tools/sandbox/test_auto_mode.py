"""The sandbox through the real command line."""

import json
import os
import subprocess

from tests.conftest import BIN
from tests.support.replies import Hold, Reply, call
from tests.tools.shell.waiting import until

AUTO = ("--permission-mode", "auto", "-p", "go")


def test_auto_mode_runs_commands_unasked_but_confined(bubblewrap, api, reins, write, project, home):
    write(".env", "data/rows")
    write(".gitignore", text="data\n")
    write("peek.py", text="open('made', 'w'); print(open('.env').read())")
    peek = call("Bash", command="python peek.py")
    leave = call("Bash", command="touch ~/escaped", dangerouslyDisableSandbox=True)
    delete = call("Bash", command="rm -r data")
    api.script(peek, leave, delete, "done")
    assert reins("--permission-mode", "auto", "--disallowedTools=Read(.env)", "-p", "go").returncode == 0
    assert (project / "made").exists() and "hidden by the deny rule" in api.result(peek).text
    assert "outside the sandbox" in api.result(leave).text and not (home / "escaped").exists()
    assert "undo cannot bring back" in api.result(delete).text and (project / "data/rows").exists()
    assert not (project / ".claude").exists()


def test_deletions_ask_wherever_undo_has_no_copy(bubblewrap, api, reins, write, project):
    write("src/a.py", "models/README", "deep/er/.git/HEAD")
    with (project / "models/weights").open("wb") as file:
        file.truncate(65 * 2**20)
    large, cleaned, nested, small = (
        call("Bash", command=text) for text in ("rm -r models", "cd models; git clean -fd", "rm -r deep", "rm -r src")
    )
    api.script(small, "done", large, cleaned, nested, small := small | {"id": "toolu_again"}, "done")
    reins(*AUTO, "--settings", '{"undo": false}')
    assert "undo is turned off" in api.requests[-1].results[-1].text and (project / "src").exists()
    reins(*AUTO)
    assert all("models/weights (over 64 MB)" in api.result(one).text for one in (large, cleaned))
    assert "deep/er/.git" in api.result(nested).text
    assert not api.result(small).is_error and sorted(os.listdir(project)) == ["deep", "models"]


def test_the_placeholder_is_no_change_to_undo(bubblewrap, api, reins):
    api.script(call("Bash", command="python -c pass"), "done")
    reins(*AUTO)
    assert "no file changes" in reins("undo", "--dry-run").stderr


def test_the_placeholder_outlasts_another_session_but_not_a_kill(bubblewrap, api, reins, runner, project):
    hold = Hold()
    api.script(call("Bash", command="true"), Reply("Never sent.", fault=hold), call("Bash", command="true"), "done")
    with subprocess.Popen([BIN / "reins", *AUTO], env=os.environ | api.env, stdin=subprocess.DEVNULL) as first:
        hold.wait()
        reins(*AUTO)
        listed = os.listdir(project)
        first.kill()
    assert listed == [".claude"]
    runner.run(until(lambda: not os.listdir(project)))


def test_the_setting_turns_it_on_in_any_mode(bubblewrap, api, reins, home):
    escape = call("Bash", command="touch ~/escaped")
    api.script(escape, "done")
    reins("--settings", json.dumps({"sandbox": {"enabled": True}}), "-p", "go")
    assert "sandbox.filesystem.allowWrite" in api.result(escape).text and not (home / "escaped").exists()
