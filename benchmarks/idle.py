"""Doing nothing.

`-p` has no time between turns, so it is measured while it waits for the model.
"""

import time

from benchmarks.rig.fronts import Headless, every_front
from benchmarks.rig.scratch import Scratch
from benchmarks.rig.table import Row, Target

SECONDS = 5


def measure(options):
    with Scratch() as scratch, every_front(scratch) as runs:
        for run in runs:
            if not isinstance(run, Headless):
                run.finish()
        time.sleep(4)  # For the last snapshot and frame, and for one look at what the last command left running.
        before = [run.cpu_ms for run in runs]
        time.sleep(SECONDS)
        used = [run.cpu_ms - earlier for run, earlier in zip(runs, before, strict=True)]
    yield Row(f"CPU in {SECONDS} s", used, target=Target(1))
