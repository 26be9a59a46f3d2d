import os
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.search.glob import Glob
from tools.search.patterns import compile_globs

NAMES = ["a.js", "b.json", "c.yaml", ".d.js", "src/e.ts", "src/x/f.ts", "lib/src/g.ts", "app/[id]/h.tsx", ".git/i.js"]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("**/*.js", [".d.js", "a.js"]),
        ("*.{json,yaml}", ["b.json", "c.yaml"]),
        ("*.ts", []),
        ("src/**/*.ts", ["src/e.ts", "src/x/f.ts"]),
        ("./src/**", ["src/e.ts", "src/x/f.ts"]),
        ("**/src/?.ts", ["lib/src/g.ts", "src/e.ts"]),
        ("{a.js,src/{e,x/f}.ts}", ["a.js", "src/e.ts", "src/x/f.ts"]),
        ("[!a.].*", ["b.json", "c.yaml"]),
        ("app/[id]/*", ["app/[id]/h.tsx"]),
        ("src/e.ts", ["src/e.ts"]),
        (".git/*.js", [".git/i.js"]),
        ("absent/*", []),
    ],
)
def test_patterns(use, tree, pattern, found):
    tree(dict.fromkeys(NAMES, ""))
    assert sorted(use(Glob, pattern=pattern).data["filenames"]) == found


def test_the_newest_hundred_come_first(use, project):
    for age in range(120):
        (path := project / f"{age * 7 % 120}.log").touch()
        os.utime(path, (10**9 - age,) * 2)
    result = use(Glob, pattern="*.log")
    assert result.data["filenames"] == [f"{age * 7 % 120}.log" for age in range(100)]
    assert result.data["truncated"]
    assert "100 of 120" in result.text


@pytest.mark.parametrize("in_git", [True, False])
@pytest.mark.parametrize("ignored", [3, 150])
def test_the_projects_own_files_come_before_newer_ignored_ones(use, tree, project, in_git, ignored):
    tree({".gitignore": "node_modules/", "old.js": "", "src/older.js": ""})
    os.utime(project / "old.js", (2000, 2000))
    os.utime(project / "src/older.js", (1000, 1000))
    tree({f"node_modules/p{number}/a.js": "" for number in range(ignored)})
    if not in_git:
        (project / ".git").rename(project / "history")
    names = use(Glob, pattern="**/*.js").data["filenames"]
    assert names[:2] == ["old.js", "src/older.js"]
    assert len(set(names)) == len(names) == min(ignored + 2, 100)
    assert use(Glob, pattern="node_modules/**/*.js").data["numFiles"] == min(ignored, 100)


def test_a_link_of_the_projects_own_comes_before_ignored_files(use, tree, project):
    tree({".gitignore": "out/", "target.txt": ""} | {f"out/{number}.js": "" for number in range(110)})
    os.utime(project / "target.txt", (1000, 1000))
    (project / "link.js").symlink_to("target.txt")
    assert use(Glob, pattern="**/*.js").data["filenames"][0] == "link.js"


def test_ignored_and_hidden_files_are_found_unless_switched_off(use, workspace, tree):
    tree({".gitignore": "made.js", "made.js": "", "own.js": "", ".hidden.js": ""})
    assert use(Glob, pattern="*.js").data["numFiles"] == 3
    workspace.env["CLAUDE_CODE_GLOB_NO_IGNORE"] = "false"
    assert sorted(use(Glob, pattern="*.js").data["filenames"]) == [".hidden.js", "own.js"]
    workspace.env["CLAUDE_CODE_GLOB_HIDDEN"] = "false"
    assert use(Glob, pattern="*.js").data["filenames"] == ["own.js"]


@pytest.mark.parametrize(
    "input",
    [
        {"pattern": "~/notes/*"},
        {"pattern": "HOME/notes/*", "path": "."},
        {"pattern": "../home/notes/*.md"},
        {"pattern": "notes/*", "path": "~"},
    ],
)
def test_the_rules_judge_the_folder_that_is_walked(use, workspace, runner, home, input):
    (home / "notes").mkdir()
    (home / "notes/a.md").touch()
    input = input | {"pattern": input["pattern"].replace("HOME", str(home))}
    tool = Glob(workspace)
    access = runner.run(tool.access(tool.parse(input)))
    assert os.path.samefile(access.input["path"], home / "notes")
    assert workspace.policy.decide("Glob", access.input).decision == "ask"
    assert use(Glob, **input).data["filenames"] == [str(home / "notes/a.md")]


@pytest.mark.parametrize(
    "input",
    [
        {"pattern": "*/../../*"},
        {"pattern": "{..,a}/*"},
        {"pattern": "{a,b}" * 20 + "{c,d}"},
        {"pattern": ""},
        {"pattern": "*", "path": "absent"},
    ],
)
def test_bad_input_is_an_error(use, input):
    assert use(Glob, **input).is_error


def test_limited_files_are_neither_listed_nor_counted(use, tree, limit, project):
    tree({"open.txt": ""} | {f"secret/{n}.txt": "" for n in range(150)})
    (project / "door").symlink_to(".")
    limit("Read(./secret/**)")
    assert use(Glob, pattern="**/*.txt").text == "open.txt"
    assert use(Glob, pattern="door/**/*.txt").text == "door/open.txt"


def plainly_matches(pattern, path):
    if not pattern or not path:
        return not pattern and not path
    if pattern[0] == "**":
        return len(pattern) == 1 or any(plainly_matches(pattern[1:], path[n:]) for n in range(len(path)))
    return fnmatchcase(path[0], pattern[0]) and plainly_matches(pattern[1:], path[1:])


@given(
    st.lists(st.sampled_from(["**", "*", "a", "b", "a*", "*a*b", "?", "[ab]b"]), min_size=1, max_size=5),
    st.lists(st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=5), min_size=10, max_size=10),
)
def test_a_compiled_pattern_agrees_with_the_plain_definition(pattern, paths):
    compiled = compile_globs(["/".join(pattern)])
    for path in paths:
        assert bool(compiled.fullmatch("/".join(path))) == plainly_matches(pattern, path)


def test_linked_files_are_listed_unless_their_target_is_denied(use, tree, limit, project):
    tree({"AGENTS.md": "", "secret/key": ""})
    (project / "only").mkdir()
    links = {
        "README.md": "AGENTS.md",
        "only/a\tb.md": "../README.md",
        "key.md": "secret/key",
        ".git/x.md": "../AGENTS.md",
    }
    for name, target in (links | {"broken.md": "absent", "self.md": "self.md", "loop.md": "."}).items():
        (project / name).symlink_to(target)
    limit("Read(./secret/**)")
    assert sorted(use(Glob, pattern="**/*.md").text.split("\n")) == ["AGENTS.md", "README.md", "only/a\tb.md"]
    assert sorted(use(Glob, pattern="*.md").data["filenames"]) == ["AGENTS.md", "README.md"]


def test_a_linked_folder_is_named_and_not_entered(use, tree, project, home):
    tree({"a.md": ""})
    (home / "b.md").touch()
    (project / "out").symlink_to(home)
    assert use(Glob, pattern="**/*.md").text == "a.md\n[Linked folders are searched only when given as path: out]"
    assert use(Glob, pattern="*.md").text == "a.md"


def test_links_obey_the_switches(use, tree, project, workspace):
    tree({"a": "", ".gitignore": "ignored"})
    for name in ("ignored", ".hidden", "plain"):
        (project / name).symlink_to("a")
    workspace.env |= {"CLAUDE_CODE_GLOB_NO_IGNORE": "false", "CLAUDE_CODE_GLOB_HIDDEN": "false"}
    assert sorted(use(Glob, pattern="*").data["filenames"]) == ["a", "plain"]
