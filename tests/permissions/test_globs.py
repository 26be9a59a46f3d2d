"""pathspec behind its guards, against git itself."""

import os
import random
import subprocess

import pytest

from permissions import globs
from permissions.path_rules import PathPattern

NAMES = ["a", "b", "ab", "a.b", "1", "a b", "#a", "[a", "a\nb", "a\n", os.fsdecode(b"a\xff")]
PIECES = ["a", "b", "a", "*", "*", "?", "[ab]", "[!a]", "[[:digit:]]", "[a\\]]", "\\[", ".", "\\ ", "\\#"]


def random_line(dice):
    def name():
        return "**" if dice.random() < 0.25 else "".join(dice.choices(PIECES, k=dice.randint(1, 3))).replace("**", "*")

    glob = "/".join(name() for _ in range(dice.randint(1, 3)))
    return dice.choice(["", "", "/"]) + glob + dice.choice(["", "", "/"])


def test_a_line_means_what_it_means_to_git(project):
    dice, files = random.Random(7), set()
    while len(files) < 60:
        path = "/".join(dice.choices(NAMES[:-1], k=dice.randint(1, 3)))
        if not any(f"{other}/".startswith(f"{path}/") or path.startswith(f"{other}/") for other in files):
            files.add(path)
    paths = dict.fromkeys(files, False) | {os.path.dirname(path): True for path in files if "/" in path}
    subprocess.run(["git", "init", "-q"], check=True)
    for path in files:
        (project / path).parent.mkdir(parents=True, exist_ok=True)
        (project / path).touch()
    matched = 0
    for line in (random_line(dice) for _ in range(150)):
        (project / ".git/info/exclude").write_text(line + "\n")
        asked = ["git", "-c", "core.ignoreCase=false", "check-ignore", "-z", "--stdin"]
        done = subprocess.run(asked, input="\0".join(paths).encode(), capture_output=True)
        ignored, pattern = set(done.stdout.decode().split("\0")[:-1]), globs.Pattern(line)
        assert {path for path, is_folder in paths.items() if pattern.covers(path, is_folder)} == ignored, line
        matched += bool(ignored)
    assert matched > 40


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("**/x", "one\ntwo/x"),
        ("a/**/x", "a/one\ntwo/x"),
        ("*.key", os.fsdecode(b"\xff\xfe/\xe9.key")),
        (os.fsdecode(b"\xe9*"), os.fsdecode(b"\xe9t\xe9")),
        ("id[[:digit:]]", "id7"),
        ("[a", "[a"),
        ("a\\", "a\\"),
        ("/name* ", "name.txt "),
        ("*a*a*a*a*a*a*a*a*a*a*a*b", "a" * 200 + "b"),
    ],
)
def test_what_pathspec_alone_would_miss(line, path):
    assert globs.Pattern(line).names(path)


@pytest.mark.parametrize(
    ("line", "path"), [("a[!b]c", "a/c"), ("*.md", "a.md\n"), ("[z-a]", "m"), ("!", "a"), ("a/**", "a")]
)
def test_what_pathspec_alone_would_match_or_fail_on(line, path):
    assert not globs.Pattern(line).covers(path, is_folder=path == "a")


def test_a_folder_covers_what_it_does_not_name():
    pattern = globs.Pattern("!build/")
    assert pattern.negated and pattern.names("x/build", is_folder=True) and not pattern.names("x/build")
    assert pattern.covers("x/build/a.o") and not pattern.names("x/build/a.o")


@pytest.mark.timeout(20)
@pytest.mark.parametrize(
    ("line", "path"),
    [("*a" * 200 + "*b", "a" * 4000), ("**/a/" * 100 + "b", "a/" * 2000), ("*a?*[ab]/**/" * 50 + "c", "aaaa/" * 800)],
    ids=["stars", "folders", "both"],
)
def test_many_stars_do_not_run_away(line, path):
    assert not globs.Pattern(line).covers(path)


def test_a_rule_on_all_in_a_folder_holds_for_the_folder():
    assert PathPattern("/p/secrets", ["*"]).matches("/p/secrets", is_folder=True)
    assert not PathPattern("/p/secrets", ["*.key"]).matches("/p/secrets", is_folder=True)
