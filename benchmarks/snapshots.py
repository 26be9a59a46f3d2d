"""Time undo's snapshots beside `git status`, on 50,000 files in 5,000 folders: `python benchmarks/snapshots.py`."""

import os
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path
from statistics import median

from agent.settings.load import Overrides, load_config
from agent.undo.records import Record
from agent.undo.store import Store
from agent.undo.turns import OpenTurn, prepare

ROUNDS = 11


def timed(job):
    began = time.perf_counter()
    job()
    return (time.perf_counter() - began) * 1000


def make_tree(root):
    for number in range(50_000):
        path = root / f"package{number // 500}/module{number // 10}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 100)
    (root / ".gitignore").write_text("__pycache__/\n*.log\n")


def measure(root, env):
    def git(*args):
        subprocess.run(["git", *args], cwd=root, env=env, check=True, capture_output=True)

    def edit():
        round = next(rounds)
        for number in range(0, 50_000, 10_000):
            (root / f"package{number // 500}/module{number // 10}/file{number}.py").write_text(f"{time.time()}\n")
        (root / f"package7/new{round}.py").write_text("new\n")
        (root / f"package7/new{round - 1}.py").unlink(missing_ok=True)

    rounds = count()
    make_tree(root)
    time.sleep(2)  # Git reads a file again while it is as new as the index.
    git("init")
    git("add", ".")
    git("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gc.auto=0", "commit", "-m", "Start")
    store = Store(load_config(root, env, Overrides()))

    def snapshot():
        prepare(store.git, store.denied, 30)

    def end_of_turn():
        turn = OpenTurn(store.git, store.denied, Record("turn", "", "", ""))
        edit()
        return timed(lambda: turn.close(store.denied, only_file_tools=False))

    print(f"first snapshot: {timed(snapshot):.0f} ms")
    cases = {
        "at a prompt, nothing changed": lambda: timed(snapshot),
        "at a prompt, 7 files changed": lambda: (edit(), timed(snapshot))[1],
        "at the end of a turn, 7 files changed": end_of_turn,
    }
    for name, case in cases.items():
        pairs = [(case(), timed(lambda: git("status"))) for _ in range(ROUNDS)]
        ours, theirs = map(median, zip(*pairs, strict=True))
        print(f"{name}: {ours:.0f} ms; git status {theirs:.0f} ms; ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project").resolve()
        measure(project, {"HOME": f"{scratch}/home", "PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"})
