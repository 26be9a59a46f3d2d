import asyncio
import os
import shutil
import subprocess
import sys
import time

import pytest

from tools.base import Call
from tools.search import find_lines, links
from tools.search.glob import Glob
from tools.search.grep import Grep

MODES = ["files_with_matches", "content", "count"]


@pytest.fixture
def grep(use):
    return lambda pattern="hit", **input: use(Grep, pattern=pattern, **input)


def test_the_three_modes(grep, tree):
    tree({"b.txt": "hit one\nmiss\nhit two\n", "a/c.txt": "hit\n", "d.txt": "miss\n"})
    assert grep().data == {"mode": "files_with_matches", "numFiles": 2, "filenames": ["a/c.txt", "b.txt"]}
    assert grep(output_mode="content").text == "a/c.txt:1:hit\nb.txt:1:hit one\nb.txt:3:hit two"
    assert grep(output_mode="count").text == "a/c.txt:1\nb.txt:2\nTotal: 3 matches in 2 files"
    assert grep(output_mode="count", path="b.txt").data["numMatches"] == 2
    assert grep(output_mode="content", path="a").text == "a/c.txt:1:hit"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("path", [None, "a.txt"])
def test_no_match_is_no_error(grep, tree, mode, path):
    tree({"a.txt": "miss\n"})
    result = grep(output_mode=mode, path=path, glob="*.txt")
    assert (result.text, result.is_error, result.data["numFiles"]) == ("No matches.", False, 0)


@pytest.mark.parametrize(
    ("pattern", "options", "found"),
    [
        ("HIT", {"-i": True, "-n": "false"}, "f:a hit"),
        ("hit", {"-A": 1}, "f:2:a hit\nf-3---down"),
        ("hit", {"-C": "1", "-A": 0}, "f-1-up\nf:2:a hit"),
        ("hit", {"context": 1}, "f-1-up\nf:2:a hit\nf-3---down"),
        ("h.t", {"-o": True}, "f:2:hit"),
        ("hit$", {}, "f:2:a hit"),
        ("--down", {}, "f:3:--down"),
        ("up.*hit", {"multiline": True}, "f:1:up\nf:2:a hit"),
        (r"up\na hit", {"multiline": True}, "f:1:up\nf:2:a hit"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_options(grep, tree, pattern, options, found, newline):
    tree({"f": "up\na hit\n--down\n".replace("\n", newline)})
    assert grep(pattern, output_mode="content", **options).text == found


@pytest.mark.parametrize(
    ("input", "found"),
    [
        ({}, ".env.js a.js b.py my dir/e.js src/c.js src/d.ts"),
        ({"glob": "*.js"}, ".env.js a.js my dir/e.js src/c.js"),
        ({"glob": "src/*.{js,ts}"}, "src/c.js src/d.ts"),
        ({"glob": "*.py, *.ts"}, "b.py src/d.ts"),
        ({"glob": "!*.js"}, "b.py src/d.ts"),
        ({"glob": "!src/*.js", "path": "src"}, "src/d.ts"),
        ({"glob": "my dir/*"}, "my dir/e.js"),
        ({"glob": "src/*.ts", "path": "src"}, "src/d.ts"),
        ({"glob": "src/**", "type": "js"}, "src/c.js"),
        ({"type": "py"}, "b.py"),
        ({"path": "src"}, "src/c.js src/d.ts"),
        ({"path": "src/gen/f.js"}, "src/gen/f.js"),
        ({"glob": "*.none"}, ""),
    ],
)
def test_filters_narrow_the_search_and_never_bring_ignored_files_back(grep, tree, input, found):
    names = [".env.js", "a.js", "b.py", "src/c.js", "src/d.ts", "my dir/e.js", "src/gen/f.js", "g.min.js", ".git/h.js"]
    tree(dict.fromkeys(names, "hit") | {".gitignore": "src/gen/\n*.min.js\n"})
    assert " ".join(grep(**input).data["filenames"]) == found


@pytest.mark.parametrize("mode", MODES)
def test_pages_add_up_to_the_whole(grep, tree, mode, monkeypatch):
    monkeypatch.setattr(find_lines, "FILES_PER_RUN", 4)
    tree({f"{n % 3}/{n}": "hit\n" for n in range(10)})
    pages = [grep(output_mode=mode, head_limit=4, offset=offset) for offset in (0, 4, 8)]
    lines = [line for page in pages for line in page.text.split("\n") if line[0].isdigit()]
    assert lines == grep(output_mode=mode, head_limit=0).text.split("\n")[:10]
    assert [page.data.get("appliedLimit") for page in pages] == [4, 4, None]
    assert "offset 8" in pages[1].text


def test_a_flood_is_cut_and_says_so(grep, tree):
    tree({"wide": ("hit " * 5000 + "\n") * 500})
    result = grep(output_mode="content", head_limit=0)
    assert len(result.data["content"]) <= 30_000
    assert max(map(len, result.text.split("\n"))) < 600
    assert "Truncated at 30,000 characters" in result.text


@pytest.mark.parametrize("mode", MODES)
def test_odd_names_and_bytes(grep, tree, project, mode):
    tree(dict.fromkeys(["-", "a:1:b", "two\nlines", "caf\udce9"], "caf\udce9 hit\n"))
    os.mkfifo(project / "pipe")
    (project / "loop").symlink_to(".")
    result = grep(output_mode=mode)
    assert result.data["numFiles"] == 4
    assert b"a:1:b" in result.text.encode()


@pytest.mark.parametrize("mode", MODES)
def test_limited_files_leave_no_trace(grep, tree, limit, project, mode):
    tree({"open": "hit\n"})
    alone = grep(output_mode=mode, head_limit=1)
    tree({"a.env": "hit\n", "sub/locked.env": "hit\n"})
    (project / "sub/locked.env").chmod(0)
    limit("Read(*.env)")
    assert grep(output_mode=mode, head_limit=1) == alone


def test_files_under_an_ask_rule_show_only_when_they_were_asked_for(grep, tree, limit):
    tree({"notes/a": "hit\n"})
    limit("Read(./notes/**)", "ask")
    assert grep().text == "No matches."
    assert grep(path="notes/a").text == "notes/a"


@pytest.mark.parametrize(
    ("input", "said"),
    [
        ({"pattern": "call("}, "unclosed group"),
        ({"pattern": r"a\nb"}, "Set multiline"),
        ({"pattern": "a\0"}, "NUL"),
        ({"type": "nosuch"}, "nosuch"),
        ({"path": "absent"}, "does not exist"),
        ({"path": "pipe"}, "not a regular file"),
    ],
)
def test_bad_input_is_an_error(grep, project, input, said):
    os.mkfifo(project / "pipe")
    result = grep(**input)
    assert result.is_error
    assert said in result.text


def test_the_users_ripgrep_settings_are_ignored(grep, tree, workspace, home):
    tree({"a": "HIT\n"})
    (home / "rc").write_text("--ignore-case\n")
    workspace.env["RIPGREP_CONFIG_PATH"] = str(home / "rc")
    assert grep().text == "No matches."


def test_ripgrep_is_found_beside_the_interpreter_or_asked_for(grep, tree, workspace, home, monkeypatch):
    tree({"a": "hit\n"})
    workspace.env["PATH"] = str(home / "bin")
    monkeypatch.setattr(sys, "executable", str(home / "python"))
    assert "install ripgrep" in grep().text
    (home / "rg").symlink_to(shutil.which("rg"))
    assert grep().text == "a"


@pytest.fixture
def endless_ripgrep(workspace, home):
    (home / "rg").write_text(f"#!/bin/sh\necho $$ > {home}/draft\nmv {home}/draft {home}/pid\nexec sleep 60\n")
    (home / "rg").chmod(0o755)
    workspace.env["PATH"] = f"{home}:{workspace.env['PATH']}"
    yield home / "pid"
    with pytest.raises(ProcessLookupError):
        os.kill(int((home / "pid").read_text()), 0)


@pytest.mark.parametrize("kind", [Glob, Grep])
def test_a_cancel_ends_the_process(workspace, runner, endless_ripgrep, kind):
    async def cancel():
        tool = kind(workspace)
        task = asyncio.create_task(tool.run(tool.parse({"pattern": "x"}), Call("id")))
        while not endless_ripgrep.exists():
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    runner.run(cancel())


def test_the_time_limit_ends_the_process(use, workspace, endless_ripgrep):
    workspace.env["CLAUDE_CODE_GLOB_TIMEOUT_SECONDS"] = "1"
    assert "limit of 1 s" in use(Glob, pattern="*").text


@pytest.mark.parametrize(("language", "name"), [("python", "a.py"), ("typescript", "a.ts"), ("tsx", "a.tsx")])
def test_a_language_may_go_by_its_usual_name(grep, project, language, name):
    for each in (name, "other.c"):
        (project / each).write_text("hit")
    assert grep(type=language).text == name


@pytest.mark.parametrize("mode", MODES)
def test_text_behind_a_linked_file_is_found_where_it_may_be_read(grep, tree, limit, project, home, mode):
    tree({"real.txt": "hit\n", "secret/key": "hit\n", "docs/other.md": "", ".gitignore": "ignored.md"})
    (home / "far").write_text("hit\n")
    links = {"a.md": "../real.txt", "ignored.md": "../real.txt", "key.md": "../secret/key", "far.md": home / "far"}
    for name, target in (links | {"broken.md": "absent", "../top.rst": "real.txt"}).items():
        (project / "docs" / name).symlink_to(target)
    limit("Read(./secret/**)")
    for where in ({"path": "docs"}, {"glob": "*.md"}, {"type": "md"}):
        result = grep(output_mode=mode, **where)
        assert result.data["numFiles"] == 1 and result.text.startswith("docs/a.md") and "[" not in result.text
    assert grep(output_mode=mode, glob="*.rst").text.startswith("top.rst")


@pytest.mark.parametrize("mode", MODES)
def test_a_linked_file_is_found_beside_ordinary_matches(grep, tree, project, mode):
    tree({"shared/real.txt": "hit\n", "docs/own.md": "hit\n"})
    (project / "docs/linked.md").symlink_to("../shared/real.txt")
    found = grep(output_mode=mode, path="docs").text.split("\n")[:2]
    assert [line.partition(":")[0] for line in found] == ["docs/linked.md", "docs/own.md"]


def test_links_are_found_wherever_a_file_would_be(grep, tree, project):
    tree({"real": "hit\n", "was-a-file": "", ".gitignore": "/out", ".ignore": "quiet/"})
    subprocess.run(["git", "add", "was-a-file"], cwd=project, check=True)
    subprocess.run(["git", "init", "-q", "--template=", "nested"], cwd=project, check=True)
    (project / "was-a-file").unlink()
    for name in ("was-a-file", "nested/a", "[id] é/a", "out/a", "quiet/a", "vendor/a"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).symlink_to(project / "real")
    assert grep(glob="!vendor").data["filenames"] == ["[id] é/a", "nested/a", "real", "was-a-file"]
    assert grep(path="out").data["filenames"] == ["out/a"]


@pytest.mark.parametrize("few", [0, 250])
def test_remembered_folders_do_not_hide_a_change(grep, use, tree, project, monkeypatch, few):
    monkeypatch.setattr(links, "FRESH_NS", 0)
    monkeypatch.setattr(links, "FEW_FOLDERS", few)
    tree({"real.md": "hit\n", "a/b/other": ""})
    assert grep().text == use(Glob, pattern="**/*.md").text == "real.md"
    assert f"{project}/a/b/" in links._known
    time.sleep(0.02)  # A tick of the disk's clock.
    (project / "a/b/new.md").symlink_to(project / "real.md")
    assert (
        grep().data["filenames"] == sorted(use(Glob, pattern="**/*.md").data["filenames"]) == ["a/b/new.md", "real.md"]
    )
    (project / "a").rename(project / "c")
    assert grep().data["filenames"] == ["c/b/new.md", "real.md"]


def test_no_ignore_file_leads_a_search_into_a_linked_folder(grep, use, tree, project, home):
    tree({"a/b/real.md": "hit\n", ".gitignore": "*\n!*/\n!*.md\n"})
    (home / "far.md").write_text("hit\n")
    (project / "out").symlink_to(home)
    (project / "a/b/link.md").symlink_to("real.md")
    expected = ["a/b/link.md", "a/b/real.md"]
    assert grep().data["filenames"] == sorted(use(Glob, pattern="**/*.md").data["filenames"]) == expected
