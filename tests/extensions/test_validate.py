"""`reins plugin validate`, as an author's CI runs it."""

import pytest

from agent import UserError
from agent.cli.plugin import main

CATALOGUE, MANIFEST = ".claude-plugin/marketplace.json", ".claude-plugin/plugin.json"
ABOUT = {"name": "kit", "version": "1.0.0", "description": "Helps", "author": {"name": "Ann"}}
SHOP = {"name": "shop", "owner": {"name": "Ann"}, "description": "Plugins"}
SOUND = {
    MANIFEST: ABOUT,
    "skills/a/SKILL.md": "\ufeff---\r\ndescription: Use when: asked\r\n---\r\nRun !`touch ran`.",
    "agents/b.md": "---\ndescription: Looks\n---\nLook.",
    "hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}},
    ".mcp.json": {"mcpServers": {"s": {"command": "touch", "args": ["ran"]}}},
}


@pytest.fixture
def check(put, project, capsys):
    """Gives whether it passed, and what it printed."""

    def check(files, *words):
        for path, content in files.items():
            put(project / path, content)
        try:
            passed = main(["validate", *words]) == 0
        except UserError as error:
            passed = False
            print(error)
        return passed, capsys.readouterr().out

    return check


@pytest.mark.parametrize("path", [".", MANIFEST])
def test_a_sound_plugin_passes_and_nothing_of_it_runs(check, project, path):
    assert check(SOUND, path, "--strict") == (True, "Validation passed.\n")
    assert not (project / "ran").exists()


@pytest.mark.parametrize(
    ("path", "content", "words"),
    [
        (MANIFEST, '{"name": "kit",}', "plugin.json:1:"),
        (MANIFEST, {}, "needs `name`"),
        (MANIFEST, ABOUT | {"name": "my kit"}, "may hold only"),
        (MANIFEST, ABOUT | {"keywords": "a"}, "keywords: Expected `array`"),
        (MANIFEST, ABOUT | {"outputStyles": "../out"}, "'../out' in outputStyles"),
        ("skills/a/SKILL.md", "---\ndescription: x\n", "no closing ---"),
        ("commands/c.md", "---\ndescription: x\nuser-invocable: perhaps\n---\n", "true or false"),
        ("commands/c.md", "---\ndescription: x\nhooks: {Stop: [{type: http}]}\n---\n", "needs `url`"),
        ("agents/b.md", "---\ndescription: x\nmaxTurns: many\n---\n", "maxTurns"),
        ("hooks/hooks.json", "{", "hooks.json:1:"),
        ("hooks/hooks.json", {"hooks": {"Stopp": [{"command": "x"}]}}, "did you mean Stop?"),
        (".mcp.json", {"s": {"url": "https://a.test"}}, "no type"),
        (".lsp.json", {"go": {"command": "gopls"}}, "extensionToLanguage"),
        ("monitors/monitors.json", [{"name": "m", "command": "x", "when": "never"}], "`when` must be"),
    ],
)
def test_what_a_session_would_skip_is_an_error(check, path, content, words):
    passed, said = check(SOUND | {path: content}, ".")
    assert not passed and words in said


def test_warnings_fail_only_when_strict(check):
    files = SOUND | {MANIFEST: ABOUT | {"keyword": []}}
    passed, said = check(files, ".")
    assert passed and f"warning: {MANIFEST}: `keyword` is not known" in said and "mean `keywords`" in said
    assert not check(files, ".", "--strict")[0]


def test_every_fault_of_a_marketplace_is_named_at_once(check):
    entries = [
        {"name": "kit", "source": "./kit", "version": "2.0.0"},
        {"name": "kit", "source": "../out"},
        {"name": "gone", "source": "./gone"},
        {"name": "far", "source": {"source": "github"}},
        7,
    ]
    passed, said = check({CATALOGUE: SHOP | {"plugins": entries}, f"kit/{MANIFEST}": ABOUT}, ".")
    assert not passed
    for words in ("2 plugins are named kit", "own is 1.0.0", "leads out", "gone is not a folder", "`repo`", "[4]: it"):
        assert words in said


def test_a_fault_inside_a_marketplaces_plugin_is_a_warning(check):
    shop = SHOP | {"metadata": {"pluginRoot": "all"}, "plugins": [{"name": "kit", "source": "kit"}]}
    passed, said = check({CATALOGUE: shop, "all/kit/commands/c.md": "---\na: b\n"}, CATALOGUE)
    assert passed and "warning: all/kit/commands/c.md" in said


@pytest.mark.parametrize("path", [".", ".claude", ".claude/skills"])
def test_folders_without_a_manifest(check, path):
    assert "no skills, commands or agents" in check({}, path)[1]
    passed, said = check({".claude/skills/a/SKILL.md": "---\na: b\n"}, path)
    assert not passed and "no closing" in said


@pytest.mark.parametrize("word", ["init", "new", "prune", "autoremove", "tag", "eval", "test", "configure"])
def test_the_actions_that_reins_lacks_are_refused_by_name(word):
    with pytest.raises(UserError, match=f"no `plugin {word}`"):
        main([word, "kit", "--force"])
