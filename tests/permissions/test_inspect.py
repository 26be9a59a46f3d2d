import pytest

from permissions.shell.inspect import commands, exit_one_is_normal, is_read_only, viewed_file


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("cat 'a b.txt'", "a b.txt"),
        ("head -n 5 ~/a", "~/a"),
        ("sed -n '1,5p' a", "a"),
        ("grep -n word a", "a"),
        *[(c, None) for c in ("cat a b", "cat a | wc", "cat a > b", "sed s/a/b/ a", "grep -r a b", "cat $A", "cat '")],
    ],
)
def test_viewed_file(command, file):
    assert viewed_file(command) == file


def test_exit_one_is_normal():
    normal = ["grep a b", "cat a | rg b", "make; git -C a diff --quiet", "[ -f a ]", "grep a b 2>/dev/null"]
    failures = ["make", "make && grep a b", "grep a b | make", "! grep a b", "grep a < b", "git push", "'"]
    assert [command for command in normal + failures if exit_one_is_normal(command)] == normal


def test_is_read_only():
    harmless = ["ls *.py | wc -l", "git status 2>/dev/null", "timeout 5 cat a"]
    others = ["ls > a", "make", "cd a", "sed -i s/a/b/ c", "echo $(touch a)", "'", "sudo ls"]
    assert [command for command in harmless + others if is_read_only(command)] == harmless


def test_commands_are_expanded_and_placed(scene):
    found = commands("cd src && env rm -r *.py $A", cwd=scene.root, home=scene.home)
    assert found[-1] == (["rm", "-r", "app.py", None], scene.root / "src")
