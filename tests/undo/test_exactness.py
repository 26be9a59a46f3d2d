import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

NAMES = ["a", "b", "a.b", "-x", ":(top)*", "new\nline", os.fsdecode(b"caf\xe9"), "git~1", "é \\"]
paths = st.lists(st.sampled_from(NAMES[:2]) | st.sampled_from(NAMES), min_size=1, max_size=3).map("/".join)
contents = st.sampled_from([b"", b"one\n", b"two\n", b"one\r\n", b"\xef\xbb\xbf$Id$", b"\0\xff"])
picks = st.integers(0, 30)
steps = st.lists(
    st.one_of(
        st.tuples(st.just("create"), paths, contents),
        st.tuples(st.just("folder"), paths),
        st.tuples(st.just("link"), paths, paths),
        st.tuples(st.just("edit"), picks, contents),
        st.tuples(st.just("edit_unseen"), picks, contents),
        st.tuples(st.just("delete"), picks),
        st.tuples(st.just("swap"), picks),
        st.tuples(st.just("rename"), picks, paths),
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
    elif action == "chmod" and not path.is_symlink():
        path.chmod(value | 0o700 if is_folder else value)
    elif action.startswith("edit") and not is_folder and not path.is_symlink():
        old = path.stat()
        with suppress(PermissionError):
            path.write_bytes(value)
        if action == "edit_unseen":
            os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))


@settings(max_examples=int(os.environ.get("REINS_TEST_EXAMPLES", "40")))
@given(start=steps, turns=st.lists(steps, min_size=1, max_size=3))
def test_any_sequence_of_changes_is_undone_and_redone_exactly(tmp_path, tree_at, start, turns):
    tree = tree_at(Path(tempfile.mkdtemp(dir=tmp_path)))
    for step in start:
        act(tree, *step)
    states = [tree.state()]
    for turn in turns:
        with tree.turn():
            for step in turn:
                act(tree, *step)
        if (state := tree.state()) != states[-1]:
            states.append(state)
    for earlier in reversed(states[:-1]):
        assert tree.undo().left == {}
        assert tree.state() == earlier
    for later in states[1:]:
        assert tree.redo().left == {}
        assert tree.state() == later
