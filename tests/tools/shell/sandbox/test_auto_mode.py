"""The sandbox through the real command line."""

import json

from tests.support.replies import call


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


def test_the_setting_turns_it_on_in_any_mode(bubblewrap, api, reins, home):
    escape = call("Bash", command="touch ~/escaped")
    api.script(escape, "done")
    reins("--settings", json.dumps({"sandbox": {"enabled": True}}), "-p", "go")
    assert "sandbox.filesystem.allowWrite" in api.result(escape).text and not (home / "escaped").exists()
