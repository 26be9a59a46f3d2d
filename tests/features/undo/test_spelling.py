"""Undo on a disk that ignores letter case and Unicode normalisation."""

import pytest


@pytest.fixture
def tree(folding_disk, tree_at):
    (folding_disk / "project").mkdir()
    tree = tree_at(folding_disk / "project")
    tree.sh("mkdir components; echo one | tee components/a README.md caf\u00e9; echo '*.pyc' > .gitignore")
    return tree


def check_both_ways(tree, before):
    after = tree.state()
    assert after != before
    assert tree.undo().left == {}
    assert tree.state() == before
    assert tree.redo().left == {}
    assert tree.state() == after


@pytest.mark.parametrize("ignored", ["", "touch components/a.pyc"])
def test_a_folder_that_changed_only_its_case(tree, ignored):
    tree.sh(ignored)
    before = tree.state()
    tree.run("mv components aside; mv aside Components; echo two > Components/b")
    check_both_ways(tree, before)


@pytest.mark.parametrize("name", ["readme.md", "COMPONENTS/a", "Components/new/b", "cafe\u0301"])
@pytest.mark.parametrize("after_a_command", [False, True])
def test_an_edit_under_another_spelling(tree, name, after_a_command):
    before = tree.state()
    with tree.open_turn():
        if after_a_command:
            with tree.command():
                tree.sh("touch made")
        tree.edit(name, b"two")
        tree.edit(name.upper(), b"three")
    check_both_ways(tree, before)


def test_the_old_spelling_is_not_written_over_what_the_user_saved_under_the_new(tree):
    tree.run("mv components aside; mv aside Components; mv README.md aside; mv aside readme.md")
    tree.sh("echo user | tee Components/a readme.md")
    assert not tree.undo().failed
    assert tree.sh("cat components/a readme.md") == "user\nuser\n"
