import os
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.files import paging
from tools.files.edit import Edit
from tools.files.read import Read

LIMIT = "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS"


def test_lines_are_numbered_and_the_result_names_the_file(use, project):
    (project / "a.txt").write_text("one\n\nthree\n")
    result = use(Read, file_path="a.txt")
    assert result.content == "1\tone\n2\t\n3\tthree"
    assert result.read == [project / "a.txt"]
    page = {"content": "one\n\nthree", "numLines": 3, "startLine": 1, "totalLines": 3}
    assert result.data == {"type": "text", "file": {"filePath": str(project / "a.txt"), **page}}


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encoding_and_line_endings_do_not_show(use, project, codec, newline):
    (project / "a.txt").write_bytes(f"é\u2028日本{newline}😀{newline}".encode(codec))
    assert use(Read, file_path="a.txt").content == "1\té\u2028日本\n2\t😀"


@given(
    lines=st.lists(st.text("aé😀 \f", max_size=6), min_size=1, max_size=12),
    newline=st.sampled_from(["\n", "\r\n"]),
    codec=st.sampled_from(["utf-8", "utf-16"]),
    chunk=st.integers(1, 20),
    offset=st.integers(1, 12),
    limit=st.integers(1, 12),
)
def test_a_range_is_the_same_wherever_chunks_end(
    use, project, monkeypatch, lines, newline, codec, chunk, offset, limit
):
    monkeypatch.setattr(paging, "CHUNK", chunk)
    (project / "a.txt").write_bytes("".join(line + newline for line in lines).encode(codec))
    page = use(Read, file_path="a.txt", offset=offset, limit=limit).data["file"]
    wanted = lines[offset - 1 :][:limit]
    assert (page["content"], page["numLines"], page["totalLines"]) == ("\n".join(wanted), len(wanted), len(lines))


def test_a_long_file_gives_a_first_page_and_a_long_range_an_error(use, workspace, project):
    workspace.env[LIMIT] = "10"
    (project / "a.txt").write_text("".join(f"line {n:03}\n" for n in range(1, 101)))
    page = use(Read, file_path="a.txt")
    assert page.content.startswith("1\tline 001\n2\tline 002\n3\tline 003\n\n[PARTIAL view: lines 1-3 of 100 lines.")
    assert "offset 4" in page.content
    refused = use(Read, file_path="a.txt", offset="4")
    assert refused.is_error
    assert "limit 3 fits" in refused.text
    assert use(Read, file_path="a.txt", offset=4, limit=3).content.endswith("6\tline 006")
    assert use(Read, file_path="a.txt", allow_large=True).data["file"]["numLines"] == 14


def test_one_long_line_is_cut_between_characters(use, workspace, project):
    workspace.env[LIMIT] = "10"
    (project / "a.js").write_text("日" * 1000)
    assert use(Read, file_path="a.js").content.startswith(f"1\t{'日' * 12}\n\n[PARTIAL view")
    assert "Line 1 alone" in use(Read, file_path="a.js", limit=1).text


def test_a_file_too_big_to_edit_is_paged_in_little_memory(use, project):
    with (project / "big.log").open("wb") as file:
        for _ in range(70):
            file.write((b"x" * 1023 + b"\n") * 1024)
        file.write(b"last\n")
    tracemalloc.start()
    try:
        end = use(Read, file_path="big.log", offset=70 * 1024 + 1)
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
    assert end.content == "71681\tlast"
    assert "of 70 MB" in use(Read, file_path="big.log").content
    assert "limit of 64 MB" in use(Edit, file_path="big.log", old_string="last", new_string="x").text


def test_no_lines_is_a_notice(use, project):
    (project / "empty").touch()
    (project / "short").write_text("a\nb")
    assert use(Read, file_path="empty").content == "The file is empty."
    assert use(Read, file_path="short", offset=3).content == "The file ends at line 2, before offset 3."


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("folder", "is a directory"),
        ("pipe", "not a regular file"),
        ("absent", "does not exist"),
        ("broken", "is a link to nowhere"),
        ("binary", "binary"),
        ("a\0b", "NUL"),
    ],
)
def test_what_is_not_text_is_refused_with_its_cause(use, project, name, cause):
    (project / "folder").mkdir()
    os.mkfifo(project / "pipe")
    (project / "broken").symlink_to("nowhere")
    (project / "binary").write_bytes(bytes(range(256)))
    result = use(Read, file_path=name)
    assert result.is_error
    assert cause in result.text


@pytest.mark.parametrize(
    ("stored", "typed"), [("Shot at 9.41\u202fPM.txt", "Shot at 9.41 PM.txt"), ("cafe\u0301.txt", "café.txt")]
)
def test_the_rules_judge_the_look_alike_name_that_is_read(use, workspace, runner, home, stored, typed):
    (home / stored).write_text("found")
    tool = Read(workspace)
    access = runner.run(tool.access(tool.parse({"file_path": f"~/{typed}"})))
    assert os.path.samefile(access.input["file_path"], home / stored)
    assert [str(path) for path in use(Read, file_path=f"~/{typed}").read] == [access.input["file_path"]]
