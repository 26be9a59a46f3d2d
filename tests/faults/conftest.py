"""Faults that the real command has to survive. REINS_TEST_FULL=1 runs the full counts and sizes."""

import os
import subprocess
from contextlib import suppress

import pytest


@pytest.fixture
def full():
    return os.environ.get("REINS_TEST_FULL") == "1"


@pytest.fixture
def start(api):
    """`start("reins", "-p", ...)` starts a command against `api`. What still runs at the test's end is killed."""
    started = []

    def start(*argv, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        variables = {**os.environ, **api.env, **(env or {})}
        started.append(subprocess.Popen(argv, env=variables, text=True, start_new_session=True, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with suppress(BrokenPipeError), process:
            process.kill()
