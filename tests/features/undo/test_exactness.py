import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

CAFE = "café" if sys.platform == "darwin" else os.fsdecode(b"caf\xe9")  # A Mac's disk takes only UTF-8 names.
NAMES = ["a", "b", "a.b", "-x", ":(top)*", "new\nline", CAFE, "git~1", "é \\"]
SPELLINGS = ["a", "A", "b", "B", "\u00e9", "e\u0301", "\u00c9"]
EXAMPLES = int(os.environ.get("REINS_TEST_EXAMPLES", "40"))
contents = st.sampled_from([b"", b"one\n", b"two\n", b"one\r\n", b"\xef\xbb\xbf$Id$", b"\0\xff"])
picks = st.integers(0, 30)


def paths_of(names):
    return st.lists(st.sampled_from(names[:2]) | st.sampled_from(names), min_size=1, max_size=3).map("/".join)


def steps_of(names):
    paths = paths_of(names)
    return st.lists(
        st.one_of(
            st.tuples(st.just("create"), paths, contents),
            st.tuples(st.just("folder"), paths),
            st.tuples(st.just("link"), paths, paths),
            st.tuples(st.just("edit"), picks, contents),
            st.tuples(st.just("edit_unseen"), picks, contents),
            st.tuples(st.just("delete"), picks),
            st.tuples(st.just("swap"), picks),
            st.tuples(st.just("rename"), picks, paths),
            st.tuples(st.just("respell"), picks),
            st.tuples(st.just("chmod"), picks, st.sampled_from([0o600, 0o644, 0o664, 0o755, 0o700, 0o444, 0o2750])),
        ),
        min_size=1,
        max_size=8,
    )


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def make_way(root, name):
    for folder in (root / above for above in reversed(Path(name).parents)):
        if folder.is_symlink() or not folder.is_dir():
            remove(folder)
            folder.mkdir()
    remove(root / name)
    return root / name


def act(tree, action, which, value=None):
    if action == "create":
        make_way(tree.root, which).write_bytes(value)
    elif action == "folder":
        make_way(tree.root, which).mkdir()
    elif action == "link":
        make_way(tree.root, which).symlink_to(value)
    elif existing := sorted(tree.state()):
        act_on(tree.root, action, tree.root / existing[which % len(existing)], value)


def act_on(root, action, path, value):
    is_folder = path.is_dir() and not path.is_symlink()
    if action == "delete":
        remove(path)
    elif action == "swap":
        remove(path)
        path.write_text("was a folder") if is_folder else (path.mkdir(), (path / "a").write_text("was a file"))
    elif action == "rename":
        aside = path.rename(root.with_suffix(".aside"))
        aside.rename(make_way(root, value))
    elif action == "respell":
        aside = path.rename(root.with_suffix(".aside"))
        remove(respelled := path.with_name(path.name.swapcase()))
        aside.rename(respelled)
    elif action == "chmod" and not path.is_symlink():
        path.chmod(value | 0o700 if is_folder else value)
    elif action.startswith("edit") and not is_folder and not path.is_symlink():
        old = path.stat()
        with suppress(PermissionError):
            path.write_bytes(value)
        if action == "edit_unseen":
            os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))


def write_with_a_tool(tree, name, data):
    path = tree.root / name
    folders = [tree.root / above for above in Path(name).parents]
    if not any(map(os.path.islink, [path, *folders])) and not any(map(Path.is_file, folders)) and not path.is_dir():
        with suppress(PermissionError):
            tree.edit(name, data)


def turns_of(names):
    """Each is the writes of file tools, then a command or none, then more writes."""
    writes = st.lists(st.tuples(paths_of(names), contents), max_size=2)
    return st.lists(st.tuples(writes, st.none() | steps_of(names) | steps_of(names), writes), min_size=1, max_size=3)


@settings(max_examples=EXAMPLES)
@given(start=steps_of(NAMES), turns=turns_of(NAMES))
def test_any_sequence_of_changes_is_undone_and_redone_exactly(tmp_path, tree_at, start, turns):
    check_exactness(tree_at(Path(tempfile.mkdtemp(dir=tmp_path))), start, turns)


@settings(max_examples=EXAMPLES // 4)
@given(start=steps_of(SPELLINGS), turns=turns_of(SPELLINGS))
def test_also_on_a_disk_that_ignores_letter_case(folding_disk, tree_at, start, turns):
    check_exactness(tree_at(Path(tempfile.mkdtemp(dir=folding_disk))), start, turns)


def check_exactness(tree, start, turns):
    for step in start:
        act(tree, *step)
    states = [tree.state()]
    for first, command, last in turns:
        with tree.open_turn():
            for write in first:
                write_with_a_tool(tree, *write)
            if command:
                with tree.command():
                    for step in command:
                        act(tree, *step)
            for write in last:
                write_with_a_tool(tree, *write)
        if (state := tree.state()) != states[-1]:
            states.append(state)
    for earlier in reversed(states[:-1]):
        assert tree.undo().left == {}
        assert tree.state() == earlier
    for later in states[1:]:
        assert tree.redo().left == {}
        assert tree.state() == later


ACTS = ["edit", "append", "rename", "move in", "move in from outside", "move out", "save", "save by rename", "delete"]
files = st.sampled_from(["a", "b", "c", "folder/a", "folder/b"])


@settings(max_examples=EXAMPLES)
@given(acts=st.lists(st.tuples(st.sampled_from(ACTS), files, files), min_size=1, max_size=8))
def test_no_line_of_the_users_is_lost_across_the_boundary_or_beside_another_writer(tmp_path, tree_at, acts):
    """The agent edits, appends and moves, and between its calls the user saves and deletes."""
    base = Path(tempfile.mkdtemp(dir=tmp_path))
    (base / "project").mkdir()
    tree = tree_at(base / "project")
    tree.sh("""mkdir folder ignored ../outside; echo ignored > .gitignore; echo old a > a; echo old b > folder/b
        for n in {0..7}; do echo user ignored $n > ignored/$n; echo user outside $n > ../outside/$n; done""")

    def users_lines():
        lines = (line for path in base.rglob("*") if path.is_file() for line in path.read_text().splitlines())
        return {line for line in lines if line.startswith("user")}

    with tree.open_turn():
        tree.edit("always", b"agent")
        for number, (action, name, other) in enumerate(acts):
            path = tree.root / name
            text = path.read_text() if path.exists() else ""
            commands = {
                "append": f"echo agent >> {name}",
                "rename": f"mv {name} {other} || true",
                "move in": f"mv ignored/{number} {name}",
                "move in from outside": f"mv ../outside/{number} {name}",
                "move out": f"mv {name} ignored/out{number} || true",
            }
            if action in commands:
                with tree.command():
                    tree.sh(commands[action])
            elif action == "edit":
                tree.edit(name, f"{text}agent\n".encode())
            elif action == "save":
                path.write_text(f"{text}user {number}\n")
            elif action == "save by rename":
                (base / "draft").write_text(f"{text}user {number}\n")
                (base / "draft").rename(path)
            else:
                path.unlink(missing_ok=True)
    lines, after = users_lines(), tree.state()
    assert "always" in tree.undo().restored
    assert users_lines() >= lines
    tree.redo()
    assert tree.state() == after
