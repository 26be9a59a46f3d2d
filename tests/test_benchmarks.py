"""The benchmarks' instruments, which must fail rather than give a false figure."""

import sys

import pytest

from benchmarks.calls import one_answer
from benchmarks.rig.fronts import Headless
from benchmarks.rig.scratch import Scratch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The benchmarks read /proc")


def test_a_short_run_has_a_peak_memory():
    with Scratch() as scratch:
        _, peak, _ = one_answer(Headless(scratch))
    assert peak > 10


def test_a_run_that_ended_unmeasured_gives_no_figure():
    with Scratch() as scratch, Headless(scratch, "--version") as run:
        run.process.wait()
        with pytest.raises(AssertionError, match="before its memory was measured"):
            _ = run.peak_mb
