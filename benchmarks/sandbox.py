"""The shell and its sandbox, as round trips."""

import json
import os
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.rig.clock import in_turns
from benchmarks.rig.fronts import every_front
from benchmarks.rig.programs import REINS
from benchmarks.rig.scratch import Scratch
from benchmarks.rig.table import Row, Target

# A sandbox that cannot start fails the benchmark, rather than leaving it to time an ordinary command.
SANDBOX = {"sandbox": {"enabled": True, "failIfUnavailable": True}, "permissions": {"deny": ["Read(.env)"]}}


def measure(options):
    for count in options.sizes(200):
        with Scratch() as scratch:
            functions = "".join(f"function_{number}() {{ {'echo a b c; ' * 40}}}\n" for number in range(count))
            scratch.write(scratch.home / ".bashrc", functions)
            with every_front(scratch) as runs:
                yield Row(f"`echo`, with {count:,} functions in `.bashrc`", in_turns(40, echo, runs))
    for count in options.sizes(200):
        yield from sandboxed(count, f"{count:,} folders")
    with crowded_tmp(5000):
        yield from sandboxed(200, "200 folders and 5,000 more entries in `/tmp`")


def sandboxed(folders, setting):
    with Scratch() as scratch:
        for name in [".env", *(f"{number % 50}/{number}/module.py" for number in range(folders))]:
            scratch.write(name, "")
        with every_front(scratch, "--settings", json.dumps(SANDBOX)) as inside, every_front(scratch) as outside:
            figures = in_turns(40, lambda run: (echo(run), touch(run)), [*inside, *outside])
    for command, times in zip(["`echo`", "`touch`"], figures, strict=True):
        what, beside = f"In the sandbox, {setting}: {command}", {"outside": times[len(inside) :]}
        yield Row(what, times[: len(inside)], beside=beside, target=Target(15, of="outside"))


@contextmanager
def crowded_tmp(entries):
    with ExitStack() as made:
        for number in range(entries):
            (path := Path(f"/tmp/bench-{os.getpid()}-{number}")).touch(exist_ok=False)
            made.callback(path.unlink)
        yield


def echo(run):
    return run.trip(REINS.bash("echo hi"), expect="hi")


def touch(run):
    return run.trip(REINS.bash("touch made"))
