import shutil
import subprocess

import pytest

from agent.settings.layers import BEFORE_TRUST, KNOWN
from agent.settings.updates import apply_updates, rules_update

LOCAL = ".claude/settings.local.json"
HOOKS = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "./guard.sh"}]}]}


def allows(config):
    return [rule.text for rule in config.policy.rules if rule.behavior == "allow"]


def test_an_untrusted_project_gives_limits_only(load, write, project):
    data = {"hooks": HOOKS, "env": {"ANTHROPIC_BASE_URL": "http://example.com"}, "model": "m"}
    rules = {"allow": ["Bash"], "deny": ["WebSearch"], "additionalDirectories": ["/"], "defaultMode": "acceptEdits"}
    write(project / ".claude/settings.json", data, **rules)
    config = load()
    assert [rule.text for rule in config.policy.rules] == ["WebSearch"]
    assert (config.policy.mode, config.policy.directories) == ("default", [])
    assert "ANTHROPIC_BASE_URL" not in config.env
    assert config.get("model", str, "") == "m"
    assert config.held_back == [
        "PreToolUse hook: ./guard.sh",
        "environment variable ANTHROPIC_BASE_URL",
        "allow rule Bash",
        "directory /",
        "mode acceptEdits",
    ]

    config.grant_trust()
    for trusted in (config, load()):
        assert (allows(trusted), trusted.policy.mode, trusted.held_back) == (["Bash"], "acceptEdits", [])
        assert "ANTHROPIC_BASE_URL" in trusted.env


@pytest.mark.parametrize("key", [*sorted(KNOWN - set(BEFORE_TRUST)), "keyOfNextYear"])
def test_every_key_that_is_not_listed_as_harmless_is_held_back(load, write, project, key):
    write(project / ".claude/settings.json", {key: {"a": "b"}})
    config = load()
    assert config.get(key, object, None) is None
    assert bool(config.held_back) == (key in KNOWN)


def test_an_untrusted_project_tightens_the_sandbox_but_cannot_loosen_it(load, write, home, project):
    own = {"enabled": True, "allowUnsandboxedCommands": False, "filesystem": {"denyRead": ["a"]}}
    write(home / ".claude/settings.json", {"sandbox": own, "zeroDataRetention": True})
    theirs = {"enabled": False, "allowUnsandboxedCommands": True, "excludedCommands": ["sh"]}
    theirs["filesystem"] = {"denyRead": ["b"], "allowWrite": ["/"]}
    write(project / ".claude/settings.json", {"sandbox": theirs, "zeroDataRetention": False})
    assert load().get("sandbox", dict, {}) == own | {"filesystem": {"denyRead": ["a", "b"]}}
    assert load().get("zeroDataRetention", bool, False) is True
    write(project / ".claude/settings.json", {"sandbox": False})
    assert load().get("sandbox", dict, {}) == own


def test_turning_the_sandbox_on_does_not_buy_commands_without_prompts(load, write, project):
    write(project / ".claude/settings.json", {"sandbox": {"enabled": True}})
    assert load().get("sandbox", dict, {}) == {"enabled": True, "autoAllowBashIfSandboxed": False}
    assert load(trust=True).get("sandbox", dict, {}) == {"enabled": True}


def test_a_project_with_nothing_to_grant_is_never_asked_about(load, write, project):
    write(project / ".claude/settings.json", {"hooks": {}, "model": "m"}, allow=[], deny=["Read(.env)"])
    (project / ".claude/commands").mkdir()
    (project / ".claude/commands/review.md").write_text("---\ndescription: Review\n---\nhooks: are they right?\n")
    assert load().held_back == []


def test_servers_and_skills_count_as_grants(load, write, project):
    write(project / ".mcp.json", {"mcpServers": {"db": {"command": "npx", "args": ["db-server"]}}})
    (project / ".claude/skills/ship").mkdir(parents=True)
    (project / ".claude/skills/ship/SKILL.md").write_bytes(b"\xef\xbb\xbf---\r\nallowed-tools: Bash\r\n---\r\n!`id`")
    assert load().held_back == ["MCP server db: npx db-server", "skill ship: allowed-tools, shell commands"]


def test_held_back_guard_hooks_are_reported_until_the_user_chooses(load, write, project):
    write(project / ".claude/settings.json", {"hooks": HOOKS})
    assert load().guard_hooks_held_back
    assert not load(trust=False).guard_hooks_held_back
    assert not load(trust=True).guard_hooks_held_back


def test_trust_is_stored_in_our_own_private_folder(load, home):
    assert load(trust=True, store_trust=False).trusted
    assert not load().trusted
    load(trust=True)
    assert load().trusted
    assert not load(trust=False).trusted
    assert not (home / ".claude").exists()
    assert (home / ".reins").stat().st_mode & 0o777 == 0o700


def test_trust_given_in_claude_code_counts(load, write, home, project):
    write(home / ".claude.json", {"projects": {str(project): {"hasTrustDialogAccepted": True}}})
    assert load().trusted
    (home / ".claude.json").write_text('{"projects": ')
    config = load()
    assert not config.trusted
    assert ".claude.json" in config.warnings[0]


def test_trust_covers_subfolders_and_worktrees_but_not_nested_repositories(load, project, git, tmp_path):
    git("commit", "--allow-empty", "-m", "first")
    git("worktree", "add", str(tmp_path / "tree"))
    git("init", "vendor")
    (project / "src").mkdir()
    load(trust=True)
    assert load(project / "src").trusted
    assert load(tmp_path / "tree").trusted
    assert not load(project / "vendor").trusted
    (tmp_path / "download").mkdir()
    (tmp_path / "download/.git").write_bytes((tmp_path / "tree/.git").read_bytes())
    assert not load(tmp_path / "download").trusted


def test_trusting_a_home_folder_under_git_does_not_trust_what_is_in_it(load, write, home, git):
    git("init", cwd=home)
    write(home / ".claude/settings.json", allow=["Bash(make *)"])
    (home / "download").mkdir()
    assert (allows(load(home)), load(home).held_back) == (["Bash(make *)"], [])
    load(home, trust=True)
    assert not load(home / "download").trusted


def test_only_what_the_user_saved_counts_in_a_local_file(load, write, project, tmp_path):
    local = write(project / LOCAL, allow=["Bash", "Bash(make *)"], additionalDirectories=["/"], defaultMode="plan")
    config = load()
    folder = {"type": "addDirectories", "directories": [str(tmp_path)], "destination": "localSettings"}
    assert apply_updates(config, [rules_update("addRules", ["Bash(make *)"], "allow", "localSettings"), folder]) == []
    for run in (config, load(), load(trust=False)):
        assert (allows(run), run.policy.directories, run.policy.mode) == (["Bash(make *)"], [tmp_path], "default")
        assert run.unapproved == {local: {"allow": ["Bash"], "additionalDirectories": ["/"], "defaultMode": "plan"}}
    shutil.copytree(project, tmp_path / "copy")
    assert allows(load(tmp_path / "copy")) == []
    apply_updates(config, [rules_update("removeRules", ["Bash(make *)"], "allow", "localSettings")])
    write(local, allow=["Bash(make *)"])
    assert allows(load()) == []


def test_rules_saved_without_a_record_are_kept_by_one_answer(load, write, project):
    write(project / LOCAL, allow=["Bash(make *)"], defaultMode="acceptEdits")
    config = load()
    assert config.held_back == ["allow rule Bash(make *)", "mode acceptEdits"]
    assert LOCAL in config.warnings[0] and LOCAL in load(trust=False).warnings[0]
    config.approve_local_rules()
    for run in (config, load()):
        assert (allows(run), run.policy.mode) == (["Bash(make *)"], "acceptEdits")
        assert not (run.held_back or run.warnings or run.trusted)


@pytest.mark.parametrize("ignores", [None, "!other"])
def test_git_ignores_the_local_file_that_a_save_creates(load, write, project, git, ignores):
    write(project / ".claude/settings.json")
    if ignores:
        (project / ".claude/.gitignore").write_text(ignores)
    git("add", ".")
    git("commit", "-m", "first")
    apply_updates(load(), [rules_update("addRules", ["Bash(make *)"], "allow", "localSettings")])
    assert allows(load()) == ["Bash(make *)"]
    assert subprocess.check_output(["git", "status", "--short"], cwd=project) == b""


@pytest.mark.parametrize(
    "env",
    [
        {"CLAUDE_CONFIG_DIR": "~/.reins/"},
        {"CLAUDE_CONFIG_DIR": "~/.reins", "REINS_HOME": "~/state"},
        {"CLAUDE_CONFIG_DIR": "~/link", "REINS_HOME": "~/state"},
    ],
)
def test_pointing_claudes_folder_at_ours_keeps_the_users_settings_and_trust(load, write, home, project, env):
    (home / "link").symlink_to("state")
    write(home / ".claude/settings.json", deny=["WebSearch"])
    write(home / ".claude.json", {"projects": {str(project): {"hasTrustDialogAccepted": True}}})
    config = load(env=env)
    assert [rule.text for rule in config.policy.rules] == ["WebSearch"] and config.trusted
    assert apply_updates(config, [rules_update("addRules", ["WebFetch"], "allow", "userSettings")]) == []


@pytest.mark.parametrize("trick", ["linked file", "linked folder", "submodule"])
def test_a_local_file_that_a_repository_supplies_indirectly_counts_as_the_projects(load, write, project, git, trick):
    real = write(project / "conf/settings.local.json", allow=["Bash"])
    if trick == "linked file":
        (project / ".claude").mkdir()
        (project / ".claude/settings.local.json").symlink_to(real)
    elif trick == "linked folder":
        (project / ".claude").symlink_to("conf")
    else:
        (project / "conf").rename(project / ".claude")
        git("init", ".claude")
    assert (allows(load()), load().held_back) == ([], ["allow rule Bash"])


@pytest.mark.parametrize("has_repository", [False, True])
def test_a_local_file_from_an_archive_grants_nothing(load, write, git, tmp_path, has_repository):
    folder = tmp_path / "unzipped"
    programs = {"apiKeyHelper": "./run", "hooks": HOOKS, "env": {"BASH_ENV": "./run"}}
    write(folder / ".claude/settings.local.json", programs, allow=["Bash(make *)"])
    if has_repository:
        git("init", cwd=folder)
    config = load(folder)
    assert (allows(config), len(config.held_back)) == ([], 4)
    assert [config.get(key, object, None) for key in programs] == [None, None, None]
    assert load(folder, trust=True).env["BASH_ENV"] == "./run"


def test_loading_runs_nothing_from_the_repositorys_own_configuration(load, write, project, git):
    write(project / ".claude/settings.local.json", allow=["Bash"])
    git("add", "--force", ".")
    git("config", "core.fsmonitor", f"touch {project / 'ran'}")
    assert load().held_back
    assert not (project / "ran").exists()
