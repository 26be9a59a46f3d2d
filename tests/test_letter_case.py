"""On a disk that ignores letter case, every spelling of a name is one file and one project."""

import os

import pytest

from agent.settings import trust
from agent.settings.places import find_places
from tests.support.replies import call
from tools.files.edit import Edit
from tools.files.read import Read
from tools.files.write import Write


@pytest.fixture
def project(folding_disk):
    (folding_disk / "Shop").mkdir()
    return folding_disk.resolve() / "Shop"


@pytest.mark.parametrize(
    ("name", "read", "changed"),
    [
        ("README.md", "README.md", "readme.md"),
        ("README.md", "readme.md", "../SHOP/Readme.MD"),
        ("caf\u00e9.md", "CAFE\u0301.md", "cafe\u0301.md"),
    ],
)
def test_a_file_read_under_one_spelling_is_changed_under_another_and_keeps_its_name(use, project, name, read, changed):
    (project / name).write_text("one\n")
    assert "has not been read" in use(Write, file_path=changed, content="lost\n").text
    use(Read, file_path=read)
    assert not use(Edit, file_path=changed, old_string="one", new_string="two").is_error
    assert not use(Write, file_path=read, content="three\n").is_error
    assert {file.name: file.read_text() for file in project.iterdir()} == {name: "three\n"}


def test_trust_holds_under_another_spelling(project):
    trust.grant(find_places(project, os.environ))
    assert trust.is_granted(find_places(project.with_name("shop"), os.environ))


def test_a_conversation_goes_on_under_another_spelling(api, reins, project):
    api.script("Noted.", "Godwit.")
    reins("-p", "Remember the godwit.")
    assert reins("-c", "-p", "Which bird?", cwd=project.with_name("SHOP")).returncode == 0
    assert "Remember the godwit." in api.requests[1].text


def test_nested_instructions_come_once_under_any_spelling(api, reins, project):
    (project / "src").mkdir()
    (project / "src/CLAUDE.md").write_text("Mind the sanderling.\n")
    (project / "src/a.py").write_text("a = 1\n")
    api.script(call("Read", file_path="../shop/SRC/a.py"), call("Read", file_path="src/a.py"), "Done.")
    reins("-p", "look")
    assert [request.text.count("sanderling") for request in api.requests] == [0, 1, 1]
