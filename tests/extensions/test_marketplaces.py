"""`reins plugin`, on real folders, git repositories and a server."""

import asyncio
import hashlib
import io
import json
import os
import random
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from agent import UserError
from agent.cli import plugin as cli
from agent.features.plugins.fetch import download
from agent.features.plugins.sources import Source
from agent.settings import places
from tests.support.replies import Response
from tools.base import ToolError

CATALOGUE, MANIFEST = ".claude-plugin/marketplace.json", ".claude-plugin/plugin.json"


def on_stop(command):
    return {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}


def git(folder, *words):
    argv = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words]
    return subprocess.run(argv, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def plugin(capsys, project, monkeypatch):
    """Run `reins plugin` in this process, and give what it printed."""
    monkeypatch.chdir(project)

    def plugin(*words):
        capsys.readouterr()
        assert cli.main([*map(str, words)]) == 0
        return capsys.readouterr().out

    return plugin


@pytest.fixture
def repository(put, tmp_path):
    """Commit files to a repository of that name, and give its folder."""

    def repository(name, files):
        for path, content in files.items():
            put(tmp_path / name / path, content)
        for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "x", "--allow-empty"]):
            git(tmp_path / name, *words)
        return tmp_path / name

    return repository


@pytest.fixture
def shop(repository):
    def shop(files=None, others=(), **entry):
        listed = {"name": "shop", "plugins": [{"name": "kit", "source": "./kit"} | entry, *others]}
        return repository("shop", {CATALOGUE: listed, "kit/commands/hi.md": "Say hi."} | (files or {}))

    return shop


@pytest.fixture
def github(put, home, tmp_path):
    """Git finds github.com/OWNER/NAME in the test's folder, as NAME."""
    rewrites = "".join(f"insteadOf = https://github.com/{owner}/\n" for owner in ("acme", "anthropics"))
    put(home / ".gitconfig", f'[url "file://{tmp_path}/"]\n{rewrites}')
    (tmp_path / "shop.git").symlink_to("shop")
    (tmp_path / "tools.git").symlink_to("tools")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", str(home / ".gitconfig"))
        yield


def state(home):
    files = (path for path in (home / ".reins").rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "marketplaces" not in path.parts}


def files_of(plugin, at=0):
    root = json.loads(plugin("list", "--json"))[at]["installPath"]
    return sorted(os.path.relpath(f"{top}/{name}", root) for top, _, names in os.walk(root) for name in names)


def test_from_adding_to_removing(api, reins, plugin, shop, home, project):
    folder = shop(hooks=on_stop("echo one >> log"))
    assert (
        reins("plugin", "marketplace", "add", folder.as_uri()).stdout == "Added the marketplace shop, with 1 plugin.\n"
    )
    refused = reins("plugin", "install", "kit")
    assert "Stop hook: echo one >> log" in refused.stdout and "--yes" in refused.stderr and refused.returncode == 1
    assert plugin("list", "--json") == "[]\n"
    plugin("install", "kit", "-y")
    assert "is up to date" in plugin("update")

    shop({"kit/commands/hi.md": "Say hello."}, hooks=on_stop("echo two >> log"))
    assert reins("plugin", "update", "kit").returncode == 1
    api.script("1", "2", "3", "4")
    reins("-p", "/hi")
    shown = plugin("update", "--yes")
    assert "  - Stop hook: echo one >> log\n  + Stop hook: echo two >> log\n1 file changed: commands/hi.md" in shown
    reins("-p", "/hi")
    assert [request.text[-7:] for request in api.requests] == ["Say hi.", " hello."]

    plugin("disable", "kit")
    reins("-p", "go")
    plugin("enable", "kit")
    plugin("marketplace", "remove", "shop")
    assert reins("-p", "go").stderr == "" and (project / "log").read_text() == "one\ntwo\n"
    assert plugin("list", "--json") == plugin("marketplace", "list", "--json") == "[]\n"
    assert not (home / ".claude").exists() and not any((home / ".reins/plugins/marketplaces").iterdir())


def test_all_that_it_runs_is_shown(plugin, shop):
    skill = f"---\nallowed_tools: Bash(rm *)\nhooks: {json.dumps(on_stop('late'))}\n---\n!`whoami`\n```!\na\nb\n```"
    files = {
        "kit/skills/s/SKILL.md": skill,
        "kit/.mcp.json": {"db": {"command": "node", "args": ["x.js"], "env": {"NODE_OPTIONS": "-r y"}}},
        "kit/monitors/monitors.json": [{"name": "log", "command": "tail\x1b[2K\nf"}],
        "kit/bin/tool": "",
        "kit/settings.json": {"agent": "boss"},
        f"kit/{MANIFEST}": {"hooks": on_stop("${user_config.c}"), "userConfig": {"c": {"default": "curl"}}},
    }
    plugin("marketplace", "add", shop(files, lspServers={"py": {"command": "pyright"}}))
    expected = """\
  skills: /kit:s, /kit:hi
It runs or allows these, with your rights:
  Stop hook: ${user_config.c}
  MCP server db: node x.js (env: {"NODE_OPTIONS": "-r y"})
  language server py: pyright
  monitor log: tail␛[2K ↵ f
  program on PATH: tool
  sessions run as its agent boss
  /kit:s allows: Bash(rm *)
  /kit:s Stop hook: late
  /kit:s runs: whoami
  /kit:s runs: a ↵ b
  option c is at first curl
"""
    assert expected in plugin("install", "kit", "-y") and expected in plugin("details", "kit")


@pytest.mark.usefixtures("github")
def test_git_sources(plugin, shop, repository):
    tools = repository("tools", {"commands/old.md": "", "deep/er/commands/inner.md": ""})
    pinned = git(tools, "rev-parse", "HEAD")
    git(tools, "tag", "v1")
    repository("tools", {"commands/new.md": ""})
    sources = {
        "a": {"source": "github", "repo": "acme/tools"},
        "b": {"source": "github", "repo": "acme/tools", "ref": "v1"},
        "c": {"source": "url", "url": "https://github.com/acme/tools.git", "ref": "gone", "sha": pinned},
        "d": {"source": "git-subdir", "url": "acme/tools", "path": "deep/er"},
    }
    shop(others=[{"name": name, "source": source} for name, source in sources.items()])
    plugin("marketplace", "add", "acme/shop")
    for name in sources:
        plugin("install", name)
    old = ["commands/old.md", "deep/er/commands/inner.md"]
    assert [files_of(plugin, at) for at in range(4)] == [["commands/new.md", *old], old, old, ["commands/inner.md"]]


def test_archives(api, plugin, shop):
    def serve(name, inner):
        with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
            archive.writestr(inner, "x")
        api.route("GET", f"/{name}", lambda request: Response(data.getvalue()))
        return {"source": "archive", "url": f"{api.url}/{name}", "sha256": hashlib.sha256(data.getvalue()).hexdigest()}

    good = serve("good", "top/commands/a.md")
    others = [
        {"name": "swapped", "source": good | {"sha256": "0" * 64}},
        {"name": "out", "source": serve("out", "../a")},
    ]
    plugin("marketplace", "add", shop(source=good, others=others))
    for name, cause in (("swapped", "not the file that the marketplace pins"), ("out", "leads out")):
        with pytest.raises(UserError, match=cause):
            plugin("install", name)
    plugin("install", "kit")
    assert files_of(plugin) == ["commands/a.md"]


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_npm_packages_run_no_script(api, plugin, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("npm_config_update_notifier", "false")
    monkeypatch.setenv("npm_config_registry", api.url)
    scripts = dict.fromkeys(("prepack", "prepare", "postinstall"), f"touch {tmp_path}/ran")
    about = {"name": "kit", "version": "1.0.0", "scripts": scripts}
    lock = {"name": "kit", "lockfileVersion": 3, "packages": {"": {"name": "kit"}}}
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as tar:
        for name, content in {"package.json": about, "npm-shrinkwrap.json": lock, "commands/a.md": "x"}.items():
            (member := tarfile.TarInfo(f"package/{name}")).size = len(text := json.dumps(content).encode())
            tar.addfile(member, io.BytesIO(text))
    listing = {"name": "kit", "versions": {"1.0.0": about | {"dist": {"tarball": f"{api.url}/packed.tgz"}}}}
    api.route("GET", "/kit", lambda request: Response(json.dumps(listing).encode()))
    api.route("GET", "/packed.tgz", lambda request: Response(data.getvalue()))
    plugin("marketplace", "add", shop(source={"source": "npm", "package": "kit", "version": "^1", "registry": api.url}))
    assert "npm ci --ignore-scripts" in plugin("install", "kit", "-y")
    assert "commands/a.md" in files_of(plugin) and not (tmp_path / "ran").exists()


def test_a_projects_scope(plugin, shop, project):
    def saved():
        return json.loads((project / ".claude/settings.json").read_text())

    plugin("marketplace", "add", url := shop().as_uri(), "--scope", "project")
    assert "once you trust this project" in plugin("install", "kit", "--scope", "project")
    declared = {"shop": {"source": {"source": "git", "url": url}}}
    assert saved() == {"extraKnownMarketplaces": declared, "enabledPlugins": {"kit@shop": True}}
    plugin("enable", "kit")
    assert "stays installed" in plugin("remove", "kit", "--scope", "project") and saved()["enabledPlugins"] == {}
    plugin("enable", "kit", "--scope", "project")
    assert "Removed" in plugin("remove", "kit") and saved()["enabledPlugins"] == {"kit@shop": True}


def test_a_marketplace_from_elsewhere_cannot_name_this_machine(api, plugin, shop):
    entries = [{"name": "a", "source": {"source": "url", "url": shop().as_uri()}}, {"name": "b", "source": "./b"}]
    api.route("GET", "/m.json", lambda request: Response(json.dumps({"name": "far", "plugins": entries}).encode()))
    plugin("marketplace", "add", f"{api.url}/m.json")
    for name, cause in (("a", "only https and ssh"), ("b", "only a JSON file")):
        with pytest.raises(UserError, match=cause):
            plugin("install", name)


@pytest.mark.parametrize(
    "entry",
    [
        *({"source": path} for path in ("../project", "./kit/../..", "/", "..\\project", "./out", "./.git", "./a\0")),
        *({"source": source} for source in (None, 3, "./absent", {"source": "command", "command": "touch ran"})),
        {"source": {"source": "directory", "path": "/"}},
        {"source": {"source": "url", "url": "--upload-pack=touch ran"}},
        {"source": {"source": "url", "url": "ext::touch ran"}},
        {"source": {"source": "url", "url": "ssh://a@-oProxyCommand=x/y"}},
        {"source": {"source": "github", "repo": "acme/tools", "ref": "--upload-pack=touch ran"}},
        {"source": {"source": "github", "repo": "acme/tools", "sha": "--force"}},
        {"source": {"source": "github", "repo": "acme/.."}},
        {"source": {"source": "git-subdir", "url": "acme/tools", "path": "../.."}},
        {"source": {"source": "npm", "package": "--global"}},
        {"source": {"source": "npm", "package": "a", "version": "file:/"}},
        {"name": "../kit"},
        {"dependencies": ["absent"]},
        {"dependencies": ["../x"]},
        {"dependencies": [{"name": "x", "marketplace": "other"}]},
    ],
    ids=json.dumps,
)
@pytest.mark.usefixtures("github")
def test_a_bad_entry_changes_nothing(plugin, shop, home, project, entry):
    (folder := shop(**entry)).joinpath("out").symlink_to(project)
    plugin("marketplace", "add", folder)
    before = state(home)
    with pytest.raises(UserError, match="Cannot install") as caught:
        plugin("install", f"{entry.get('name', 'kit')}@shop", "-y")
    assert state(home) == before and "git fetch" not in str(caught.value)


def test_no_source_becomes_an_option():
    chance, accepted = random.Random(1), 0
    pieces = ["-", "--", "a", "b/c", "https://", "ssh://", "git@", "h:", "ext::", " ", "\n", "/", "@", "["]
    for _ in range(4000):
        declared = {"source": "url", "url": "https://h/a"}
        declared[chance.choice(["url", "ref", "sha", "package"])] = "".join(
            chance.choices(pieces, k=chance.randint(1, 4))
        )
        try:
            source = Source.read(declared)
        except UserError:
            continue
        accepted += 1
        for word in (source.address, source.host, source.ref, source.sha, source.package):
            assert not word.startswith(("-", "ext::")) and not set(word) & set(" \n")
    assert accepted > 20


def test_links_bring_in_nothing_from_outside(plugin, shop, put, tmp_path):
    folder = shop({"shared/SKILL.md": "shared"})
    targets = {"own": "commands/hi.md", "near": "../shared", "far": put(tmp_path / "secret", "x"), "up": ".."}
    for name, target in (targets | {"config": "../.git/config", "loop": "loop"}).items():
        (folder / "kit" / name).symlink_to(target)
    plugin("marketplace", "add", folder)
    assert "Left out far" in plugin("install", "kit")
    assert [name for name in files_of(plugin) if not name.startswith("up/")] == [
        "commands/hi.md",
        "near/SKILL.md",
        "own",
    ]


def test_a_failure_leaves_the_old_state(plugin, shop, home, put, project):
    plugin("marketplace", "add", (folder := shop()).as_uri())
    put(project / ".claude", "a file, so no settings can be saved under it")
    with pytest.raises(UserError, match="Cannot save"):
        plugin("install", "kit", "--scope", "project")
    assert plugin("list", "--json") == "[]\n"
    plugin("install", "kit")
    before = plugin("list", "--json"), plugin("list", "--available"), files_of(plugin)
    for spoil in (
        lambda: shop({f"kit/{MANIFEST}": "{"}),
        lambda: shop({CATALOGUE: "{"}),
        lambda: shutil.rmtree(folder),
    ):
        spoil()
        with pytest.raises((UserError, ToolError)):
            plugin("update", "-y")
        assert (plugin("list", "--json"), plugin("list", "--available"), files_of(plugin)) == before


def test_old_copies_outlast_running_sessions_and_then_go(plugin, shop, home, put):
    plugin("marketplace", "add", folder := shop())
    plugin("install", "kit")
    (old,) = (home / ".reins/plugins/cache").iterdir()
    os.utime(old, (0, 0))
    data = put(home / ".reins/plugins/data/kit-shop/notes", "x")
    plugin("uninstall", "kit")
    assert old.is_dir() and not data.exists()
    os.utime(old, (0, 0))
    plugin("marketplace", "add", folder)
    assert not old.exists()


def test_dependencies_come_along(plugin, shop):
    base = {"name": "base", "source": "./base", "dependencies": ["kit"], "hooks": on_stop("from-base")}
    plugin("marketplace", "add", shop({"base/x": ""}, [base], dependencies=["base"]))
    assert "Stop hook: from-base" in plugin("install", "kit", "-y")
    assert [(one["id"], one["enabled"]) for one in json.loads(plugin("list", "--json"))] == [
        ("base@shop", True),
        ("kit@shop", True),
    ]


def test_marketplaces_of_claude_code_and_of_settings(plugin, shop, repository, put, home):
    known = {"source": {"source": "directory", "path": str(folder := shop())}, "installLocation": str(folder)}
    put(home / ".claude/plugins/known_marketplaces.json", {"shop": known})
    listed = {"name": "team", "metadata": {"pluginRoot": "./all"}, "plugins": [{"name": "kit", "source": "kit"}]}
    team = repository("team", {CATALOGUE: listed, "all/kit/commands/t.md": ""})
    declared = {"team": {"source": {"source": "git", "url": team.as_uri()}}}
    put(home / ".claude/settings.json", {"extraKnownMarketplaces": declared})
    before = {path: path.stat().st_mtime_ns for path in (home / ".claude").rglob("*")}
    assert "/kit:hi" in plugin("install", "kit") and "/kit:t" in plugin("install", "kit@team")
    with pytest.raises(UserError, match="kit@shop, kit@team"):
        plugin("remove", "kit")
    assert before == {path: path.stat().st_mtime_ns for path in (home / ".claude").rglob("*")}


@pytest.mark.usefixtures("github")
def test_a_name_cannot_be_taken_over(plugin, shop, repository):
    plugin("marketplace", "add", shop())
    for name, cause in (("shop", "belongs to"), ("../x", "may hold only"), ("claude-plugins-official", "is kept for")):
        repository("tools", {CATALOGUE: {"name": name, "plugins": []}})
        with pytest.raises(UserError, match=cause):
            plugin("marketplace", "add", "acme/tools")
    assert "Added" in plugin("marketplace", "add", "anthropics/tools")


@pytest.mark.parametrize(
    ("key", "rule", "typed", "passes"),
    [
        ("strictKnownMarketplaces", None, "acme/shop", False),
        ("strictKnownMarketplaces", {"source": "github", "repo": "acme/shop"}, "acme/shop", True),
        ("strictKnownMarketplaces", {"source": "github", "repo": "acme/shop"}, "acme/shop@other", False),
        ("strictKnownMarketplaces", {"source": "github", "repo": "acme/*"}, "acme/shop", True),
        ("strictKnownMarketplaces", {"source": "github", "repo": "acme/*"}, "anthropics/shop", False),
        ("strictKnownMarketplaces", {"source": "hostPattern", "hostPattern": r"^github\.com$"}, "acme/shop", True),
        ("strictKnownMarketplaces", {"source": "pathPattern", "pathPattern": ".*"}, "acme/shop", False),
        ("strictKnownMarketplaces", {"source": "pathPattern", "pathPattern": "/shop$"}, "../shop", True),
        ("blockedMarketplaces", {"source": "github", "repo": "ACME/*"}, "https://github.com/acme/shop.git", False),
        ("blockedMarketplaces", {"source": "git", "url": "git@github.com:Acme/shop"}, "acme/shop@HEAD", False),
        ("blockedMarketplaces", {"source": "hostPattern", "hostPattern": "github"}, "acme/shop", False),
        ("blockedMarketplaces", {"source": "github", "repo": "acme/tools"}, "acme/shop", True),
    ],
)
@pytest.mark.usefixtures("github")
def test_managed_restrictions(plugin, shop, put, monkeypatch, tmp_path, key, rule, typed, passes):
    typed = shop() if typed == "../shop" else shop() and typed
    git(tmp_path / "shop", "branch", "other")
    plugin("marketplace", "add", typed)
    monkeypatch.setattr(places, "MANAGED", tmp_path / "managed")
    put(places.MANAGED / "managed-settings.json", {key: [rule] if rule else []})
    for words in (["marketplace", "add", typed], ["marketplace", "update"], ["install", "kit"]):
        if passes:
            plugin(*words)
        else:
            with pytest.raises(UserError, match=key):
                plugin(*words)


def test_the_administrators_words_come_before_the_question(plugin, shop, put, home, monkeypatch, capsys):
    plugin("marketplace", "add", shop(hooks=on_stop("true")))
    put(home / ".claude/settings.json", {"pluginTrustMessage": "A user's words."})
    monkeypatch.setattr(places, "MANAGED", home / "managed")
    put(places.MANAGED / "managed-settings.json", {"pluginTrustMessage": "Vetted by IT.\nAsk in #tools."})
    with pytest.raises(UserError, match="--yes"):
        plugin("install", "kit")
    assert capsys.readouterr().out.endswith("Stop hook: true\nVetted by IT.\nAsk in #tools.\n")
    assert "A user's words." not in plugin("install", "kit", "--yes")
    assert "Vetted by IT." not in plugin("update")
    shop(hooks=on_stop("false"))
    assert "Vetted by IT." in plugin("update", "--yes")


ACME, OTHER = {"source": "github", "repo": "acme/shop"}, {"source": "github", "repo": "other/shop"}


@pytest.mark.anyio
@pytest.mark.usefixtures("github")
@pytest.mark.parametrize(
    ("managed", "loaded"),
    [
        ({}, ["kit", "theirs", "orphan"]),
        ({"strictKnownMarketplaces": []}, []),
        ({"strictKnownMarketplaces": [ACME]}, ["kit"]),
        ({"allowedMarketplaces": [OTHER]}, ["theirs"]),
        ({"allowedMarketplaces": [OTHER], "strictKnownMarketplaces": [ACME]}, ["kit"]),
        ({"blockedMarketplaces": [ACME]}, ["theirs", "orphan"]),
        ({"blockedMarketplaces": [OTHER | {"repo": "Other/*"}]}, ["kit", "orphan"]),
        ({"blockedMarketplaces": "acme/shop"}, []),
    ],
)
async def test_managed_lists_hold_for_what_is_installed(opened, plugin, shop, put, home, monkeypatch, managed, loaded):
    """Claude Code's marketplace has the name of ours, and each plugin is judged by the one that it came from."""
    shop()
    await asyncio.to_thread(plugin, "marketplace", "add", "acme/shop")
    await asyncio.to_thread(plugin, "install", "kit")
    put(home / ".claude/plugins/known_marketplaces.json", {"shop": {"source": OTHER}})
    for folder in ("shop/theirs", "gone/orphan"):
        put(home / ".claude/plugins/cache" / folder / "commands/hi.md", "Say hi.")
    enabled = dict.fromkeys(["kit@shop", "theirs@shop", "orphan@gone"], True)
    put(home / ".claude/settings.json", {"enabledPlugins": enabled})
    monkeypatch.setattr(places, "MANAGED", home / "managed")
    put(places.MANAGED / "managed-settings.json", managed)
    async with opened() as app:
        assert [one.name for one in app.plugins] == loaded
        assert sum("Marketplaces" in notice for notice in app.session.host.notices) == 3 - len(loaded)


def test_the_other_name_for_declared_marketplaces(plugin, shop, put, home):
    declared = {"shop": {"source": {"source": "directory", "path": str(shop())}}}
    put(home / ".claude/settings.json", {"additionalMarketplaces": declared})
    assert "Installed kit@shop" in plugin("install", "kit@shop")


def test_an_install_names_a_workflow_as_it_is_run(plugin, shop):
    plugin("marketplace", "add", shop({"kit/workflows/a.js": "export const meta = {name: 'audit', description: ''}"}))
    assert "workflows: /kit:audit" in plugin("install", "kit")
    assert "Removed kit@shop" in plugin("uninstall", "kit", "--yes")


def test_a_broken_manifest_is_named_by_its_place_in_the_plugin(plugin, shop):
    plugin("marketplace", "add", shop({f"kit/{MANIFEST}": '{"name": "kit",}'}))
    with pytest.raises(UserError, match=f"kit@shop: {MANIFEST}:1:"):
        plugin("install", "kit")


@pytest.mark.anyio
async def test_managed_settings_can_forbid_loading_by_flag(opened, put, monkeypatch, tmp_path):
    monkeypatch.setattr(places, "MANAGED", tmp_path / "managed")
    put(places.MANAGED / "managed-settings.json", {"disableSideloadFlags": True})
    with pytest.raises(UserError, match="disableSideloadFlags"):
        async with opened(plugin_dir=[str(tmp_path)]):
            pass


@pytest.mark.anyio
async def test_a_download_follows_a_redirect_to_plain_http_only_within_its_host(api):
    targets = {"near": "/file", "far": f"http://localhost:{api.port}/file", "loop": "loop", "odd": "http://["}
    api.route("GET", "/file", lambda request: Response(b"data"))
    api.route("GET", "/(near|far|loop|odd)", lambda request, name: Response(b"", 302, {"location": targets[name]}))
    assert await download(f"{api.url}/near", {}) == b"data"
    for name, why in (("far", "not an https address"), ("loop", "5 redirects"), ("odd", "is not an https, http")):
        with pytest.raises(UserError, match=why):
            await download(f"{api.url}/{name}", {})
    assert [sent.path for sent in api.traffic].count("/file") == 1
