"""Plugins, from a folder and as Claude Code installs them."""

import json

import pytest

from tests.support.replies import call

MANIFEST = ".claude-plugin/plugin.json"


@pytest.fixture
def plugin(put, tmp_path):
    def plugin(files, root=tmp_path / "my $(plugin)"):
        for name, content in files.items():
            put(root / name, content)
        return root

    return plugin


def on_stop(command):
    return {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}


def test_skills_commands_hooks_and_programs(api, reins, plugin, project, home):
    options = {"word": {"default": "a;touch b"}, "tone": {"default": "usual"}}
    root = plugin(
        {
            MANIFEST: {"name": "kit", "hooks": "./hooks/hooks.json", "userConfig": options},
            "skills/review/SKILL.md": "Review from ${CLAUDE_PLUGIN_ROOT}, ${user_config.tone}.",
            "commands/hello.md": "Say hello.",
            "hooks/hooks.json": {"hooks": on_stop('echo "${CLAUDE_PLUGIN_ROOT}" ${user_config.word} >> log')},
            "bin/kit-tool": "#!/bin/sh\necho from-bin",
        }
    )
    (root / "bin/kit-tool").chmod(0o755)
    api.script([run := call("Bash", command="kit-tool"), call("Skill", skill="review")], "Done.")
    settings = json.dumps({"pluginConfigs": {"kit": {"options": {"tone": "gently"}}}})
    done = reins("-p", "/kit:hello", "--plugin-dir", root, "--settings", settings, "--allowedTools", "Bash")
    assert done.stderr == ""
    assert api.requests[0].text.endswith("Say hello.")
    assert f"Review from {root}, gently." in api.requests[1].last_text
    assert api.result(run).text.strip() == "from-bin"
    assert {path.name: path.read_text() for path in project.iterdir()} == {"log": f"{root} a;touch b\n"}
    assert not (home / ".claude").exists()


def test_installed_plugins_are_found(api, reins, plugin, put, home):
    store = home / ".claude/plugins"
    for place in ("recorded/1.0.0", "recorded/2.0.0", "newest/1.9.0", "newest/1.10.0", "off/1.0.0"):
        plugin({"commands/v.md": f"is-{place}"}, store / "cache/shop" / place)
    plugin({"elsewhere/pdf/SKILL.md": "is-listed"}, store / "cache/shop/listed/abc123")
    put(
        store / "marketplaces/shop/.claude-plugin/marketplace.json",
        {"plugins": [{"name": "listed", "skills": ["./elsewhere/pdf"]}]},
    )
    record = {"scope": "user", "installPath": str(store / "cache/shop/recorded/1.0.0")}
    put(store / "installed_plugins.json", {"version": 2, "plugins": {"recorded@shop": [record]}})
    enabled = {f"{name}@shop": name != "off" for name in ("recorded", "newest", "listed", "off", "absent")}
    put(home / ".claude/settings.json", {"enabledPlugins": enabled})
    api.script("1", "2")
    assert "absent@shop: it is not installed" in reins("-p", "go").stderr
    listed = [line for line in api.requests[0].text.splitlines() if ": is-" in line]
    assert listed == ["- listed:pdf: is-listed", "- recorded:v: is-recorded/1.0.0", "- newest:v: is-newest/1.10.0"]
    assert reins("-p", "/newest:v", "--bare").stderr == "" and "is-newest" not in api.requests[1].text


def test_an_untrusted_project_enables_no_plugin(api, reins, plugin, put, home, project):
    plugin({"hooks/hooks.json": {"hooks": on_stop("touch ran")}}, home / ".claude/plugins/cache/shop/kit/1.0.0")
    put(project / ".claude/settings.json", {"enabledPlugins": {"kit@shop": True}})
    api.script("1", "2")
    reins("-p", "go")
    assert not (project / "ran").exists()
    reins("-p", "go", "--trust")
    assert (project / "ran").exists()


def test_faults_are_named_and_the_rest_loads(api, reins, plugin, tmp_path):
    broken = plugin({MANIFEST: "{oops"}, tmp_path / "broken")
    partly = plugin(
        {MANIFEST: {"name": "kit", "commands": ["../broken", "./a.md"]}, "a.md": "works", "hooks/hooks.json": "[]"}
    )
    api.script("Done.")
    done = reins("-p", "go", *(f"--plugin-dir={root}" for root in (broken, tmp_path / "absent", partly)))
    assert "- kit:a: works" in api.requests[0].text
    causes = [f"{broken / MANIFEST}:1:", "not a folder", f"{partly}/hooks/hooks.json:1", "'../broken' in commands"]
    for cause, line in zip(causes, done.stderr.splitlines(), strict=True):
        assert cause in line


@pytest.mark.anyio
async def test_parts_for_other_features(opened, plugin, home):
    server = {"command": "${CLAUDE_PLUGIN_ROOT}/lsp", "args": ["${CLAUDE_PLUGIN_DATA}", "${OTHER}"]}
    root = plugin(
        {
            MANIFEST: {"name": "kit", "agents": "./team", "lspServers": {"inline": {"command": "x"}}},
            ".lsp.json": {"py": server},
            "agents/replaced.md": "",
            "team/a.md": "",
            "workflows/w.js": "",
            "monitors/monitors.json": [{"name": "log", "command": "tail -f log"}],
            "SKILL.md": "---\nname: whole\n---\nThe plugin is one skill.",
        }
    )
    async with opened(plugin_dir=[str(root)]) as app:
        (kit,) = app.plugins
    filled = {"command": f"{root}/lsp", "args": [str(home / ".reins/plugins/data/kit-inline"), "${OTHER}"]}
    assert kit.lsp_servers() == {"py": filled, "inline": {"command": "x"}}
    assert (kit.agent_files(), kit.workflows()) == ([root / "team/a.md"], {"kit:w": root / "workflows/w.js"})
    assert (kit.monitors()[0]["name"], kit.mcp_servers(), list(app.skills.library.all)) == ("log", {}, ["kit:whole"])


@pytest.mark.anyio
@pytest.mark.parametrize("in_record", [False, True])
async def test_a_marketplace_entry_shapes_its_plugin(opened, plugin, put, home, tmp_path, in_record):
    """Newer versions of Claude Code copy the entry into their record. Otherwise it is at `installLocation`."""
    files = {f"skills/{name}/SKILL.md": name for name in ("pdf", "art")} | {"commands/a.md": "a", "more/b.md": "b"}
    entries = {
        "picked": {"source": "./", "strict": False, "skills": ["./skills/pdf"], "commands": []},
        "joined": {"source": "./joined", "commands": "./more", "lspServers": {"py": {"command": "x"}}},
        "torn": {"source": "./torn", "strict": False, "commands": "./more"},
    }
    manifests = {"picked": {}, "joined": {MANIFEST: {"name": "joined"}}, "torn": {MANIFEST: {"skills": "./skills"}}}
    records = {}
    for name, entry in entries.items():
        record = {"installPath": str(plugin(files | manifests[name], tmp_path / name))}
        copied = {"relativeSource" if key == "source" else key: value for key, value in entry.items()}
        records[f"{name}@shop"] = [record | {"entryDeclarations": copied} if in_record else record]
    put(home / ".claude/plugins/installed_plugins.json", {"version": 2, "plugins": records})
    if not in_record:
        listed = [entry | {"name": name} for name, entry in entries.items()]
        put(tmp_path / "shop/.claude-plugin/marketplace.json", {"plugins": listed})
        put(home / ".claude/plugins/known_marketplaces.json", {"shop": {"installLocation": str(tmp_path / "shop")}})
    put(home / ".claude/settings.json", {"enabledPlugins": dict.fromkeys(records, True)})
    async with opened() as app:
        assert set(app.skills.library.all) == {"picked:pdf", "joined:pdf", "joined:art", "joined:a", "joined:b"}
        assert [list(one.lsp_servers()) for one in app.plugins] == [[], ["py"]]


@pytest.mark.anyio
async def test_short_names_and_own_names(opened, plugin, put, home, tmp_path):
    script = "// name: 'no'\nexport const meta = {about: \"name: 'no' }\", phases: [{name: 'no'}], name: 'audit'}"
    files = {"skills/folder/SKILL.md": "---\nname: fancy\n---\nx", "workflows/file.js": script, "workflows/bare.js": ""}
    one = plugin(files | {f"commands/{name}.md": "x" for name in ("both", "mine", "simplify")}, tmp_path / "one")
    two = plugin({"commands/both.md": "x"}, tmp_path / "two")
    put(home / ".claude/commands/mine.md", "x")
    async with opened(plugin_dir=[str(one), str(two)]) as app:
        features = app.session.features
        found = {name: features.command(name) for name in ("fancy", "both", "mine", "simplify", "")}
        assert [command and command.name for command in found.values()] == [
            "one:folder",
            None,
            "mine",
            "simplify",
            None,
        ]
        assert {"one:audit", "one:bare"} < set(features.commands)


def test_a_short_name_runs_the_skill(api, reins, plugin):
    root = plugin({MANIFEST: {"name": "kit"}, "skills/greet/SKILL.md": "Greet $ARGUMENTS."})
    api.script("Done.")
    reins("-p", "/greet Ada", "--plugin-dir", root)
    assert api.requests[0].text.endswith("Greet Ada.")
