import json
import os
import subprocess
import sys

import pytest

from agent import UserError
from agent.settings.updates import always_updates, apply_updates, rules_update

LOCAL = ".claude/settings.local.json"


def verdict(config, command):
    return config.policy.decide("Bash", {"command": command}).decision


def allow(destination, *texts, kind="addRules"):
    return [rules_update(kind, list(texts), "allow", destination)]


def test_always_saves_a_rule_that_holds_now_and_in_the_next_run(load, write, project, git):
    write(project / LOCAL, {"model": "m"}, deny=["WebSearch"])
    config = load()
    updates = always_updates(config, "Bash", {"command": "npm test -- --watch"})
    assert apply_updates(config, updates * 2) == []
    assert verdict(config, "npm test") == verdict(load(), "npm test") == "allow"
    saved = {"model": "m", "permissions": {"deny": ["WebSearch"], "allow": ["Bash(npm test *)"]}}
    assert json.loads((project / LOCAL).read_text()) == saved


def test_a_file_approval_lasts_until_exit(load, write, home, project):
    config = load()
    call = ("Write", {"file_path": str(project / "a.txt"), "content": ""})
    apply_updates(config, always_updates(config, *call))
    write(home / ".claude/settings.json", {"model": "m"})
    config.refresh()
    assert config.policy.decide(*call).decision == "allow"
    assert load().policy.decide(*call).decision == "ask"


def test_a_worktree_saves_in_its_main_checkout(load, project, git, tmp_path):
    git("commit", "--allow-empty", "-m", "first")
    git("worktree", "add", str(tmp_path / "tree"))
    apply_updates(load(tmp_path / "tree"), allow("localSettings", "Bash(make *)"))
    assert (project / LOCAL).exists()
    assert verdict(load(tmp_path / "tree"), "make") == "allow"


@pytest.mark.parametrize("destination", ["session", "localSettings", "projectSettings", "userSettings"])
def test_rules_and_directories_are_added_replaced_and_removed(load, home, tmp_path, destination):
    config = load(trust=True)
    apply_updates(config, allow(destination, "Bash(a)", "Bash(b)"))
    apply_updates(config, allow(destination, "Bash(a)", kind="removeRules"))
    assert [rule.text for rule in config.policy.rules] == ["Bash(b)"]
    apply_updates(config, allow(destination, "Bash(c)", kind="replaceRules"))
    assert [rule.text for rule in config.policy.rules] == ["Bash(c)"]
    assert len(load().policy.rules) == (destination != "session")
    for kind in ("addDirectories", "removeDirectories"):
        apply_updates(config, [{"type": kind, "directories": [str(tmp_path / "more")], "destination": destination}])
        assert config.policy.is_working(tmp_path / "more/a") == (kind == "addDirectories")
    apply_updates(config, [{"type": "setMode", "mode": "plan", "destination": destination}])
    assert config.policy.mode == "plan"
    assert not (home / ".claude").exists()


@pytest.mark.parametrize(
    "bad",
    [
        {"type": "addRules", "rules": [{"toolName": "Bash"}]},
        {"type": "addRules", "behavior": "deny", "rules": [{"toolName": "Bash(oops"}]},
        {"type": "setMode", "mode": "bypassPermissions"},
        {"type": "setMode", "mode": "fast"},
        {"type": "dance"},
    ],
)
def test_one_invalid_update_changes_nothing(load, project, bad):
    config = load(settings='{"permissions": {"disableBypassPermissionsMode": "disable"}}')
    with pytest.raises(UserError):
        apply_updates(config, [*allow("localSettings", "Bash"), bad])
    assert not config.policy.rules
    assert not (project / LOCAL).exists()


def test_nothing_is_saved_under_claude_codes_folder(load, home):
    config = load(home)
    (note,) = apply_updates(config, allow("localSettings", "Bash(make *)"))
    assert "until exit" in note
    assert verdict(config, "make") == "allow"
    assert not (home / ".claude").exists()


def test_a_link_out_of_the_project_is_followed_only_with_trust(load, write, project, tmp_path):
    elsewhere = write(tmp_path / "dotfiles/local.json")
    (project / ".claude").mkdir()
    (project / LOCAL).symlink_to(elsewhere)
    assert apply_updates(load(), allow("localSettings", "Bash(make *)"))
    assert elsewhere.read_text() == "{}"
    assert not apply_updates(load(trust=True), allow("localSettings", "Bash(make *)"))
    assert "make" in elsewhere.read_text()
    assert (project / LOCAL).is_symlink()


def test_a_rule_saved_where_trust_is_lacking_holds_now_and_says_so(load, write, project, git):
    write(project / ".claude/settings.json", allow=["Bash(tox *)"])
    config = load()
    (note,) = apply_updates(config, allow("projectSettings", "Bash(make *)"))
    assert "once the project is trusted" in note
    assert (verdict(config, "make"), verdict(config, "tox")) == ("allow", "ask")


def test_managed_only_rules_turn_saving_off(load, write, managed):
    write(managed / "managed-settings.json", {"allowManagedPermissionRulesOnly": True})
    config = load()
    assert always_updates(config, "Bash", {"command": "npm test"}) == []
    with pytest.raises(UserError, match="managed settings"):
        apply_updates(config, allow("session", "Bash"))


SAVERS = """
import os
from pathlib import Path
from agent.settings.load import Overrides, load_config
from agent.settings.updates import apply_updates, rules_update

for number in range(32):
    if os.fork() == 0:
        config = load_config(Path.cwd(), os.environ, Overrides())
        for turn in range(3):
            update = rules_update("addRules", [f"Bash(job{number} {turn})"], "allow", "localSettings")
            assert not apply_updates(config, [update])
        os._exit(0)
assert not any(os.wait()[1] for _ in range(32))
"""


def test_32_runs_saving_at_once_lose_nothing(load, write, project):
    write(project / LOCAL, {"model": "kept"})
    subprocess.run([sys.executable, "-c", SAVERS], cwd=project, check=True)
    assert len(load().policy.rules) == 96
    assert load().get("model", str, "") == "kept"
    assert os.listdir(project / ".claude") == ["settings.local.json"]
