import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import UserError
from agent.settings.files import MAX_BYTES, parse_json, read_json, update_json

TEXT = '{\n    "model": "módèl",\n    "n": 1\n}\n'


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_is_read_and_saved_in_the_form_its_editor_gave_it(tmp_path, codec, newline):
    path = tmp_path / "s.json"
    path.write_bytes(TEXT.replace("\n", newline).encode(codec))
    assert read_json(path) == {"model": "módèl", "n": 1}
    update_json(path, lambda data: data.update(n=2))
    assert path.read_bytes() == TEXT.replace("1", "2").replace("\n", newline).encode(codec)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n"a": 1,\n}', r"s.json:[23]:\d+: JSON allows no comma"),
        (b'{\n\n // why\n"a": 1}', "s.json:3:2: JSON has no comments"),
        (b"{'a': 1}", "s.json:1:2: .* double quotes"),
        (b'{\n"a": "b', "s.json:2:6: invalid JSON: Unterminated string"),
        (b'{\n"a": "caf\xe9"}', "s.json:2: this is not UTF-8"),
        (b"[]", "expected a JSON object"),
        (b'{"permissions": {"deny": ["Bash"], "deny": []}}', '"deny" appears twice'),
        (b'{"a":' + b"[" * 100 + b"]" * 100 + b"}", "nested more than 64"),
        (b'{"a":' + b"[" * 500_000, "nested more than 64"),
        (b" " * MAX_BYTES + b"{}", "2 MB limit"),
    ],
    ids=range(10),
)
def test_a_broken_file_is_named_with_its_line_and_cause_and_never_overwritten(tmp_path, content, message):
    path = tmp_path / "s.json"
    path.write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_json(path)
    with pytest.raises(UserError):
        update_json(path, lambda data: data.update(b=1))
    assert path.read_bytes() == content


def test_missing_and_blank_files_are_empty(tmp_path):
    (tmp_path / "blank").write_text("\n")
    assert read_json(tmp_path / "blank") == read_json(tmp_path / "none") == read_json(tmp_path / "blank/below") == {}


def test_a_pipe_is_refused_instead_of_waited_for(tmp_path):
    os.mkfifo(tmp_path / "s.json")
    with pytest.raises(UserError, match="not a regular file"):
        read_json(tmp_path / "s.json")


def test_saving_keeps_the_link_and_the_mode_and_leaves_nothing_behind(tmp_path):
    folder = tmp_path / "dotfiles"
    folder.mkdir()
    (folder / "real.json").write_text('{"kept": "\\ud83d"}')
    (folder / "real.json").chmod(0o640)
    (folder / "link.json").symlink_to("real.json")
    update_json(folder / "link.json", lambda data: data.update(new=1))
    assert (folder / "link.json").is_symlink()
    assert json.loads((folder / "real.json").read_text()) == {"kept": "\ud83d", "new": 1}
    assert (folder / "real.json").stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(folder)) == ["link.json", "real.json"]


@given(st.binary(max_size=40) | st.text('{}[]":,\\ a1\n/', max_size=40).map(str.encode))
def test_any_bytes_give_an_object_or_a_message_that_names_the_file(raw):
    try:
        assert isinstance(parse_json(raw, "origin"), dict)
    except UserError as error:
        assert str(error).startswith("origin")
