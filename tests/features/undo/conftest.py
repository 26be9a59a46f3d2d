import os
import stat
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from agent.features.undo.records import Record
from agent.features.undo.store import Store
from agent.features.undo.turns import OpenTurn
from agent.settings.load import Overrides, load_config
from tools.files.atomic import write_file


class Tree:
    """A project folder and its store, with turns that a test acts out."""

    def __init__(self, root):
        self.root = root
        self.turns = 0

    def store(self, deny=()):
        return Store(load_config(self.root, os.environ, Overrides(deny=list(deny))))

    @contextmanager
    def open_turn(self, deny=()):
        """Its calls are `command` and `edit`. Whatever else happens in it is the user's doing."""
        self.turns += 1
        store, name = self.store(deny), f"prompt {self.turns}"
        self._denied = store.denied
        self._turn = OpenTurn(store.git, store.denied, Record("turn", "session", name, name), 30)
        yield self._turn
        self._turn.close(store.denied)

    @contextmanager
    def command(self):
        self._turn.cover(self._denied)
        self._turn.before_call(is_command=True)
        yield
        self._turn.after_call(is_command=True)

    def edit(self, name, data):
        self._turn.before_call(is_command=False)
        self._turn.name(self._turn.spelled(os.fsencode(self.root / name)), self._denied)
        try:
            write_file(self.root / name, data)
        finally:
            self._turn.after_call(is_command=False)

    @contextmanager
    def turn(self, deny=()):
        """A turn in which a command does all that happens."""
        with self.open_turn(deny) as turn, self.command():
            yield turn

    def run(self, command, deny=()):
        """A turn of one command."""
        with self.turn(deny):
            self.sh(command)

    def sh(self, command):
        done = subprocess.run(["bash", "-ec", command], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def wait_until_abandoned(self):
        """A killed run's turn stays locked until its watcher has noted the time, and undo refuses meanwhile."""
        ledger, deadline = self.store().ledger, time.monotonic() + 20
        while ledger.abandoned() != ledger.ids(".trail"):
            assert time.monotonic() < deadline, "the killed run's turn is still locked"
            time.sleep(0.005)

    def undo(self, **options):
        store = self.store()
        return store.restore(store.plan_undo(), **options)

    def redo(self):
        store = self.store()
        return store.restore(store.plan_redo())

    def state(self):
        """Every path's mode and bytes, .git included."""
        found = {}
        for folder, folders, files in os.walk(self.root):
            for path in (Path(folder, name) for name in folders + files):
                mode = path.lstat().st_mode
                data = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
                found[str(path.relative_to(self.root))] = oct(mode), data
        return found

    def stored(self):
        """The bytes of every object in the store."""
        command = ["git", "--git-dir", self.store().git.folder, "cat-file", "--batch-all-objects", "--batch"]
        return subprocess.run(command, capture_output=True, check=True).stdout


@pytest.fixture
def tree(project):
    return Tree(project)


@pytest.fixture
def tree_at():
    return Tree
