import json
import os
import stat

import pytest

from agent import UserError
from agent.cli import mcp as mcp_cli
from agent.core.build import configure
from agent.features.mcp.sources import Sources, save_switch
from agent.options import Options
from tests.features.mcp.peers import flag, odd


def servers(word, *names):
    return {"mcpServers": {name: {"command": word} for name in names}}


def write(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(data))


def found(flags=(), only_flags=False, settings=None, **options):
    return Sources(configure(Options(settings=json.dumps(settings or {}), **options)), flags, only_flags=only_flags)


def commands(sources):
    return {name: entry.spec.command for name, entry in sources.entries.items() if entry.enabled}


def test_the_nearest_scope_wins_and_a_project_needs_trust(home, project):
    write(home / ".claude.json", servers("user", *"abcd") | {"projects": {str(project): servers("local", *"cd")}})
    write(project / ".mcp.json", servers("project", *"bcde"))
    given = [json.dumps(servers("flag", "d"))]
    assert commands(found(settings={"enableAllProjectMcpServers": True})) == {
        "a": "user",
        "b": "user",
        "c": "local",
        "d": "local",
    }
    trusted = found(given, trust=True)
    assert commands(trusted) == {
        "a": "user",
        "b": "project",
        "c": "local",
        "d": "flag",
        "e": "project",
    }
    assert commands(found(given, only_flags=True)) == {"d": "flag"}
    assert set(commands(found(setting_sources=["project"])).values()) == {"project"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"disabledMcpjsonServers": ["a"], "enabledMcpjsonServers": ["a", "b"]}, {"b"}),
        ({"enabledMcpjsonServers": ["a"]}, {"a"}),
        ({"enabledMcpjsonServers": ["a"], "enableAllProjectMcpServers": True}, {"a", "b"}),
        ({"enableAllProjectMcpServers": False}, set()),
        ({"deniedMcpServers": [{"serverName": "a"}]}, {"b"}),
        ({"allowedMcpServers": [{"serverName": "a"}, {"serverCommand": ["other"]}]}, set()),
        ({"allowedMcpServers": [{"serverCommand": ["run"]}]}, {"a", "b"}),
    ],
)
def test_settings_choose_among_servers(project, settings, expected):
    write(project / ".mcp.json", servers("run", *"ab"))
    assert commands(found(settings=settings, trust=True)).keys() == expected


def test_a_star_in_an_allowed_host_stays_in_the_host():
    urls = {"ours": "https://A.corp.test/mcp", "theirs": "https://other.test/.corp.test/mcp"}
    given = flag(**{name: {"type": "http", "url": url} for name, url in urls.items()})
    allowed = {"allowedMcpServers": [{"serverUrl": "https://*.corp.test/*"}]}
    assert list(found([given], settings=allowed).entries) == ["ours"]


def test_a_managed_file_is_the_only_source(home, tmp_path, monkeypatch):
    monkeypatch.setattr("agent.settings.places.MANAGED", tmp_path / "managed")
    write(tmp_path / "managed/managed-mcp.json", servers("managed", "a"))
    write(home / ".claude.json", servers("user", *"ab"))
    assert commands(found([json.dumps(servers("flag", "a"))])) == {"a": "managed"}


def test_a_saved_switch_beats_claude_codes(home, project):
    write(home / ".claude.json", servers("run", *"ab") | {"projects": {str(project): {"disabledMcpServers": ["a"]}}})
    assert commands(found()).keys() == {"b"}
    for name, enabled in (("a", True), ("b", False)):
        save_switch(configure(Options()).places, name, enabled)
    assert commands(found()).keys() == {"a"}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("npx server", "expected an object"),
        ({"url": "http://127.0.0.1/"}, "url but no type"),
        ({"type": "grpc"}, "none of stdio"),
        ({"type": "HTTP"}, "no url"),
        ({"command": "x", "args": "-y"}, "`args`"),
    ],
)
def test_a_malformed_entry_is_reported_and_the_rest_load(home, project, entry, cause):
    write(home / ".claude.json", servers("a namesake", "bad"))
    text = json.dumps({"mcpServers": {"bad": entry, "good": {"command": "run", "env": None}}}, indent=2)
    (project / ".mcp.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    sources = found(trust=True)
    assert commands(sources) == {"good": "run"}
    (problem,) = sources.problems
    assert str(project / ".mcp.json") in problem.message and cause in problem.message


def test_a_broken_file_is_reported_and_a_broken_flag_stops_the_start(project):
    (project / ".mcp.json").write_text('{"mcpServers": {,}}')
    assert ".mcp.json:1:17" in found(trust=True).problems[0].message
    with pytest.raises(UserError, match="neither a file nor"):
        found(["missing.json"])


@pytest.mark.anyio
async def test_a_plugins_server_has_the_plugins_name(app_of, tmp_path):
    write(tmp_path / "kit/.mcp.json", {"mcpServers": {"odd": odd()}})
    async with app_of({}, plugin_dir=[str(tmp_path / "kit")], allowed_tools=["mcp__plugin_kit_odd"]) as app:
        assert (await app.use("mcp__plugin_kit_odd__a_b")).text.startswith("a_b")


@pytest.mark.parametrize(
    ("line", "entry"),
    [
        ("s -- npx -y pkg -- -e", {"command": "npx", "args": ["-y", "pkg", "--", "-e"], "env": {}}),
        ("s -e A=1 B=2=3 -- run C=4", {"command": "run", "args": ["C=4"], "env": {"A": "1", "B": "2=3"}}),
        ("-t stdio --env A=1 s run it", {"command": "run", "args": ["it"], "env": {"A": "1"}}),
        ("--transport sse s http://h/ -H K:v:w", {"type": "sse", "url": "http://h/", "headers": {"K": "v:w"}}),
        ("s https://h/mcp", {"type": "http", "url": "https://h/mcp"}),
    ],
)
def test_add_takes_claude_codes_syntax(project, line, entry):
    mcp_cli.main(["add", "--scope", "project", *line.split()])
    assert json.loads((project / ".mcp.json").read_text()) == {"mcpServers": {"s": {"type": "stdio"} | entry}}


def test_add_list_and_remove_leave_claude_codes_files_alone(home, capsys):
    write(home / ".claude.json", theirs := {"mcpServers": {"theirs": odd()}})
    mcp_cli.main(["add-json", "odd", json.dumps(odd())])
    mcp_cli.main(["add", "-s", "user", "odd", "hidden"])
    mcp_cli.main(["list"])
    assert "(stdio, local) - connected, 9 tools" in capsys.readouterr().out
    assert stat.S_IMODE((home / ".reins/mcp.json").stat().st_mode) == 0o600
    for line, cause in [
        ("add odd again", "already"),
        ("add new npx -y", "Put -- before"),
        ("remove odd", "Choose one"),
        ("remove theirs", "never changes"),
    ]:
        with pytest.raises(UserError, match=cause):
            mcp_cli.main(line.split())
    mcp_cli.main(["remove", "odd", "-s", "local"])
    assert commands(found())["odd"] == "hidden"
    assert json.loads((home / ".claude.json").read_text()) == theirs
    assert sorted(os.listdir(home)) == [".claude.json", ".reins"]
