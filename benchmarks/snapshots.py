"""Snapshots for undo, in process."""

import time

from agent.features.undo.records import Record
from agent.features.undo.snapshots import take_snapshot
from agent.features.undo.store import Store
from agent.features.undo.turns import OpenTurn
from agent.settings.load import Overrides, load_config
from benchmarks.rig.clock import PATIENCE, in_turns, timed
from benchmarks.rig.scratch import Scratch, source
from benchmarks.rig.table import Row, Target

TARGETS = {50_000: Target(times=1.5, of="git status")}


def measure(options):
    for count in options.sizes(5000):
        with Scratch() as scratch:
            tree = Tree(scratch, count)
            yield Row(f"{count:,} files: the first", [tree.before_command()])
            for what, snapshot in {
                "before a command, nothing changed": tree.before_command,
                "before a command, 7 changed": tree.before_command_after_edits,
                "at the end of a turn, 7 changed": tree.at_end_of_turn,
            }.items():
                ours, git = in_turns(7, lambda job: job(), [snapshot, tree.git_status])
                yield Row(f"{count:,} files: {what}", [ours], beside={"git status": [git]}, target=TARGETS.get(count))


class Tree:
    """A committed project with ten files to a folder. Its public methods give milliseconds."""

    def __init__(self, scratch, count):
        self._scratch, self._edits = scratch, 0
        self._names = [f"package{number // 500}/module{number // 10}/file{number}.py" for number in range(count)]
        body = source(60)
        for name in self._names:
            scratch.write(name, f"# {name}\n{body}")
        scratch.write(".gitignore", "__pycache__/\n*.log\n")
        time.sleep(1)  # Git reads a file again while it is as new as the index.
        scratch.commit()
        self._store = Store(load_config(scratch.project, scratch.env, Overrides()))

    def git_status(self):
        return timed(self._scratch.run, "git", "status")

    def before_command(self):
        with self._store.git.locked():
            return timed(lambda: take_snapshot(self._store.git, self._store.denied, opening=True))

    def before_command_after_edits(self):
        self._edit()
        return self.before_command()

    def at_end_of_turn(self):
        turn = OpenTurn(self._store.git, self._store.denied, Record("turn", "", "", ""), PATIENCE)
        turn.cover(self._store.denied)
        self._edit()
        return timed(lambda: turn.close(self._store.denied))

    def _edit(self):
        """Changes five files, adds one and deletes one."""
        (self._scratch.project / f"package7/new{self._edits}.py").unlink(missing_ok=True)
        self._edits += 1
        for name in [*self._names[:: len(self._names) // 5], f"package7/new{self._edits}.py"]:
            self._scratch.write(name, f"edit = {self._edits}\n")
