"""Time, CPU and memory. The last two come from Linux, for one process with all its threads and no children."""

import re
import time
from pathlib import Path
from statistics import median

PATIENCE = 120
"""Seconds after which any wait has failed."""


def ms_since(began):
    return (time.monotonic() - began) * 1000


def timed(job, *arguments):
    began = time.monotonic()
    job(*arguments)
    return ms_since(began)


def in_turns(rounds, measure, subjects):
    """The median of `measure(subject)` for each. They take turns, so that a busy machine slows them alike.

    Where `measure` gives a tuple of figures, the result is one list of medians for each place in the tuple.
    """
    samples = list(zip(*([measure(subject) for subject in subjects] for _ in range(rounds)), strict=True))
    if not isinstance(samples[0][0], tuple):
        return [median(figures) for figures in samples]
    return [[median(figures[place] for figures in own) for own in samples] for place in range(len(samples[0][0]))]


def cpu_ms(pid):
    clock = (~pid << 3) | 2  # What clock_getcpuclockid(3) gives. /proc counts only in steps of 10 ms.
    return time.clock_gettime(clock) * 1000


def peak_mb(pid):
    """Zero once the process has ended. `wait4` would not do: its figure includes our own size before `exec`."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0
