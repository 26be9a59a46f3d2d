import os
import sys
import time

import msgspec
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tools.base import ToolError
from tools.display import Diff, Hunk
from tools.files.edit import Edit
from tools.files.read import Read
from tools.files.replace import replace
from tools.files.write import Write
from tools.workspace import Workspace


@pytest.fixture
def seen(workspace, project):
    def seen(data, name="f.txt"):
        (project / name).write_bytes(data)
        workspace.seen.note(project / name)
        return project / name

    return seen


@pytest.fixture
def edit(use):
    return lambda old, new, **more: use(Edit, file_path="f.txt", old_string=old, new_string=new, **more)


def test_the_result_describes_the_change(seen, edit):
    path = seen(b"a\nb\nc\n")
    result = edit("b", "B")
    lines = [" a", "-b", "+B", " c"]
    assert result.data == {
        "filePath": str(path),
        "oldString": "b",
        "newString": "B",
        "originalFile": "a\nb\nc\n",
        "structuredPatch": [{"oldStart": 1, "oldLines": 3, "newStart": 1, "newLines": 3, "lines": lines}],
        "userModified": False,
        "replaceAll": False,
    }
    assert (result.display, result.written) == (Diff("f.txt", [Hunk(1, 3, 1, 3, lines)]), [path])


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "a\r\nc", b"a\r\nc\r\n"),
        (b"a\r\nb\nc\r\nd\re", "a\nb\nc", "A\nB\nC", b"A\r\nB\nC\r\nd\re"),
        (b"a\nb\nc\r\n", "c", "c\nd", b"a\nb\nc\r\nd\r\n"),
        (b"caf\xe9 x\n", "x", "é", b"caf\xe9 \xc3\xa9\n"),
        (b"\xef\xbb\xbfa\n", "a", "b", b"\xef\xbb\xbfb\n"),
        (b"\xef\xbb\xbf\xef\xbb\xbfa\n", "a", "b", b"\xef\xbb\xbf\xef\xbb\xbfb\n"),
        ("\ufeffa\r\nb".encode("utf-16-be"), "a\nb", "😀\nb", "\ufeff😀\r\nb".encode("utf-16-be")),
        (b"a.b axb", "a.b", r"\1 $& \n", rb"\1 $& \n axb"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"", "", "first", b"first"),
    ],
)
def test_only_the_matched_bytes_change(seen, edit, before, old, new, after):
    path = seen(before)
    result = edit(old, new)
    assert path.read_bytes() == after
    assert msgspec.json.encode([result.data, result.display])


@given(
    text=st.lists(st.sampled_from(["a", "b", "\n", "\r\n"]), max_size=14).map("".join),
    old=st.text("ab\n", min_size=1, max_size=3),
    new=st.text("ax\n", max_size=4),
)
def test_line_endings_never_change_what_an_edit_means(text, old, new):
    flat = text.replace("\r\n", "\n")
    assume(old in flat)
    after, count = replace(text, old, new, everywhere=True)
    assert (after.replace("\r\n", "\n"), count) == (flat.replace(old, new), flat.count(old))
    if flat.find(old) != flat.rfind(old):
        with pytest.raises(ToolError, match="occurs"):
            replace(text, old, new, everywhere=False)
    else:
        assert replace(text, old, new, everywhere=False) == (after, 1)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("end\nend", "x", "occurs 2 times (line 3, 4)"),
        ("", "x", "has content"),
        ("def", "def", "the same"),
        ("def f():\n    return 1", "x", "2\t→return<U+00A0>1\nFor line 2, old_string has:\n\t····return·1"),
        ("def g():", "x", "1\tdef·f():"),
        ("something else", "x", "Nothing like it"),
        ("caf\ufffd", "x", "not UTF-8"),
        ("def", "\ud83d", "surrogate"),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(seen, edit, old, new, said):
    path = seen(before := b"def f():\n\treturn\xc2\xa01\nend\nend\nend\ncaf\xe9\n")
    result = edit(old, new)
    assert result.is_error
    assert said in result.text
    assert path.read_bytes() == before


def test_growth_past_the_limit_is_refused_before_it_is_built(seen, edit):
    seen(b"a" * 1_000_000)
    assert "limit of 64 MB" in edit("a", "b" * 100_000, replace_all=True).text


def test_a_change_needs_a_read_of_the_present_content(use, edit, project):
    path = project / "f.txt"
    path.write_text("one")
    assert "has not been read" in edit("absent", "x").text
    assert "has not been read" in use(Write, file_path="absent/../f.txt", content="x").text
    use(Read, file_path="f.txt")
    status = path.stat()
    path.write_text("two")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "has changed" in edit("two", "x").text
    assert "has changed" in use(Write, file_path="f.txt", content="x").text
    path.write_text("one")
    assert not edit("one", "three").is_error
    assert not edit("three", "four").is_error


def test_what_was_read_survives_a_resume(use, workspace, project):
    odd = "café" if sys.platform == "darwin" else "caf\udce9"  # A Mac's disk takes only UTF-8 names.
    for name in ("same", "changed", odd):
        (project / name).write_text("old")
        use(Read, file_path=name)
    (project / "changed").write_text("older")
    resumed = Edit(Workspace(project, workspace.env, workspace.policy, workspace.journal))
    assert not use(resumed, file_path="same", old_string="old", new_string="new").is_error
    assert "has changed" in use(resumed, file_path="changed", old_string="old", new_string="new").text


def test_a_preview_shows_the_diff_or_the_failure_and_writes_nothing(seen, workspace, runner):
    path, tool = seen(b"a\n"), Edit(workspace)
    args = {"file_path": "f.txt", "old_string": "a", "new_string": "b"}
    assert runner.run(tool.preview(tool.parse(args))).hunks[0].lines == ["-a", "+b"]
    with pytest.raises(ToolError, match="not in the file"):
        runner.run(tool.preview(tool.parse(args | {"old_string": "z"})))
    assert path.read_bytes() == b"a\n"


def test_callbacks_see_the_file_before_it_changes(seen, edit, use, workspace, project):
    found = []

    async def look(path):
        found.append((path.name, path.exists() and path.read_text()))

    seen(b"old")
    workspace.observer.before_change = look
    edit("absent", "x")
    edit("old", "new")
    use(Write, file_path="fresh", content="x")
    assert found == [("f.txt", "old"), ("fresh", False)]


def test_a_save_at_the_last_moment_is_not_overwritten(seen, edit, workspace):
    async def save(path):
        path.write_text("theirs")

    path = seen(b"old")
    workspace.observer.before_change = save
    assert "has changed" in edit("old", "new").text
    assert path.read_text() == "theirs"


def test_every_version_that_we_did_not_write_is_backed_up_privately(seen, edit, workspace):
    seen(b"first")
    edit("first", "ours")
    edit("ours", "ours again")
    seen(b"theirs")
    edit("theirs", "last")
    backups = list((workspace.journal.folder / "backups").iterdir())
    assert {path.read_text() for path in backups} == {"first", "theirs"}
    assert {path.stat().st_mode & 0o777 for path in backups} == {0o600}


def test_a_huge_file_stays_out_of_the_stored_result(seen, edit, use):
    seen(b"filler\n" * 200_000 + b"needle\n")
    edited = edit("needle", "thread")
    assert edited.data["structuredPatch"][0]["oldStart"] == 199_998
    written = use(Write, file_path="f.txt", content="other\n" * 30_000)
    assert max(len(msgspec.json.encode(result.data)) for result in (edited, written)) < 1000


def test_write_makes_a_new_file_exactly_and_keeps_the_form_of_an_old_one(seen, use, project):
    assert use(Write, file_path="a/b/new", content="x\r\ny\n").data["type"] == "create"
    assert (project / "a/b/new").read_bytes() == b"x\r\ny\n"
    path = seen(b"\xef\xbb\xbfa\r\nb\r\n")
    assert use(Write, file_path="f.txt", content="\ufeffc\nd\n").data["type"] == "update"
    assert path.read_bytes() == b"\xef\xbb\xbfc\r\nd\r\n"


def test_write_does_not_turn_unreadable_bytes_into_question_marks(seen, use):
    path = seen(b"caf\xe9\n")
    assert "not UTF-8" in use(Write, file_path="f.txt", content="caf\ufffd\nmore\n").text
    assert path.read_bytes() == b"caf\xe9\n"


@pytest.mark.parametrize("name", ["folder", "new/", "f.txt/child", "pipe", "loop"])
def test_write_refuses_an_impossible_target(seen, use, project, name):
    seen(b"kept")
    (project / "folder").mkdir()
    os.mkfifo(project / "pipe")
    (project / "loop").symlink_to("loop")
    assert use(Write, file_path=name, content="x").is_error
    assert sorted(os.listdir(project)) == ["f.txt", "folder", "loop", "pipe"]


@pytest.mark.parametrize("half", ["\ud83d", "\udc80"])
def test_half_a_surrogate_pair_never_becomes_a_stray_byte(use, project, half):
    assert "surrogate" in use(Edit, file_path="new.txt", old_string="", new_string=half).text
    assert not (project / "new.txt").exists()


def test_replacing_all_in_one_long_line_with_mixed_endings_is_linear():
    def seconds(count):
        start = time.process_time()
        text, found = replace("a\nb\r\n" + f"x{'.' * 29}" * count + "\r\n", "x", "y\nz", everywhere=True)
        assert found == text.count("y\r\nz") == count
        return time.process_time() - start

    assert seconds(100_000) < 25 * seconds(10_000)
