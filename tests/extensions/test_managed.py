"""The settings that restrict a session, most of which count only when an administrator sets them."""

import json
import os
from contextlib import nullcontext

import pytest

from agent import UserError
from agent.cli import mcp as cli
from agent.core.build import configure, sandbox_settings
from agent.core.connect import choose_route
from agent.features.mcp.sources import Sources
from agent.options import Options
from agent.settings import places
from agent.settings.demands import check_login
from agent.settings.stored_key import store_key
from tests.support.fake_api import KEY
from tests.support.replies import call

pytestmark = pytest.mark.anyio
LOCK = "strictPluginOnlyCustomization"
ONLY_MANAGED = "allowManagedMcpServersOnly"


@pytest.fixture(autouse=True)
def manage(put, monkeypatch, tmp_path):
    monkeypatch.setattr(places, "MANAGED", tmp_path / "managed")
    return lambda **settings: put(places.MANAGED / "managed-settings.json", settings)


def touching(name, event="Stop"):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": f"touch ran-{name}"}]}]}}


def ran(project):
    return {path.name.removeprefix("ran-") for path in project.glob("ran-*")}


def commands_of(app):
    return {command.name for feature in app.features for command in feature.commands()}


@pytest.mark.parametrize("lock", [True, ["skills", "later"], ["agents"], False])
async def test_skills_and_agents_can_be_locked_to_plugins(opened, manage, put, home, project, tmp_path, lock):
    manage(**{LOCK: lock})
    folders = {"user": home / ".claude", "project": project / ".claude", "managed": places.MANAGED / ".claude"}
    for name, folder in (folders | {"plugin": tmp_path / "kit", "added": tmp_path / "added/.claude"}).items():
        for path in (f"skills/{name}/SKILL.md", f"commands/{name}-command.md", f"agents/{name}.md"):
            put(folder / path, "---\ndescription: Helps\n---\nHelp.")
    async with opened(trust=True, plugin_dir=[str(tmp_path / "kit")], add_dir=[str(tmp_path / "added")]) as app:
        skills, agents = set(app.skills.library.all), set(app.subagents.catalogue.all)
    own = (
        set()
        if lock in (True, ["skills", "later"])
        else {"user", "project", "added", "user-command", "project-command"}
    )
    assert skills == {"managed", "managed-command", "kit:plugin", "kit:plugin-command"} | own
    own = set() if lock in (True, ["agents"]) else {"user", "project"}
    assert agents - {"general-purpose", "Explore", "Plan"} == {"managed", "kit:plugin"} | own


@pytest.mark.parametrize("lock", [["hooks"], []])
async def test_hooks_can_be_locked_to_plugins(api, session_of, manage, put, home, project, tmp_path, lock):
    manage(**{LOCK: lock}, **touching("managed"))
    put(home / ".claude/settings.json", touching("user"))
    put(project / ".claude/settings.json", touching("project"))
    put(tmp_path / "kit/hooks/hooks.json", touching("plugin"))
    files = {"skill": home / ".claude/commands/a.md", "agent": home / ".claude/agents/a.md"}
    for name, path in (files | {"plugin-skill": tmp_path / "kit/commands/b.md"}).items():
        put(path, f"---\ndescription: Helps\nhooks: {json.dumps(touching(name)['hooks'])}\n---\nHelp.")
    api.responder = lambda request: "Done."
    given = {"plugin_dir": [str(tmp_path / "kit")], "settings": json.dumps(touching("flag")), "agent": "a"}
    async with session_of(trust=True, **given) as session:
        await session.ask("/a")
        await session.ask("/kit:b")
    own = set() if lock else {"user", "project", "flag", "skill", "agent"}
    assert ran(project) == {"managed", "plugin", "plugin-skill"} | own


async def test_servers_can_be_locked_to_plugins(opened, manage, put, home, project, tmp_path):
    def servers(name, /, **entry):
        return {"mcpServers": {name: entry or {"command": "true"}}}

    manage(**{LOCK: ["mcp"]})
    put(home / ".claude.json", servers("user"))
    put(project / ".mcp.json", servers("project"))
    put(tmp_path / "kit/.mcp.json", servers("own"))
    async with opened(trust=True, plugin_dir=[str(tmp_path / "kit")]) as app:
        flags = map(json.dumps, [servers("flag"), servers("client", type="sdk", name="client")])
        assert set(Sources(app.config, flags, app.plugins).entries) == {"plugin:kit:own", "client"}
        assert sum(LOCK in notice for notice in app.session.host.notices) == 2
    with pytest.raises(UserError, match=LOCK):
        cli.main(["add", "more", "--", "true"])


@pytest.mark.parametrize(("key", "running"), [("allowManagedHooksOnly", {"forced"}), ("disableAllHooks", set())])
async def test_a_plugin_that_is_forced_on_keeps_its_hooks(api, session_of, manage, put, home, project, key, running):
    manage(**{key: True}, enabledPlugins={"forced@shop": True})
    put(home / ".claude/settings.json", {"enabledPlugins": {"chosen@shop": True}})
    for name in ("forced", "chosen"):
        put(home / f".claude/plugins/cache/shop/{name}/hooks/hooks.json", touching(name))
    api.script("Done.")
    async with session_of() as session:
        await session.ask("Go")
    assert ran(project) == running


@pytest.mark.parametrize(
    ("settings", "gone"),
    [
        ({}, set()),
        ({LOCK: True, "claudeMd": "x", "requiredMinimumVersion": "99.0.0", "forceLoginMethod": "claudeai"}, set()),
        ({"disableArtifact": True}, {"Artifact", "ShareOnboardingGuide"}),
        ({"enableArtifact": False}, {"Artifact", "ShareOnboardingGuide"}),
        ({"disableWorkflows": True, "enableWorkflows": True}, {"Workflow", "saved"}),
        ({"env": {"CLAUDE_CODE_DISABLE_WORKFLOWS": "1"}}, {"Workflow", "saved"}),
        ({"disableBundledSkills": True}, {"code-review", "simplify", "loop"}),
        ({"skillOverrides": {"mine": "off"}}, {"mine"}),
    ],
)
async def test_what_the_users_own_settings_turn_off(opened, put, home, settings, gone):
    pytest.importorskip("quickjs")
    put(home / ".claude/settings.json", settings)
    put(home / ".claude/workflows/saved.js", "return 1")
    put(home / ".claude/commands/mine.md", "Help.")
    usual = {"Artifact", "ShareOnboardingGuide", "Workflow", "saved", "code-review", "simplify", "loop", "init", "mine"}
    async with opened() as app:
        assert usual - commands_of(app) - set(app.session.toolbox.names()) == gone


async def test_the_model_gets_the_managed_text_and_only_the_skills_left_to_it(api, session_of, manage, put, home):
    states = {"alpha": "name-only", "beta": "user-invocable-only", "gamma": "off", "delta": "on"}
    manage(claudeMd="Never push to main.", skillOverrides=states)
    for name in states:
        put(home / f".claude/commands/{name}.md", f"About {name}.")
    api.script(used := call("Skill", skill="gamma"), "Done.")
    async with session_of() as session:
        await session.ask("Go")
    sent = api.requests[0].raw.decode()
    assert "Never push to main." in sent and "- alpha" in sent and "- beta" not in sent
    assert [name for name in states if f"About {name}" in sent] == ["delta"]
    assert api.result(used).is_error


@pytest.mark.parametrize("settings", [{"disableAutoMode": "disable"}, {"permissions": {"disableAutoMode": "disable"}}])
def test_auto_mode_can_be_turned_off(manage, settings):
    manage(**settings)
    for options in (Options(permission_mode="auto"), Options(settings='{"permissions": {"defaultMode": "auto"}}')):
        config = configure(options)
        assert (config.policy.mode, "disableAutoMode" in config.warnings[0]) == ("default", True)
    with pytest.raises(UserError, match="disableAutoMode"):
        config.set_mode("auto")


@pytest.mark.parametrize(("is_locked", "reopened"), [(True, ("~/work",)), (False, ("~/.ssh", "~/work"))])
def test_only_managed_paths_are_opened_again(manage, is_locked, reopened):
    manage(sandbox={"filesystem": {"allowRead": ["~/work"], "allowManagedReadPathsOnly": is_locked}})
    config = configure(Options(settings='{"sandbox": {"filesystem": {"allowRead": ["~/.ssh"]}}}'))
    assert sandbox_settings(config).filesystem.allow_read == reopened


@pytest.mark.parametrize(
    ("key", "value", "starts"),
    [
        ("requiredMinimumVersion", "2.1.1000", False),
        ("requiredMinimumVersion", "2.1.99", True),
        ("requiredMinimumVersion", "soon", True),
        ("requiredMaximumVersion", "2.1.99", False),
        ("requiredMaximumVersion", "3.0.0", True),
        ("forceLoginMethod", "claudeai", False),
        ("forceLoginMethod", "console", False),
        ("forceLoginOrgUUID", [], False),
        ("forceRemoteSettingsRefresh", True, True),  # A gateway's sessions never fetch those settings.
    ],
)
async def test_what_keeps_a_session_from_starting(opened, manage, key, value, starts):
    manage(**{key: value})
    with nullcontext() if starts else pytest.raises(UserError, match=key):
        async with opened():
            assert starts


@pytest.mark.parametrize("address", ["", "https://api.anthropic.com", "https://api.anthropic.com/"])
def test_claudes_own_api_is_refused_where_its_policy_is_required(manage, address):
    config = configure(Options(environ={**os.environ, "ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": address}))
    check_login(config, "ANTHROPIC_API_KEY")
    manage(forceRemoteSettingsRefresh=True)
    config.reload()
    with pytest.raises(UserError, match="forceRemoteSettingsRefresh"):
        choose_route(config)


@pytest.mark.parametrize(
    ("managed", "own", "loaded"),
    [
        ({}, {}, {"mine"}),
        ({}, {ONLY_MANAGED: True}, {"mine"}),
        ({ONLY_MANAGED: True}, {}, {"mine", "ours", "other"}),
        ({ONLY_MANAGED: True, "allowedMcpServers": [{"serverName": "ours"}]}, {}, {"ours"}),
        ({ONLY_MANAGED: True, "allowedMcpServers": []}, {}, set()),
        ({ONLY_MANAGED: True}, {"deniedMcpServers": [{"serverName": "other"}]}, {"mine", "ours"}),
    ],
)
def test_only_the_managed_list_of_servers_counts(manage, put, home, managed, own, loaded):
    manage(**managed)
    put(home / ".claude/settings.json", {"allowedMcpServers": [{"serverName": "mine"}]} | own)
    put(home / ".claude.json", {"mcpServers": {name: {"command": "true"} for name in ("mine", "ours", "other")}})
    assert set(Sources(configure(Options())).entries) == loaded


async def test_a_stored_key_is_a_console_login(api, session_of, manage):
    store_key(configure(Options()).places, KEY)
    manage(forceLoginMethod="console")
    api.script("Hi")
    async with session_of(env={"ANTHROPIC_API_KEY": ""}) as session:
        await session.ask("Go")
    assert len(api.requests) == 1


def test_a_helper_gives_the_policy_once(manage, put, tmp_path):
    policy = json.dumps({"managedSettings": {"permissions": {"deny": ["WebFetch"]}}})
    os.chmod(helper := put(tmp_path / "helper", f"#!/bin/sh\necho >> {tmp_path}/runs; echo '{policy}'"), 0o755)
    manage(policyHelper={"path": str(helper)}, permissions={"deny": ["Glob"]})
    (config := configure(Options())).reload()
    assert (config.policy.hides("WebFetch"), config.policy.hides("Glob")) == (True, False)
    assert (tmp_path / "runs").read_text() == "\n"


@pytest.mark.parametrize(
    ("script", "words"),
    [("echo offline >&2; exit 3", "status 3. offline"), ("echo hello", "policyHelper"), ("exec sleep 9", "timed out")],
)
def test_a_helper_that_fails_stops_the_run(manage, put, tmp_path, script, words):
    os.chmod(helper := put(tmp_path / "helper", f"#!/bin/sh\n{script}"), 0o755)
    manage(policyHelper={"path": str(helper), "timeoutMs": 1000})
    with pytest.raises(UserError, match=words):
        configure(Options())
