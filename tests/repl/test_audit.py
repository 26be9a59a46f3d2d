"""The audit, as a command and at the first start, on a history in Claude Code's layout."""

import itertools
import json

import pytest

from agent.core.session_index import project_folder

IDS = itertools.count()
NO_KEY = {"ANTHROPIC_API_KEY": None, "ANTHROPIC_AUTH_TOKEN": None, "ANTHROPIC_BASE_URL": None}
REFUSED = {"is_error": True, "content": "Permission to use Bash has been denied."}
FAILED = {"is_error": True, "content": "Exit code 1"}
QUESTION = "Your rules, checked against your history"


def write_history(home, folder, calls):
    path = project_folder(home / ".claude", folder) / f"{next(IDS)}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        for command, result in calls:
            id = f"toolu_{next(IDS)}"
            use = {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}
            for kind, block in (("assistant", use), ("user", {"type": "tool_result", "tool_use_id": id, **result})):
                record = {"type": kind, "cwd": str(folder), "timestamp": "2020-01-01T00:00:00.000Z"}
                print(json.dumps(record | {"message": {"role": kind, "content": [block]}}), file=file)


@pytest.fixture
def used(home, project):
    """Gives what `~/.claude` holds."""
    calls = [(f"python -m pytest {name}.py", {}) for name in "abc"]
    calls += [("git push origin +main", {}), ("git push -f \x1b[31m[red]", FAILED), ("git -C . push -f", REFUSED)]
    write_history(home, project, [*calls, ("git push --force", {}), ("make", {})])
    denies = ["Bash(git push --force *)", "Read($HOME/.ssh/**)"]
    (home / ".claude/settings.json").write_text(json.dumps({"permissions": {"deny": denies}}))
    return contents(home / ".claude")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def saved(path):
    return json.loads(path.read_text())["permissions"]


@pytest.mark.parametrize("columns", [80, 120])
def test_one_screen_and_one_key(start, used, home, project, columns):
    terminal = start("permissions", "audit", ready=False, env=NO_KEY, columns=columns, rows=24)
    terminal.wait("Press y")
    screen = " ".join(terminal.screen.split())
    assert "8 calls in 1 transcript of this project" in screen
    # The refused call did not run, and the one spelled like the rule is older than the rule.
    assert "2 ran Bash(git push --force *) git push origin +main" in screen
    assert "misses Read($HOME/.ssh/**) add Read(~/.ssh/**)" in screen
    assert "-3 Bash(python -m pytest *)" in screen
    assert "4 as things are" in screen and "1 with these rules" in screen and "0 in the sandbox" in screen
    terminal.press("y")
    terminal.wait("Added 2 rules")
    assert saved(project / ".claude/settings.local.json") == {"allow": ["Bash(python -m pytest *)"]}
    assert saved(home / ".reins/settings.json") == {"deny": ["Read(~/.ssh/**)"]}
    assert contents(home / ".claude") == used

    again = start("permissions", "audit", ready=False, columns=columns)
    again.wait("in the sandbox")
    assert "misses" not in again.text and "pytest" not in again.text


def test_another_key_changes_nothing(start, used, project):
    terminal = start("permissions", "audit", ready=False)
    terminal.wait("Press y")
    terminal.press("q")
    terminal.ended()
    assert not (project / ".claude").exists()


def test_a_new_project_reads_the_newest_calls_of_the_others(start, home, tmp_path):
    write_history(home, tmp_path / "other", [("make", {})] * 5 + [("cargo test", {})] * 3)
    terminal = start("permissions", "audit", "--calls", "3", "--save", ready=False)
    terminal.wait("Added 1 rule")
    assert "The newest 3 calls in 1 transcript of all projects" in terminal.text
    assert saved(home / ".reins/settings.json") == {"allow": ["Bash(cargo test *)"]}


def test_without_any_history_it_says_so(start):
    start("permissions", "audit", ready=False).wait("No past calls were found")


def test_suggest_and_replay_find_the_history(start, used):
    start("permissions", "suggest", ready=False).wait("Bash(python -m pytest *)")
    start("permissions", "replay", "--allow", "Bash(make)", ready=False).wait("Prompts: 1 gone")


def test_the_first_start_offers_it_before_asking_for_a_key(start, used, home, project):
    terminal = start(ready=False, env=NO_KEY)
    terminal.answer(QUESTION, "y")
    terminal.wait("Reins needs a model")
    assert saved(project / ".claude/settings.local.json") == {"allow": ["Bash(python -m pytest *)"]}
    assert contents(home / ".claude") == used


def test_it_is_offered_only_once(start, used, project):
    first = start(ready=False, env=NO_KEY)
    first.answer(QUESTION, "n")
    first.wait("Reins needs a model")
    second = start(ready=False, env=NO_KEY)
    second.wait("Reins needs a model")
    assert "history" not in second.text and not (project / ".claude").exists()
