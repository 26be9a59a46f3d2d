"""`format-1.tar.gz` is a store that the first release wrote, for a project at `/project`.

It holds a turn, a turn that was undone, and a turn whose run was killed.
"""

import os
import tarfile
import time
from pathlib import Path

import msgspec


def moved(value, old, new):
    if isinstance(value, dict):
        return {moved(key, old, new): moved(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [moved(item, old, new) for item in value]
    return new + value.removeprefix(old) if isinstance(value, bytes) and value.startswith(old) else value


def test_a_store_of_format_1_is_undone_redone_and_added_to(tree):
    store, root = tree.store().git.folder, os.fsencode(tree.root)
    tree.sh("umask 022; chmod 755 .; echo .env > .gitignore; echo two > a; echo made > made; echo KEY=2 > .env")
    with tarfile.open(Path(__file__).with_name("format-1.tar.gz")) as archive:
        archive.extractall(store, filter="data")
    for path in [store / "latest", *store.glob("records/*.record")]:
        path.write_bytes(msgspec.msgpack.encode(moved(msgspec.msgpack.decode(path.read_bytes()), b"/project", root)))
    (trail,) = store.glob("records/*.trail")
    trail.write_bytes(trail.read_bytes().replace(b"/project", root))
    (store / "pruned").touch()
    os.utime(trail, (time.time() + 1,) * 2)

    assert tree.undo().restored == [".env"]
    assert tree.undo().restored == ["a", "folder", "folder/b", "made"]
    assert tree.sh("cat .env a folder/b") == "KEY=1\none\ngone\n"
    tree.redo()
    tree.redo()
    assert tree.redo().restored == ["undone"]
    assert tree.sh("cat .env a made undone") == "KEY=2\ntwo\nmade\nback\n"
    tree.run("rm a")
    assert tree.undo().restored == ["a"]
