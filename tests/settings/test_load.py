import json
import os
from pathlib import Path

import pytest

from agent import UserError
from agent.settings.layers import KNOWN, KNOWN_PERMISSIONS, NOTES


def verdict(config, command):
    return config.policy.decide("Bash", {"command": command}).decision


def test_each_scope_outranks_the_one_below(load, write, home, project, managed):
    lowest_first = [
        home / ".claude/settings.json",
        home / ".reins/settings.json",
        project / ".claude/settings.json",
        project / ".claude/settings.local.json",
        project / "flag.json",
        managed / "managed-settings.json",
        managed / "managed-settings.d/10-a.json",
        managed / "managed-settings.d/20-b.json",
    ]
    write(project / "flag.json")
    for number, path in enumerate(lowest_first):
        write(path, {"model": str(number), "claudeMdExcludes": ["both", str(number)], "env": {f"V{number}": number}})
        config = load(settings="flag.json", trust=True)
        assert config.get("model", str, None) == str(number)
    assert config.get("claudeMdExcludes", list[str], []) == ["both", *"01234567"]
    assert [config.env[f"V{number}"] for number in range(8)] == list("01234567")


def test_a_deny_from_the_lowest_scope_beats_an_allow_from_the_highest(load, write, home, managed):
    write(home / ".claude/settings.json", deny=["Bash(make *)"])
    write(managed / "managed-settings.json", allow=["Bash(make *)"])
    assert verdict(load(allow=["Bash(make all)"]), "make all") == "deny"


def test_objects_merge_but_a_language_server_is_replaced_whole(load, write, home):
    lower = {"sandbox": {"enabled": True}, "lspServers": {"py": {"args": ["a"]}, "go": {}}, "model": "m"}
    write(home / ".claude/settings.json", lower)
    higher = {"sandbox": {"failIfUnavailable": True}, "lspServers": {"py": {"args": ["b"]}}, "model": None}
    config = load(settings=json.dumps(higher))
    assert config.get("sandbox", dict, {}) == {"enabled": True, "failIfUnavailable": True}
    assert config.get("sandbox.enabled", bool, False) is True
    assert config.get("lspServers", dict, {}) == {"py": {"args": ["b"]}, "go": {}}
    assert config.get("model", str, None) == "m"


def test_a_value_of_the_wrong_type_names_its_file_line_and_key(load, write, home):
    write(home / ".claude/settings.json", {"model": "m", "claudeMdExcludes": [3]})
    with pytest.raises(UserError, match=r"settings.json:3: invalid claudeMdExcludes: Expected `str`"):
        load(settings='{"claudeMdExcludes": ["a"]}').get("claudeMdExcludes", list[str], [])


def test_setting_sources_leave_scopes_out_but_never_the_managed_one(load, write, home, project, managed):
    for path in (home / ".claude/settings.json", project / ".claude/settings.json", managed / "managed-settings.json"):
        write(path, {"model": "m"})
    assert [layer.scope for layer in load(sources=["project"]).layers] == ["project", "managed"]
    assert [layer.scope for layer in load(sources=[]).layers] == ["managed"]
    with pytest.raises(UserError, match="Unknown setting source"):
        load(sources=["users"])


def test_variables_move_the_folders(load, write, tmp_path):
    write(tmp_path / "c/settings.json", {"model": "m"})
    write(tmp_path / "r/settings.json", {"effortLevel": "low"})
    config = load(env={"CLAUDE_CONFIG_DIR": str(tmp_path / "c"), "REINS_HOME": str(tmp_path / "r")})
    assert (config.get("model", str, ""), config.get("effortLevel", str, "")) == ("m", "low")


def test_a_subfolder_has_the_limits_of_its_repository(load, write, project, git):
    write(project / ".claude/settings.json", deny=["Read(/secrets/**)"])
    (project / "src").mkdir()
    config = load(project / "src")
    assert config.policy.decide("Read", {"file_path": str(project / "secrets/key")}).decision == "deny"


def test_a_bad_allow_rule_is_skipped_alone(load, write, home):
    write(home / ".claude/settings.json", allow=["Bash(oops", 7, "Bash(make *)"])
    config = load()
    assert verdict(config, "make") == "allow"
    assert len(config.warnings) == 2
    assert "settings.json:4: skipped the allow rule Bash(oops" in config.warnings[0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"permissions": {"deny": ["Bash(oops"]}}, ":4: cannot use the deny rule"),
        ({"permissions": {"ask": ["Bash(oops"]}}, ":4: cannot use the ask rule"),
        ({"permissions": {"deny": "Bash"}}, ":3: invalid permissions.deny"),
        ({"permissions": ["Bash"]}, ":2: invalid permissions"),
        ({"permissions": {"Deny": ["Bash"]}}, 'write "Deny" as "deny"'),
        ({"Permissions": {"deny": ["Bash"]}}, 'write "Permissions" as "permissions"'),
        ({"deny": ["Bash"]}, 'move "deny" inside'),
    ],
)
def test_a_limit_that_cannot_be_understood_stops_the_start(load, write, project, data, message):
    write(project / ".claude/settings.json", data)
    with pytest.raises(UserError, match=message):
        load()


def test_a_rule_carries_its_reason_and_is_tested_against_its_examples(load):
    def with_note(behavior, **note):
        rule = "Bash(git push *)"
        return load(settings=json.dumps({"permissions": {behavior: [rule]}, NOTES: {rule: note}}))

    config = with_note("deny", reason="CI pushes", match=["git -C x push"], not_match=[{"command": "git stash push"}])
    assert config.policy.rules[0].reason == "CI pushes"
    with pytest.raises(UserError, match="does not match its example 'git pull'"):
        with_note("ask", match=["git pull"])
    config = with_note("allow", not_match=["git push --force"])
    assert verdict(config, "git push") == "ask"
    assert "matches its example 'git push --force'" in config.warnings[0]


def test_changes_apply_on_refresh_and_a_broken_file_keeps_the_old_rules(load, write, home, tmp_path):
    config = load(allow=["Bash(make *)"], directories=[str(tmp_path / "flag")])
    path = write(home / ".claude/settings.json", deny=["Bash(make *)"], additionalDirectories=["~/notes"])
    config.refresh()
    assert verdict(config, "make") == "deny"
    assert config.policy.is_working(home / "notes/a")
    for broken in ("{", ""):
        path.write_text(broken)
        for _ in range(2):
            with pytest.raises(UserError):
                config.refresh()
    assert verdict(config, "make") == "deny"
    path.unlink()
    config.refresh()
    assert verdict(config, "make") == "allow"
    assert config.policy.directories == [tmp_path / "flag"]


def test_a_settings_flag_may_be_a_pipe_or_a_file_that_goes_away(load, write, project):
    reader, writer = os.pipe()
    os.write(writer, b'{"permissions": {"deny": ["Bash(make *)"]}}')
    os.close(writer)
    assert verdict(load(settings=f"/dev/fd/{reader}"), "make") == "deny"
    os.close(reader)
    path = write(project / "temporary.json", deny=["Bash(make *)"])
    config = load(settings=str(path))
    path.unlink()
    config.refresh()
    assert verdict(config, "make") == "deny"
    with pytest.raises(UserError, match="neither a file nor"):
        load(settings=str(path))


@pytest.mark.parametrize("mode", ["bypassPermissions", "auto"])
def test_only_the_user_can_select_a_mode_that_stops_asking(load, write, home, project, mode):
    write(project / ".claude/settings.json", defaultMode=mode)
    config = load(trust=True)
    assert config.policy.mode == "default"
    assert "A project cannot select" in config.warnings[0]
    write(home / ".claude/settings.json", defaultMode=mode)
    assert load().policy.mode == mode
    assert load(mode="manual").policy.mode == "default"


def test_bypass_is_disabled_from_any_scope(load, write, project):
    write(project / ".claude/settings.json", disableBypassPermissionsMode="disable")
    higher = '{"permissions": {"disableBypassPermissionsMode": false, "defaultMode": "bypassPermissions"}}'
    assert load(settings=higher).policy.mode == "default"
    with pytest.raises(UserError, match="disableBypassPermissionsMode"):
        load(settings=higher, mode="bypassPermissions")


def test_managed_settings_can_drop_every_other_rule(load, write, home, managed):
    write(home / ".claude/settings.json", {"allowManagedPermissionRulesOnly": True}, allow=["Bash(make *)"])
    assert verdict(load(), "make") == "allow"
    write(managed / "managed-settings.json", {"allowManagedPermissionRulesOnly": True}, allow=["Bash(tox *)"])
    assert [rule.text for rule in load(allow=["Bash"]).policy.rules] == ["Bash(tox *)"]


@pytest.mark.parametrize("name", [".reins/settings.json", ".reins/trusted.json", "flag.json"])
def test_files_that_decide_permissions_are_guarded_even_in_bypass_mode(load, write, home, name):
    config = load(mode="bypassPermissions", settings=str(write(home / "flag.json")))
    assert config.policy.decide("Write", {"file_path": str(home / name), "content": ""}).decision == "ask"


def test_managed_settings_can_keep_the_sandboxs_domains_to_their_own(load, write, home, managed):
    write(home / ".claude/settings.json", {"sandbox": {"network": {"allowedDomains": ["mine.example"]}}})
    network = {"allowedDomains": ["ours.example"], "allowManagedDomainsOnly": True}
    write(managed / "managed-settings.json", {"sandbox": {"network": network}})
    assert load().get("sandbox", dict, {}) == {"network": network}


def test_unknown_keys_are_listed(load, write, project):
    path = write(project / ".claude/settings.json", {"spinner": 1, "model": "m"}, alow=["Bash"])
    assert load().unknown_keys() == [(path, "spinner"), (path, "permissions.alow")]


def test_every_known_key_is_documented():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    keys = (KNOWN - {"$schema", "permissions"}) | {f"permissions.{key}" for key in KNOWN_PERMISSIONS}
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_writing_a_routine_asks_even_in_bypass_mode(load, home):
    policy = load(mode="bypassPermissions").policy
    assert policy.decide("Write", {"file_path": str(home / ".reins/routines/a.json")}).decision == "ask"
