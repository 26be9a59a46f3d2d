"""Grep and Glob, as round trips."""

from functools import partial

from benchmarks.rig.clock import in_turns, timed
from benchmarks.rig.fronts import every_front
from benchmarks.rig.scratch import Scratch
from benchmarks.rig.table import Row, Target
from tests.support.replies import call

# What is timed, the tool and its input, a part of the right result, and the same search for bare rg.
SEARCHES = [
    ("Grep, 1 in 1,000 matches", "Grep", {"pattern": "needle"}, "0.rs", "-l needle"),
    ("Grep for those lines", "Grep", {"pattern": "needle", "output_mode": "content"}, ":21:needle", "-n needle"),
    ("Grep, all match", "Grep", {"pattern": "import"}, ".py", "-l import"),
    ("Glob, 1 in 1,000 matches", "Glob", {"pattern": "**/*.rs"}, "0.rs", "--files --no-ignore -g *.rs"),
    ("Glob, nearly all match", "Glob", {"pattern": "**/*.py"}, ".py", "--files --no-ignore -g *.py"),
]
TARGET = Target(times=1.2, of="rg", plus=10)


def measure(options):
    for count in options.sizes(10_000):
        with Scratch() as scratch:
            for number in range(count):
                rare = number % 1000 == 0
                name = f"{number // 2500}/{number // 50}/{number}.{'rs' if rare else 'py'}"
                scratch.write(name, "import os\n" * 20 + "needle\n" * rare)
            with every_front(scratch) as runs:
                for search in SEARCHES:
                    yield _compare(runs, count, *search)


def _compare(runs, count, what, tool, input, expect, arguments):
    def trip(run):
        return run.trip(call(tool, **input), expect=expect)

    def rg(*more):
        return timed(runs[0].scratch.run, "rg", "--hidden", "--glob=!.git", *arguments.split(), *more, ".")

    *ours, bare = in_turns(5, lambda job: job(), [*(partial(trip, run) for run in runs), rg])
    beside = {"rg": [bare]}
    if input["pattern"] == "**/*.py":  # Glob gives the newest first, so it must ask each of these files its age.
        beside["rg --sortr modified"] = in_turns(3, rg, ["--sortr=modified"])
    return Row(f"{count:,} files: {what}", ours, beside=beside, target=TARGET)
